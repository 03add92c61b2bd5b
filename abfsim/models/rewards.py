"""The size of a model's rewards: whether they need rescaling, and which are large penalties."""

import numpy as np

from abfsim_kernels.arrays import Floats

from .model import Model

_NARROWEST = 0.1  # of [0, 1], which the practical constants take the rewards to fill
_PENALTY = 10  # times all that the other rewards can add up to


def is_posters_setting(model: Model) -> bool:
    """Whether the model is as the poster assumes, with rewards that need no rescaling.

    Every state offers every action, no episode ends early, and the rewards are a function of the
    pair. They lie in [0, 1], and neither they nor their totals are tiny beside what that allows.
    """
    is_plain = model.offered.all() and not model.can_end
    if not (is_plain and model.scale.is_identity and "pair" in model.reward_forms):
        return False
    if model.pays_in_few_steps(_NARROWEST):
        return False
    if _noise_width(model, _means_at(model, 0)) >= _NARROWEST:  # which spares the other steps
        return True
    means = np.union1d(_distinct_means(model), getattr(model, "extremes", []))
    return max(float(np.ptp(means)), _noise_width(model, means)) >= _NARROWEST or len(means) == 1


def cautious_value(model: Model) -> float:
    """The value of playing uniformly among the actions that carry no large penalty.

    Beside the uniform policy, one such penalty makes any policy that avoids it look optimal.
    """
    if model.scale.span <= _PENALTY * model.horizon * _noise_width(model, _means_at(model, 0)):
        return model.uniform_value
    means = _distinct_means(model)[::-1]
    widths = np.maximum(means[0] - means[:-1], _noise_width(model, means))
    is_cliff = (widths > 0) & (-np.diff(means) > _PENALTY * model.horizon * widths)
    if not is_cliff.any():
        return model.uniform_value
    lowest, policy = means[is_cliff.argmax()], []
    for step in range(model.horizon):
        offered = model.offered_at(step)
        is_safe = offered & (model.mean_rewards(step) >= lowest)
        played = np.where(is_safe.any(axis=1, keepdims=True), is_safe, offered)
        policy.append(played / played.sum(axis=1, keepdims=True))
    return max(model.policy_value(np.array(policy)), model.uniform_value)


def _means_at(model: Model, step: int) -> Floats:
    return model.mean_rewards(step)[model.offered_at(step)]


def _distinct_means(model: Model) -> Floats:
    """Ascending, with the 0 that follows an episode's end."""
    steps = range(1 if model.stationary else model.horizon)
    means = [_means_at(model, step) for step in steps]
    return np.unique(np.concatenate([*means, np.zeros(int(model.can_end))]))


def _noise_width(model: Model, means: Floats) -> float:
    """Twice the largest deviation of a reward's noise."""
    if model.noise == "bernoulli":
        return 2 * float(np.sqrt(np.abs(means * (1 - means)).max()))
    return 2 * model.noise_scale * (model.noise == "gaussian")
