"""The sweeps that skip: nothing that they leave out could have mattered."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import abfsim
from abfsim_kernels.learners.ensemble_learner import EnsembleLearner
from abfsim_kernels.planning.betas import Betas, Rule
from abfsim_kernels.planning.noise import RewardNoise
from abfsim_kernels.planning.sweep import Sweep
from abfsim_kernels.skipping.late import FIRST_SKIPPING_EPISODE
from abfsim_kernels.state import SHORTCUTS, StateError, export_part, export_state, import_state
from tests import instances
from tests.lockstep import assert_close, simulation_of

STATES, HORIZON, LONG = 43, 3, 9000
SEEDS = st.integers(0, 10**6)
BOTH = pytest.mark.parametrize("name", ["re-lsvi", "repo"])


def plain(seed):
    return instances.linear(STATES, 4, 5, HORIZON, seed), None


def ties(seed):
    """Each action has a twin."""
    base = instances.linear(STATES, 3, 4, HORIZON, seed)
    return abfsim.LinearMDP(base.features[:, [0, 1, 1, 2, 0, 2]], base.psi, base.theta), None


def signed(seed):
    base, rng = instances.linear(STATES, 4, 3, HORIZON, seed), np.random.default_rng(seed)
    basis = np.linalg.qr(rng.standard_normal((3, 3)))[0] * [1, -2, 3]
    inverse = np.linalg.inv(basis)
    return abfsim.LinearMDP(base.features @ basis, inverse @ base.psi, base.theta @ inverse.T), None


def missing_actions(seed):
    """A table whose episodes can end, seen through features that do not fit it."""
    rng = np.random.default_rng(seed)
    features = rng.dirichlet(np.full(4, 0.3), (STATES, 4))
    rewards = features @ rng.uniform(size=4)
    outcomes = [
        {
            action: [
                (0.25, arrival, rewards[state, action], rng.random() < 0.1)
                for arrival in rng.integers(STATES, size=4)
            ]
            for action in rng.permutation(4)[: rng.integers(1, 5)]
        }
        for state in range(STATES)
    ]
    table = instances.Table(dict(enumerate(outcomes)), np.full(STATES, 1 / STATES))
    return abfsim.from_gymnasium(table, HORIZON), features


def no_constant(seed):
    env, features = missing_actions(seed)
    return env, features * np.random.default_rng(seed).uniform(0.5, 1, (STATES, 4, 1))


def started(build, seed, algorithm, episodes=LONG, **options):
    env, features = build(seed)
    settings = abfsim.make_algorithm(algorithm)
    settings = dataclasses.replace(settings, preset=settings.preset or "practical")
    return simulation_of(env, settings, episodes, seed, features=features, **options)


def assert_same_as_the_full_sweep(*case, **options):
    """Returns the share of the last plans' steps that skipped."""
    skipping, full = started(*case, **options), started(*case, episodes=1, **options)
    shares = []
    for count in [LONG - 600] + [1, 29] * 20:
        for simulation in (skipping, full):
            simulation.timed_loop(np.empty((count, 2)), False)
        own, other = (getattr(s.learner, "learner", s.learner) for s in (skipping, full))
        assert_close(export_part(own.weights)["vectors"], export_part(other.weights)["vectors"])
        assert_close(own.policy.as_probabilities(), other.policy.as_probabilities())
        assert_close(skipping.tally.totals, full.tally.totals)
        shares.append(own.sweep.is_skipping[1:HORIZON].mean())
    assert type(other.sweep) is Sweep
    return np.mean(shares)


@BOTH
@pytest.mark.parametrize("build", [plain, ties, signed, missing_actions])
def test_a_run_plays_as_with_the_full_sweep(name, build):
    shares = []

    @settings(max_examples=10)
    @given(SEEDS, st.sampled_from([1, 8, 27, 40, 56]), st.sampled_from([0.0, 0.3]))
    def check(seed, members, beta_p):
        algorithm = f"{name}:ensemble_size={members},beta_p={beta_p}"
        shares.append(assert_same_as_the_full_sweep(build, seed, algorithm))

    check()
    assert np.mean(shares) > 0.4


