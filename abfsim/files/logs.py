"""Reading logged episodes from a table."""

import os
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
import pandas

from abfsim_kernels.arrays import Ints

from .. import checks
from ..errors import InputError
from ..labels import as_label
from ..offline.log import Log
from . import totals
from .cells import MISSING, parse_whole
from .episodes import STOPS, Episodes, find_episodes, have_ended
from .frames import PARQUET_SUFFIXES, frame_text, read_parquet
from .naming import EMPTY, number_names
from .sheet import Sheet, is_known
from .text import read_text

_OPTIONAL = ("episode", "step", "next_state", "episode_start", "discount", *STOPS)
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
    """Read a .csv file, a Parquet file or folder, or a DataFrame, that has a row for each step.

    Its columns are episode, step, state, action, and either total_reward or each step's reward.
    Flags such as terminated and truncated say how an episode stopped, and where.

    Parameters
    ----------
    horizon : int
        By default the length of the longest episode. Without flags, shorter ones have ended.
    states, actions : sequence of labels, or a count n for 0..n-1
        All that exist, in the order of the fit's arrays. By default those in the file, sorted.
    encoding : str
        The code page of a text file that is not Unicode, such as "cp1252" or "gbk".
    """
    known = {"state": _known("states", states), "action": _known("actions", actions)}
    # A label that is text, such as "01", must not be read as a number.
    columns = ("episode", "step", "state", "action", "next_state", *totals.COLUMNS)
    fast = [n for n in columns if isinstance(known.get(n.removeprefix("next_")), range | None)]
    name_and_text = _name_and_text(path, encoding)
    sheet = Sheet(*name_and_text, ("state", "action"), _OPTIONAL, fast, first_of=totals.COLUMNS)
    episodes, first_step = find_episodes(sheet)
    order, starts, ends = episodes
    blank = _missing_actions(sheet, episodes, known["action"])
    state_labels, visited, last_states = _states(sheet, episodes, known["state"])
    action_labels, (taken,) = number_names(sheet, "action", known=known["action"], blank=blank)
    sheet.refuse((visited == EMPTY) & (taken != EMPTY), "state", "names no state")
    lengths, visited, taken = ends + 1 - starts, visited[order], taken[order]
    if (is_blank := taken == EMPTY).any():
        # A last row without an action only says where the episode stopped.
        is_final = np.zeros(len(taken), bool)
        is_final[ends[lengths > 1]] = True
        sheet.refuse(episodes.unsorted(is_blank & ~is_final), "action", "names no action")
        last_states = np.where(
            is_blank[ends], visited[ends], EMPTY if last_states is None else last_states
        )
        lengths, visited, taken = lengths - is_blank[ends], visited[~is_blank], taken[~is_blank]
    horizon = checks.horizon(int(lengths.max()) if horizon is None else horizon)
    if lengths.max() > horizon:
        is_beyond = episodes.unsorted((episodes.steps() >= horizon) & ~is_blank)
        problem = f"is beyond the horizon of {horizon} steps"
        sheet.refuse(is_beyond, "step" if "step" in sheet else "action", problem)
    _refuse_discount(sheet)
    return Log(
        visited,
        taken,
        lengths,
        totals.read_totals(sheet, episodes, is_blank),
        horizon,
        state_labels,
        action_labels,
        first_step=first_step,
        last_states=last_states,
        ended=have_ended(sheet, episodes, ~is_blank, lengths == horizon),
    )


def _refuse_discount(sheet: Sheet) -> None:
    if "discount" in sheet:
        (discounts,) = sheet.numbers("discount", may_be_empty=True)
        problem = "is a discount, and a fit has none. Remove the column to plan for plain totals"
        sheet.refuse((discounts > 0) & (discounts < 1), "discount", problem)


def _states(
    sheet: Sheet, episodes: Episodes, known: Sequence[Hashable] | None
) -> tuple[Sequence[Hashable], Ints, Ints | None]:
    """The labels, each row's state, and where a column says that each episode's last row led."""
    if "next_state" not in sheet:
        labels, (visited,) = number_names(sheet, "state", known=known)
        return labels, visited, None
    unvisited = set(sheet.texts("next_state").distinct) - set(sheet.texts("state").distinct)
    blank = {text for text in unvisited - set(known or ()) if text.lower() in MISSING}
    labels, (visited, reached) = number_names(
        sheet, "state", "next_state", known=known, blank=blank
    )
    reached, following = reached[episodes.order], np.roll(visited[episodes.order], -1)
    is_wrong = (reached != following) & (np.minimum(reached, following) != EMPTY)
    sheet.refuse(
        episodes.unsorted(is_wrong & ~episodes.is_last()),
        "next_state",
        "is not the state of its episode's next row. Mark where each episode stops, with flags "
        "or the columns episode and step",
    )
    return labels, visited, reached[episodes.ends]


def _name_and_text(
    source: checks.AnyPath | pandas.DataFrame, encoding: str | None
) -> tuple[Path | str, str]:
    if isinstance(source, pandas.DataFrame):
        return "the DataFrame", frame_text(source, is_known)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"a log is a file's path or a pandas DataFrame, not a {type(source).__name__}"
        )
    path = Path(source)
    if path.suffix.lower() in PARQUET_SUFFIXES or path.is_dir():
        return path, frame_text(read_parquet(path), is_known)
    return path, read_text(path, encoding)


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
        if known is None and not (are_numbers or is_word.sum() == len(episodes.ends) > 1):
            raise InputError(
                f"{sheet.path}: the action {word!r} ends some episodes and occurs nowhere else, so "
                "it may mean none. List the true actions with actions=, or leave it empty"
            )
        missing.append(word)
    return missing


def _known(name: str, given: int | Sequence[Hashable] | None) -> Sequence[Hashable] | None:
    if given is None or isinstance(given, range):
        return given
    if np.isscalar(given):
        return range(checks.whole_number(name, given, most=_MOST_LABELS_BY_COUNT))
    labels = tuple(label if isinstance(label, float) else as_label(label) for label in given)  # type: ignore[union-attr]
    if len(set(labels)) < len(labels):
        raise InputError(f"{name} lists a label twice")
    return labels
