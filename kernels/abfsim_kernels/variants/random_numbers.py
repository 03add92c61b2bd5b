"""Random numbers for users' parts."""

import numpy as np

from ..jit.parts import Part
from ..simd import streams
from ..state import Listing


class Random(Part):
    """Random numbers that follow the run's seed, and go into checkpoints.

    `numpy.random` would do neither. See `Selector` for an example.
    """

    def __init__(self, seed: np.random.SeedSequence) -> None:
        self.stream = streams.new_stream(seed)

    def uniform(self) -> float:
        """In [0, 1)."""
        return streams.uniform(self.stream)

    def normal(self) -> float:
        """From N(0, 1)."""
        return streams.normal(self.stream)

    def stored(self) -> Listing:
        yield "stream", self.stream
