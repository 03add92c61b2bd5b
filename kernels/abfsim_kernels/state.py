"""The state of parts as named arrays in the mathematics' shapes, and strictly back.

A part lists what it stores once, in `stored`, and that list serves both directions. The names and
shapes are the stored format. Padding, packs and caches are not, and may change at any time.

Its `shortcuts` list what only lets a resumed run round as an undisturbed one does. Those belong to
no format: a state is whole without them, and another version of abfsim drops them.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array

# No run comes near this, and a product of two such numbers is still finite.
_LARGEST = 1e150
SHORTCUTS = "shortcuts."
"""How the name of each such array begins."""


class StateError(ValueError):
    """Stored arrays are no state of the part that was to take them."""


class Stored(NamedTuple):
    """`array[index]` is stored, and every entry lies within the bounds."""

    array: Array
    index: Any = ...
    least: float = -_LARGEST
    most: float = _LARGEST
    counts_episodes: bool = False  # and so is at most the number played


class Stateful:
    """Something that goes into a checkpoint. By default it has nothing to store."""

    def stored(self) -> "Listing":
        """Each name with its array or inner part. What is not listed is constant or scratch.

        On import an entry is filled in before the next is asked for, so a count that was listed
        earlier can size a later array.
        """
        return iter(())

    def shortcuts(self) -> "Listing":
        """The listing of what speed alone needs. An import reads these last."""
        return iter(())

    def restored(self) -> None:
        """After an import: `require` what bounds cannot express, and rebuild the caches."""


Listing = Iterator[tuple[str, Array | Stored | Stateful]]


def require(holds: object, problem: str) -> None:
    """Refuse a stored state unless a condition holds. `problem` says what is wrong with it."""
    if not holds:
        raise StateError(problem)


def export_state(**parts: Stateful) -> dict[str, Array]:
    """The arrays by dotted name, such as "learner.rewards.estimate". Some are not copies.

    A part whose shortcuts hold some of its data has a method `settled`. That returns a copy in
    which `stored` lists them all.
    """
    settled = {n: part.settled() if hasattr(part, "settled") else part for n, part in parts.items()}
    arrays = export_listing(iter(settled.items()))
    entries = _entries(iter(parts.items()), "", with_shortcuts=True)
    return arrays | {name: e.array[e.index] for name, e in entries if name.startswith(SHORTCUTS)}


def export_part(part: Stateful) -> dict[str, Array]:
    """One part's arrays, for Python code that wants to read them without knowing their layout."""
    return export_listing(part.stored())


def export_listing(listing: Listing) -> dict[str, Array]:
    return {name: entry.array[entry.index] for name, entry in _entries(listing, "")}


def import_state(arrays: Mapping[str, Array], episodes: int, **parts: Stateful) -> None:
    """Fill fresh parts with a state exported after `episodes`, or raise StateError.

    The kernels have no bounds checks, so whatever they would use as an index is checked here.
    """
    unused, has_shortcuts = set(arrays), any(name.startswith(SHORTCUTS) for name in arrays)
    for name, entry in _entries(iter(parts.items()), "", has_shortcuts, restores=True):
        require(name in unused, f"it lacks the array {name}")
        unused.remove(name)
        most = min(entry.most, episodes) if entry.counts_episodes else entry.most
        _check(name, arrays[name], entry.array[entry.index], entry.least, most)
        entry.array[entry.index] = arrays[name]
    require(not unused, f"it has an array {min(unused, default='')} that this learner has not")


def _entries(
    listing: Listing, prefix: str, with_shortcuts: bool = False, restores: bool = False
) -> Iterator[tuple[str, Stored]]:
    """Walk a listing and its inner parts, and yield each array under its dotted name."""
    for name, entry in listing:
        if isinstance(entry, np.ndarray | Stored):
            yield prefix + name, entry if isinstance(entry, Stored) else Stored(entry)
            continue
        yield from _entries(entry.stored(), f"{prefix}{name}.", with_shortcuts, restores)
        if with_shortcuts:
            yield from _entries(entry.shortcuts(), f"{SHORTCUTS}{prefix}{name}.", False, restores)
        if restores:
            entry.restored()


def _check(name: str, given: Array, room: Array, least: float, most: float) -> None:
    require(given.shape == room.shape, f"{name} has shape {given.shape}, not {room.shape}")
    require(given.dtype == room.dtype, f"{name} holds {given.dtype}, not {room.dtype}")
    is_bounded = (least, most) != (-np.inf, np.inf)
    if is_bounded and room.dtype.kind == "i":  # a counter must have room to go on
        half = np.iinfo(room.dtype).max // 2 + 1
        least, most = max(least, -half), min(most, half)
    if given.size and is_bounded:
        for extreme in (given.min(), given.max()):
            require(
                least <= float(extreme) <= most, f"{name} holds {extreme}, which is out of range"
            )
