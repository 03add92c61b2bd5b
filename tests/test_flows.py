"""Flows have the counts of separate episodes, and give a learner what those would."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, stats

import abfsim
from abfsim_kernels import stepwise
from abfsim_kernels.estimators.state_store import FIRST_SLOT
from abfsim_kernels.exchange.episode import ENDED
from abfsim_kernels.exchange.flow import PAIRS
from abfsim_kernels.exchange.policies import as_stochastic
from abfsim_kernels.jit.compiling import entry_point
from abfsim_kernels.simd.counts import Subset
from abfsim_kernels.simd.streams import new_stream
from abfsim_kernels.state import export_part
from tests import instances
from tests.conftest import ROOT
from tests.lockstep import dense_root, simulation_of
from tests.test_blocks import assert_law, signed, uneven_rows

# A reward that varies with nothing to show for it, an end, and an action that state 1 lacks.
ENDING = {
    0: {
        0: [(0.3, 0, 3.0, False), (0.3, 0, -1.0, False), (0.4, 1, 1.0, False)],
        1: [(0.5, 1, -2.0, False), (0.5, 0, -2.0, True)],
    },
    1: {0: [(0.7, 0, 0.5, False), (0.3, 1, 0.5, True)]},
}


def ending():
    return abfsim.from_gymnasium(instances.Table(ENDING, [0.8, 0.2]), 3)


MODELS = {
    "table": (lambda: instances.tabular(2, 2, 3, initial=[0.6, 0.4]), ""),
    "ending": (ending, ",segments=2"),
    "ending, tied": (ending, ",tied=true,segments=2"),
    "signed": (signed, ""),
    "mixture": (uneven_rows, ""),
    "mixture, tied": (
        lambda: instances.stationary_linear(3, states=3, actions=2, dim=2),
        ",tied=true",
    ),
    "mixture, segments": (uneven_rows, ",segments=2"),
}


@entry_point
def draw(world, blocks, policy, episodes, halvings):
    blocks.graph.lay_out(world, policy)
    blocks.counts.clear()
    blocks.counts.add(world.stream, episodes << halvings)
    for _ in range(halvings):
        blocks.counts.halve(world.stream)
    blocks.rewards.draw(world.stream)


@entry_point
def sum_group(gram, flow, group):
    gram.place_columns(flow, True)
    gram.sum_group(flow, group)


@entry_point
def add(data, flow):
    data.add(flow)


@entry_point
def growth(data, flow, threshold):
    return data.growth(flow, threshold)


@entry_point
def has_grown(new_data, share):
    return new_data.has_grown(share)


@entry_point
def choose(subset, stream, wanted):
    subset.choose(stream, wanted, len(subset.sizes))


class Case:
    """A fresh learner, flows of a random policy, and every trajectory of that policy."""

    def __init__(self, name, monkeypatch, algorithm="repo:preset=practical,hold=1,ridge_r=2"):
        monkeypatch.setattr("abfsim.learners.flows._STATES_PER_MIXED_ROW", 1)
        build, options = MODELS[name]
        self.env = env = build()
        simulation = simulation_of(env, f"{algorithm},ridge_p=1{options}", 10**6)
        self.world, self.blocks, self.held = (
            simulation.world,
            simulation.feedback,
            simulation.learner,
        )
        self.flow, self.known = self.blocks.flow, simulation.setup.blueprint.known
        assert self.flow.kinds == 2 + ("mixture" in name)
        self.tied, segments = "tied" in options, 1 + ("segments" in options)
        self.segment_of = np.searchsorted(np.arange(1, 3) * 3 // segments, range(3), side="right")
        self.features = env.features if self.known.features is None else self.known.features
        policy = (
            np.random.default_rng(1).dirichlet([2] * env.actions, (3, env.states)) * env.offered
        )
        self.policy = policy / policy.sum(axis=2, keepdims=True)
        self.played = as_stochastic(self.policy)
        self.transitions, rewards = instances.dense(env)
        self.means = self.known.scale.to_learner(rewards, 1)
        is_offered = env.offered[0]
        theta = [
            np.linalg.lstsq(self.features[is_offered], r[is_offered], None)[0] for r in self.means
        ]
        self.theta = theta[0] if self.tied else np.ravel(theta)

    def draw(self, episodes, halvings=0):
        draw(self.world, self.blocks, self.played, episodes, halvings)

    def rows(self, states, actions):
        """The regression's row of each segment that has a step."""
        rows = np.zeros((self.segment_of[len(actions) - 1] + 1, 3, self.features.shape[2]))
        for step, action in enumerate(actions):
            rows[self.segment_of[step], step] = self.features[states[step], action]
        return rows.sum(axis=1) if self.tied else rows.reshape(len(rows), -1)

    def paths(self, chance=None, states=(), actions=(), rewards=()):
        env, step = self.env, len(actions)
        if not states:
            for start, initial in enumerate(env.initial):
                yield from self.paths(initial, (start,))
        elif step == 3 or states[-1] == ENDED:
            yield chance, states, actions, np.array(rewards)
        else:
            for action in np.flatnonzero(played := self.policy[step, states[-1]]):
                for p, state, reward in self.outcomes(step, states[-1], action):
                    longer = (*states, state), (*actions, action), (*rewards, reward)
                    yield from self.paths(chance * played[action] * p, *longer)

    def outcomes(self, step, state, action):
        if self.env.can_end:
            return [(p, ENDED if ends else x, r) for p, x, r, ends in ENDING[state][action]]
        reward = self.known.scale.to_user(self.means[step, state, action], 1)
        return [(p, x, reward) for x, p in enumerate(self.transitions[step, state, action])]

    def counted(self, states, actions):
        """The visits, and Σ φ e(x′)."""
        visits = np.zeros(self.policy.shape)
        arrivals = np.zeros((3, self.env.states + 1, self.features.shape[2]))
        for step, action in enumerate(actions):
            visits[step, states[step], action] = 1
            if self.tied or step < 2:
                arrivals[step * (not self.tied), states[step + 1]] += self.features[
                    states[step], action
                ]
        return np.append(visits, arrivals)

    def moments(self):
        """For one episode: the mean and covariance of `sample`, and the means of Σ φφᵀ and Σ v²."""
        mean = second = gram = squares = 0.0
        for chance, states, actions, rewards in self.paths():
            rows, scale = self.rows(states, actions), self.known.scale
            noise = {"bernoulli": rewards * (1 - rewards), "gaussian": self.env.noise_scale**2}
            segments = self.segment_of[: len(actions)]
            variances = (
                np.bincount(segments, noise.get(self.env.noise, 0) + 0 * rewards) / scale.span**2
            )
            totals = np.bincount(segments, scale.to_learner(rewards, 1))
            own = np.append(self.counted(states, actions), (totals - rows @ self.theta) @ rows)
            noisy = np.zeros((len(own), len(own)))
            noisy[-len(self.theta) :, -len(self.theta) :] = rows.T * variances @ rows
            mean, second = mean + chance * own, second + chance * (np.outer(own, own) + noisy)
            gram, squares = (
                gram + chance * rows.T @ rows,
                squares + chance * sum(totals**2 + variances),
            )
        return mean, second - np.outer(mean, mean), gram, squares

    def sums(self):
        """The flow's Σ φφᵀ and Σ φv, by coordinate."""
        part, regression = self.held.flow_data.rewards.gram, self.held.rewards
        gram, moment = np.zeros((len(self.theta),) * 2), np.zeros(len(self.theta))
        for group, first in enumerate(regression.group_starts[:-1]):
            sum_group(part, self.flow, group)
            order = regression.order[first:][: (size := regression.active[group])]
            upper = np.triu(part.matrix[:size, :size])
            gram[np.ix_(order, order)], moment[order] = (
                upper + np.triu(upper, 1).T,
                part.moment[:size],
            )
        return gram, moment

    def sample(self):
        """The flow's visits, Σ φ e(x′), and Σ φ (v − φᵀθ)."""
        flow, dim = self.flow, self.features.shape[2]
        visits, arrivals = np.zeros(self.policy.shape), np.zeros((3, self.env.states + 1, dim))
        for step in range(3):
            for node in flow.pairs(step):
                visits[step].flat[flow.labels[node]] = flow.visits[node]
                for edge in (
                    flow.edges(node)
                    if self.known.features is None and (self.tied or step < 2)
                    else ()
                ):
                    arrivals[step * (not self.tied), flow.arrivals[edge], flow.labels[node]] += (
                        flow.counts[edge]
                    )
        if self.known.features is not None:  # a fresh learner's R is I
            held = self.held.flow_data.transitions.held
            held.arrivals[:] = 0
            add(self.held.flow_data.transitions, flow)
            arrivals[: len(held.arrivals), :-1] = held.arrivals[:, FIRST_SLOT:][
                :, : self.env.states, :dim
            ]
        gram, moment = self.sums()
        return np.concatenate([visits.ravel(), arrivals.ravel(), moment - gram @ self.theta])

    def matchings(self, node=0, weight=None, states=(), actions=()):
        """Each path of the flow's own chain, with its mean count."""
        flow = self.flow
        layer = np.searchsorted(flow.layer_starts, node, side="right") - 1
        if layer > 0 and (layer - 1) % flow.kinds == PAIRS:
            state, action = divmod(flow.labels[node], self.env.actions)
            states, actions = (*states, state), (*actions, action)
        for edge in [edge for edge in flow.edges(node) if flow.counts[edge]]:
            share = flow.counts[edge] * (1 if weight is None else weight / flow.visits[node])
            if flow.targets[edge] < 0:
                yield share, states, actions
            else:
                yield from self.matchings(flow.targets[edge], share, states, actions)


