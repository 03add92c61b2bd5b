"""preset=auto and rewards of outcomes against their references, on the same noise and blocks."""

from functools import partial

import numpy as np
import pytest
from scipy.linalg import block_diag

import abfsim
from abfsim_kernels.state import export_part
from tests import instances, tasks
from tests.lockstep import (
    TOLERANCE,
    HeldLockstep,
    Lockstep,
    UnheldLockstep,
    assert_close,
    assert_greedy,
    coming_normals,
    dense_root,
)
from tests.reference.auto import AutoRELSVI, AutoREPO
from tests.reference.held import HeldREPO, HeldValueIteration
from tests.reference.outcomes import NOWHERE, OutcomeRELSVI, OutcomeREPO, ending

OUTCOME_FORMS = ("next-state", "additive", "outcome")


def column_map(run, fit):
    """[G·D, the kernels' coordinates], with a 1 where two columns are the same one."""
    dynamics, form = run.learner.dynamics, run.parameters["reward_features"]
    states, same = run.env.states, np.zeros((fit.groups, fit.columns, dynamics.dim))
    if form in ("pair", "additive"):
        same[:, : fit.dimension, : fit.dimension] = np.eye(fit.dimension)
    if form in ("next-state", "additive"):
        for arrival in [*range(states), *map(ending, range(states * run.env.can_end))]:
            column = fit.outcome_features[0, 0, arrival].nonzero()[0][-1]
            same[:, column, dynamics.dim - states + arrival] = 1
    if form == "outcome":
        by_outcome, kept = (
            same.reshape(fit.groups, fit.dimension, -1, dynamics.dim),
            export_part(dynamics),
        )
        entries = zip(kept["successors"], kept["columns"], strict=True)
        for (group, pair), count in np.ndenumerate(kept["successor_count"].reshape(fit.groups, -1)):
            for arrival, column in [next(entries) for _ in range(count)] or [(NOWHERE, pair)]:
                by_outcome[group, pair, arrival, column] = 1
    assert same.sum(axis=1).max() == 1
    return block_diag(*same)


def mapped_noise(run, fit, same):
    noise = run.noise()
    return (noise.reshape(len(noise), -1) @ same.T).reshape(len(noise), fit.groups, -1)


def pair_noise(run):
    """A table keeps the transitions' noise apart, [m, G, S·A]. Other features add it to ζ."""
    none = np.zeros((1, run.groups, run.env.states * run.env.actions))
    return export_part(run.learner.ensemble).get("pair_noise", none).copy()


def assert_estimate(run, same, theta):
    estimate = run.by_step(run.learner.rewards.estimate).ravel()
    assert_close(estimate, theta.ravel() @ same)
    assert_close(same @ estimate, theta.ravel())


def assert_root(root, gram):
    """Λ itself is compared: its inverse would magnify rounding where θ is not identifiable."""
    inverse = np.linalg.inv(root)
    assert_close(inverse.T @ inverse, gram)


def checked_reward_noise(run, fit, same):
    """A function from standard normals to N(0, Λ⁻¹) [m, G, columns], once its root is checked."""
    regression = run.learner.rewards
    sizes = regression.covariance.sizes
    roots = [dense_root(regression.covariance, group)[:n, :n] for group, n in enumerate(sizes)]
    root, rows = block_diag(*roots)[np.argsort(regression.order)], fit.reward_rows @ same
    assert_root(root, fit.ridge_r * np.eye(len(root)) + (fit.reward_counts * rows.T) @ rows)

    def draw(normals):
        noise = root @ np.vstack([normals(size) for size in sizes])
        return noise.T.reshape(noise.shape[1], fit.groups, -1)

    return draw


def assert_hedge_plan(run, played, plan):
    cumulative = run.learner.selector.cumulative
    assert_close(np.diff(cumulative, prepend=0) / cumulative[-1], plan.hedge)
    assert plan.hedge[played.chosen] > 0
    assert_close(played.values, plan.values)
    assert_close(played.policy, plan.policy)


def assert_ensemble_plan(played, plan, clipped_values):
    assert_close(played.values, clipped_values)
    assert plan.values[played.chosen] >= plan.values.max() - TOLERANCE
    assert_greedy(played.policy, plan.q[played.chosen])