@pytest.mark.parametrize(
    ("build", "algorithm", "skips"),
    [
        (missing_actions, "re-lsvi:tied=true", True),
        (missing_actions, "repo:tied=true", True),
        (plain, "re-lsvi:segments=3", True),
        (plain, "re-lsvi:clip=none", True),
        (no_constant, "repo", True),
        (plain, "repo:ensemble_size=1", True),
        (plain, "repo:warmup=300,known_threshold=0.11", True),
        (plain, "repo:eta_policy=0", False),
        (plain, "repo:eta_policy=1e50", True),
    ],
)
def test_other_settings_play_as_with_the_full_sweep(build, algorithm, skips):
    assert (assert_same_as_the_full_sweep(build, 1, algorithm) > 0) == skips


@pytest.mark.parametrize("clip", ["clip=tight,segments=3", "beta_clip=0.8,segments=3"])
def test_both_clips_and_their_count(clip):
    """Some of these runs meet the clip and some stay clear of it."""
    shares = [
        assert_same_as_the_full_sweep(plain, seed, f"re-lsvi:{clip}", diagnostics=True)
        for seed in range(10)
    ]
    assert min(shares) < max(shares) - 0.4


@pytest.mark.parametrize("name", ["re-lsvi", "repo"])
def test_a_wide_default_beta_plays_as_with_the_full_sweep(name):
    assert assert_same_as_the_full_sweep(plain, 1, f"{name}:spread_factor=3") > 0


class PlacedMembers:
    """RE-LSVI late in a run, whose members we can put where we like at the last step."""

    def __init__(self, build, seed, beta_p=0.0):
        self.simulation = started(build, seed, f"re-lsvi:beta_p={beta_p}")
        self.simulation.play(LONG, keeps_policy=False)
        own, self.beta_p = self.simulation.learner, beta_p
        kept = ("betas", "widths", "selector", "schedule", "ended_reward")
        self.simulation.learner = self.learner = EnsembleLearner(
            own.rewards,
            own.sweep,
            noise=RewardNoise(Betas(1, Rule(0.0), Rule(0.0))),  # which leaves ζ as we set it
            **{name: getattr(own, name) for name in kept},
        )
        self.sweep, self.store = own.sweep, own.dynamics.store
        self.sweep.tracker.due[:] = 10**9
        self.features, ellipsoids = self.store.catalogue, self.sweep.tracker.ellipsoids
        self.centre = ellipsoids.centres.array[-1, : self.store.dim, 0]
        self.shape = ellipsoids.shapes[-1]

    def q(self, weights):
        """[..., S, A] at the last step."""
        q = np.einsum("sad,...d->...sa", self.features, weights)
        q += self.beta_p * np.sqrt(self.store.variances()[-1])
        return np.where(self.store.offered[-1], q, -np.inf)

    def crossings(self):
        """For each rival, the shortest z at which it draws level with its leader; nearest first."""
        q, states = self.q(self.centre), np.arange(len(self.features))
        leaders = self.sweep.fold.actions[-1, states]
        y = (self.features - self.features[states, leaders, None]) @ self.shape
        gaps, squares = q[states, leaders, None] - q, (y * y).sum(axis=2)
        is_rival = (squares > 0) & np.isfinite(gaps) & (gaps > 0)
        z = y[is_rival] * (gaps[is_rival] / squares[is_rival])[:, None]
        return z[np.argsort(np.linalg.norm(z, axis=1))]

    def plan_errs(self, z, member):
        """Put one member at z and the others at the centre. Whether ψ̂V or the policy is wrong."""
        learner, dim = self.learner, self.store.dim
        weights = np.tile(self.centre, (learner.ensemble.members, 1))
        weights[member] += self.shape @ z
        theta = export_part(learner.rewards)["estimate"].copy()
        noise = np.zeros((HORIZON, dim, len(weights)))
        noise[-1], noise[0, :, member] = (weights - theta[-1]).T, 100 * self.features.mean((0, 1))
        learner.ensemble.noise[: HORIZON * dim, : len(weights)] = noise.reshape(HORIZON * dim, -1)
        q, psi = self.q(weights), export_part(learner.dynamics)["psi"][-2].copy()
        values = np.clip(q.max(axis=2), *learner.backup.clip.limits(HORIZON - 1))
        expected = theta[-2] + values @ psi[1:] + learner.ended_reward * psi[0]
        self.simulation.timed_loop(np.empty((1, 2)), False)
        found = export_part(learner.weights)["vectors"][:, -2]
        played = learner.policy.as_probabilities()[-1].argmax(axis=1)
        is_greedy = played == q[learner.forecast.chosen[0]].argmax(axis=1)
        return not (np.allclose(found, expected, rtol=0, atol=1e-11) and is_greedy.all())

    def has_skipped(self):
        return self.sweep.is_skipping[HORIZON - 1]


