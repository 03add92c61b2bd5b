"""Every parameter of any algorithm: its meaning and its check."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from .. import checks

CLIPS = ("loose", "tight", "none")
# Beyond these, a square or a product of parameters could leave the range of a float.
_SMALLEST, _LARGEST = 1e-12, 1e30


class Parameter(NamedTuple):
    meaning: str
    check: Callable[[str, Any], Any]


_scale = partial(checks.number, least=0, most=_LARGEST)
_positive = partial(checks.number, least=_SMALLEST, most=_LARGEST)
_step_size = partial(checks.number, least=0)

PARAMETERS = {
    "preset": Parameter(
        "practical or theory", partial(checks.choice, options=("practical", "theory"))
    ),
    "delta": Parameter(
        "failure probability δ", partial(checks.number, least=0, most=1, strict=True)
    ),
    "ensemble_size": Parameter("members m", partial(checks.whole_number, most=10**6)),
    "beta_r": Parameter("scale of the reward noise, β_r", _scale),
    "beta_p": Parameter("scale of the transition bonus or noise, β_p", _scale),
    "beta_clip": Parameter("the loose clip for each remaining step, β̄", _positive),
    "clip": Parameter("loose, tight or none", partial(checks.choice, options=CLIPS)),
    "ridge_r": Parameter("ridge of the reward regression, λ_r", _positive),
    "ridge_p": Parameter("ridge of the transition regression, λ_p", _positive),
    "eta_policy": Parameter("step size of the members' policies, η_o", _step_size),
    "eta_hedge": Parameter("step size of Hedge, η_x", _step_size),
    "selector": Parameter(
        "hedge, or argmax of each episode's values",
        partial(checks.choice, options=("hedge", "argmax")),
    ),
    "warmup": Parameter(
        "episodes of reward-free exploration",
        partial(checks.whole_number, least=0, most=checks.MOST_EPISODES),
    ),
    "known_threshold": Parameter("the largest uncertainty of a known state", _scale),
    "tied": Parameter("share the estimates between the steps", checks.flag),
    "segments": Parameter("sums reported in an episode, M", checks.whole_number),
    "known_model": Parameter("plan in the true transitions", checks.flag),
    "switch_factor": Parameter(
        "growth of det Λ between refreshes; 1 refreshes always", partial(checks.number, least=1)
    ),
    "prior": Parameter(
        "whole mass of the Dirichlet prior", partial(checks.number, least=1e-3, most=_LARGEST)
    ),
    "scale": Parameter("a label's logit is scale · (total − offset)", _positive),
    "offset": Parameter("the total at which a label is a fair coin", checks.number),
    "truncation": Parameter("uncertainty beyond which ψ̂ is not trusted, α", _positive),
    "query_threshold": Parameter("disagreement above which to ask, ε", _scale),
}


def clip_limits(clip: str, beta_clip: float) -> tuple[float, float]:
    """The lowest and highest value allowed for each step that remains."""
    limits = {"loose": (-beta_clip, beta_clip), "tight": (0.0, 1.0), "none": (-math.inf, math.inf)}
    return limits[clip]