def units(run):
    """What reaches the learner as 0 and as one unit, and the lowest reward."""
    env, (low, high) = run.env, run.env.reward_range
    if (low, high) == (0, 1) and env.noise != "bernoulli" and not env.can_end:
        low, high = run.rewards.min(), run.rewards.max()  # `reward_range` is widened to [0, 1]
    if run.centres:  # no constant is in the features' span
        low, high = min(low, 0), max(high, 0)
    return (0 if run.centres else (low + high) / 2), high - low, low


def new_reference(run, kind, *names):
    (zero, span, low), env = units(run), run.env
    bound = np.inf if env.return_bound is None else (env.return_bound - env.horizon * low) / span
    own = {"lowest_reward": (low - zero) / span} if kind is AutoRELSVI else {}
    return kind(
        run.features,
        env.horizon,
        is_table=run.simulation.setup.blueprint.known.features is None,
        total_bound=min(bound, env.horizon),
        ended_reward=-zero / span,
        offered=env.offered[0],
        **run.pick("beta_r", "beta_p", "ridge_r", "ridge_p", "hold", "growth"),
        **run.pick("noise_factor", "spread_factor"),
        **run.pick("tied", "segments", "reward_features", *names),
        **own,
    )


def assert_variance(run, fit):
    kept = export_part(run.learner.rewards)
    found = kept["variance"][0] / fit.variance, kept["ridge"][0] / fit.ridge_r
    assert_close(found, 1)


def follow(run, reference, check_plan):
    normals, regret = coming_normals(run.learner.ensemble), 0.0
    for block in run:
        check_plan(block, normals)
        assert block.length == reference.block_length()
        regret += block.length * run.expected_gap(block.policy)
        assert_close(block.regret, regret)
        is_auto = run.parameters["preset"] == "auto"
        reference.observe_block(run.rows_with_squares() if is_auto else run.rows())
    assert run.plans() == reference.plans > 5
    return reference


def follow_relsvi(run):
    reference = new_reference(run, AutoRELSVI, "clip", "beta_clip", "clip_factor")
    fit = reference.estimators

    def check_plan(block, normals):
        assert block.is_new == reference.is_due
        if not block.is_new:
            return
        reference.begin_plan()
        assert_estimate(run, same := column_map(run, fit), fit.theta)
        assert_variance(run, fit)
        unscaled = checked_reward_noise(run, fit, same)(normals)
        assert_close(run.noise(), reference.reward_noise_scale() * unscaled)
        plan = reference.plan(block.start, mapped_noise(run, fit, same))
        assert_ensemble_plan(block, plan, reference.clipped(0, plan.values))

    return follow(run, reference, check_plan)


def follow_repo(run):
    reference = new_reference(run, AutoREPO, "eta_policy", "eta_hedge")
    fit, drawn = reference.estimators, {}

    def draw_noise(normals, same):
        noise = reference.reward_noise_scale() * checked_reward_noise(run, fit, same)(normals)
        of_pairs = np.zeros(pair_noise(run).shape)
        for group in range(fit.groups):
            scale, draws = reference.transition_noise_scale(group), normals(fit.dimension)
            if reference.is_table:
                of_pairs[:, group] = scale * np.clip(draws.T, -2, 2)
            else:
                root = dense_root(run.learner.dynamics.covariance, group)
                assert_root(root, fit.transition_gram(group))
                noise[:, group] += scale * (root @ draws).T
        drawn.update(columns=noise, pairs=of_pairs)

    def check_plan(block, normals):
        assert block.is_new
        assert run.learner.began_epoch[0] == reference.begin_plan()
        assert_estimate(run, same := column_map(run, fit), fit.theta)
        assert_variance(run, fit)
        if reference.new_epoch:
            draw_noise(normals, same)
        assert_close(run.noise(), drawn["columns"])
        assert_close(pair_noise(run), drawn["pairs"])
        noise = mapped_noise(run, fit, same), pair_noise(run)
        assert_hedge_plan(run, block, reference.plan(block.start, noise, block.chosen))

    follow(run, reference, check_plan)
    assert 3 <= run.learner.schedule.epochs[0] == reference.epochs < reference.plans
    return reference