BUILDS = st.sampled_from([plain, ties, signed, missing_actions])


def test_a_member_just_past_a_rivals_radius_is_noticed():
    skipped = []

    @settings(max_examples=12)
    @given(BUILDS, SEEDS, st.integers(0, 26), st.sampled_from([0.0, 0.3]))
    def check(build, seed, member, beta_p):
        placed = PlacedMembers(build, seed, beta_p)
        for place in range(40):
            assert not placed.plan_errs(placed.crossings()[place] * (1 + 1e-6), member)
            skipped.append(placed.has_skipped())

    check()
    assert np.mean(skipped) > 0.4


def test_radii_that_are_a_tenth_off_are_caught():
    placed = PlacedMembers(plain, 0)
    placed.sweep.leaders.safe_radii[:] *= 1.1
    placed.sweep.is_listed[:] = False
    assert any(placed.plan_errs(z * (1 + 1e-6), 0) for z in placed.crossings()[:40])


@settings(max_examples=12)
@given(BUILDS, SEEDS, st.integers(0, 26), st.sampled_from([1.01, 3, 1e3]))
def test_a_member_far_outside_the_ensemble_gets_the_full_sweep(build, seed, member, times):
    placed = PlacedMembers(build, seed)
    z = np.random.default_rng(seed).standard_normal(placed.store.dim)
    z *= times * placed.sweep.leaders.farthest / np.linalg.norm(z)
    assert not placed.plan_errs(z, member)
    assert not placed.has_skipped()


def test_a_bonus_that_falls_faster_than_expected_gets_the_full_sweep():
    placed = PlacedMembers(plain, 0, beta_p=3.0)
    at_centre = np.zeros(placed.store.dim)
    assert not placed.plan_errs(at_centre, 0)
    assert placed.has_skipped()
    placed.store.variance[-1, :, 0] = 0.0
    assert not placed.plan_errs(at_centre, 0)
    assert not placed.has_skipped()


def test_a_dropped_action_has_no_weight_anywhere_within_the_radius():
    dropped = []

    @settings(max_examples=30)
    @given(BUILDS, SEEDS, st.integers(0, 300))
    def check(build, seed, more):
        simulation = started(build, seed, "repo")
        simulation.play(FIRST_SKIPPING_EPISODE + 100 + more, keeps_policy=False)
        store, own = simulation.learner.dynamics.store, simulation.learner.sweep.candidates
        differences = store.catalogue[:, None] - store.catalogue[:, :, None]  # [S, a, b, d]
        for step in range(1, HORIZON):
            leads = differences @ export_part(own)["centres.vectors"][:, step].T
            reach = np.linalg.norm(differences @ own.ellipsoids.shapes[step], axis=3)
            least = leads - own.radii[step] * reach[..., None]
            least = np.where(store.offered[-1][:, None, :, None], least, -np.inf).max(axis=2)
            is_dropped = store.offered[-1] & ~own.is_kept[step]
            assert (simulation.learner.backup.eta * least[is_dropped] >= 40).all()
            dropped.append(is_dropped.mean())

    check()
    assert np.mean(dropped) > 0.15


