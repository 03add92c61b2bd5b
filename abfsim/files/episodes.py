"""Which rows of a log make up each episode."""

from dataclasses import dataclass, replace

import numpy as np
import pandas

from abfsim_kernels.arrays import Array, Flags, Ints

from .. import checks
from ..errors import InputError
from .cells import parse_whole
from .sheet import Sheet
from .streams import guessed_streams, named_streams

STOPS = ("terminated", "truncated", "done", "is_last")
"""An episode has ended, was cut off, or either. The last may stand on a row that is no step."""


@dataclass(frozen=True)
class Episodes:
    """A log's rows, sorted by stream, episode and step. A stream is one environment's rows."""

    order: Ints | slice  # each sorted row's place among the sheet's `rows`
    rows: int
    starts: Ints
    ends: Ints
    opens: Flags  # whether an episode is the first of its stream
    keys: Ints | None = None  # which sort as the episodes' names do, if they have names
    first_step: int = 0

    def by_row(self, values: Array) -> Array:
        return np.repeat(values, self.ends + 1 - self.starts)

    def is_last(self) -> Flags:
        marks = np.zeros(self.ends[-1] + 1, bool)
        marks[self.ends] = True
        return marks

    def are_of_one_size(self) -> bool:
        return not np.ptp(self.ends - self.starts)

    def firsts_after(self, stops: Flags) -> Ints:
        """The first rows that directly follow a marked one of their stream."""
        return self.starts[~self.opens & stops[self.starts - 1]]

    def closes(self) -> Flags:
        """Whether each episode is the last of its stream."""
        return np.append(self.opens[1:], True)

    def steps(self) -> Ints:
        return np.arange(self.ends[-1] + 1) - self.by_row(self.starts)

    def any(self, marks: Flags) -> Flags:
        return np.logical_or.reduceat(marks, self.starts)

    def count(self, marks: Flags) -> Ints:
        return np.add.reduceat(marks, self.starts, dtype=np.int64)

    def after(self, marks: Flags) -> Flags:
        """The rows that come after a marked one of their episode."""
        if not marks[~self.is_last()].any():
            return np.zeros_like(marks)
        before: Ints = np.cumsum(marks) - marks
        return before > self.by_row(before[self.starts])

    def unsorted(self, marks: Flags) -> Flags:
        in_file = np.zeros(self.rows, bool)
        in_file[self.order] = marks
        return in_file

    def only(self, kept: Flags) -> "Episodes":
        """With fewer rows, of which each episode keeps some."""
        if kept.all():
            return self
        counts, order = self.count(kept), np.arange(self.rows)[self.order][kept]
        return replace(self, order=order, starts=counts.cumsum() - counts, ends=counts.cumsum() - 1)

    def joined(self, rows: Ints) -> "Episodes":
        """With these first rows, none of which opens a stream, given to the episode before."""
        first = self.starts + np.isin(self.starts, rows)
        is_left = first <= self.ends
        starts, keys = first[is_left], None if self.keys is None else self.keys[is_left]
        ends = np.append(starts[1:] - 1, self.ends[-1])
        return replace(self, starts=starts, ends=ends, opens=self.opens[is_left], keys=keys)

    def sequence(self) -> Ints:
        """The episodes by their names, or else as they begin in the file."""
        firsts = np.arange(self.rows)[self.order][self.starts]
        return np.lexsort((firsts,) if self.keys is None else (firsts, self.keys))


def stop_flags(sheet: Sheet) -> dict[str, Flags]:
    return {name: sheet.flags(name) for name in STOPS if name in sheet}


def find_episodes(sheet: Sheet, stops: dict[str, Flags]) -> Episodes:
    is_stop = np.any([np.zeros(len(sheet.lines), bool), *stops.values()], axis=0)
    streams, are_borne_out = named_streams(sheet, is_stop)
    if "episode" in sheet:
        return _by_name(sheet, streams, are_borne_out)
    streams = streams if are_borne_out else None
    if "step" in sheet and not _is_a_clock(sheet, stops, streams):
        return _by_step(sheet, streams)
    if not (stops or "episode_start" in sheet):
        raise InputError(
            f"{sheet.path}: the header lacks the column episode, or step, or flags such as "
            f"terminated and truncated. It has {', '.join(sheet.header)[:200]}"
        )
    if "episode_start" in sheet:
        marks = sheet.flags("episode_start")
    else:
        has_action = sheet.texts("action").where(bool)
        marks = is_stop | ~has_action
    order, opens = _stream_order(
        sheet, guessed_streams(sheet, marks) if streams is None else streams
    )
    if "episode_start" in sheet:
        return _divided(order, opens, marks[order])
    return _divided(order, opens, np.roll(marks[order], 1) & has_action[order])


