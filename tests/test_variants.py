"""Variants against their references, and against the learners that they vary."""

import math

import numpy as np
import pytest

import abfsim
from abfsim import parts
from abfsim.learners import sweeps
from abfsim_kernels import stepwise
from abfsim_kernels.planning.sweep import Sweep
from tests import instances, test_relsvi, test_repo
from tests.conftest import ROOT
from tests.lockstep import (
    HeldLockstep,
    Lockstep,
    assert_close,
    coming_normals,
    dense_root,
    simulation_of,
)
from tests.reference import variants as references
from tests.test_held import follow_repo
from tests.test_run import assert_same


def example(name, **settings):
    return abfsim.make_algorithm(str(ROOT / "examples/variants" / f"{name}.py"), **settings)


@pytest.mark.parametrize("marginal", [False, True])
@pytest.mark.parametrize(
    ("build", "settings"),
    [
        (instances.signed_linear, {}),
        (lambda: instances.linear(dim=9, horizon=5), {"segments": 2}),
        (instances.stationary_linear, {"tied": True}),
        (instances.ending, {"segments": 2}),
        (instances.ending, {"segments": 4}),
    ],
)
def test_block_noise_is_the_references_root_times_the_same_normals(build, settings, marginal):
    run = Lockstep(build(), example("block_noise", marginal=marginal, **settings), 25)
    reference, normals = test_relsvi.new_reference(run), coming_normals(run.learner.ensemble)
    for played in run:
        covariances = references.block_noise_covariances(reference.estimators, marginal)
        roots = np.linalg.cholesky(covariances)
        noise = roots @ normals(len(roots) * roots.shape[1]).reshape(*roots.shape[:2], -1)
        assert_close(run.noise(), run.parameters["beta_r"] * np.transpose(noise, (2, 0, 1)))
        assert_close(played.values, reference.plan(played.start, run.noise()).values)
        reference.observe(*run.observed(played))


class Repeated(parts.Noise):
    """Its covariance has rank 1, and every normal goes to the first step."""

    def __init__(self, dim):
        self.covariance = np.ones((dim, dim))

    def draw(self, zeta):
        zeta.add_normal(0, self.covariance, 1)
        zeta.add_transition_noise(0.0)
        for _ in range(zeta.steps + 1):
            zeta.add_normal(0, self.covariance, 2)


@parts.algorithm("repeated-noise")
class RepeatedNoise(parts.VariantOfRELSVI):
    def new_noise(self, problem):
        return Repeated(problem.dim)


def test_no_normal_serves_twice():
    run = Lockstep(instances.linear(dim=4, horizon=3), RepeatedNoise(), 3)
    normals = coming_normals(run.learner.ensemble)
    for _ in run:
        first, _, second, third = (normals(12)[::4] for _ in range(4))
        summed = first[0] + 2 * (second.sum(axis=0) + third[0])
        assert_close(run.noise()[:, 0], np.tile(summed[:, None], 4))


@pytest.mark.parametrize("build", [instances.signed_linear, instances.ending])
def test_the_two_term_bonus_matches_its_reference(build):
    run = Lockstep(build(), example("two_term_bonus", gamma=0.3), 40)
    test_relsvi.assert_matches(run, references.TwoTermRELSVI, gamma=0.3)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("two_term_bonus", {"gamma": 20.0}),
        ("contracted_features", {}),
        ("contracted_features", {"sharpness": 2.0, "threshold": 0.1}),
    ],
)
def test_skipping_changes_no_episode_and_is_resumed_exactly(name, settings, monkeypatch):
    arguments, skipped = (instances.linear(43, 4, 5, 3), example(name, **settings)), 0
    skipping, resumed = (simulation_of(*arguments, episodes=12_000) for _ in range(2))
    for piece in range(120):
        skipping.play(100, keeps_policy=False)
        skipped += skipping.learner.sweep.is_skipping.any()
        if piece == 100:
            resumed.resume(skipping.checkpoint(with_state=True))
            resumed.advance()
    assert skipped > 20
    assert np.array_equal(resumed.totals(), skipping.totals())
    monkeypatch.setattr(sweeps, "FIRST_SKIPPING_EPISODE", math.inf)
    full = simulation_of(*arguments, episodes=12_000)
    full.advance()
    assert type(full.learner.sweep) is Sweep
    assert_close(skipping.totals(), full.totals())
    assert_close(skipping.learner.forecast.values, full.learner.forecast.values)


def test_geometric_epochs_match_their_reference():
    own = {"share": 0.3, "shortest": 3}
    run = Lockstep(instances.linear(), example("geometric_epochs", **own), 90)
    test_repo.assert_matches(
        run, test_repo.new_reference(run, False, references.GeometricREPO, **own)
    )
    run = HeldLockstep(instances.linear(), example("geometric_epochs", hold=0.25, **own), 300)
    follow_repo(run, False, references.GeometricREPO, **own)


@pytest.mark.parametrize(
    ("build", "settings"),
    [(instances.linear, {}), (instances.stationary_linear, {"tied": True}), (instances.ending, {})],
)
def test_contracted_features_match_their_reference(build, settings):
    own = {"sharpness": 4.0, "threshold": 0.3}
    run = Lockstep(build(), example("contracted_features", **own, **settings), 90)
    reference = test_repo.new_reference(run, False, references.ContractedREPO, **own)
    test_repo.assert_matches(run, reference)
    assert np.ptp(reference.rho) > 0.1


