"""Every two options go together, but for those in the manual's table."""

import functools
import itertools
import pickle
import re
from unittest import mock

import numpy as np
import pytest

import abfsim
from abfsim import parts
from tests import instances, released
from tests.conftest import ROOT
from tests.lockstep import simulation_of
from tests.test_variants import Best, Doubling, Elliptical, Normal, example

# Each option by its name in the manual: a parameter, an argument of the run, or a user's part.
PARAMETERS = {
    "preset=auto": "auto",
    "preset=theory": "theory",
    "tied": True,
    "segments": 2,
    "hold": 0.5,
    "growth": True,
    "reward_features": "additive",
    "reward_regression": "adaptive",
    "transition_widths": "bernstein",
    "centred_rewards": True,
    "clip": "tight",
    "selector": "argmax",
    "warmup": 10,
    "warm_start": True,
    "clipped_values": True,
}
ARGUMENTS = {"evaluate": 0.5, "diagnostics": True, "features": released.features(4, 3)}
PARTS = {
    "new_noise": lambda self, problem: Normal(self.beta_r, self.beta_p),
    "new_bonus": lambda self, problem: Elliptical(self.beta_p),
    "new_selector": lambda self, problem: Best(),
    "new_epoch_rule": lambda self, problem: Doubling(),
    "new_contraction": lambda self, problem: example("contracted_features").new_contraction(
        problem
    ),
}
BASES = {"re-lsvi": parts.VariantOfRELSVI, "repo": parts.VariantOfREPO}
REFUSED = {
    frozenset(("hold", "evaluate")): "leave out evaluate",
    frozenset(("reward_features", "features")): "needs one-hot features",
    frozenset(("centred_rewards", "warmup")): "has no warmup",
    frozenset(("new_contraction", "warmup")): "replaces the warmup",
}
# What a preset would switch on is left off unless it is among the options.
LEFT_OFF = {"hold": 0, "warmup": 0, "centred_rewards": False}
EPISODES = 60


def field(option):
    return option.partition("=")[0]


def options_of(name):
    return [o for o in (*PARAMETERS, *ARGUMENTS, *PARTS) if o in ARGUMENTS or has(name, field(o))]


def has(name, member):
    return hasattr(BASES[name], member)


def go_together(options):
    has_two_presets = len(set(map(field, options))) < len(options)
    return not (has_two_presets or any(pair <= set(options) for pair in REFUSED))


def pairs_of(name):
    return [pair for pair in itertools.combinations(options_of(name), 2) if go_together(pair)]


def covering_sets(name):
    """A few large sets of options, within which every pair occurs. Each needs compiling."""
    left = pairs_of(name)
    while left:
        chosen = ()
        for pair in left:
            wider = tuple(dict.fromkeys(chosen + pair))
            chosen = wider if go_together(wider) else chosen
        left = [pair for pair in left if not set(pair) <= set(chosen)]
        yield chosen


@functools.cache
def variant(name, methods):
    kind = type("Combined", (BASES[name],), {method: PARTS[method] for method in methods})
    return parts.algorithm("-".join(["combined", name, *methods]))(kind).name


def simulation(name, options, env):
    settings = {key: value for key, value in LEFT_OFF.items() if has(name, key)}
    settings |= {field(option): PARAMETERS[option] for option in options if option in PARAMETERS}
    if methods := tuple(method for method in PARTS if method in options):
        name = variant(name, methods)
    arguments = {option: ARGUMENTS[option] for option in options if option in ARGUMENTS}
    return simulation_of(env, abfsim.make_algorithm(name, **settings), EPISODES, **arguments)


def assert_runs_and_resumes(name, options, env):
    whole, first, resumed = (simulation(name, options, env) for _ in range(3))
    whole.advance()
    chunks = itertools.count()
    with mock.patch("abfsim.running.simulation._CHUNK_GROWTH", 4):  # 33 blocks may be the whole run
        first.advance(watcher=lambda _: next(chunks) > 0)
    resumed.resume(pickle.loads(pickle.dumps(first.checkpoint(with_state=True))))
    resumed.advance()
    found, expected = resumed.checkpoint(with_state=False), whole.checkpoint(with_state=False)
    assert 0 < first.episodes < found.episodes == EPISODES
    assert 0 < found.curves["regret"][-1] < 2 * EPISODES * env.horizon * np.ptp(env.reward_range)
    np.testing.assert_equal((found.curves, found.policy), (expected.curves, expected.policy))


@pytest.mark.parametrize(
    ("name", "options"), [(name, s) for name in BASES for s in covering_sets(name)], ids=str
)
def test_all_pairs_run_within_larger_sets(name, options):
    assert_runs_and_resumes(name, options, instances.ending())


@pytest.mark.slow
@pytest.mark.parametrize(("name", "pair"), [(n, p) for n in BASES for p in pairs_of(n)], ids=str)
def test_each_pair_runs_on_its_own(name, pair):
    assert_runs_and_resumes(name, pair, instances.ending())
    if "features" not in pair and "reward_features" not in pair:
        assert_runs_and_resumes(name, pair, instances.stationary_linear())


@pytest.mark.parametrize("pair", REFUSED, ids=lambda pair: str(sorted(pair)))
def test_the_others_are_refused_and_in_the_manual(pair):
    with pytest.raises(abfsim.InputError, match=REFUSED[pair]):
        simulation("repo", tuple(pair), instances.ending())
    page = (ROOT / "docs/parameters.md").read_text("utf-8")
    rows = page.split("## What does not combine")[1].split("\n## ")[0].splitlines()
    assert any(pair <= set(re.findall(r"`(\w+)", "".join(row.split("|")[1:3]))) for row in rows)


def test_sampling_leaves_the_episodes_of_an_unheld_auto_as_they_are():
    exact, sampled = (
        abfsim.run(instances.linear(), "re-lsvi:preset=auto,hold=0", 2000, evaluate=share)
        for share in (1, 0.3)
    )
    assert np.array_equal(exact.visits, sampled.visits)
    assert 0 < abs(exact.regret[0, -1] - sampled.regret[0, -1]) < 3 * sampled.regret_error[0, -1]
