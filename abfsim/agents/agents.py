"""The two public agents: on states that can be listed, and on states known only by features."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels import stepwise
from abfsim_kernels.arrays import Floats
from abfsim_kernels.estimators.placing import place_states
from abfsim_kernels.exchange.episode import ENDED, UNKNOWN, Episode, ending
from abfsim_kernels.state import export_part, export_state, import_state

from .. import checks
from ..archives import Arrays
from ..errors import InputError, note
from ..learners.beliefs import Beliefs
from ..learners.blueprint import blueprint_class
from ..learners.encoding import Encoding
from ..models.features import constant_direction, distinct_rows, is_one_hot, misses_constant
from ..models.model import as_probabilities
from ..models.scale import WRONG_SHIFT
from ..offline.log import Log
from ..storage.migration import basis_of
from .driver import AgentOptions, Driver, as_list, indices
from .logs import checked_episodes
from .outcomes import make_room
from .saving import SavedAgent, save_agent

FeatureFunction = Callable[[Any], ArrayLike]

_MOST_STATES_LISTED = 1000  # beyond this, a state is stored only when it is reached
_FIRST_CAPACITY = 64


class _BaseAgent:
    """What both kinds of agent do alike: observing an episode, and saving themselves."""

    _driver: Driver
    _arrays: Callable[[], Arrays]
    _prepared: Callable[[list[Any], Any, Any, bool | None], Episode]  # checks it, and may plan

    @property
    def episodes(self) -> int:
        """How many episodes it has observed."""
        return self._driver.episodes

    @property
    def value(self) -> float:
        """V̂ of the latest plan at the x₁ that it was made for, in your units. NaN before it."""
        return self._driver.value

    @property
    def parameters(self) -> dict[str, Any]:
        """Every parameter's resolved value."""
        return dict(self._values)

    @property
    def _values(self) -> Mapping[str, Any]:
        return self._driver.blueprint.values if self._driver.blueprint else {}

    def observe(
        self,
        states: Any,
        actions: ArrayLike,
        total_reward: ArrayLike,
        *,
        ended: bool = False,
        truncated: bool = False,
    ) -> None:
        """Learn from an episode, planned or not. A rejected one changes nothing.

        Parameters
        ----------
        states : n + 1 states, of which the last is optional
        actions : n ≤ H indices
            With n < H, the episode has ended, unless it is `truncated`.
        total_reward : float, or M sums with `segments=M`
        ended : bool
            Says that an episode of all H steps ended with its last.
        truncated : bool
            Says that it was cut off, and could have gone on. `ended` overrides it.
        """
        is_cut = checks.flag("truncated", truncated)
        has_ended = checks.flag("ended", ended) or (False if is_cut else None)
        self._driver.observe(self._prepared(as_list(states), actions, total_reward, has_ended))

    def save(self, path: checks.AnyPath) -> None:
        """Write the whole state, a plan under way included, as an .npz file for `load_agent`."""
        save_agent(Path(path), self._driver, self._arrays())