@pytest.mark.parametrize(("episodes", "halvings"), [(40, 0), (40, 2), (10**14, 0), (10**13, 1)])
@pytest.mark.parametrize("model", MODELS)
def test_a_flow_has_the_enumerated_moments(model, episodes, halvings, monkeypatch):
    case, samples, grams, squares = Case(model, monkeypatch), [], [], []
    for _ in range(600):
        case.draw(episodes, halvings)
        samples.append(case.sample())
        grams.append(case.sums()[0].ravel())
        squares.append(case.flow.squares[0])
    mean, covariance, gram, square = case.moments()
    assert_law(samples, episodes, mean, covariance)
    found = np.column_stack([grams, squares]) / episodes
    # A trajectory may be too rare to show in the spread.
    errors = found.std(axis=0) / np.sqrt(len(found)) + 1 / (len(found) * episodes) + 1e-12
    assert (np.abs(found.mean(axis=0) - np.append(gram, square)) < 4.5 * errors).all()


def test_a_rare_state_comes_as_often_as_it_should():
    rare = 2e-14
    env = abfsim.TabularMDP([[[1 - rare, rare]], [[0, 1]]], [[0.5], [0.5]], 3)
    simulation, found = simulation_of(env, "repo:preset=practical,hold=1", 10**6), []
    flow, policy = simulation.feedback.flow, as_stochastic(np.ones((3, 2, 1)))
    for _ in range(3000):
        draw(simulation.world, simulation.feedback, policy, 10**14, 1)
        found.append(sum(flow.visits[node] for node in flow.pairs(2) if flow.labels[node] == 1))
    expected = np.diff(stats.poisson.cdf(range(9), 4), prepend=0, append=1) * len(found)
    assert stats.chisquare(np.bincount(np.minimum(found, 9).astype(int)), expected).pvalue > 1e-4


