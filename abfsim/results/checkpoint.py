"""One seed's run so far: its curves, and the state that continues it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats, Ints

from .. import archives
from ..errors import InputError

FOLDER_FORMAT = 1
_STATE = "state"


@dataclass(frozen=True)
class Checkpoint:
    episodes: int  # played so far
    points: Ints  # the episode counts recorded [T]
    curves: dict[str, Floats]  # each [T]
    policy: Floats  # the last one played [H, distinct states, A]
    state_classes: Ints | None  # each state's index in `policy`, where states were merged
    summary: dict[str, Any]
    state: archives.Arrays | None

    def without_state(self) -> "Checkpoint":
        return replace(self, state=None)

    def covers(self, points: Ints) -> bool:
        """Whether it has every one of these points that it has passed."""
        return bool(np.isin(points[points <= self.episodes], self.points).all())

    def write(self, path: Path) -> None:
        header = {"format": FOLDER_FORMAT, "episodes": self.episodes, **self.summary}
        arrays = {"run": archives.as_json(header), "episodes": self.points, "policy": self.policy}
        if self.state_classes is not None:
            smallest = np.min_scalar_type(self.policy.shape[1])
            arrays["state_classes"] = self.state_classes.astype(smallest)
        state = archives.pack(self.state, _STATE) if self.state else {}
        archives.write_arrays(path, arrays | self.curves | state)

    @classmethod
    def read(cls, path: Path, with_state: bool) -> "Checkpoint":
        try:
            arrays = archives.read_arrays(path, None if with_state else f"{_STATE}.")
            if not {"run", "episodes", "policy", "regret"} <= arrays.keys():
                raise InputError(f"{path} is no checkpoint")
        except InputError as error:
            raise InputError(
                f"{error}. Move that file away and repeat the command to run this seed again; "
                "the other runs are intact"
            ) from None
        summary = archives.from_json(arrays.pop("run"))
        archives.check_format(path, summary.pop("format", None), FOLDER_FORMAT)
        state = archives.unpack(arrays, _STATE) or None
        points, policy = arrays.pop("episodes"), arrays.pop("policy")
        classes = arrays.pop("state_classes", None)
        curves = {name: a for name, a in arrays.items() if not name.startswith(f"{_STATE}.")}
        return cls(summary.pop("episodes"), points, curves, policy, classes, summary, state)