def check(name, env, episodes, features=None, is_shifted=True, **settings):
    if name != "re-lsvi":
        # A policy's exponent is η n Q / σ̂, so a large η would magnify Q's rounding.
        settings = {"eta_policy": 1, "eta_hedge": 0.5} | settings
    algorithm = abfsim.make_algorithm(name, preset="auto", **settings)
    kind = UnheldLockstep if settings.get("hold") == 0 else HeldLockstep
    run = kind(env, algorithm, episodes, features, is_shifted=is_shifted)
    return run, (follow_relsvi if name == "re-lsvi" else follow_repo)(run)


def noisy_ending(noise):
    """As `instances.ending`, with rewards that fill only a part of [0, 1]."""
    table, start = instances.ending_table()
    for row in table.values():
        for action, outcomes in row.items():
            row[action] = [(p, x, (r + 4) / 6, is_last) for p, x, r, is_last in outcomes]
    return abfsim.from_gymnasium(instances.Table(table, start), 4, noise=noise)


def changing_table():
    """Its Gaussian rewards have a small range far from 0, and a bound on their total."""
    rng = np.random.default_rng(4)
    rewards = rng.uniform(0.6, 0.7, (3, 3, 2))
    transitions = rng.dirichlet(np.ones(3), rewards.shape)
    options = {"noise": "gaussian", "noise_scale": 0.03, "return_bound": 2.07}
    return abfsim.TabularMDP(transitions, rewards, initial=[0.5, 0.3, 0.2], **options)


TABLES = {
    "Bernoulli": (instances.tabular, {}),
    "Bernoulli, untied": (instances.tabular, {"tied": False}),
    "Bernoulli, per step": (instances.tabular, {"segments": 4}),
    "Bernoulli, ending": (partial(noisy_ending, "bernoulli"), {"segments": 2}),
    "Gaussian, changing": (changing_table, {}),
    "no noise": (partial(instances.tabular, noise="none"), {}),
    "constants given": (instances.ending, {"beta_r": 2, "beta_p": 3, "ridge_r": 1, "ridge_p": 0.3}),
    "hold=0": (instances.ending, {"hold": 0}),
}
LINEAR = {
    "linear": (instances.linear, {}),
    "segments": (partial(instances.linear, horizon=5), {"segments": 3}),
    "tied": (instances.stationary_linear, {}),
    "tied segments": (instances.stationary_linear, {"segments": 3}),
    "signed": (instances.signed_linear, {}),
    "large values": (instances.linear, {"beta_r": 20}),
    "merged states": (partial(abfsim.make_env, "block", states=12, size=3, horizon=3), {}),
    "hold=0": (instances.linear, {"hold": 0}),
}
LEARNERS = ("re-lsvi", "repo")


@pytest.mark.parametrize("name", [*LEARNERS, "repo-tabular"])
@pytest.mark.parametrize("case", TABLES)
def test_tables(case, name):
    build, settings = TABLES[case]
    check(name, build(), 50, **settings)


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize(("tied", "segments"), [(True, 1), (True, 3), (False, 1), (False, 2)])
@pytest.mark.parametrize("form", ["pair", *OUTCOME_FORMS])
def test_each_reward_form_where_episodes_end(form, tied, segments, name):
    settings = {"reward_features": form, "tied": tied, "segments": segments}
    _, reference = check(name, instances.ending(horizon=3), 50, **settings)
    seen = reference.estimators.arrivals.any(axis=(0, 1, 2))
    assert form == "pair" or seen[ending(np.arange(4))].sum() > 1


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize(
    ("form", "build"),
    [
        ("pair", partial(tasks.queue, room=4, speeds=2)),
        ("next-state", partial(tasks.gridworld, side=3)),
        ("additive", partial(tasks.inventory, room=4, orders=2)),
        ("outcome", partial(tasks.machine, grades=4)),
    ],
)
def test_tasks_in_their_own_units(form, build, name):
    run, _ = check(name, build(horizon=5), 100)
    assert run.parameters["reward_features"] == form


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("case", LINEAR)
def test_linear_features(case, name):
    build, settings = LINEAR[case]
    check(name, build(), 60, **settings)


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("has_constant", [False, True])
def test_own_features_on_a_model_that_ends(has_constant, tied, name):
    features = np.random.default_rng(0).standard_normal((4, 3, 5))
    features[:, :, 0] = 1 if has_constant else features[:, :, 0]
    check(name, instances.ending(), 100, features, has_constant, tied=tied)