@pytest.mark.parametrize("member", [0, 26])
def test_a_policy_that_leaves_its_ray_gets_the_full_sweep(member):
    pair = [started(plain, 0, "repo", episodes) for episodes in (LONG, 1)]
    for simulation in pair:
        simulation.timed_loop(np.empty((LONG, 2)), False)
    assert pair[0].learner.sweep.is_skipping[1:HORIZON].all()
    for simulation in pair:
        simulation.learner.backup.summed.array[1:, :, member] *= -1
        simulation.timed_loop(np.empty((1, 2)), False)
    assert not pair[0].learner.sweep.is_skipping.any()
    assert_close(*(export_part(own.learner.weights)["vectors"] for own in pair))


@BOTH
@pytest.mark.parametrize("stop", [FIRST_SKIPPING_EPISODE + n for n in (-1, 0, 1, 5, 2222)])
def test_a_continued_run_is_bit_for_bit_an_undisturbed_one(name, stop, tmp_path):
    env, _ = plain(0)
    abfsim.run(env, name, stop, out=tmp_path, record="all")
    continued = abfsim.run(env, name, LONG, out=tmp_path, record="all")
    assert np.array_equal(continued.regret, abfsim.run(env, name, LONG, record="all").regret)


def state_of(simulation):
    parts = {name: getattr(simulation, name) for name in ("world", "learner", "tally")}
    return parts, {name: array.copy() for name, array in export_state(**parts).items()}


@BOTH
@settings(max_examples=10)
@given(BUILDS, SEEDS, st.integers(3000, 7000))
def test_a_resumed_learner_has_the_same_state_later(name, build, seed, stop):
    undisturbed, resumed = started(build, seed, name), started(build, seed, name)
    undisturbed.play(stop, keeps_policy=False)
    import_state(state_of(undisturbed)[1], stop, **state_of(resumed)[0])
    for simulation in (undisturbed, resumed):
        simulation.timed_loop(np.empty((1000, 2)), False)
    np.testing.assert_equal(state_of(resumed)[1], state_of(undisturbed)[1])


def test_a_resumed_policy_is_written_where_no_state_is_listed():
    undisturbed, resumed = (started(plain, 1, "repo:ensemble_size=1") for _ in range(2))
    undisturbed.play(LONG - 1, keeps_policy=False)
    import_state(state_of(undisturbed)[1], LONG - 1, **state_of(resumed)[0])
    for simulation in (undisturbed, resumed):
        simulation.timed_loop(np.empty((1, 2)), False)
    sweep = resumed.learner.sweep
    assert (sweep.is_skipping[:HORIZON] & (sweep.listed.store.count < STATES // 8)).any()
    np.testing.assert_equal(*(s.learner.policy.as_probabilities() for s in (resumed, undisturbed)))


@BOTH
def test_a_state_without_its_shortcuts_goes_on_and_skips(name):
    """That is what another version makes of it."""
    full, resumed = started(plain, 0, name, episodes=1), started(plain, 0, name)
    full.timed_loop(np.empty((LONG, 2)), False)
    state = {n: array for n, array in state_of(full)[1].items() if not n.startswith(SHORTCUTS)}
    import_state(state, LONG, **state_of(resumed)[0])
    for simulation in (full, resumed):
        simulation.timed_loop(np.empty((1000, 2)), False)
    assert_close(resumed.tally.totals, full.tally.totals)
    assert resumed.learner.sweep.fold.is_on[1:].all()


@pytest.mark.parametrize(
    ("name", "array", "changed"),
    [
        ("re-lsvi", "fold.actions", lambda actions: actions * 0 - 1),
        ("re-lsvi", "fold.actions", lambda actions: actions + 4),
        ("re-lsvi", "leaders.radii", lambda radii: radii + 100),
        ("repo", "candidates.is_kept", np.zeros_like),
        ("repo", "fold.matrices", None),
    ],
)
def test_damaged_findings_are_refused(name, array, changed):
    simulation = started(plain, 0, name)
    simulation.play(LONG, keeps_policy=False)
    _, arrays = state_of(simulation)
    before = arrays.pop(f"{SHORTCUTS}learner.sweep.{array}")
    arrays |= {f"{SHORTCUTS}learner.sweep.{array}": changed(before)} if changed else {}
    with pytest.raises(StateError):
        import_state(arrays, LONG, **state_of(started(plain, 0, name))[0])
