"""u-po against its twin, and what it learns."""

import numpy as np
import pytest

import abfsim
from tests import instances
from tests.lockstep import assert_close, simulation_of
from tests.reference.u_po import UPO

MODELS = {
    "phases": lambda: abfsim.make_env("phases", gap=0.3),
    "ending": instances.ending,
    "linear": instances.signed_linear,
    "one step": lambda: instances.tabular(horizon=1),
}


@pytest.mark.parametrize("delay", [0, 7])
@pytest.mark.parametrize("settings", [{"known_model": True}, {}, {"beta_p": 0.1, "eta_policy": 4}])
@pytest.mark.parametrize("model", MODELS)
def test_it_matches_its_twin(model, settings, delay):
    env, settings = MODELS[model](), dict(settings)
    simulation = simulation_of(env, abfsim.UPO(**settings), 60, delay=delay)
    truth = (env.initial, instances.dense(env)[0]) if settings.pop("known_model", False) else None
    offered = np.broadcast_to(env.offered, (env.horizon, env.states, env.actions))
    twin, episode = UPO(offered, truth, **settings), simulation.feedback.observation
    low, high = env.reward_range
    for played in range(60):
        simulation.play(1, keeps_policy=False)
        assert_close(simulation.learner.policy.as_probabilities(), twin.plan())
        if played >= delay:
            steps = episode.length[0]
            total = episode.feedback[0] * (high - low) + steps * low
            loss = (env.horizon * high - total) / (high - low)
            twin.observe(episode.states[: steps + 1], episode.actions[:steps], loss)
            assert_close(simulation.learner.losses[offered], twin.summed[offered])
    assert np.ptp(twin.policy[offered]) > 0.02


@pytest.mark.parametrize("algorithm", ["u-po", "u-po:known_model=true"])
def test_it_learns_through_phases(algorithm):
    result = abfsim.run(abfsim.make_env("phases", gap=0.3), algorithm, 1e5, seeds=4)
    assert result.tail_regret.max() < 0.15
    assert not result.stalled.any()
    assert result.advice is None


def test_it_refuses_no_step_and_no_hold():
    with pytest.raises(abfsim.InputError, match="eta_policy of u-po must be at least"):
        abfsim.run(instances.tabular(), "u-po:eta_policy=0", 1)
    with pytest.raises(abfsim.InputError, match="cannot hold its plans"):
        abfsim.make_algorithm("u-po:hold=1")


@pytest.mark.slow
@pytest.mark.parametrize(("family", "least"), [("gap", 0.45), ("phases", 0)])
def test_its_worst_case_exponent_with_known_transitions(family, least):
    (fit,) = abfsim.scaling("u-po:known_model=true", 1e6, seeds=16, family=family)
    assert least <= fit.exponent <= 0.58