@given(st.lists(st.integers(0, 6), min_size=2, max_size=3), st.floats(0, 1))
def test_a_subset_is_hypergeometric(sizes, share):
    subset, stream, wanted = (
        Subset(len(sizes)),
        new_stream(np.random.SeedSequence(0)),
        round(share * sum(sizes)),
    )
    subset.sizes[:], found = sizes, []
    for _ in range(500):
        choose(subset, stream, wanted)
        assert subset.counts.sum() == wanted
        found.append(subset.counts[0])
    law = (
        stats.hypergeom.pmf(range(7), sum(sizes), sizes[0], wanted) if any(sizes) else np.eye(7)[0]
    )
    assert np.abs(np.bincount(found, minlength=7) / 500 - law).max() < 0.09


@pytest.mark.parametrize("regression", ["ridge", "adaptive"])
@pytest.mark.parametrize("model", MODELS)
def test_a_learner_makes_the_ridge_estimates_of_a_flow(model, regression, monkeypatch):
    algorithm = f"repo:preset=practical,hold=1e6,ridge_r=2,reward_regression={regression}"
    case = Case(model, monkeypatch, algorithm)
    held, rewards, whole, moment, squares, rows = case.held, case.held.rewards, 0, 0, 0, 0
    for episodes in (500, 3000):
        case.draw(episodes)
        listed = [(weight, case.rows(*path)) for weight, *path in case.matchings()]
        gram = sum(weight * own.T @ own for weight, own in listed)
        np.testing.assert_allclose(case.sums()[0], gram, atol=1e-9)
        ridge = rewards.ridge[0] if regression == "adaptive" else 2
        largest = linalg.eigvalsh(gram, whole + ridge * np.eye(len(gram)))[-1]
        below, above = 0.999 * largest, 1.001 * largest
        whole, moment = whole + gram, moment + case.sums()[1]
        squares, rows = (
            squares + case.flow.squares[0],
            rows + sum(w * len(own) for w, own in listed),
        )
        assert growth(held.flow_data.rewards, case.flow, below) >= below
        assert growth(held.flow_data.rewards, case.flow, above) < above
        add(held.flow_data, case.flow)
        new_rows = held.flow_data.rewards.held
        assert [has_grown(new_rows, share) for share in (below, above)] == [True, False]
        stepwise.commit(held.new_data)
        if regression == "adaptive":
            stepwise.refit(rewards)
    ridge = rewards.ridge[0] if regression == "adaptive" else 2
    inverse = np.linalg.inv(whole + ridge * np.eye(len(whole)))
    estimate = inverse @ moment
    np.testing.assert_allclose(rewards.estimate[: len(estimate)], estimate, atol=1e-8)
    root = dense_root(rewards.covariance)[: (size := rewards.active[0]), :size]
    order = rewards.order[:size]
    np.testing.assert_allclose(root @ root.T, inverse[np.ix_(order, order)], atol=1e-8)
    if regression == "adaptive":
        residuals = squares - 2 * estimate @ moment + estimate @ whole @ estimate
        assert [rewards.squares[0], rewards.row_count[0]] == pytest.approx([residuals, rows])
    else:
        assert rewards.misfit == pytest.approx([squares - estimate @ moment, rows])


