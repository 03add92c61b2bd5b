"""Playing an environment against the table that was built for it.

A subclass or a wrapper can do anything, so its code says too little. The trial steers towards the
outcomes that it has not yet seen, since random actions seldom reach a goal.
"""

import collections
import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from abfsim_kernels.arrays import Floats
from abfsim_kernels.exchange.episode import ENDED, ending

from ..errors import InputError, note
from ..labels import as_label
from .gym_wrappers import WAY_OUT, System, is_trusted
from .outcomes import Outcomes

_RESETS = 10_000
_FEWEST_STEPS, _MOST_STEPS_PER_OUTCOME = 20_000, 100
_FALSE_ALARM = 1e-9
_OUT_OF_REACH = 1e-4  # a chance to see something new in an episode
_HASTE = 1 - 1e-6  # a discount, by which the nearest new outcome comes first
_OUTCOMES_PLANNED_IN_A_STEP = 1000  # in the time that playing one takes


class Trial:
    """`layers` runs from the outside in, and `shown` has the observation of each state in turn."""

    def __init__(self, name: str, layers: Sequence[Any], shown: Sequence[Any]) -> None:
        self.name, self._system, self._core = name, layers[0], layers[-1]
        self._places = {seen: place for place, seen in enumerate(shown)}
        self._shown, self._has_played = list(shown), False
        self._suspects = " or ".join(type(x).__name__ for x in layers if not is_trusted(x))

    def _refuse(self, finding: str) -> NoReturn:
        raise InputError(
            f"{self.name} does not follow its table: {finding}. So what {self._suspects} does "
            f"cannot be applied to it. {WAY_OUT}"
        )

    def _place(self, observation: object) -> int | None:
        """Where an observation is no state, as a picture is not, toy-text keeps the state in s."""
        label = as_label(observation)
        if label not in self._places and not isinstance(label, int):
            state = as_label(getattr(self._core, "s", None))
            if state in self._shown:
                self._places[label] = self._shown.index(state)
        return self._places.get(label)

    def _reset(self) -> int:
        seen = reset(self._system, None if self._has_played else 0)
        self._has_played = True
        if (place := self._place(seen)) is None:
            self._refuse(f"reset() gives {seen!r:.60}, which is no state of P")
        return place

    def start(self, published: Floats | None) -> Floats:
        """The published distribution if `reset` bears it out, and otherwise what that gives."""
        counts = np.bincount([self._reset() for _ in range(_RESETS)], minlength=len(self._shown))
        if published is not None and _least_likely(counts, published, 0 * counts) is None:
            return published
        if np.count_nonzero(counts) > 1:
            note(
                f"{self.name} does not publish the start distribution of its reset(), so that was "
                f"estimated from {_RESETS:,} resets. Pass initial= for exact values"
            )
        return counts / _RESETS

    def follow(self, table: Outcomes, actions: Sequence[int], horizon: int) -> None:
        """Refuse unless episodes of this length could have come from the table, which is sorted."""
        search, starts = _Search(table, horizon), collections.Counter[int]()
        played = planned = 0
        while played < _FEWEST_STEPS + _MOST_STEPS_PER_OUTCOME * len(table.rows):
            state = self._reset()
            starts[state] += 1
            for steps_left in reversed(range(horizon)):
                if played >= planned:
                    planned = played + search.plan()
                    if played >= _FEWEST_STEPS and not search.reaches_new(list(starts)):
                        return self._compare_shares(search, actions)
                row = search.choose(state, steps_left)
                state = self._step(search, row, actions, horizon - steps_left, steps_left > 0)
                played += 1
                if state < 0:
                    break
        return self._compare_shares(search, actions)

    def _step(
        self, search: "_Search", row: int, actions: Sequence[int], step: int, goes_on: bool
    ) -> int:
        """Play a row of the table, count its outcome, and return the next state or an end."""
        seen, paid, ends, *cut, _ = self._system.step(actions[row % len(actions)])
        place, reward = self._place(seen), float(np.asarray(paid).item())
        if goes_on and any(cut) and not ends:
            raise InputError(
                f"{self.name} cut an episode off after {step} steps, which its table does not "
                f"show. If that is its time limit, pass horizon={step}. {WAY_OUT}"
            )
        arrivals = [ENDED, None if place is None else ending(place)] if ends else []
        if not ends or not (cut or goes_on):  # the old Gym API has one flag for a time limit too
            arrivals.append(place)
        for outcome, _, arrival, listed in search.listed[row]:
            if arrival in arrivals and math.isclose(
                reward, listed, rel_tol=1e-6, abs_tol=search.zero
            ):
                search.counts[outcome] += 1
                return arrival
        return self._refuse(
            f"{self._pair(row, actions)} led to {seen!r:.60} and paid {reward:g}"
            f"{', as the last step' * bool(ends)}, and P lists no such outcome"
        )

    def _pair(self, row: int, actions: Sequence[int]) -> str:
        state, action = divmod(row, len(actions))
        return f"action {actions[action]} in state {self._shown[state]!r:.60}"

    def _compare_shares(self, search: "_Search", actions: Sequence[int]) -> None:
        table, counts = search.table, np.array(search.counts)
        if (worst := _least_likely(counts, table.probabilities, table.rows)) is not None:
            row = table.rows[worst]
            self._refuse(
                f"an outcome of {self._pair(row, actions)} came {counts[worst]} times in "
                f"{counts[table.rows == row].sum()}, and has probability "
                f"{table.probabilities[worst]:.3g}"
            )


