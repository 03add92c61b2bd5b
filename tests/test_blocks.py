"""A block's sums have the law of separate episodes, and the samplers have theirs."""

from collections import Counter, defaultdict
from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from scipy import stats

import abfsim
from abfsim_kernels.exchange.episode import ENDED
from abfsim_kernels.exchange.fixed import FixedPolicy
from abfsim_kernels.exchange.policies import as_stochastic
from abfsim_kernels.simd.aliases import alias_tables
from abfsim_kernels.simd.counts import binomial, log_mass_ratio
from abfsim_kernels.simd.streams import new_stream
from tests import instances
from tests.lockstep import columns, simulation_of, trajectory


@njit
def binomials(stream, trials, chance, count):
    return np.array([binomial(stream, trials, chance, 1 - chance) for _ in range(count)])


@pytest.mark.parametrize(
    ("trials", "chance"),
    [
        *[(1, 0.3), (7, 0.9), (19, 0.5), (20, 0.5), (33, 0.31), (1000, 0.0099), (1000, 0.98)],
        *[
            (400, 0.3),
            (10**4, 0.02),
            (10**6, 0.4),
            (10**9, 3e-9),
            (10**12, 1e-4),
            (10**12, 1 - 2e-11),
        ],
        *[(10**15, 0.5), (10**15, 0.123), (10**15, 2e-15), (10**15, 1.1e-14), (10**15, 1e-9)],
    ],
)
def test_the_binomial_has_its_distribution(trials, chance):
    draws = binomials(new_stream(np.random.SeedSequence(trials)), trials, chance, 400_000)
    mean, deviation = trials * chance, np.sqrt(trials * chance * (1 - chance))
    edges = np.unique(np.floor(mean + deviation * np.linspace(-3.5, 3.5, 40)))
    if deviation > 1e5:  # the normal law is then within 1e-6, and SciPy's binomial is not
        below = stats.norm.cdf((edges + 0.5 - mean) / deviation)
        assert stats.chisquare(np.bincount(draws % 16)).pvalue > 1e-4  # every digit is random
    else:
        below = stats.binom.cdf(edges, trials, chance)
    expected = len(draws) * np.diff(below, prepend=0, append=1)
    found = np.bincount(np.searchsorted(edges, draws), minlength=len(expected))
    assert not found[expected == 0].any()
    assert stats.chisquare(found[expected > 0], expected[expected > 0]).pvalue > 1e-4


def log_factorial(count):
    if count < 300:
        return sum(Decimal(factor).ln() for factor in range(1, count + 1))
    x = Decimal(count)
    return x * x.ln() - x + (Decimal(2 * np.pi) * x).ln() / 2 + 1 / (12 * x) - 1 / (360 * x**3)


@given(st.floats(2, 15), st.floats(0, 1), st.floats(-3, 6))
def test_the_binomials_acceptance_keeps_its_digits(digits, share, deviations):
    trials = int(10**digits)
    chance = 0.5 * (20 / trials) ** share
    odds, mode = chance / (1 - chance), int((trials + 1) * chance)
    count = mode + int(deviations * np.sqrt(mode * (1 - chance)))
    with localcontext() as context:
        context.prec = 50
        exact = (count - mode) * Decimal(odds).ln() + log_factorial(mode) - log_factorial(count)
        exact += log_factorial(trials - mode) - log_factorial(trials - count)
    error = abs(log_mass_ratio(trials, odds, count, mode) - float(exact))
    assert error < 1e-13 + 1e-15 * abs(count - mode)


@given(st.lists(st.sampled_from([0, 1e-12, 0.1, 1, 1, 7]), min_size=1, max_size=20).filter(any))
def test_an_alias_table_gives_each_outcome_its_mass(masses):
    (table,), masses = alias_tables(np.array([masses], float)), np.array(masses) / sum(masses)
    table = table.view(np.uint64) ^ np.uint64(2**63)
    others = table % np.uint64(len(table))
    kept = (table - others) / 2.0**64
    found = (kept + np.bincount(others.astype(int), 1 - kept, len(table))) / len(table)
    assert found[: len(masses)] == pytest.approx(masses, abs=1e-15)
    assert set(np.flatnonzero(found)) == set(np.flatnonzero(masses))


