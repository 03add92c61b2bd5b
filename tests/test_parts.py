"""Parts: their Numba types, other compositions of them, and what they store."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from numba import TypingError, njit

import abfsim
from abfsim_kernels.jit.parts import Part
from abfsim_kernels.learners.ensemble_learner import EnsembleLearner
from abfsim_kernels.planning.schedules import DeterminantDoubling, Epochs, FitPace
from abfsim_kernels.planning.selectors import Hedge
from abfsim_kernels.simd.lanes import full_pack
from abfsim_kernels.simd.memory import load, store
from abfsim_kernels.state import SHORTCUTS, export_part
from tests import instances, released
from tests.conftest import ROOT
from tests.lockstep import simulation_of
from tests.test_agents import play
from tests.test_variants import Stateful


def test_vectors_refuse_an_array_of_another_precision():
    single = np.zeros(8, np.float32)
    with pytest.raises(TypingError, match="float32"):
        njit(lambda out: store(out, (0,), full_pack(1.0)))(single)
    with pytest.raises(TypingError, match="float32"):
        njit(lambda own, out: store(out, (0,), load(own, (0,))))(single, np.zeros(8))


class Counter(Part):
    def __init__(self, step):
        self.step, self.count = step, np.zeros(1)

    def advance(self):
        self.count[0] += self.step


def test_a_copy_of_a_part_has_its_own_arrays_and_an_attribute_is_set_once():
    advance, counter = njit(lambda own: own.advance()), Counter(2.0)
    advance(counter)
    twin = copy.deepcopy(counter)
    advance(twin)
    assert (counter.count[0], twin.count[0]) == (2, 4)
    with pytest.raises(AttributeError, match="set once"):
        counter.count = np.zeros(1)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda own: pickle.loads(pickle.dumps(own))])
def test_a_copied_agent_goes_its_own_way(duplicate):
    agent = abfsim.RELSVI().agent(released.features(11, 3), 4)
    play(agent, 5)
    twin = duplicate(agent)
    assert np.array_equal(np.concatenate(play(twin, 5)), np.concatenate(play(agent, 5)))


def test_value_iteration_takes_repos_schedule_and_selector():
    simulation, seed = simulation_of(instances.linear(), "re-lsvi"), np.random.SeedSequence(0)
    own = simulation.learner
    simulation.learner = learner = EnsembleLearner(
        own.rewards,
        own.sweep,
        betas=own.betas,
        widths=own.widths,
        noise=own.noise,
        selector=Hedge(27, 0.0, seed),
        schedule=Epochs(own.dynamics, DeterminantDoubling(FitPace())),
        ended_reward=0.0,
    )
    seen = []
    for _ in range(400):
        simulation.play(1, keeps_policy=False)
        noise = export_part(learner.ensemble)["noise"].sum()
        seen.append((learner.schedule.epochs[0], noise, learner.forecast.chosen[0]))
    assert 10 < seen[-1][0] < 200
    assert all((a[0] == b[0]) == (a[1] == b[1]) for a, b in itertools.pairwise(seen))
    assert len({chosen for *_, chosen in seen}) == 27


def _moving(build, name):
    return lambda: (env := build()).with_rewards([getattr(env, name) / n for n in (1, 2)], 7)


def stored_shapes():
    cases = [(released.linear, name, {}) for name in ("re-lsvi", released.WARMED, "pr-lsvi")]
    cases += [(released.linear, "greedy", {"evaluate": 0.5})]
    on_counts = ("repo-tabular", "psrl", "ucbvi-ts:switch_factor=2", "label-ucbvi")
    cases += [(released.table, name, {}) for name in on_counts]
    cases += [(released.linear, "re-lsvi:hold=1", {})]
    cases += [(released.table, f"{name}:hold=1", {}) for name in ("repo-tabular", "ucbvi")]
    cases += [(released.linear, "re-lsvi:preset=auto", {})]
    cases += [(released.table, "repo:preset=auto,reward_features=outcome", {})]
    cases += [(released.table, "re-lsvi:reward_features=additive", {})]
    cases += [(released.table, "seg-ts:segments=2", {})]
    cases += [(released.linear, Stateful.name, {})]
    cases += [(_moving(released.table, "rewards"), "u-po", {"delay": 3})]
    cases += [(_moving(released.linear, "theta"), "u-po:known_model=true", {"corrupted": 3})]
    for build, algorithm, options in cases:
        simulation = simulation_of(build(), algorithm, **{"episodes": 50} | options)
        simulation.advance()
        for name, array in simulation.checkpoint(with_state=True).state.items():
            if not name.startswith(SHORTCUTS):
                yield f"{algorithm} {name} {array.dtype} {list(array.shape)}"


def test_format_4_has_the_pinned_names_and_shapes():
    """S = 11 or 3, A = 3 or 2, d = 4, H = 3 and m = 27. Nothing is padded."""
    assert list(stored_shapes()) == (ROOT / "tests/data/format-4.txt").read_text().splitlines()
