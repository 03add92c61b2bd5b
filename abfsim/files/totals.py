"""Each logged episode's total, from a column of totals or of single rewards."""

import numpy as np

from abfsim_kernels.arrays import Floats, Ints

from ..errors import InputError, note
from .episodes import Episodes
from .roles import Roles
from .sheet import Sheet

COLUMNS = ("total_reward", "step_reward", "reward")
"""The first that a log has is read."""


def read_totals(sheet: Sheet, episodes: Episodes, roles: Roles) -> Floats:
    if "total_reward" in sheet:
        return _written_totals(sheet, episodes, roles)
    for name in COLUMNS[1:]:
        if name in sheet:
            return _summed_rewards(sheet, name, episodes, roles)
    raise InputError(
        f"{sheet.path}: the header lacks the column total_reward, or reward for each step's. "
        f"It has {', '.join(sheet.header)[:200]}"
    )


def _summed_rewards(sheet: Sheet, name: str, episodes: Episodes, roles: Roles) -> Floats:
    episodes, has_no_action = episodes.only(roles.is_paid), ~roles.is_step[roles.is_paid]
    rewards = sheet.numbers(name, may_be_empty=True)[0][episodes.order]
    is_empty, is_last, starts = np.isnan(rewards), episodes.is_last(), episodes.starts
    is_gap = is_empty & ~has_no_action
    if has_no_action[episodes.ends].all() and not is_empty[episodes.ends].any():
        is_gap[starts] = False  # each reward stands on the row of the state that it led to
    if is_empty[~is_last].all():  # only totals are given
        is_gap = is_empty & is_last
    sheet.refuse(episodes.unsorted(is_gap), name, "is no reward. Write 0 for none")
    lasts = rewards[episodes.ends]
    is_steady = name == "reward" and (rewards == episodes.by_row(lasts)).all()
    if is_steady and len(set(lasts[episodes.ends > starts])) > 1:
        raise InputError(
            f"{sheet.path}: reward is the same on all rows of each episode, so it could be the "
            "total. If it is, name the column total_reward; if it is each step's, step_reward"
        )
    return np.add.reduceat(np.nan_to_num(rewards), starts)


def _written_totals(sheet: Sheet, episodes: Episodes, roles: Roles) -> Floats:
    """One number for each episode, however often it is written."""
    written = sheet.numbers("total_reward", may_be_empty=True)[0][episodes.order]
    if not roles.is_paid.all():
        padding = np.where(roles.is_paid | (written == 0), np.nan, written)
        late, episodes = np.fmax.reduceat(padding, episodes.starts), episodes.only(roles.is_paid)
        written = written[roles.is_paid]
        if not (np.abs(written) > 0).any():  # padding counts only if it alone has the totals
            written[episodes.ends] = np.where(np.isnan(late), written[episodes.ends], late)
    totals, is_last = written[episodes.ends], episodes.is_last()
    if (written == episodes.by_row(totals)).all():
        _note_repeated(sheet, totals, episodes.ends - episodes.starts)
        return totals
    # With zeros on all the earlier rows, totals and per-step rewards read the same.
    earlier = written[~is_last]
    if (earlier == 0).any() and not (np.abs(earlier) > 0).any():
        written = np.where(is_last, written, np.nan)
    if np.isnan(totals).any():
        totals = np.where(np.isnan(totals), np.fmax.reduceat(written, episodes.starts), totals)
    by_row = episodes.by_row(totals)
    is_missing = episodes.unsorted(is_last & np.isnan(by_row))
    sheet.refuse(is_missing, "total_reward", "leaves its episode without a total")
    sheet.refuse(
        episodes.unsorted((written != by_row) & ~np.isnan(written)),
        "total_reward",
        "differs from another total of its episode. Put the total on the last row, or the same "
        "one on every row. If these are single steps' rewards, name the column reward",
    )
    return totals


def _note_repeated(sheet: Sheet, totals: Floats, later_rows: Ints) -> None:
    """A cost for every step, such as -1, looks just like a total that is written on every row."""
    repeated = totals[later_rows > 0]
    is_one_cost = repeated.any() and repeated.min() == repeated.max() and len(totals) > 1
    if is_one_cost and "reward" not in map(str.lower, sheet.header):
        note(
            f"{sheet.path}: total_reward is {repeated[0]:g} on every row of the longer episodes, "
            "and was taken as each one's total. To add it up instead, name the column reward"
        )
