"""Playing the compiled loop one episode at a time, beside a reference."""

from types import SimpleNamespace

import numpy as np
from numba import njit

import abfsim
from abfsim.running.experiment import setup_of
from abfsim.running.tasks import new_simulation
from abfsim_kernels.exchange.episode import UNKNOWN
from abfsim_kernels.exchange.policies import HistoryPolicy
from abfsim_kernels.jit.compiling import entry_point
from abfsim_kernels.simd.streams import fill_normals
from abfsim_kernels.state import export_part
from tests.instances import dense, with_fixed_betas
from tests.reference.dynamic_programming import optimal_values, policy_values

TOLERANCE = 1e-9


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=TOLERANCE, atol=TOLERANCE)


def assert_greedy(policy, q):
    """Where values tie within rounding, either action is right."""
    assert np.isin(policy, (0, 1)).all()
    assert (policy.sum(axis=-1) == 1).all()
    played = np.take_along_axis(q, policy.argmax(axis=-1)[..., None], axis=-1)[..., 0]
    assert (played >= q.max(axis=-1) - TOLERANCE).all()


def simulation_of(env, algorithm, episodes=1, seed=0, **options):
    setup = setup_of(abfsim.Experiment(env, algorithm, episodes, **options))
    return new_simulation(setup, seed, np.array([episodes]))


def dense_root(covariance, group=0):
    return export_part(covariance)["root"][group]


@njit
def next_normals(tile, streams, lanes, count, out):
    fill_normals(tile, streams, lanes, count, out)


def coming_normals(ensemble):
    """A function of a count that repeats the ensemble's next draws, [count, m] at a time."""
    streams = ensemble.streams.copy()

    def draw(count):
        out = np.zeros((count + 1, ensemble.columns))  # rows are written in pairs
        next_normals(ensemble.tile, streams, ensemble.lanes, count, out)
        return out[:count, : ensemble.members]

    return draw


