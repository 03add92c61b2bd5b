"""Simulating a log."""

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.exchange.fixed import Recorder
from abfsim_kernels.exchange.policies import as_stochastic
from abfsim_kernels.loop import simulate
from abfsim_kernels.tally import Tally
from abfsim_kernels.world.feedback import Sums

from .. import checks, memory
from ..models.mdp import MDP, model_of
from ..models.model import uniform_policy
from .log import Log

_CHUNK = 2**16


def simulate_log(
    env: MDP, policy: ArrayLike | None = None, *, episodes: int | float, seed: int = 0
) -> Log:
    """Play a policy, by default the uniform one, and log its states, actions and totals.

    Parameters
    ----------
    env : MDP
    policy : array [H, S, A]
        The probability of each action.
    episodes, seed : int

    Returns
    -------
    Log

    Examples
    --------
    >>> len(abfsim.simulate_log(abfsim.make_env("gap"), episodes=50))
    50
    """
    checks.require_compiler()
    model, count, horizon = model_of(env), checks.episodes(episodes), env.horizon
    memory.require(40 * count * horizon, "this log", "Simulate fewer episodes.")
    if policy is None:
        policy = uniform_policy(horizon, env.offered)
    recorder = Recorder(as_stochastic(model.checked_policy(policy)), count)
    streams = np.random.SeedSequence(checks.whole_number("seed", seed, least=0)).spawn(2)
    world, tally = model.new_world(streams[0]), Tally(streams[1], evaluated_share=0.0)
    feedback = Sums(np.zeros(env.states), horizon, segments=1, low=0.0, span=1.0)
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
        features=model.features,
    )