class Agent(_BaseAgent):
    """A learner for a system of your own, from `algorithm.agent(features, horizon)`.

    In each episode call `policy` or `act`, and then `observe`. Steps count from 0.

    Examples
    --------
    >>> agent = abfsim.RELSVI().agent(abfsim.one_hot_features(3, 2), horizon=2)
    >>> actions = [agent.act(0, state=0), agent.act(1, state=2)]
    >>> agent.observe([0, 2], actions, 1.0)
    >>> agent.episodes, agent.greedy_policy().shape
    (1, (2, 3, 2))
    """

    def __init__(self, driver: Driver, features: ArrayLike, may_unshift: bool = True) -> None:
        self._driver, options = driver, driver.options
        self._features = table = checks.feature_array(features)
        states, actions, _ = table.shape
        self._offered = checks.offered_actions(options.offered, options.horizon, states, actions)
        self._start, self._classes = 0, np.arange(states)
        # A lasting plan's actions by step and state, so that `act` need not enter compiled code.
        self._plan: int | None = None
        self._actions: dict[tuple[int, int], int] = {}
        scale, offered = driver.scale, self._offered
        if is_one_hot(table) or not blueprint_class(driver.algorithm).uses_features:
            self._encoding = Encoding(scale, offered)
            driver.build(None, offered)
            return
        by_state = offered.transpose(1, 0, 2).reshape(states, -1)
        firsts, self._classes = distinct_rows(np.hstack([table.reshape(states, -1), by_state]))
        find_basis, offered = basis_of(driver.algorithm, driver.whitens), offered[:, firsts]
        self._encoding = Encoding.of(scale, offered, table[firsts], find_basis)
        if not (may_unshift or self._encoding.scale.is_shifted):
            driver.has_wrong_shift, self._encoding = True, replace(self._encoding, scale=scale)
        driver.scale = self._encoding.scale
        capacity = len(firsts) if len(firsts) > _MOST_STATES_LISTED else None
        driver.build(self._encoding.features, offered, capacity=capacity)

    def policy(self, initial_state: int = 0) -> Floats:
        """Plan this episode, unless that is done, and return the probabilities [H, S, A]."""
        self._plan_from(self._checked_state("initial_state", initial_state))
        learner, unused = self._driver.learner, self._driver.stream.copy()
        for step in range(learner.dynamics.horizon):
            stepwise.act(learner, step, 0, learner.dynamics.states, unused)
        return learner.policy.as_probabilities()[:, self._classes]

    def act(self, step: int, state: int) -> int:
        """An action from this episode's policy. Step 0 plans, unless `policy` has."""
        step, state = self._driver.checked_step(step), self._checked_state("state", state)
        if step == 0:
            self._plan_from(state)
        if (action := self._actions.get((step, state))) is None:
            action = self._driver.act(step, int(self._classes[state]))
            if self._plan is not None:
                self._actions[step, state] = action
        return action

    def greedy_policy(self) -> Floats:
        """The best policy in its estimated model, without noise or bonus [H, S, A]."""
        assert self._driver.blueprint
        actions = Beliefs(
            self._driver.fitted_learner(), self._driver.blueprint.known
        ).greedy_actions()
        return as_probabilities(actions, self._features.shape[1])[:, self._classes]

    def observe_log(self, log: Log) -> None:
        """`observe` each episode of a log, in its order. A rejected log changes nothing.

        The log's labels, in their order, are the agent's states and actions.
        """
        for episode in checked_episodes(log, self._driver, self._offered):
            self.observe(**episode)

    def _prepared(self, listed: list[Any], actions: Any, total: Any, ended: bool | None) -> Episode:
        count = self._features.shape[1]
        episode = self._driver.checked_episode(listed, actions, total, ended, count)
        steps = int(episode.length[0])
        if len(listed) > steps and np.asarray(listed[-1]).tolist() == ENDED:
            episode.states[steps] = ENDED
            listed.pop()
        visited = indices("states", listed, len(self._classes))
        last_layer = len(self._offered) - 1
        for step, action in enumerate(episode.actions[:steps].tolist()):
            if not self._offered[min(step, last_layer), visited[step], action]:
                raise InputError(f"actions[{step}] is not offered in state {visited[step]}")
        known = steps + 1 if episode.states[steps] == 0 else steps
        episode.states[:known] = self._classes.take(visited[:known])
        if self._values.get("reward_features", "pair") != "pair":
            if episode.states[steps] == ENDED and len(visited) > steps:
                episode.states[steps] = ending(visited[steps])
            make_room(self._driver, steps)
        self._plan_from(visited[0])
        return episode

    @property
    def reward_estimate(self) -> Floats:
        """θ̂ [H, d], such that `features @ θ̂[h]` estimates step h's rewards in your units.

        Totals cannot tell reward moved between steps, and rewards that depend on the next state
        bias it unless `reward_features` fits them. Trust the totals that it predicts, more than
        its entries.
        """
        return self._encoding.users_estimate(self._driver.estimate())

    def _checked_state(self, name: str, state: object) -> int:
        return checks.whole_number(name, state, 0, len(self._classes) - 1)

    def _plan_from(self, state: int) -> None:
        if not (self._driver.is_planned and state == self._start):
            self._start = state
            self._driver.plan(int(self._classes[state]))
            if (plan := self._driver.lasting_plan()) != self._plan:
                self._plan, self._actions = plan, {}

    def _arrays(self) -> Arrays:
        model = {"features": self._features, "offered": self._offered}
        return model | {"start": np.array(self._start)}


