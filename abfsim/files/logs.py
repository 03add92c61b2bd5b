"""Reading logged episodes from a table."""

import os
import re
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from abfsim_kernels.arrays import Flags, Ints

from .. import checks
from ..errors import InputError, note
from ..labels import as_label
from ..offline.log import Log, selected
from . import totals
from .cells import MISSING, parse_whole
from .columns import Wanted
from .datasets import frame_of_minari, read_dataset
from .delimited import DelimitedSheet
from .doubts import refuse_unread_stops
from .episodes import STOPS, Episodes, find_episodes, stop_flags
from .frames import FrameSheet, frame_of_arrays
from .naming import EMPTY, number_names
from .resets import without_resets
from .roles import Roles, find_roles, have_ended
from .rows import ENOUGH, Rows
from .sheet import Sheet
from .text import read_text

_OPTIONAL = ("episode", "step", "next_state", "episode_start", "discount", *STOPS)
_WANTED = Wanted(("state", "action"), _OPTIONAL, first_of=totals.COLUMNS)
_MOST_LABELS_BY_COUNT = 10**7
_NO_ACTION = ("NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", "missing")


def load_log(
    path: checks.AnyPath | pandas.DataFrame | Mapping[str, Any] | Any,
    horizon: int | None = None,
    *,
    states: int | Sequence[Hashable] | None = None,
    actions: int | Sequence[Hashable] | None = None,
    encoding: str | None = None,
) -> Log:
    """Read logged episodes from a file, a folder, a DataFrame, a dict of arrays or a MinariDataset.

    A log has a row for each step, with the columns episode, step, state, action, and either
    total_reward or each step's reward. Flags such as terminated and truncated say how an episode
    stopped, and where. Rows that only pad an episode are left out.

    Parameters
    ----------
    horizon : int
        By default the length of the longest episode. Without flags, shorter ones have ended.
    states, actions : sequence of labels, or a count n for 0..n-1
        All that exist, in the order of the fit's arrays. By default those in the file, sorted.
    encoding : str
        The code page of a text file that is not Unicode, such as "cp1252" or "gbk".

    Returns
    -------
    Log

    Examples
    --------
    >>> rows = {"episode": [0, 0, 1], "state": ["a", "b", "a"], "action": [0, 1, 1]}
    >>> abfsim.load_log(rows | {"step_reward": [0.0, 1.0, 0.5]}).totals.tolist()
    [1.0, 0.5]
    """
    known = {"state": _known("states", states), "action": _known("actions", actions)}
    sheet = _open(path, known, encoding)
    stops = stop_flags(sheet)
    episodes = find_episodes(sheet, stops)
    rows = Rows(sheet, episodes, stops, _missing_actions(sheet, episodes, known["action"]))
    episodes = without_resets(rows, episodes)
    roles = find_roles(rows, episodes)
    state_labels, visited, last_states = _states(rows, episodes, roles, known["state"])
    skipped = [episodes.unsorted(~roles.is_step)]
    action_labels, (taken,) = number_names(sheet, "action", known=known["action"], skipped=skipped)
    lengths = episodes.count(roles.is_step)
    horizon = checks.horizon(int(lengths.max()) if horizon is None else horizon)
    if lengths.max() > horizon:
        is_beyond = episodes.unsorted((episodes.steps() >= horizon) & roles.is_step)
        problem = f"is beyond the horizon of {horizon} steps"
        sheet.refuse(is_beyond, "step" if "step" in sheet else "action", problem)
    _refuse_discount(sheet)
    if lengths.max() == 1 and "step" not in sheet:
        _refuse_whole_episodes(sheet)
    refuse_unread_stops(rows, episodes, roles, lengths == horizon)
    log = Log(
        visited[roles.is_step],
        taken[episodes.order][roles.is_step],
        lengths,
        totals.read_totals(sheet, episodes, roles),
        horizon,
        state_labels,
        action_labels,
        first_step=episodes.first_step,
        last_states=last_states,
        ended=have_ended(rows, episodes, roles, lengths == horizon),
    )
    sequence = episodes.sequence()
    return selected(log, sequence[_have_begun(sheet, episodes)[sequence]])


def _open(source: object, known: dict[str, Any], encoding: str | None) -> Sheet:
    name: Path | str
    if isinstance(source, pandas.DataFrame):
        name, frame = "the DataFrame", source
    elif isinstance(source, Mapping):
        name, frame = "the arrays", frame_of_arrays(source, "the arrays")
    elif hasattr(source, "iterate_episodes"):
        name, frame = "the MinariDataset", frame_of_minari(source)
    elif not isinstance(source, str | os.PathLike):
        raise InputError(
            "a log is a path, a pandas DataFrame, a dict of arrays or a MinariDataset, not a "
            + type(source).__name__
        )
    elif (frame := read_dataset(name := Path(source))) is None:
        # A label that is text, such as "01", must not be read as a number.
        columns = ("episode", "step", "state", "action", "next_state", *totals.COLUMNS)
        fast = [n for n in columns if isinstance(known.get(n.removeprefix("next_")), range | None)]
        return DelimitedSheet(name, read_text(name, encoding), _WANTED, fast)
    return FrameSheet(
        name, frame, _WANTED, [own for own in known.values() if isinstance(own, tuple)]
    )