@pytest.mark.parametrize("build", [instances.ending, instances.linear])
@pytest.mark.parametrize("settings", [{"clip": "tight"}, {"beta_clip": 0.8}])
def test_a_clip_that_is_reached(settings, build):
    _, clipped = check("re-lsvi", build(), 60, **settings)
    _, free = check("re-lsvi", build(), 60, clip="none")
    assert not np.allclose(clipped.first_values[:6], free.first_values[:6])


def with_rare_states():
    """Their pairs are still new when fits have begun to wait, so one episode can double them."""
    table = instances.tabular(6, 3)
    masses = table.transitions * np.array([1, 1, 1, 0.02, 0.02, 0.02])
    return abfsim.TabularMDP(masses / masses.sum(axis=-1, keepdims=True), table.rewards)


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("build", [with_rare_states, partial(instances.linear, dim=18)])
def test_a_costly_fit_waits(build, name):
    """A fit of 72 coordinates costs five episodes, and the data move sooner than that."""
    episodes = 420 if name == "re-lsvi" else 900  # REPO fits only when a direction has doubled
    _, reference = check(name, build(), episodes, tied=False, hold=0.1, ridge_r=0.2)
    assert set(reference.waits) == set(range(6)) or (name == "repo" and {0, 5} < {*reference.waits})
    assert reference.waits.count(5) > 1
    assert name == "re-lsvi" or not reference.is_table or reference.postponed > 0


@pytest.mark.parametrize(("name", "fits"), [("re-lsvi", 32), ("repo", 48)])
def test_a_table_with_many_actions_waits_less(name, fits):
    run, reference = check(name, instances.tabular(2, 16, 2), 500, tied=False, hold=0.1)
    pace = run.simulation.learner.pace
    assert [pace.wait(pace.free + episodes) for episodes in (fits - 1, fits, 2 * fits)] == [0, 1, 2]
    assert max(reference.waits) == 4


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize(
    ("build", "growth"),
    [
        (partial(tasks.machine, grades=3, horizon=3), True),
        (partial(instances.tabular, 2, 2, 3), True),
        (partial(instances.linear, 3, 2, 3, 3), True),
        (partial(instances.linear, 3, 2, 3, 3), False),
    ],
)
def test_the_constants_grow_in_a_long_run(build, growth, name):
    steps = {"eta_policy": 0.02, "eta_hedge": 0.02} if name == "repo" else {}
    _, reference = check(name, build(), 6000, hold=2, growth=growth, **steps)
    assert reference.fitted_at > 1500
    assert (reference.factor > 1.02) == growth


@pytest.mark.parametrize("build", [instances.tabular, instances.linear])
def test_repo_with_its_own_step_sizes(build):
    follow_repo(HeldLockstep(build(), "repo:preset=auto", 60))


@pytest.mark.parametrize("name", LEARNERS)
def test_the_constants_grow_without_holding_too(name):
    steps = {"eta_policy": 0.02, "eta_hedge": 0.02} if name == "repo" else {}
    run, _ = check(name, instances.tabular(2, 2, 2), 1300, hold=0, growth=True, **steps)
    assert run.learner.betas.steps[0] > 1.01 * run.parameters["beta_p"]


def practical_reference(run, name):
    shared = run.pick("beta_p", "ridge_r", "ridge_p", "tied", "segments", "reward_features")
    sizes = run.features, run.env.horizon
    if name == "re-lsvi":
        return OutcomeRELSVI(*sizes, **run.pick("clip", "beta_clip"), **shared, **run.known)
    steps = {"eta_o": run.parameters["eta_policy"], "eta_x": run.parameters["eta_hedge"]}
    own = run.pick("warmup", "known_threshold") | {"tabular": name == "repo-tabular"}
    return OutcomeREPO(*sizes, **steps, **own, **shared, **run.known)