class FunctionAgent(_BaseAgent):
    """A learner on continuous or unlisted states, from `algorithm.agent(function, horizon)`.

    In each episode call `act` from step 0 on, and then `observe`. An episode's work grows
    linearly with `stored_states`, which `max_states` bounds.

    Examples
    --------
    >>> features = abfsim.TileCoding([0.0], [1.0], actions=2)
    >>> agent = abfsim.RELSVI().agent(features, horizon=2)
    >>> states = [[0.1], [0.7]]
    >>> actions = [agent.act(step, state) for step, state in enumerate(states)]
    >>> agent.observe(states, actions, 1.0)
    >>> agent.stored_states
    1
    """

    def __init__(self, driver: Driver, features: FeatureFunction) -> None:
        if not blueprint_class(driver.algorithm).uses_features:
            name = driver.algorithm.name
            raise InputError(f"{name} counts states, so it needs an array of features")
        if getattr(driver.algorithm, "scaled_features", None):
            raise InputError("scaled_features needs an array of features, which shows them all")
        driver.algorithm = replace(driver.algorithm, scaled_features=False)
        self._driver, self._function, self._capacity = driver, features, 0
        if driver.scale.shift != 0:  # only all the features could show whether they express it
            driver.scale = driver.scale.unshifted()
        # The first call of the function tells A and d, so the learner is built then.
        self._start_features: Floats = np.zeros((0, 0))
        self._constant: Floats | None = None  # u with φᵀu = 1, if it was stored with a shift

    @property
    def stored_states(self) -> int:
        """How many distinct next states it keeps."""
        return int(self._store.count[0]) if self._capacity else 0

    @property
    def _store(self) -> Any:
        return self._driver.learner.dynamics.store

    def act(self, step: int, state: Any) -> int:
        """An action from this episode's policy. Step 0 plans."""
        step, features = self._driver.checked_step(step), self._features_of([state])
        if step == 0:
            self._plan_from(features[0])
        self._store.catalogue[0] = features[0]
        return self._driver.act(step, 0)

    def observe_log(self, log: Log) -> None:
        """Refused, since a log keeps only its states' labels. `observe` each episode instead."""
        raise InputError(
            "a log keeps only the labels of its states, which a feature function cannot take. Call "
            "observe with each episode's own states, or build the agent on an array [S, A, d]"
        )

    def _prepared(self, listed: list[Any], actions: Any, total: Any, ended: bool | None) -> Episode:
        features = self._features_of(listed)
        episode = self._driver.checked_episode(listed, actions, total, ended, features.shape[1])
        steps = episode.length[0]
        if self._has_wrong_shift(features):
            raise InputError(f"this agent {WRONG_SHIFT}")
        self._plan_from(features[0])
        if episode.states[steps] == 0:
            episode.states[steps] = (
                steps if self._values["tied"] or steps < episode.horizon else UNKNOWN
            )
        episode.states[:steps] = np.arange(steps)
        self._make_room(self.stored_states + steps)
        self._store.catalogue[: len(features)] = features
        learner = self._driver.learner
        sums = learner.new_data.transitions if self._values["hold"] else learner.dynamics
        place_states(learner.dynamics, sums, episode, self.episodes)
        return episode

    def _has_wrong_shift(self, features: Floats) -> bool:
        """Whether formats 1 or 2 shifted its rewards, and these features rule a constant out."""
        if self._driver.scale.shift == 0 or not self._capacity:
            return False
        rows = features.reshape(-1, features.shape[-1])
        if self._constant is None or misses_constant(rows @ self._constant).any():
            rows = np.vstack([rows, *export_part(self._store)["features"]])
            self._constant = constant_direction(rows)
        return bool(misses_constant(rows @ self._constant).any())

    @property
    def reward_estimate(self) -> Floats:
        """θ̂ [H, d]: `features(x) @ θ̂[h]` estimates step h's rewards in your units."""
        if not self._capacity:
            raise InputError("the agent has seen no state yet, so d is unknown")
        return self._driver.estimate() * (
            self._driver.scale.span / self._driver.options.feature_norm
        )

    def _features_of(self, states: list[Any]) -> Floats:
        """[n, A, d], checked and scaled."""
        if not states:
            raise InputError("states is empty: an episode has at least one")
        # Each result is copied at once, as the function may reuse its buffer.
        each = [checks.finite_array("features(state)", self._function(state)) for state in states]
        expected = self._start_features.shape if self._capacity else each[0].shape
        for own in each:
            if own.ndim != 2 or own.shape != expected:
                known = f" = {expected}" if len(expected) == 2 else ""
                raise InputError(f"features(state) must have shape [A, d]{known}, not {own.shape}")
        features = np.array(each)
        norm = math.sqrt(np.einsum("nad,nad->na", features, features).max())
        if norm > (bound := self._driver.options.feature_norm) * (1 + 1e-6):
            raise InputError(
                f"features(state) has norm {norm:.4g}, above feature_norm={bound:g}. "
                "Pass a feature_norm that bounds every norm"
            )
        return features / bound

    def _plan_from(self, features: Floats) -> None:
        if self._driver.is_planned and np.array_equal(features, self._start_features):
            return
        self._start_features = features
        self._make_room(_FIRST_CAPACITY)
        self._store.catalogue[0] = features
        self._driver.plan(0)

    def _make_room(self, states: int) -> None:
        """Grow by doubling, up to `max_states`. The kernels themselves never allocate."""
        driver, limit = self._driver, self._driver.options.max_states or checks.MOST_EPISODES
        if self._capacity < min(states, limit):
            state = export_state(learner=driver.learner) if self._capacity else None
            self._allocate(min(max(states, 2 * self._capacity), limit))
            if state:
                import_state(state, driver.episodes, learner=driver.learner)

    def _allocate(self, capacity: int) -> None:
        # The catalogue holds just the states of the episode at hand.
        rows, (actions, dim) = self._driver.options.horizon + 1, self._start_features.shape
        catalogue, offered = np.zeros((rows, actions, dim)), np.ones((1, rows, actions), bool)
        self._driver.build(catalogue, offered, capacity=capacity, numbers_states=False)
        self._capacity = capacity

    def _arrays(self) -> Arrays:
        return {"start_features": self._start_features, "capacity": np.array(self._capacity)}


