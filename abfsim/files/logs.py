"""Reading logged episodes from a table."""

import csv
import os
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
import pandas

from abfsim_kernels.arrays import Ints

from .. import checks
from ..errors import InputError, note
from ..offline.log import COLUMNS, Log
from .cells import parse_whole
from .naming import EMPTY, number_names
from .sheet import Sheet
from .text import read_text, require_file
from .totals import Episodes, read_totals

_MOST_LABELS_BY_COUNT = 10**7
_NO_ACTION = ("NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", "missing")


def load_log(
    path: checks.AnyPath | pandas.DataFrame,
    horizon: int | None = None,
    *,
    states: int | Sequence[Hashable] | None = None,
    actions: int | Sequence[Hashable] | None = None,
    encoding: str | None = None,
) -> Log:
    """Read a .csv or .parquet file, or a DataFrame, that has a row for each step.

    Its columns are episode, step, state, action, and either total_reward or each step's reward.

    Parameters
    ----------
    horizon : int
        By default the length of the longest episode. Shorter ones are taken to have ended.
    states, actions : sequence of labels, or a count n for 0..n-1
        All that exist, in the order of the fit's arrays. By default those in the file, sorted.
    encoding : str
        The code page of a text file that is not Unicode, such as "cp1252" or "gbk".
    """
    known = {"state": _known("states", states), "action": _known("actions", actions)}
    # A label that is text, such as "01", must not be read as a number.
    fast = [name for name in (*COLUMNS, "reward") if isinstance(known.get(name), range | None)]
    name_and_text = _name_and_text(path, encoding)
    sheet = Sheet(*name_and_text, COLUMNS[:-1], fast=fast, first_of=(COLUMNS[-1], "reward"))
    steps, first_step = sheet.steps("step", checks.MOST_STEPS)
    episodes = order, starts, ends = _episodes(sheet, steps, first_step)
    blank = _missing_actions(sheet, episodes, known["action"])
    state_labels, (visited,) = number_names(sheet, "state", known=known["state"])
    action_labels, (taken,) = number_names(sheet, "action", known=known["action"], blank=blank)
    sheet.refuse((visited == EMPTY) & (taken != EMPTY), "state", "names no state")
    lengths, visited, taken = ends + 1 - starts, visited[order], taken[order]
    last_states = None
    if (is_blank := taken == EMPTY).any():
        # A last row without an action only says where the episode stopped.
        is_final = np.zeros(len(steps), bool)
        is_final[ends[lengths > 1]] = True
        sheet.refuse(episodes.unsorted(is_blank & ~is_final), "action", "names no action")
        last_states = np.where(is_blank[ends], visited[ends], EMPTY)
        lengths, visited, taken = lengths - is_blank[ends], visited[~is_blank], taken[~is_blank]
    totals = read_totals(sheet, episodes, is_blank)
    horizon = int(lengths.max()) if horizon is None else checks.horizon(horizon)
    if lengths.max() > horizon:
        sheet.refuse(steps >= horizon, "step", f"is beyond the horizon of {horizon} steps")
    labels = (state_labels, action_labels)
    return Log(visited, taken, lengths, totals, horizon, *labels, None, first_step, last_states)


def _name_and_text(
    source: checks.AnyPath | pandas.DataFrame, encoding: str | None
) -> tuple[Path | str, str]:
    """A log's name and text. A frame becomes text too, so that it gets the same checks."""
    if isinstance(source, pandas.DataFrame):
        return "the DataFrame", _as_text(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"a log is a file's path or a pandas DataFrame, not a {type(source).__name__}"
        )
    path = Path(source)
    if path.suffix.lower() not in (".parquet", ".pq"):
        return path, read_text(path, encoding)
    require_file(path)
    arrow = checks.optional_module("pyarrow", "parquet")
    try:
        return path, _as_text(pandas.read_parquet(path))
    except (arrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is damaged, cut short or no Parquet file ({error})") from None


def _as_text(frame: pandas.DataFrame) -> str:
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(levels) if levels else frame
    wide = {name: float for name, kind in frame.dtypes.items() if kind.kind == "f"}
    return frame.astype(wide).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)


def _missing_actions(
    sheet: Sheet, episodes: Episodes, known: Sequence[Hashable] | None
) -> list[str]:
    """Words such as NA that stand for no action: those found only on the last rows of episodes."""
    if sheet.marks_missing or sheet.plain_integers("action") is not None:
        return []
    texts, missing = sheet.texts("action"), []
    are_numbers = all(parse_whole(t) is not None for t in set(texts.distinct) - {"", *_NO_ACTION})
    for word in [
        word for word in _NO_ACTION if word in texts.distinct and word not in (known or ())
    ]:
        is_word = texts.where(word.__eq__)[episodes.order]
        if is_word[~episodes.is_last()].any() or is_word[episodes.starts].any():
            continue
        if known is not None or are_numbers or is_word.sum() == len(episodes.ends) > 1:
            missing.append(word)
        else:
            note(
                f"{sheet.path}: the action {word!r} ends some episodes and occurs nowhere else. It "
                "was taken as an action; if it means none, leave it empty or pass actions="
            )
    return missing


def _known(name: str, given: int | Sequence[Hashable] | None) -> Sequence[Hashable] | None:
    if given is None or isinstance(given, range):
        return given
    if np.isscalar(given):
        return range(checks.whole_number(name, given, most=_MOST_LABELS_BY_COUNT))
    labels = tuple(np.asarray(given, dtype=object).tolist())
    if len(set(labels)) < len(labels):
        raise InputError(f"{name} lists a label twice")
    return labels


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


def _episodes(sheet: Sheet, steps: Ints, first_step: int) -> Episodes:
    keys = _episode_keys(sheet)
    order: Ints | slice = slice(None)
    is_first = np.append(True, keys[1:] != keys[:-1])
    is_sorted = (keys[1:] >= keys[:-1]).all() and (is_first[1:] | (steps[1:] > steps[:-1])).all()
    if not is_sorted:
        span = int(steps.max()) + 1
        is_small = max(-int(keys.min()), int(keys.max())) < 2**62 // span
        order = np.argsort(keys * span + steps) if is_small else np.lexsort((steps, keys))
        keys, steps = keys[order], steps[order]
        is_first = np.append(True, keys[1:] != keys[:-1])
    starts, expected = np.flatnonzero(is_first), np.empty_like(steps)
    np.add(steps[:-1], 1, out=expected[1:])
    expected[starts] = 0
    episodes = Episodes(order, starts, np.append(starts[1:], len(steps)) - 1)
    if (is_wrong := steps != expected).any():
        place = int(np.argmax(is_wrong))
        problem = f"is in an episode that lacks step {expected[place] + first_step}"
        if steps[place] < expected[place]:
            problem = f"is repeated: row {sheet.lines[order][place - 1]} has that episode and step"
        sheet.refuse(episodes.unsorted(np.arange(len(steps)) == place), "step", problem)
    return episodes
