"""Teaching one agent in a Gymnasium environment, and checking what it assumes against the episodes.

The agent sees only totals. Its teacher also sees each step's reward, outcome and mask, and so can
tell that the steps differ, that a state lacks an action, or that the rewards leave their range.
It then builds an agent that knows this, and tells that one every episode so far.
"""

from array import array
from dataclasses import replace
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Flags
from abfsim_kernels.exchange.episode import ENDED, segment_starts

from ..errors import InputError, OutsideRangeError, note, placed
from ..labels import as_label
from ..learners.parameters import segment_count
from ..offline.likeness import Tally, means_differ, outcomes_differ
from .gym_player import Played, Player


class Survey:
    """Every step that was played. `shape` is (H, S, A), where S is 0 unless states are numbered."""

    def __init__(self, shape: tuple[int, int, int]) -> None:
        self.rewards, self._actions = array("d"), shape[2]
        self._pairs, self._steps, self._arrivals = array("q"), array("i"), array("q")
        self._numbers: dict[Any, int] = {}
        self._allowed = np.zeros(shape, bool)  # the masks, where one was met

    def add(self, played: Played) -> None:
        is_numbered, steps = bool(self._allowed.size), range(len(played.taken))
        states = played.states if is_numbered else list(map(self._number, played.states))
        self._pairs.extend(states[step] * self._actions + played.taken[step] for step in steps)
        self._steps.extend(steps)
        self._arrivals.extend([*states[1:-1], ENDED if played.ended else states[-1]])
        self.rewards.extend(played.rewards)
        for step, mask in enumerate(played.masks):
            if mask is None or not is_numbered:
                continue
            if (allowed := self._allowed[step, states[step]]).any() and (allowed != mask).any():
                raise InputError(
                    f"state {states[step]} has come with two action masks at step {step}, which "
                    "no array of features can express. Make the mask part of the observation, or "
                    "give the features as a function"
                )
            allowed[:] = mask

    def _number(self, state: object) -> int:
        return self._numbers.setdefault(hash(repr(as_label(state))), len(self._numbers))

    def steps_differ(self) -> bool:
        """In where some pair leads, in its mean reward, or in how often it pays more than that."""
        pairs = np.unique(self._pairs, return_inverse=True)[1]
        steps, rewards = np.array(self._steps), np.array(self.rewards)
        means = (np.bincount(pairs, rewards) / np.bincount(pairs))[pairs]
        pays_more: Any = rewards > means + 1e-6 * np.abs(means)  # than single precision can round
        tallies = (Tally.of(pairs, steps, seen) for seen in (np.array(self._arrivals), pays_more))
        return means_differ(pairs, steps, rewards) or any(map(outcomes_differ, tallies))

    def offered(self, may_vary: bool) -> Flags:
        """[H or 1, S, A]. A state that never came with a mask offers every action."""
        is_met = self._allowed.any(axis=2, keepdims=True)
        by_state: Any = self._allowed.any(axis=0) | ~is_met.any(axis=0)
        by_step = np.where(is_met, self._allowed, by_state)
        return by_step if may_vary and (by_step != by_state).any() else by_state[None]


class Teacher:
    """`options` are those of the agent. Unless it `doubts_steps`, a tied agent stays tied."""

    def __init__(
        self, player: Player, settings: Any, seed: int, options: dict[str, Any], doubts_steps: bool
    ) -> None:
        self._player, self._settings, self._seed = player, settings, seed
        self._options, self._doubts_steps = options, doubts_steps
        self._survey, self._offered = Survey(player.shape), player.offered
        self._episodes: list[Played] = []
        self.is_untied = False  # by what the episodes showed
        self._build()

    def watch(self, played: Played) -> float:
        """Take in an episode that the agent is not told of. Returns its total."""
        self._survey.add(played)
        return sum(played.rewards)

    def teach(self) -> float:
        """Let the agent play an episode, and tell it the total, which is returned."""
        count = len(self._episodes)
        if count & (count - 1) == 0:  # at each doubling, so that replays at most double the time
            self.review()
        played = self._player.play(lambda step, state, _: self.agent.act(step, state))
        self._episodes.append(played)
        total = self.watch(played)
        played.masks.clear()  # the survey has them, and they would be most of the episodes' memory
        try:
            self._tell(played)
        except OutsideRangeError:
            self._widen_range()
        return total

    def review(self) -> None:
        """Build the agent anew, if the episodes so far have shown what it does not know."""
        if (offered := self._player.offered) is not None:
            offered = offered & self._survey.offered(may_vary=not self._settings.tied)
        differs = self._doubts_steps and (
            self._survey.steps_differ() or (offered is not None and len(offered) > 1)
        )
        if differs:
            self._settings = replace(self._settings, tied=False)
            self._doubts_steps, self.is_untied = False, True
        if differs or (offered is not None and (offered != self._offered).any()):
            self._offered = offered
            with placed(
                f"the steps of {self._player.name} differ" if differs else self._player.name
            ):
                self._build()

    def _widen_range(self) -> None:
        known = self._options.get("reward_range")
        rewards = [*((0, 1) if known is None else known), *self._survey.rewards]
        self._options = self._options | {"reward_range": (min(rewards), max(rewards))}
        note(
            f"{self._player.name} pays from {min(rewards):g} to {max(rewards):g}, so its agent "
            "goes on with that reward_range"
        )
        self._build()

    def _build(self) -> None:
        options = self._options | ({} if self._offered is None else {"offered": self._offered})
        player = self._player
        self.agent = self._settings.agent(player.features, player.horizon, self._seed, **options)
        for played in self._episodes:
            self._tell(played)

    def _tell(self, played: Played) -> None:
        """While the agent still offers an action that was masked, it stands for the one taken."""
        actions, horizon = played.chosen, self._player.horizon
        if self._offered is not None and actions is not played.taken:
            layers = np.minimum(np.arange(len(actions)), len(self._offered) - 1)
            is_offered = self._offered[layers, played.states[:-1], actions]
            actions = np.where(is_offered, actions, played.taken).tolist()
        rewards = np.zeros(horizon)
        rewards[: len(actions)] = played.rewards
        starts = segment_starts(horizon, segment_count(self._settings.segments, horizon))
        sums = np.add.reduceat(rewards, starts[:-1])
        self.agent.observe(played.states, actions, sums, ended=played.ended, truncated=True)