class _Search:
    """Counts a table's outcomes, and plans for the chance to see a new one in an episode."""

    def __init__(self, table: Outcomes, horizon: int) -> None:
        self.table, self.counts = table, [0] * len(table.rows)
        _, states, self._actions = table.shape
        self.zero = 1e-12 * float(np.abs(table.rewards).max())
        self.listed: list[list[Any]] = [[] for _ in range(states * self._actions)]
        columns = (table.rows, table.probabilities, table.next_states, table.rewards)
        for outcome, (row, *rest) in enumerate(zip(*(c.tolist() for c in columns), strict=True)):
            self.listed[row].append((outcome, *rest))
        # By the steps left and the state. The last column is for an episode that has ended.
        self._chances = np.zeros((min(horizon, 2 * states) + 1, states + 1))
        self._rng = np.random.default_rng(0)

    def plan(self) -> int:
        """Returns the steps to keep the plan for, which take as long as it did."""
        table, chances, is_new = self.table, self._chances, np.array(self.counts) == 0
        arrivals = np.maximum(table.next_states, ENDED)
        for left in range(1, len(chances)):
            later = np.where(is_new, 1.0, _HASTE * chances[left - 1, arrivals])
            chances[left, :-1] = table.per_row(table.probabilities * later)[0].max(axis=1)
        return len(chances) * (1 + len(is_new) // _OUTCOMES_PLANNED_IN_A_STEP)

    def reaches_new(self, starts: list[int]) -> bool:
        return bool(self._chances[-1, starts].max() > _OUT_OF_REACH)

    def choose(self, state: int, steps_left: int) -> int:
        """A row of this state: the best for something new, or a random one if nothing is near."""
        later = _HASTE * self._chances[min(steps_left, len(self._chances) - 1)]
        chances = {
            row: sum(
                p * (later[max(to, ENDED)] if self.counts[i] else 1.0) for i, p, to, _ in listed
            )
            for row in range(state * self._actions, (state + 1) * self._actions)
            if (listed := self.listed[row])
        }
        best = max(chances, key=chances.__getitem__)
        if chances[best] > _OUT_OF_REACH:
            return best
        return list(chances)[self._rng.integers(len(chances))]


def _least_likely(counts: Any, probabilities: Floats, rows: Any) -> int | None:
    """The outcome that is furthest off, if these counts cannot be chance. Each row is multinomial.

    Binomial tails find one large difference, and Pearson's statistic many small ones.
    """
    from scipy.special import bdtr, bdtrc, chdtrc

    draws, chances = np.bincount(rows, counts).astype(int)[rows], np.clip(probabilities, 0, 1)
    tails = np.minimum(bdtr(counts, draws, chances), bdtrc(counts - 1, draws, chances))
    expected = draws * chances
    is_ample = (chances > 0) & (np.bincount(rows, (chances > 0) & (expected < 10))[rows] == 0)
    pearson = ((counts - expected)[is_ample] ** 2 / expected[is_ample]).sum()
    freedom = is_ample.sum() - len(np.unique(rows[is_ample]))
    overall = chdtrc(freedom, pearson) if freedom else 1.0
    return int(tails.argmin()) if min(tails.min() * len(tails), overall) < _FALSE_ALARM else None


def reset(system: System, seed: int | None) -> Any:
    """The first observation, also under the old Gym API, which has no seed and no info."""
    try:
        first = system.reset(seed=seed)
    except TypeError:
        first = system.reset()
    has_info = isinstance(first, tuple) and len(first) == 2 and isinstance(first[1], dict)
    return first[0] if has_info else first


@contextlib.contextmanager
def unobserved(core: System) -> Iterator[None]:
    """Play without drawing, and give the environment its own random stream back."""
    attributes = getattr(core, "__dict__", {})
    kept = {name: attributes.get(name) for name in ("render_mode", "_np_random", "_np_random_seed")}
    kept = {name: value for name, value in kept.items() if hasattr(core, name)}
    attributes.update(dict.fromkeys(kept.keys() & {"render_mode"}))
    try:
        yield
    finally:
        attributes.update(kept)