class Normal(parts.Noise):
    def __init__(self, beta_r, beta_p):
        self.beta_r, self.beta_p = beta_r, beta_p

    def draw(self, zeta):
        zeta.set_reward_noise(self.beta_r)
        if self.beta_p > 0:
            zeta.add_transition_noise(self.beta_p)


class Elliptical(parts.Bonus):
    is_rising = True

    def __init__(self, beta):
        self.beta = beta

    def of(self, step, width):
        return self.beta * width


class Best(parts.Selector):
    def choose(self, values, summed_values, random):
        return values.argmax()


class Doubling(parts.EpochRule):
    def is_over(self, epoch):
        return max(epoch.reward_growth, epoch.transition_growth) > math.log(2) - 1e-9


@parts.algorithm("rewritten-re-lsvi")
class RewrittenRELSVI(parts.VariantOfRELSVI):
    def new_noise(self, problem):
        return Normal(self.beta_r, 0.0)

    def new_bonus(self, problem):
        return Elliptical(self.beta_p)

    def new_selector(self, problem):
        return Best()


@parts.algorithm("rewritten-repo")
class RewrittenREPO(parts.VariantOfREPO):
    def new_noise(self, problem):
        return Normal(self.beta_r, self.beta_p)

    def new_epoch_rule(self, problem):
        return NotImplemented if self.hold else Doubling()  # held epochs are not the determinant's


@pytest.mark.parametrize(
    ("build", "spec"),
    [
        (instances.linear, "re-lsvi"),
        (instances.linear, "re-lsvi:hold=0.25"),
        (instances.linear, "repo"),
        (instances.linear, "repo:hold=0.25,warmup=50"),
        (instances.linear, "repo:preset=auto"),
        (instances.ending, "re-lsvi:preset=auto"),
        (instances.ending, "repo:preset=auto,reward_features=pair"),
        (instances.ending, "repo:preset=practical,reward_features=additive,tied=true"),
    ],
)
def test_with_the_built_in_choices_it_plays_the_built_in_episodes(build, spec):
    """The runs are long enough to skip work, and for held β's to grow."""
    variant, plain = (abfsim.run(build(), own + spec, 6000) for own in ("rewritten-", ""))
    assert_close(variant.regret, plain.regret)
    assert_close(variant.policy, plain.policy)


@pytest.mark.parametrize("marginal", [False, True])
def test_a_noise_reads_the_covariances_of_the_reward_columns_that_it_perturbs(marginal):
    algorithm = example(
        "block_noise", marginal=marginal, preset="auto", reward_features="next-state"
    )
    simulation = simulation_of(instances.ending(), algorithm, 300)
    simulation.advance()
    learner = simulation.learner.learner
    rewards, dynamics, read = learner.rewards, learner.dynamics, learner.noise.part.covariance
    stepwise.plan(learner, 0)
    root = dense_root(rewards.covariance)[np.argsort(rewards.order)]
    seen = dynamics.seen_transitions()
    columns = dynamics.dim - dynamics.states + dynamics.successors[seen]
    visits = np.bincount(columns, dynamics.counts[seen], dynamics.dim)
    of_pairs = np.diag(1 / (simulation.setup.blueprint.parameters.ridge_p + visits))
    assert_close(read, rewards.variance * root @ root.T if marginal else of_pairs)


class Signs(parts.Noise):
    """Has state of its own, and takes its own random numbers."""

    def __init__(self):
        self.draws, self.never_set = np.zeros(1, np.int64), np.array([np.nan, -np.inf])

    def draw(self, zeta):
        self.draws[0] += 1
        for step in range(zeta.steps):
            for member in range(zeta.members):
                sign = 1 if zeta.random.uniform() < 0.5 else -1
                zeta.values[step, self.draws[0] % zeta.dim, member] = sign / self.draws[0] ** 0.5


class Jittered(parts.Selector):
    def choose(self, values, summed_values, random):
        return int(abs(random.normal()) * 100) % len(values)


@parts.algorithm("stateful")
class Stateful(parts.VariantOfREPO):
    def new_noise(self, problem):
        return Signs()

    def new_selector(self, problem):
        return Jittered()

    def new_epoch_rule(self, problem):
        return example("geometric_epochs").new_epoch_rule(problem)

    def new_contraction(self, problem):
        return example("contracted_features").new_contraction(problem)


def test_a_checkpoint_holds_the_state_of_every_part(tmp_path, capsys):
    env, options = instances.linear(), {"seeds": 2, "record": [270], "diagnostics": True}
    first = abfsim.run(env, Stateful, 300, **options, out=tmp_path)
    extended = abfsim.run(env, Stateful, 900, **options, out=tmp_path, progress=True)
    assert "again" not in (said := capsys.readouterr().err) and "replayed" not in said
    assert_same(extended, abfsim.run(env, Stateful, 900, **options))
    assert first.regret[0, -1] != first.regret[1, -1]


def test_a_variant_is_an_agent_that_can_be_saved(tmp_path, monkeypatch):
    env = instances.linear()
    agent = example("two_term_bonus", gamma=3).agent(env.features, env.horizon)
    agent.observe_log(abfsim.simulate_log(env, episodes=20))
    agent.save(tmp_path / "agent.npz")
    loaded = abfsim.load_agent(tmp_path / "agent.npz")
    assert loaded.parameters["gamma"] == 3
    assert np.array_equal(loaded.policy(), agent.policy())
    assert loaded.value == agent.value
    monkeypatch.delitem(abfsim.algorithms.registry.DECLARED, "two-term-bonus")
    with pytest.raises(abfsim.InputError, match="import the file that declares it"):
        abfsim.load_agent(tmp_path / "agent.npz")
