"""Format 3's states, which had factors on the β's where format 4 has the β's themselves.

The last plan's β's and widths are worked out as that release had them, since a held run goes on
with that plan's policy. The next plan measures them afresh. The result is checked on import.
"""

import math
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats

from ...archives import Arrays
from ...learners.knowledge import Knowledge
from ...models.model import Model

_NEVER = 2**62


def convert_state(old: Arrays, parameters: dict[str, Any], known: Knowledge) -> Arrays:
    if "learner.clock.episodes" not in old:
        return old
    state, horizon = dict(old), known.horizon
    growth = state.pop("learner.clock.growth").item()
    has_floors = state.pop("learner.floors.due", None) is not None
    reward, steps, spans = (
        state.pop(f"learner.floors.{name}") if has_floors else np.zeros(size)
        for name, size in (("reward_floor", 1), ("step_floors", horizon), ("spans", horizon))
    )
    reward, steps = np.maximum(reward, growth), np.maximum(steps, growth)
    if parameters.get("transition_widths") == "bernstein":
        deviations = state.pop("learner.widths.deviations")
        if known.features is None:
            visits = state["learner.dynamics.visits"] + parameters["ridge_p"]
            state["learner.widths.widths"] = _table_widths(deviations, visits, growth, known)
            # Its noise was stored with the widths multiplied in.
            state["learner.widths.drawn"] = np.ones((horizon, known.states * known.actions))
        else:
            steps = growth * deviations
    can_change = any(map(parameters.get, ("growth", "noise_factor", "spread_factor")))
    episodes = state.pop("learner.clock.episodes")
    return state | {
        "learner.betas.episodes": episodes,
        "learner.betas.due": np.array([0 if can_change else _NEVER], np.int64),
        "learner.betas.loudest": np.zeros(1),
        "learner.betas.spans": spans,
        "learner.betas.reward": parameters.get("beta_r", 0.0) * reward,
        "learner.betas.steps": parameters.get("beta_p", 0.0) * steps,
    }


def _table_widths(deviations: Floats, visits: Floats, growth: float, known: Knowledge) -> Floats:
    """u (s + 0.01 γ L u) [H, S, A], from s [H, S, A] and 1/u² [H or 1, S, A]."""
    reach = np.minimum(known.total_bound, np.arange(known.horizon, 0, -1))[:, None, None]
    norms = visits**-0.5
    return norms * (deviations + 0.01 * math.ceil(growth**2) / growth * reach * norms)


def convert_hindsight(old: Arrays, model: Model) -> Arrays:
    """From sums of rewards and of V* to sums of gaps under which each policy loses the same."""
    if "world.hindsight.rewards" not in old:
        return old
    state = dict(old)
    sums, optima = (state.pop(f"world.hindsight.{name}") for name in ("rewards", "optima"))
    gaps, starts = [], np.flatnonzero(model.initial)
    for row, (rewards, optimum) in enumerate(zip(sums, optima, strict=True)):
        summed = model.unsolved_copy()
        vars(summed)["means" if model.features is None else "theta"] = rewards
        best = summed.optimal_values[starts[row]] if len(sums) > 1 else summed.optimal_value
        gaps.append(summed.gaps())
        gaps[row][0] += max(optimum - best, 0.0)  # what even the best fixed policy loses
    return state | {"world.hindsight.gaps": np.array(gaps)}