def _have_begun(sheet: Sheet, episodes: Episodes) -> Flags:
    """A buffer may begin within an episode, whose steps then have no known numbers."""
    if episodes.keys is not None or "step" in sheet or "episode_start" not in sheet:
        return np.ones(len(episodes.starts), bool)
    is_marked = sheet.flags("episode_start")[episodes.order]
    have_begun = is_marked[episodes.starts] | ~episodes.opens | (not is_marked.any())
    if not have_begun.all():
        note(f"{sheet.path}: {(~have_begun).sum()} episode(s) began before the log: left out")
    return have_begun


def _refuse_whole_episodes(sheet: Sheet) -> None:
    """A row of one step may have a list of actions, but so has a row that is a whole episode."""
    are_lists = (
        sheet.texts(name).where(re.compile(r"[(\[].*[, ].*[)\]]", re.DOTALL).fullmatch)  # type: ignore[arg-type]
        for name in ("state", "action")
    )
    problem = (
        "may be all the actions of an episode. Give each step a row of its own, or add a column "
        "step of zeros if every episode has just one"
    )
    sheet.refuse(np.logical_and(*are_lists), "action", problem)


def _refuse_discount(sheet: Sheet) -> None:
    if "discount" in sheet:
        (discounts,) = sheet.numbers("discount", may_be_empty=True)
        problem = "is a discount, and a fit has none. Remove the column to plan for plain totals"
        sheet.refuse((discounts > 0) & (discounts < 1), "discount", problem)


def _states(
    rows: Rows, episodes: Episodes, roles: Roles, known: Sequence[Hashable] | None
) -> tuple[Sequence[Hashable], Ints, Ints | None]:
    """The labels, each row's state, and where each episode's last step led if the log says."""
    sheet, (is_step, is_final, _) = rows.sheet, roles
    names, blank = ["state", "next_state"][: 1 + ("next_state" in sheet)], set[str]()
    if "next_state" in sheet:
        is_final = is_final & roles.is_paid  # that column knows better than any padding
        unvisited = set(sheet.texts("next_state").distinct) - set(sheet.texts("state").distinct)
        blank = {text for text in unvisited - set(known or ()) if text.lower() in MISSING}
    skipped = [episodes.unsorted(~used) for used in (is_step | is_final, is_step)][: len(names)]
    labels, columns = number_names(sheet, *names, known=known, blank=blank, skipped=skipped)
    visited, reached = columns[0][episodes.order], columns[-1][episodes.order]
    sheet.refuse(episodes.unsorted(is_step & (visited == EMPTY)), "state", "names no state")
    following, lasts = np.roll(visited, -1), episodes.starts + episodes.count(is_step) - 1
    finals = np.where(np.roll(is_final, -1)[lasts], following[lasts], EMPTY)
    if "next_state" not in sheet:
        return labels, visited, finals if is_final.any() else None
    is_wrong = (reached != following) & (np.minimum(reached, following) != EMPTY)
    sheet.refuse(
        episodes.unsorted(is_wrong & ~episodes.is_last()),
        "next_state",
        "is not the state of its episode's next row. Mark where each episode stops, with flags "
        "or the columns episode and step, and name parallel environments in a column env_id",
    )
    finals = np.where(finals == EMPTY, reached[lasts], finals)
    return labels, visited, np.where(_show_the_next_start(rows, episodes, roles), EMPTY, finals)


def _show_the_next_start(rows: Rows, episodes: Episodes, roles: Roles) -> Flags:
    """The episodes that were cut off, if each next_state at a stop is the state after the reset.

    That is how a vector environment reports it that resets within the step.
    """
    is_cut = (rows.stops & ~rows.flags.get("terminated", np.False_))[episodes.ends]
    firsts = episodes.firsts_after(rows.stops)
    if len(firsts) < ENOUGH or not roles.is_step.all() or (rows.states == rows.states[0]).all():
        return np.zeros_like(is_cut)
    starts, lasts, inner = rows.states[firsts], firsts - 1, ~episodes.is_last()
    if (rows.reached[lasts] != starts).any():
        return np.zeros_like(is_cut)
    # A task that only goes on, and is cut into pieces, makes its usual moves across the cuts.
    moves = rows.pairs * (rows.reached.max() + 2) + rows.reached
    usual, tried = (np.isin(own[lasts], own[inner]).sum() for own in (moves, rows.pairs))
    return is_cut & (rows.ends.any() or (starts == starts[0]).all() or 2 * usual < tried)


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