class Lockstep:
    """Under `practical` the β's are fixed, unless `has_defaults`: test_betas.py follows those."""

    def __init__(
        self, env, algorithm, episodes, features=None, seed=0, is_shifted=True, has_defaults=False
    ):
        algorithm = algorithm if has_defaults else with_fixed_betas(env, algorithm, features)
        self.simulation = simulation_of(
            env, algorithm, episodes, seed, features=features, blocks="exact"
        )
        self.env, self.episodes = env, episodes
        self.parameters = dict(self.simulation.setup.blueprint.values)
        # A warm-up wraps the learner whose parts the tests look at.
        self.learner = getattr(self.simulation.learner, "learner", self.simulation.learner)
        # The kernels see states with equal features as one; the references keep them all.
        classes = self.simulation.setup.state_classes
        self.classes = np.arange(env.states) if classes is None else classes
        self.firsts = np.unique(self.classes, return_index=True)[1]
        features = env.features if features is None else features
        basis = self.simulation.setup.encoding.basis
        if basis and self.parameters.get("scaled_features"):
            self.features = features @ basis.matrix  # which test_bases.py checks
        else:
            self.features = features / max(1, np.linalg.norm(features, axis=2).max())
        self.groups = 1 if self.parameters["tied"] else env.horizon
        self.low, high = env.reward_range
        self.span, self.low = high - self.low, self.low * is_shifted
        self.centres = not is_shifted
        self.known = {"ended_reward": -self.low / self.span, "offered": env.offered[0]}
        self.transitions, self.rewards = dense(env)
        self.optimal = optimal_values(self.transitions, self.rewards, env.offered[0])

    def pick(self, *names):
        return {name: self.parameters[name] for name in names}

    def by_step(self, flat):
        is_by_pair = self.parameters.get("reward_features", "pair") == "pair"
        columns = self.features.shape[2] if is_by_pair else self.learner.dynamics.dim
        return flat[: self.groups * columns].reshape(self.groups, -1).copy()

    def noise(self, ensemble=None):
        """[m, groups, d]."""
        return export_part(ensemble or self.learner.ensemble)["noise"].copy()

    def regret_of(self, policy, start):
        return self.optimal[start] - policy_values(self.transitions, self.rewards, policy)[start]

    def __iter__(self):
        simulation, learner = self.simulation, self.learner
        for _ in range(self.episodes):
            start, regret = self.firsts[simulation.world.start[0]], simulation.tally.totals[0]
            estimate = self.by_step(learner.rewards.estimate)
            simulation.play(1, keeps_policy=False)
            policy = learner.policy
            if not isinstance(policy, HistoryPolicy):
                policy = policy.as_probabilities()[:, self.classes]
            yield SimpleNamespace(
                start=start,
                estimate=estimate,
                policy=policy,
                regret=simulation.tally.totals[0] - regret,
                values=learner.forecast.values.copy(),
                chosen=int(learner.forecast.chosen[0]),
                observation=simulation.feedback.observation,
            )

    def observed(self, played):
        """States, actions and sums, the last worked out afresh from the rollout's rewards."""
        states, actions = trajectory(played.observation)
        states = [self.firsts[state] if state >= 0 else state for state in states]
        rewards = np.zeros(self.env.horizon)
        rewards[: len(actions)] = (
            self.simulation.world.rewards[: len(actions)] - self.low
        ) / self.span
        segments = len(played.observation.feedback)
        return (
            states,
            actions,
            np.add.reduceat(rewards, np.arange(segments) * len(rewards) // segments),
        )


class HeldLockstep(Lockstep):
    """The same a block at a time: each is yielded once it is planned, and `rows` then plays it."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.held = self.learner = self.simulation.learner
        while hasattr(self.learner, "learner"):
            self.learner = self.learner.learner

    def take_turn(self, pauses):
        self.simulation.tally.last_episode[0] = 0 if pauses else 2**62
        self.simulation.tally.last_plan[0] = 2**62
        self.simulation.timed_loop(curve := np.empty((1, 4)), keeps_policy=True)
        return curve[0]

    def __iter__(self):
        held = self.held
        while held.episodes[0] < self.episodes:
            plans, start = held.plans[0], self.firsts[self.simulation.world.start[0]]
            earlier, gap, plan_start, end = self.take_turn(pauses=True)
            yield SimpleNamespace(
                is_new=held.plans[0] > plans,
                start=start,
                length=end - held.episodes[0],
                estimate=self.by_step(held.rewards.estimate),
                policy=held.policy.as_probabilities()[:, self.classes],
                regret=earlier + gap * (end - plan_start),
                values=held.forecast.values.copy(),
                chosen=int(held.forecast.chosen[0]),
            )

    def rows(self):
        """(count, states, actions, sums) for each distinct trajectory of the block."""
        return [row[:-1] for row in self.rows_with_squares()]

    def rows_with_squares(self):
        """Each also has its segments' Σv², which is whole only if the learner asks for it."""
        found, end = {}, self.held.block_end[0]
        while self.held.episodes[0] < end:
            self.take_turn(pauses=False)
            batch = self.simulation.feedback.observation
            for column, (count, states, actions, sums) in enumerate(columns(batch)):
                # A last state that was not drawn is one that nothing reads.
                states = (0 if x == UNKNOWN else x for x in states)
                episode = tuple(self.firsts[x] if x >= 0 else x for x in states), actions
                squares = batch.scatter[:, column] + sums**2 / count
                before = found.get(episode, (0, 0.0, 0.0))
                found[episode] = before[0] + count, before[1] + sums, before[2] + squares
        return [(count, *episode, *sums) for episode, (count, *sums) in found.items()]

    def expected_gap(self, policy):
        return self.env.initial @ self.regret_of(policy, slice(None))

    def plans(self):
        return self.held.plans[0]


@entry_point
def plan_and_score(world, feedback, learner, tally):
    learner.plan(world.start[0])
    tally.score(world, feedback, learner, True)


@entry_point
def play_and_observe(world, feedback, learner, tally):
    feedback.play(world, learner, True)
    learner.observe(feedback.observation)
    world.draw_start()


class UnheldLockstep(Lockstep):
    """As `HeldLockstep`, for a learner that holds no plan: each episode is a block of its own."""

    def __iter__(self):
        simulation, learner = self.simulation, self.learner
        for _ in range(self.episodes):
            self.start = self.firsts[simulation.world.start[0]]
            plan_and_score(*simulation._parts().values())
            yield SimpleNamespace(
                is_new=True,
                start=self.start,
                length=1,
                policy=learner.policy.as_probabilities()[:, self.classes],
                regret=simulation.tally.totals[0],
                values=learner.forecast.values.copy(),
                chosen=int(learner.forecast.chosen[0]),
            )

    def rows_with_squares(self):
        play_and_observe(*self.simulation._parts().values())
        episode = self.simulation.feedback.observation
        (states, actions), sums = trajectory(episode), episode.feedback.copy()
        return [(1, [self.firsts[x] if x >= 0 else x for x in states], actions, sums, sums**2)]

    def expected_gap(self, policy):
        return self.regret_of(policy, self.start)

    def plans(self):
        return self.learner.betas.episodes[0]


def columns(batch):
    for column, steps in enumerate(batch.lengths[: batch.size[0]]):
        states, actions = batch.states[: steps + 1, column], batch.actions[:steps, column]
        path = tuple(states.tolist()), tuple(actions.tolist())
        yield int(batch.counts[column]), *path, batch.feedback[:, column].copy()


def trajectory(episode):
    steps = episode.length[0]
    return episode.states[: steps + 1].tolist(), episode.actions[:steps].tolist()