def _stream_order(sheet: Sheet, streams: Ints | None) -> tuple[Ints | slice, Flags]:
    """The order that keeps each stream's rows together, and which rows then open one."""
    if streams is None:
        return slice(None), np.arange(len(sheet.lines)) == 0
    order = np.argsort(streams, kind="stable")
    return order, _changes(streams[order])


def _changes(keys: Ints) -> Flags:
    return np.append(True, keys[1:] != keys[:-1])


def _divided(
    order: Ints | slice, opens: Flags, begins: Flags, keys: Ints | None = None
) -> Episodes:
    starts, rows = np.flatnonzero(opens | begins), len(opens)
    ends = np.append(starts[1:], rows) - 1
    return Episodes(
        order, rows, starts, ends, opens[starts], None if keys is None else keys[starts]
    )


def _is_a_clock(sheet: Sheet, stops: dict[str, Flags], streams: Ints | None) -> bool:
    """Whether the steps count on through a stream's episodes, which flags then divide."""
    if not stops:
        return False
    order, opens = _stream_order(sheet, streams)
    has_stopped = np.roll(np.any(list(stops.values()), axis=0)[order], 1) & ~opens
    rises = np.diff(sheet.numbers("step", may_be_empty=True)[0][order], prepend=0) >= 0
    return bool(has_stopped.any() and (rises | opens).all())


def _by_step(sheet: Sheet, streams: Ints | None) -> Episodes:
    order, opens = _stream_order(sheet, streams)
    steps, first_step = sheet.steps("step", checks.MOST_STEPS)
    return _counted(sheet, _divided(order, opens, steps[order] == 0), steps[order], first_step)


def _by_name(sheet: Sheet, streams: Ints | None, are_borne_out: bool) -> Episodes:
    order: Ints | slice = slice(None)
    keys = _episode_keys(sheet)
    steps, first_step = sheet.steps("step", checks.MOST_STEPS) if "step" in sheet else (None, 0)
    if streams is not None and _count(keys, streams) > _count(keys):
        # Either each stream numbers its own episodes, or an agent changes within one.
        are_apart = are_borne_out if steps is None else _count(keys, steps) < len(keys)
        streams = streams if are_apart else None
    streams = streams if streams is not None and streams.any() else None
    places = np.arange(len(keys)) if steps is None else steps
    is_in_order = (keys[1:] > keys[:-1]) | (keys[1:] == keys[:-1]) & (places[1:] > places[:-1])
    if streams is not None or not is_in_order.all():
        order = np.lexsort((places, keys) if streams is None else (places, keys, streams))
    opens = np.arange(len(keys)) == 0 if streams is None else _changes(streams[order])
    episodes = _divided(order, opens, _changes(keys[order]), keys[order])
    if steps is not None:
        return _counted(sheet, episodes, steps[order], first_step)
    if "next_state" not in sheet and streams is None:  # either would show that the order is right
        is_apart = np.append(False, (np.diff(places[order]) != 1) & ~episodes.is_last()[:-1])
        problem = "has rows elsewhere too. Add the column step, or keep its rows together"
        sheet.refuse(episodes.unsorted(is_apart), "episode", problem)
    return episodes


def _count(*columns: Ints) -> int:
    """The distinct rows."""
    return len(pandas.MultiIndex.from_arrays(columns).unique())


def _counted(sheet: Sheet, episodes: Episodes, steps: Ints, first_step: int) -> Episodes:
    """The episodes, if each has the steps 0, 1, 2 and so on."""
    expected = np.roll(steps, 1) + 1
    expected[episodes.starts] = 0
    if (is_wrong := steps != expected).any():
        place = int(np.argmax(is_wrong))
        problem = f"is in an episode that lacks step {expected[place] + first_step}"
        if "episode" not in sheet:
            problem = "is out of order. Rows in any order need the column episode, or env_id"
        elif steps[place] < expected[place]:
            line = sheet.lines[episodes.order][place - 1]
            problem = f"is repeated: row {line} has that episode and step"
        sheet.refuse(episodes.unsorted(np.arange(len(steps)) == place), "step", problem)
    return replace(episodes, first_step=first_step)


def _episode_keys(sheet: Sheet) -> Ints:
    """Numbers that sort as the episodes' names do."""
    plain = sheet.plain_integers("episode")
    if plain is not None:
        return plain
    texts = sheet.texts("episode")
    sheet.refuse(~texts.where(bool), "episode", "names no episode")
    names: list[object] = [parse_whole(text) if text else 0 for text in texts.distinct]
    names = list(texts.distinct) if None in names else names
    rank = {name: place for place, name in enumerate(sorted(set(names)))}  # type: ignore[type-var]
    return np.array([rank[name] for name in names])[texts.codes]