class Player(FixedPolicy):
    def __init__(self, policy, episodes):
        super().__init__(as_stochastic(policy))
        self.episodes, self.block_end = np.zeros(1, np.int64), np.array([episodes])


@njit
def play(world, feedback, player):
    feedback.play(world, player, True)
    world.draw_start()


@njit
def read_policy(blocks, policy):
    blocks.rollouts.read_policy(policy)


def signed():
    base = instances.linear(states=2, actions=2, dim=3, horizon=3)
    basis = np.random.default_rng(0).standard_normal((3, 3))
    inverse, options = np.linalg.inv(basis), {"initial": [0.3, 0.7], "noise": "gaussian"}
    factors = (base.features @ basis, inverse @ base.psi, (5 * base.theta - 2) @ inverse.T)
    return abfsim.LinearMDP(*factors, **options)


def uneven_rows():
    """Nonnegative factors whose rows of ψ are no distributions."""
    base, weights = instances.linear(states=3, actions=2, dim=2, horizon=3), np.array([0.5, 3])
    return abfsim.LinearMDP(
        base.features * weights, base.psi / weights[:, None], base.theta / weights
    )


MODELS = {
    "table": (lambda: instances.tabular(2, 2, 3, initial=[0.6, 0.4]), ""),
    "ending, tied": (lambda: instances.ending(horizon=2), ",tied=true"),
    "ending, segments": (lambda: instances.ending(horizon=2), ",segments=2"),
    "mixture": (uneven_rows, ",segments=2"),
    "signed": (signed, ""),
    "signed, listed": (signed, ""),
}


class Sums:
    """Of a group of episodes: the visits, the transitions, and each segment's Σv and Σφv."""

    def __init__(self, env, options):
        self.env, self.tied, self.segments = env, "tied" in options, 1 + ("segments" in options)
        self.policy = np.random.default_rng(1).dirichlet(
            [2] * env.actions, (env.horizon, env.states)
        )
        self.policy *= env.offered
        self.policy /= self.policy.sum(axis=2, keepdims=True)
        self.low, high = env.reward_range
        self.span = high - self.low

    def parts(self, states, actions):
        """The entries that count episodes, and those that each segment's sum multiplies."""
        env = self.env
        cells = np.zeros((env.horizon, env.states, env.actions, env.states + 1))
        for step, action in enumerate(actions):
            is_shown = self.tied or step < env.horizon - 1
            cells[step, states[step], action, states[step + 1] if is_shown else 0] = 1
        return cells.ravel(), np.append(cells.sum(axis=3), 1)

    def of(self, count, states, actions, sums):
        cells, features = self.parts(states, actions)
        return np.append(count * cells, np.outer(sums, features))

    def outcomes(self, step, state, action):
        """(probability, next state, reward before noise)."""
        if self.env.can_end:
            table = instances.ending_table()[0][state][action]
            return [(p, ENDED if is_last else x, r) for p, x, r, is_last in table]
        transitions, rewards = instances.dense(self.env)
        row = transitions[step, state, action]
        return [(p, x, rewards[step, state, action]) for x, p in enumerate(row)]

    def paths(self, chance, states, actions=(), rewards=()):
        if len(actions) == self.env.horizon or states[-1] == ENDED:
            yield chance, states, actions, np.array(rewards)
            return
        for action in np.flatnonzero(played := self.policy[len(actions), states[-1]]):
            for p, state, reward in self.outcomes(len(actions), states[-1], action):
                longer = (*states, state), (*actions, action), (*rewards, reward)
                yield from self.paths(chance * played[action] * p, *longer)

    def moments(self):
        """The mean and covariance for one episode, by listing every trajectory."""
        env, mean, second = self.env, 0.0, 0.0
        ends = np.arange(1, self.segments + 1) * env.horizon // self.segments
        for start, initial in enumerate(env.initial):
            for chance, states, actions, rewards in self.paths(initial, (start,)):
                segment = np.searchsorted(ends, np.arange(len(actions)), side="right")
                noise = {
                    "bernoulli": rewards * (1 - rewards),
                    "none": 0,
                    "gaussian": self.span**2 / 4,
                }
                sums = np.bincount(segment, (rewards - self.low) / self.span, self.segments)
                variances = np.bincount(segment, (noise[env.noise] + 0 * rewards), self.segments)
                own = self.of(1, states, actions, sums)
                mean, second = mean + chance * own, second + chance * np.outer(own, own)
                for deviations in np.diag(np.sqrt(variances) / self.span):
                    own = self.of(0, states, actions, deviations)
                    second = second + chance * np.outer(own, own)
        return mean, second - np.outer(mean, mean)