def new_agent(
    algorithm: Any, features: Any, horizon: int, seed: int, options: dict[str, Any]
) -> Agent | FunctionAgent:
    driver = Driver(algorithm, AgentOptions.checked(horizon, seed, options, callable(features)))
    return FunctionAgent(driver, features) if callable(features) else Agent(driver, features)


def restored_agent(saved: SavedAgent, algorithm: Any, function: Any) -> Agent | FunctionAgent:
    arrays, options = saved.arrays, dict(saved.header.options)
    horizon, seed = options.pop("horizon"), options.pop("seed")
    agent: Agent | FunctionAgent
    if function is None:
        options |= {"offered": arrays["offered"], "feature_norm": None}
    driver = Driver(algorithm, AgentOptions.checked(horizon, seed, options, function is not None))
    driver.whitens = saved.header.whitens
    if function is None:
        agent = Agent(driver, arrays["features"], may_unshift=not saved.header.is_shifted)
        agent._start = agent._checked_state("start", arrays["start"].item())
    else:
        scale, agent = driver.scale, FunctionAgent(driver, function)
        if capacity := checks.whole_number("capacity", arrays["capacity"].item(), least=0):
            driver.scale = scale if saved.header.is_shifted else scale.unshifted()
            agent._start_features = checks.finite_array("start_features", arrays["start_features"])
            agent._allocate(capacity)
    saved.restore(driver)
    if isinstance(agent, FunctionAgent):
        driver.has_wrong_shift = agent._has_wrong_shift(agent._start_features)
    if driver.has_wrong_shift:
        note(f"this agent {WRONG_SHIFT}")
    return agent
