"""Every parameter of any algorithm: its type, its meaning, its check and its value if absent."""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from abfsim_kernels.estimators.outcome_dynamics import REWARD_FORMS

from .. import checks

# Beyond these, a square or a product of parameters could leave the range of a float.
_SMALLEST, _LARGEST = 1e-12, 1e30

_scale = partial(checks.number, least=0, most=_LARGEST)
_positive = partial(checks.number, least=_SMALLEST, most=_LARGEST)
_step_size = partial(checks.number, least=0)
_probability = partial(checks.number, least=0, most=1, strict=True)
_members = partial(checks.whole_number, most=10**6)
_episodes = partial(checks.whole_number, least=0, most=checks.MOST_EPISODES)
_hold = partial(checks.number, least=0, most=1e6)
_factor = partial(checks.number, least=1)
_mass = partial(checks.number, least=1e-3, most=_LARGEST)


def _parameter(if_absent: object, check: Callable[[str, Any], Any], meaning: str) -> Any:
    return dataclasses.field(default=if_absent, metadata={"check": check, "meaning": meaning})


def _segments(name: str, value: object) -> Any:
    return value if isinstance(value, str) and value == "H" else checks.whole_number(name, value)


def segment_count(segments: int | str, horizon: int) -> int:
    """M, where "H" stands for a sum in every step."""
    return horizon if segments == "H" else int(segments)


def _choice(options: tuple[str, ...], meaning: str) -> Any:
    return _parameter(options[0], partial(checks.choice, options=options), meaning)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Parameters:
    """The resolved values from which a learner is built.

    The values here are not the users' defaults. They hold where an algorithm has no such
    parameter, and in runs stored before it had. So they switch a feature off, and never change.
    """

    preset: str = _choice(("practical", "theory", "auto"), "practical, theory or auto")
    delta: float = _parameter(0.05, _probability, "failure probability δ")
    ensemble_size: int = _parameter(1, _members, "members m")
    beta_r: float = _parameter(0.0, _scale, "scale of the reward noise, β_r")
    beta_p: float = _parameter(0.0, _scale, "scale of the transition bonus or noise, β_p")
    noise_factor: float = _parameter(0.0, _scale, "β_r is at least this times σ√ln k")
    spread_factor: float = _parameter(0.0, _scale, "β_p is at least this times V's span · √ln k")
    beta_clip: float = _parameter(math.inf, _positive, "the loose clip for each remaining step, β̄")
    clip_factor: float = _parameter(0.0, _scale, "β̄ is at least this times β_r/√λ_r")
    clip: str = _choice(("loose", "tight", "none"), "loose, tight or none")
    ridge_r: float = _parameter(1.0, _positive, "ridge of the reward regression, λ_r")
    ridge_p: float = _parameter(1.0, _positive, "ridge of the transition regression, λ_p")
    eta_policy: float = _parameter(0.0, _step_size, "step size of the members' policies, η_o")
    eta_hedge: float = _parameter(0.0, _step_size, "step size of Hedge, η_x")
    selector: str = _choice(("hedge", "argmax"), "hedge, or argmax of each episode's values")
    warm_start: bool = _parameter(False, checks.flag, "begin an epoch from the last plan's Q")
    clipped_values: bool = _parameter(
        False, checks.flag, "give REPO's V the loose clip, with β̄ = 1"
    )
    warmup: int = _parameter(0, _episodes, "episodes of reward-free exploration")
    known_threshold: float = _parameter(0.5, _scale, "the largest uncertainty of a known state")
    tied: bool = _parameter(False, checks.flag, "share the estimates between the steps")
    segments: int = _parameter(1, _segments, "sums or labels in an episode, M; H for every step")
    hold: float = _parameter(0.0, _hold, "keep a plan until the data have grown by this share")
    growth: bool = _parameter(False, checks.flag, "let the β's grow like √ln k")
    reward_features: str = _choice(REWARD_FORMS, "pair, next-state, additive or outcome")
    reward_regression: str = _choice(("ridge", "adaptive"), "ridge, or adaptive to the noise")
    transition_widths: str = _choice(("elliptical", "bernstein"), "elliptical or bernstein")
    centred_rewards: bool = _parameter(False, checks.flag, "map the rewards' range to [-½, ½]")
    scaled_features: bool = _parameter(False, checks.flag, "whiten the features")
    known_model: bool = _parameter(False, checks.flag, "plan in the true transitions")
    switch_factor: float = _parameter(
        1.0, _factor, "growth of det Λ between refreshes; 1 refreshes always"
    )
    prior: float = _parameter(1.0, _mass, "whole mass of the Dirichlet prior")
    scale: float = _parameter(1.0, _positive, "a label's logit is scale · (total − offset)")
    offset: float = _parameter(0.0, checks.number, "the total at which a label is a fair coin")
    truncation: float = _parameter(0.5, _positive, "uncertainty beyond which ψ̂ is not trusted, α")
    query_threshold: float = _parameter(0.0, _scale, "disagreement above which to ask, ε")

    @property
    def measures_noise(self) -> bool:
        return self.reward_regression == "adaptive"

    @property
    def measures_widths(self) -> bool:
        return self.transition_widths == "bernstein"

    @property
    def has_posters_estimates(self) -> bool:
        """Whether the β's are absolute, and the rewards are regressed on the features of pairs."""
        return not (self.measures_noise or self.measures_widths or self.sees_outcomes)

    @property
    def sees_outcomes(self) -> bool:
        """Whether a reward's features depend on the next state."""
        return self.reward_features != "pair"

    @property
    def clip_limits(self) -> tuple[float, float]:
        """The lowest and highest value allowed for each step that remains."""
        bound = 1.0 if self.clipped_values else self.beta_clip
        limits = {"loose": (-bound, bound), "tight": (0.0, 1.0), "none": (-math.inf, math.inf)}
        return limits[self.clip]


PARAMETERS = {field.name: field for field in dataclasses.fields(Parameters)}


def checked(name: str, value: object) -> Any:
    return PARAMETERS[name].metadata["check"](name, value)