@pytest.mark.parametrize("model", ["signed", "mixture", "mixture, tied", "ending, tied"])
def test_the_transitions_and_the_totals_are_learnt_from_a_quadrillion_episodes(model, monkeypatch):
    case = Case(model, monkeypatch)
    for episodes in 10 ** np.arange(3, 16):
        case.draw(int(episodes))
        add(case.held.flow_data, case.flow)
        stepwise.commit(case.held.new_data)
    kept, rewards = export_part(copy.deepcopy(case.held.dynamics)), case.held.rewards
    gram = case.moments()[2]
    projection = gram @ np.linalg.pinv(gram, 1e-12)  # the ridge leaves θ̂ at 0 in the null space
    np.testing.assert_allclose(rewards.estimate[: len(gram)], projection @ case.theta, atol=2e-5)
    if "psi" in kept:
        estimated = case.features @ kept["psi"][int(not case.tied), -case.env.states :].T
        np.testing.assert_allclose(
            estimated, case.transitions[1][..., : case.env.states], atol=1e-5
        )


def small():
    return abfsim.make_env("random-linear", states=30, actions=3, dim=4, horizon=5)


def seldom():
    """A table in which a rare state ends plans early, and that pays by outcome."""
    rng = np.random.default_rng(0)
    transitions = rng.dirichlet(np.ones(5), (5, 2)) * [1, 1, 1, 1, 1e-4]
    transitions /= transitions.sum(axis=2, keepdims=True)
    return abfsim.TabularMDP(
        transitions, rng.random((5, 2, 5)), 4, discount=0.95, noise="bernoulli"
    )


def table():
    return abfsim.make_env("random-tabular", states=4, actions=2, horizon=6)


def in_phases(build):
    """Its phases end inside blocks, and one is too short for a flow."""

    def changing():
        env = build()
        shape = env.theta.shape if hasattr(env, "theta") else (env.states, env.actions)
        rewards = np.random.default_rng(0).uniform(size=shape) + np.zeros((4, *shape))
        rewards = 0.8 * rewards + np.random.default_rng(1).uniform(0, 0.2, rewards.shape)
        return env.with_rewards(rewards, [1_234_567, 300, 2_345_678, 400_001])

    changing.__name__ = f"{build.__name__} in phases"
    return changing


