"""The episode counts at which a run's curves are recorded."""

import functools
from collections.abc import Iterable

import numpy as np

from abfsim_kernels.arrays import Ints

from .. import checks
from ..errors import InputError

Record = str | Iterable[int] | None

# Round numbers 2% to 5% apart suit linear and logarithmic axes alike.
_DECADE = np.concatenate(
    [np.arange(100, 200, 5), np.arange(200, 500, 10), np.arange(500, 1000, 20)]
)


def checked_record(record: object, episodes: int) -> str | tuple[int, ...] | None:
    if record is None or isinstance(record, str):
        return None if record is None else checks.choice("record", record, ["all"])
    if not isinstance(record, Iterable):
        raise InputError(f'record must be "all" or a list of episode counts, not {record!r}')
    return tuple(sorted({checks.whole_number("a record point", n, most=episodes) for n in record}))


def tail_start(episodes: int) -> int:
    """The episodes before the last tenth."""
    return 9 * episodes // 10


def record_points(episodes: int, record: Record) -> Ints:
    """Ascending, and ending in `episodes`."""
    if record is None:
        return _default_points(episodes)
    if isinstance(record, str):
        return np.arange(1, episodes + 1)
    return np.union1d(np.array(list(record), np.int64), [episodes])


def stored_points(episodes: int, record: Record) -> Ints:
    """The points asked for, and the one that the tail regret needs."""
    points = record_points(episodes, record)
    if record is None or isinstance(record, str) or episodes == 1:
        return points
    return np.union1d(points, [tail_start(episodes)])


@functools.lru_cache(maxsize=64)
def _default_points(episodes: int) -> Ints:
    decades = [_DECADE * 10**power // 100 for power in range(len(str(episodes)))]
    points = np.unique(np.concatenate([*decades, [tail_start(episodes), episodes]]))
    points = points[(points >= 1) & (points <= episodes)].astype(np.int64)
    points.flags.writeable = False
    return points
