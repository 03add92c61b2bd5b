"""Simulating a log."""

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import zeros
from abfsim_kernels.ensemble import new_forecast
from abfsim_kernels.fixed import Recorder
from abfsim_kernels.loop import simulate
from abfsim_kernels.policies import as_stochastic

from .. import checks, memory
from ..errors import InputError
from ..models.linear import LinearMDP
from ..models.mdp import MDP, policy_probabilities, uniform_policy
from ..models.scale import RewardScale
from ..running.objectives import RewardObjective
from ..running.simulation import new_tally, new_world
from .log import Log

_CHUNK = 2**16


def simulate_log(
    env: MDP, policy: ArrayLike | None = None, *, episodes: int | float, seed: int = 0
) -> Log:
    """Play a policy, by default the uniform one, and log its states, actions and totals."""
    if not isinstance(env, MDP):
        raise InputError(f"env must be a model, such as abfsim.make_env(...), not {env!r}")
    count, horizon = checks.episodes(episodes), env.horizon
    memory.require(40 * count * horizon, "this log", "Simulate fewer episodes.")
    if policy is None:
        policy = uniform_policy(horizon, env.offered)
    recorder = Recorder(
        as_stochastic(policy_probabilities(policy, horizon, env.offered)),
        new_forecast(),
        states=zeros(count, horizon, dtype=np.int64),
        actions=zeros(count, horizon, dtype=np.int64),
        lengths=zeros(count, dtype=np.int64),
        totals=zeros(count),
        episodes=zeros(1, dtype=np.int64),
    )
    streams = np.random.SeedSequence(checks.whole_number("seed", seed, least=0)).spawn(2)
    world, feedback = new_world(env, streams[0], RewardScale()), RewardObjective(env).new_feedback()
    tally = new_tally(streams[1], evaluate=0.0)
    for first in range(0, count, _CHUNK):
        simulate(world, feedback, recorder, tally, np.empty((min(_CHUNK, count - first), 2)), False)
    is_played = np.arange(horizon) < recorder.lengths[:, None]
    return Log(
        recorder.states[is_played],
        recorder.actions[is_played],
        recorder.lengths,
        recorder.totals,
        horizon,
        env.state_labels,
        env.action_labels,
        features=env.features if isinstance(env, LinearMDP) else None,
    )