RUNS = [
    (small, "re-lsvi:hold=0.25"),
    (small, "repo:hold=0.25"),
    (small, "re-lsvi:preset=auto"),
    (table, "re-lsvi:hold=0.25"),
    (table, "repo:hold=0.25"),
    (table, "ucbvi:hold=0.25"),
    (seldom, "re-lsvi"),
    (seldom, "repo"),
]
CHANGING_RUNS = [
    (in_phases(small), "re-lsvi:hold=0.25"),
    (in_phases(small), "repo:hold=0.25"),
    (in_phases(table), "re-lsvi:preset=auto"),
]


@pytest.mark.parametrize(("build", "algorithm"), RUNS)
def test_a_run_with_flows_is_the_same_however_it_is_cut(build, algorithm, tmp_path):
    whole = abfsim.run(env := build(), algorithm, 10**9)
    assert (whole.blocks, whole.visits[0, 0].sum()) == ("flows", pytest.approx(10**9))
    assert whole.tail_regret[0] < 1e-3
    for episodes in (5 * 10**4, 10**7, 10**9):
        options = {
            "out": tmp_path,
            "checkpoint_seconds": 0.002,
            "record": whole.episodes[whole.episodes <= episodes],
        }
        pieces = abfsim.run(env, algorithm, episodes, **options)
    assert np.array_equal(pieces.regret, whole.regret)
    np.testing.assert_array_equal(pieces.reward_estimate, whole.reward_estimate)
    assert abfsim.load(tmp_path)[0].blocks == "flows"
    assert np.array_equal(abfsim.run(env, algorithm, 10**9, diagnostics=True).regret, whole.regret)


@pytest.mark.parametrize(("build", "algorithm"), CHANGING_RUNS)
def test_flows_in_phases_are_the_same_however_the_run_is_cut(build, algorithm, tmp_path):
    whole = abfsim.run(env := build(), algorithm, 10**8)
    assert (whole.blocks, whole.visits[0, 0].sum()) == ("flows", pytest.approx(10**8))
    for episodes in (1_234_567, 1_234_700, 10**7, 10**8):
        record = whole.episodes[whole.episodes <= episodes]
        options = {"out": tmp_path, "checkpoint_seconds": 0.002, "record": record}
        pieces = abfsim.run(env, algorithm, episodes, **options)
    kept = np.isin(pieces.episodes, whole.episodes)
    assert np.array_equal(pieces.dynamic_regret[:, kept], whole.dynamic_regret)
    np.testing.assert_array_equal(pieces.reward_estimate, whole.reward_estimate)


@pytest.mark.parametrize("model", MODELS)
def test_the_growth_of_the_transitions_is_foreseen(model, monkeypatch):
    case = Case(model, monkeypatch)
    part, steps = case.held.flow_data.transitions, 1 if case.tied else 3
    covariances = np.tile(np.eye(case.features.shape[2]), (steps, 1, 1))
    for episodes in (500, 3000):
        case.draw(episodes)
        grams = np.zeros_like(covariances)
        for step in range(3):
            for node in case.flow.pairs(step):
                row = case.features[divmod(case.flow.labels[node], case.env.actions)]
                grams[step % steps] += case.flow.visits[node] * np.outer(row, row)
        largest = max(linalg.eigvalsh(*pair)[-1] for pair in zip(grams, covariances, strict=True))
        below, above = 0.999 * largest, 1.001 * largest
        assert growth(part, case.flow, below) >= below
        assert growth(part, case.flow, above) < above
        add(part, case.flow)
        assert [has_grown(part.held, share) for share in (below, above)] == [True, False]
        stepwise.commit(part.held)
        covariances += grams


@entry_point
def look_ahead(world, blocks, held):
    held.extend_block(blocks.look_ahead(world, held))


