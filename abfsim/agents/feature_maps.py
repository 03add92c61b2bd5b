"""Feature functions for states in a box. Each action has its own copy of the state's features."""

import abc

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Floats

from .. import checks, memory
from ..errors import InputError

_AS_GOOD_AS_INFINITE = 1e18  # spaces write "no bound" as the largest float32, float64 or int64


def _bounds(name: str, given: ArrayLike) -> Floats:
    bounds = checks.finite_array(name, given, also=-np.inf if name == "low" else np.inf).ravel()
    if (is_open := np.abs(bounds) >= _AS_GOOD_AS_INFINITE).any():
        axis = int(np.argmax(is_open))
        raise InputError(
            f"{name}[{axis}] is {bounds[axis]:g}, which stands for infinite. Give finite bounds "
            "that cover the usual states; others are moved onto the box"
        )
    return bounds


class _BoxFeatures(abc.ABC):
    """Features of the states in a box, with a separate block of coordinates for each action."""

    dim: int

    def __init__(self, low: ArrayLike, high: ArrayLike, actions: int) -> None:
        self._low, top = _bounds("low", low), _bounds("high", high)
        if self._low.shape != top.shape or (top <= self._low).any():
            raise InputError(f"low must be below high in each coordinate, not {low!r} and {high!r}")
        self._extent = top - self._low
        self.actions = checks.whole_number("actions", actions)

    def _set_size(self, size: int) -> None:
        self.dim = self.actions * size
        memory.require(
            8 * self.actions * self.dim, f"a map to d={self.dim:,}", "Use fewer features."
        )

    def __call__(self, state: ArrayLike) -> Floats:
        """φ(state, ·) [A, d], with norms of at most 1. A state outside the box is moved onto it."""
        point = checks.finite_array("state", state).ravel()
        if point.shape != self._low.shape:
            raise InputError(f"a state must have {len(self._low)} coordinates, not {len(point)}")
        encoded = self._encode(np.clip((point - self._low) / self._extent, 0.0, 1.0))
        return (np.eye(self.actions)[:, :, None] * encoded).reshape(self.actions, self.dim)

    @abc.abstractmethod
    def _encode(self, point: Floats) -> Floats:
        """From the unit cube."""


class TileCoding(_BoxFeatures):
    """A feature function that marks the cell of a state in each of several shifted grids.

    Called with a state of n numbers, it returns the features [A, d], where d = actions · tilings ·
    tiles^n.

    Parameters
    ----------
    low, high : array [n]
        The corners of the box in which the states lie.
    actions : int
    tiles, tilings : int
        The cells along each side of a grid, and the number of grids.

    Examples
    --------
    >>> abfsim.TileCoding([0, 0], [1, 1], actions=2, tiles=3, tilings=2)([0.5, 0.2]).shape
    (2, 36)
    """

    def __init__(
        self, low: ArrayLike, high: ArrayLike, actions: int, *, tiles: int = 4, tilings: int = 4
    ) -> None:
        super().__init__(low, high, actions)
        self._tiles = checks.whole_number("tiles", tiles, least=2)
        self._tilings = checks.whole_number("tilings", tilings)
        coordinates = len(self._low)
        self._set_size(self._tilings * self._tiles**coordinates)
        # Odd multiples keep the shifts off the diagonal, along which they would generalise badly.
        shifts = np.outer(np.arange(self._tilings), 2 * np.arange(coordinates) + 1) + 0.5
        self._shifts = shifts / self._tilings % 1
        self._places = self._tiles ** np.arange(coordinates)

    def _encode(self, point: Floats) -> Floats:
        cells = (point * (self._tiles - 1) + self._shifts).astype(int) @ self._places
        encoded = np.zeros((self._tilings, self._tiles ** len(point)))
        encoded[np.arange(self._tilings), cells] = self._tilings**-0.5
        return encoded.ravel()


class FourierFeatures(_BoxFeatures):
    """A feature function of a constant and random cosines, which approximate a Gaussian kernel.

    Called with a state of n numbers, it returns the features [A, d], where d = actions · count.

    Parameters
    ----------
    low, high : array [n]
        The corners of the box in which the states lie.
    actions : int
    count : int
        The features of each action, with the constant.
    bandwidth : float
        The kernel's length scale, as a share of the box.
    seed : int
        It picks the cosines.

    Examples
    --------
    >>> abfsim.FourierFeatures([0, 0], [1, 1], actions=2, count=8)([0.5, 0.2]).shape
    (2, 16)
    """

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        actions: int,
        *,
        count: int = 32,
        bandwidth: float = 0.3,
        seed: int = 0,
    ) -> None:
        super().__init__(low, high, actions)
        count = checks.whole_number("count", count)
        self._set_size(count)
        rng = np.random.default_rng(checks.whole_number("seed", seed, least=0))
        bandwidth = checks.number("bandwidth", bandwidth, 0, strict=True)
        self._frequencies = rng.standard_normal((count, len(self._low))) / bandwidth
        self._phases = rng.uniform(0, 2 * np.pi, count)
        self._frequencies[0] = self._phases[0] = 0.0

    def _encode(self, point: Floats) -> Floats:
        return np.cos(self._frequencies @ point + self._phases) / np.sqrt(len(self._phases))