def assert_law(samples, episodes, mean, covariance):
    """Along the principal axes: means 0, and a covariance that is the identity."""
    variances, axes = np.linalg.eigh(covariance)
    scores = (np.array(samples) - episodes * mean) @ axes / np.sqrt(episodes)
    is_fixed = variances < 1e-13
    is_common = ~is_fixed & (variances * episodes * len(samples) > 50)
    assert np.abs(scores[:, is_fixed]).max() < 1e-4
    scores = scores[:, is_common] / np.sqrt(variances[is_common])
    assert scores.shape[1] >= 10
    assert np.abs(scores.mean(axis=0)).max() < 4.5 / np.sqrt(len(scores))
    found = scores.T @ scores / len(scores)
    spread = np.sqrt(np.maximum((scores**2).T @ scores**2 / len(scores) - found**2, 1))
    assert np.abs((found - np.eye(len(found))) / spread).max() < 5.5 / np.sqrt(len(scores))


@pytest.mark.parametrize("episodes", [3, 40, 10**15])
@pytest.mark.parametrize("model", MODELS)
def test_block_sums_have_the_enumerated_law(model, episodes, monkeypatch):
    if "listed" not in model:  # as in a large model
        monkeypatch.setattr("abfsim_kernels.world.branches._MOST_LISTED_TRANSITIONS", 0)
    build, options = MODELS[model]
    sums = Sums(env := build(), options)
    simulation, samples = simulation_of(env, f"re-lsvi:beta_r=1,hold=1{options}"), []
    blocks, player = simulation.feedback, Player(sums.policy, episodes)
    read_policy(blocks, player.policy)
    for _ in range(3000 if episodes == 3 else 500):
        rows = []
        while not rows or blocks.splitter.depth[0]:
            play(simulation.world, blocks, player)
            rows += columns(blocks.observation)
        assert sum(count for count, *_ in rows) == episodes
        samples.append(sum(sums.of(*row) for row in rows))
    assert_law(samples, episodes, *sums.moments())


@pytest.mark.parametrize("model", MODELS)
def test_separate_rollouts_have_the_same_law(model):
    build, options = MODELS[model]
    sums = Sums(env := build(), options)
    simulation, samples = simulation_of(env, f"re-lsvi:preset=practical{options}"), []
    episode, player = simulation.feedback.observation, Player(sums.policy, 1)
    for _ in range(9000):
        play(simulation.world, simulation.feedback, player)
        samples.append(sums.of(1, *trajectory(episode), episode.feedback))
    assert_law(np.reshape(samples, (3000, 3, -1)).sum(axis=1), 3, *sums.moments())


# The two states take turns, and the first may end the episode. So a segment has 0 to 3 steps.
TURNS = {0: {0: [(0.7, 1, 0.3, False), (0.3, 0, 0.8, True)]}, 1: {0: [(1.0, 0, 0.55, False)]}}


def scattered_segments(episodes, blocks, **noise):
    """Each segment's (count, sum, scatter) under preset=auto, listed by its mean rewards."""
    env = abfsim.from_gymnasium(instances.Table(TURNS, [1, 0]), 6, **noise)
    simulation, found = simulation_of(env, "re-lsvi:preset=auto,segments=2"), defaultdict(list)
    feedback, player = simulation.feedback, Player(np.ones((6, 2, 1)), episodes)
    read_policy(feedback, player.policy)
    for _ in range(blocks):
        play(simulation.world, feedback, player)
        for column, (count, states, _, sums) in enumerate(columns(feedback.observation)):
            means = [0.8 if x < 0 else 0.3 if x == 1 else 0.55 for x in states[1:]]
            for segment, scatter in enumerate(feedback.observation.scatter[:, column]):
                own = tuple(means[3 * segment : 3 * segment + 3])
                found[own].append((count, sums[segment], scatter))
    assert not np.array(found.pop(()))[:, 1:].any()
    assert {len(means) for means in found} == {1, 2, 3}
    return found


