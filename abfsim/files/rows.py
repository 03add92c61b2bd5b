"""What the rows of a log show of its episodes' ends, before any of them is trusted as a step."""

import functools

import numpy as np

from abfsim_kernels.arrays import Flags, Ints

from .episodes import Episodes
from .naming import EMPTY, compared
from .sheet import Sheet

ENOUGH = 5
"""So many episodes show a habit of the program that wrote them. Fewer may agree by chance."""


class Rows:
    """Columns in the order of the `episodes`, each worked out only if it is needed.

    States and actions are numbers that are equal where their labels are. `no_action` has the words
    that stand for none.
    """

    def __init__(
        self, sheet: Sheet, episodes: Episodes, stops: dict[str, Flags], no_action: list[str]
    ) -> None:
        self.sheet, self._order = sheet, episodes.order
        self.flags = {name: flags[self._order] for name, flags in stops.items()}
        self.acts = sheet.texts("action").where(lambda text: text not in ("", *no_action))[
            self._order
        ]
        self.stops = np.any([np.zeros_like(self.acts), *self.flags.values()], axis=0)
        self.has_rewards = "reward" in sheet or "step_reward" in sheet

    @functools.cached_property
    def _states(self) -> list[Ints]:
        names = [name for name in ("state", "next_state") if name in self.sheet]
        return [column[self._order] for column in compared(self.sheet, *names)]

    @property
    def states(self) -> Ints:
        return self._states[0]

    @functools.cached_property
    def reached(self) -> Ints:
        """The column next_state, which is EMPTY if there is none."""
        return self._states[1] if len(self._states) > 1 else np.full(len(self.acts), EMPTY)

    @functools.cached_property
    def actions(self) -> Ints:
        return compared(self.sheet, "action")[0][self._order]

    @functools.cached_property
    def pairs(self) -> Ints:
        return self.states * (self.actions.max() + 2) + self.actions

    @functools.cached_property
    def pays(self) -> Flags:
        """Whether a row has a reward of its own other than 0."""
        for name in filter(self.sheet.__contains__, ("reward", "step_reward")):
            return np.abs(self.sheet.numbers(name, may_be_empty=True)[0][self._order]) > 0
        return np.zeros_like(self.acts)

    @functools.cached_property
    def ends(self) -> Flags:
        """Whether a row stops its episode, and not for certain by a cut."""
        return self.flags.get("terminated", self.stops & ~self.flags.get("truncated", np.False_))

    def have_one_action(self, rows: Flags | Ints) -> bool:
        """As rows do that are only filled in."""
        return len(np.unique(self.actions[rows][self.acts[rows]])) <= 1

    def rest(self, episodes: Episodes, rows: Flags) -> bool:
        """Whether these rows all have the state of their episode's last one."""
        return bool((self.states == episodes.by_row(self.states[episodes.ends]))[rows].all())

    def are_acted_in(self, states: Ints, excepted: Flags | Ints) -> Flags:
        """Whether each state is one in which some row, but for those, takes an action."""
        counts = self.acts.copy()
        counts[excepted] = False
        return np.isin(states, self.states[counts])