def test_a_leap_ends_at_the_boundary_where_doubling_blocks_would():
    """A plan is ended by the first visit to a rare state, and so its length has a known law."""
    rare, lengths = 2.0**-24, []
    table = np.zeros((4, 1, 4))
    table[:3, 0, :3], table[3, 0, 3] = 1 / 3, 1
    env = abfsim.TabularMDP(table, np.full(4, 0.5), 6, initial=[1 - rare, 0, 0, rare])
    simulation = simulation_of(env, "re-lsvi:preset=practical,hold=0.25,tied=true", 10**6)
    world, blocks, held = simulation.world, simulation.feedback, simulation.learner
    simulation.advance()
    assert held.rewards.active[0] == 3
    held.rewards.covariance.root[0, 0, :3] *= 1e-6  # the other states are known for good
    held.dynamics.visits[:] = 1e30
    for start in range(10**9, 10**9 + 3000):
        held.plans[0] += 1
        held.episodes[0] = held.epoch_start[0] = held.block_start[0] = start
        held.block_end[0], blocks.splitter.depth[0] = start + 1, 0
        look_ahead(world, blocks, held)
        lengths.append(held.block_end[0] - start)
    # The leap itself has 2²² episodes if none of the first 2²¹ was rare.
    boundaries = 2.0 ** np.arange(17, 22)
    expected = np.diff(-np.expm1(-rare * boundaries), prepend=0, append=1) * len(lengths)
    found = np.bincount(np.searchsorted(boundaries, lengths))
    assert max(lengths) == 2**22
    assert stats.chisquare(found, expected).pvalue > 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(
    "algorithm",
    [
        *("ucbvi-ts", "psrl", "rlsvi", "lsvi-ucb", "repo-tabular", "repo:warmup=1e6"),
        *("re-lsvi:segments=4", "repo:tied=true,segments=2", "re-lsvi:reward_features=additive"),
        *(str(path) for path in sorted(ROOT.glob("examples/variants/*.py"))),
    ],
)
def test_every_learner_that_holds_learns_from_flows(algorithm):
    held = algorithm + ("," if ":" in algorithm else ":") + "hold=0.25"
    base = abfsim.make_env("random-linear", states=9, actions=2, dim=2)
    linear = abfsim.LinearMDP(base.features, base.psi[0], base.theta[0], 6)
    for env in (table(), linear)[: 1 + ("additive" not in algorithm)]:
        result = abfsim.run(env, held, 10**11)
        assert (result.blocks, result.tail_regret[0] < 1e-4) == ("flows", True)


def test_runs_that_stay_exact_say_so(tmp_path, capsys, monkeypatch):
    env, held = small(), "re-lsvi:hold=0.25"
    assert abfsim.run(env, held, 10**6, out=tmp_path, blocks="exact").blocks == "exact"
    with pytest.raises(abfsim.InputError, match="option blocks is exact there"):
        abfsim.run(env, held, 10**6, out=tmp_path)
    assert abfsim.run(env, held, 10**6, features=env.features[..., ::-1]).blocks == "flows"
    monkeypatch.setattr("abfsim.running.api._LONG_SECONDS", 1e-3)
    assert (
        abfsim.run(env, held, 10**6, features=env.features.round(1), progress=True).blocks
        == "exact"
    )
    assert "no flows, since its features do not fit" in capsys.readouterr().err
    abfsim.run(seldom(), "re-lsvi:reward_features=pair", 10**5, progress=True)
    assert "since reward_features=pair does not fit" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(("build", "algorithm"), RUNS + CHANGING_RUNS)
def test_flows_cannot_be_told_from_exact_blocks(build, algorithm):
    env, found = build(), []
    for blocks, seeds in (("flows", range(200)), ("exact", range(200, 400))):
        result = abfsim.run(env, algorithm, 10**7, seeds, blocks=blocks)
        assert result.blocks == blocks
        # θ̂ is judged by totals, which are all that it can identify.
        errors = result.reward_estimate - instances.dense(env)[1]
        errors = np.nansum(errors * abfsim.run(env, "uniform", 1).visits[0], axis=(1, 2, 3))
        found.append([result.regret[:, -1], np.abs(errors), result.plans])
    chances = [stats.ks_2samp(*pair, method="asymp").pvalue for pair in zip(*found, strict=True)]
    print(f"\n{build.__name__} {algorithm}: {np.mean(found, axis=2).T}, p = {np.round(chances, 3)}")
    assert np.min(chances) > 1e-3


@pytest.mark.slow
def test_the_example_on_holding_draws_each_model():
    from examples import holding

    ratios = holding.regret_ratios(300, 1)
    assert (ratios[..., 0] == 1).all()
    assert len(holding.draw(ratios).axes[1].lines) == 5