def law_of_a_total(means):
    """The totals of these coins, each centred on 0, and their chances."""
    chances = np.ones(1)
    for mean in means:
        chances = np.convolve(chances, [1 - mean, mean])
    return np.arange(len(chances)) - len(means) / 2, chances


def assert_independent_uniforms(points):
    cells = np.histogram2d(*np.transpose(points), bins=6, range=[(0, 1)] * 2)[0]
    assert cells.sum() == len(points) > 2000
    assert stats.chisquare(cells.ravel()).pvalue > 1e-4


def law_of_sum_and_squares(means, count):
    """The chance of each (Σv, Σv²) of separate episodes. Quarters are exact as floats."""
    law, (totals, chances) = {(0.0, 0.0): 1.0}, law_of_a_total(means)
    for _ in range(count):
        before, law = law, Counter()
        for (summed, squares), earlier in before.items():
            for total, chance in zip(totals.tolist(), chances.tolist(), strict=True):
                law[summed + total, squares + total**2] += earlier * chance
    return law


def test_the_scatter_of_a_few_coins_has_the_enumerated_law_with_their_sum():
    statistic = freedom = 0
    for means, samples in scattered_segments(20, 4000, noise="bernoulli").items():
        for count, repeats in Counter(count for count, *_ in samples).items():
            law, own = law_of_sum_and_squares(means, count), [s for s in samples if s[0] == count]
            seen = Counter((v, round(scatter + v**2 / count, 9)) for _, v, scatter in own)
            assert seen.keys() <= law.keys()
            common = {key: repeats * p for key, p in law.items() if repeats * p > 5}
            statistic += sum((seen[key] - mean) ** 2 / mean for key, mean in common.items())
            freedom += len(common) - (len(common) == len(law))
    assert freedom > 300
    assert stats.chi2.sf(statistic, freedom) > 1e-4


def test_the_scatter_of_very_many_coins_has_the_limiting_law_with_their_sum():
    points = []
    for means, samples in scattered_segments(10**15, 2000, noise="bernoulli").items():
        (totals, chances), (counts, sums, scatters) = law_of_a_total(means), np.transpose(samples)
        if len(means) == 1:  # one coin's squares are all ¼
            np.testing.assert_allclose(scatters + sums**2 / counts, counts / 4, rtol=1e-12)
            continue
        terms = np.array([totals, (totals - chances @ totals) ** 2])
        errors = (np.array([sums, scatters]) - np.outer(terms @ chances, counts)) / np.sqrt(counts)
        root = np.linalg.cholesky(np.cov(terms, aweights=chances, ddof=0))
        points += list(stats.norm.cdf(np.linalg.solve(root, errors)).T)
    assert_independent_uniforms(points)


@pytest.mark.parametrize("episodes", [20, 10**15])
def test_gaussian_scatter_is_chi_squared_and_independent_of_the_sum(episodes):
    points, found = [], scattered_segments(episodes, 2000, noise="gaussian", noise_scale=0.2)
    for means, samples in found.items():
        counts, sums, scatters = np.transpose(samples)
        # An episode can end, so the rewards' range is [0, 0.8].
        mean, variance = (sum(means) - 0.4 * len(means)) / 0.8, len(means) * (0.2 / 0.8) ** 2
        assert not scatters[counts == 1].any()
        of_sums = stats.norm.cdf((sums - counts * mean) / np.sqrt(counts * variance))
        if episodes < 1000:
            of_scatters = stats.chi2.cdf(scatters / variance, counts - 1)
        else:
            of_scatters = stats.norm.cdf((scatters / variance - counts) / np.sqrt(2 * counts))
        points += list(np.transpose([of_sums, of_scatters])[counts > 1])
    assert_independent_uniforms(points)


def test_rewards_without_noise_have_no_scatter():
    for means, samples in scattered_segments(40, 20, noise="none").items():
        counts, sums, scatters = np.transpose(samples)
        assert sums == pytest.approx(counts * (sum(means) - 0.4 * len(means)) / 0.8)
        assert not scatters.any()