class Practical:
    """Checks a plan against the regression as it was at the last call of `check_regression`."""

    def __init__(self, run, learner):
        self.run, self.fit = run, learner.estimators
        self.is_repo, self.factor = isinstance(learner, OutcomeREPO), 1.0

    def check_regression(self):
        self.same = column_map(self.run, self.fit)
        assert_estimate(self.run, self.same, self.fit.column_estimate())
        self.reward_noise = checked_reward_noise(self.run, self.fit, self.same)

    def check_plan(self, played, reference, normals, factor=1.0):
        run, fit = self.run, self.fit
        noise, own = mapped_noise(run, fit, self.same), run.parameters
        last_factor, self.factor = self.factor, factor  # ζ is drawn before this plan's β_p is set
        if not self.is_repo:
            assert_close(run.noise(), factor * own["beta_r"] * self.reward_noise(normals))
            plan = reference.plan(played.start, noise)
            bound = run.env.horizon * own["beta_clip"]
            assert_ensemble_plan(played, plan, np.clip(plan.values, -bound, bound))
            return
        plan = reference.plan(played.start, (noise, pair_noise(run)), played.chosen)
        if plan.warming_up:
            assert_greedy(played.policy, plan.q)
            return
        assert run.learner.began_epoch[0] == plan.new_epoch
        if plan.new_epoch:
            self.of_columns = factor * own["beta_r"] * self.reward_noise(normals)
            draws = [
                fit.uncertainty(h).ravel() * normals(fit.dimension).T for h in range(fit.groups)
            ]
            self.of_pairs = last_factor * own["beta_p"] * np.stack(draws, axis=1)
        assert_close(run.noise(), self.of_columns)
        assert_close(pair_noise(run), self.of_pairs)
        assert_hedge_plan(run, played, plan)


PRACTICAL = [
    *[("re-lsvi", form, {}) for form in OUTCOME_FORMS],
    *[("repo", form, {"tied": True, "ridge_p": 0.5}) for form in OUTCOME_FORMS],
    ("re-lsvi", "outcome", {"tied": True, "segments": 3}),
    ("repo", "next-state", {"segments": 2}),
    ("repo", "additive", {"tied": True, "warmup": 12, "known_threshold": 0.6}),
    ("repo-tabular", "outcome", {"segments": 2}),
]


def practical(name, form, **settings):
    steps = {} if name == "re-lsvi" else {"eta_policy": 2, "eta_hedge": 1}
    return abfsim.make_algorithm(name, reward_features=form, **steps, **settings)


@pytest.mark.parametrize(("name", "form", "settings"), PRACTICAL, ids=str)
def test_practical_constants_with_rewards_of_outcomes(name, form, settings):
    run = Lockstep(instances.ending(horizon=3), practical(name, form, **settings), 30)
    checks = Practical(run, reference := practical_reference(run, name))
    normals = coming_normals(run.learner.ensemble)
    checks.check_regression()
    for played in run:
        checks.check_plan(played, reference, normals)
        assert_close(played.regret, run.regret_of(played.policy, played.start))
        reference.observe(*run.observed(played))
        checks.check_regression()


def follow_practical(run, name):
    checks = Practical(run, learner := practical_reference(run, name))
    kind = HeldREPO if checks.is_repo else HeldValueIteration
    reference = kind(learner, **run.pick("hold", "growth"))

    def check_plan(block, normals):
        assert block.is_new == reference.is_due
        if block.is_new:
            checks.check_regression()
            checks.check_plan(block, reference, normals, reference.factor)

    follow(run, reference, check_plan)


@pytest.mark.parametrize(("name", "form", "settings"), PRACTICAL, ids=str)
def test_held_practical_constants_with_rewards_of_outcomes(name, form, settings):
    algorithm = practical(name, form, hold=2, **settings)
    follow_practical(HeldLockstep(instances.ending(horizon=3), algorithm, 50), name)


@pytest.mark.parametrize("name", LEARNERS)
def test_held_practical_constants_grow_with_rewards_of_outcomes(name):
    algorithm = practical(name, "outcome", hold=6, tied=True, growth=True)
    follow_practical(run := HeldLockstep(tasks.machine(grades=2, horizon=3), algorithm, 5000), name)
    assert run.learner.betas.reward[0] > 1.02 * run.parameters["beta_r"]
