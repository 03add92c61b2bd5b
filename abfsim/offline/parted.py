"""PARTED: pessimistic value iteration on a log of totals, after Xu, Wang, Zou and Liang (2022)."""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Flags, Floats, Ints
from abfsim_kernels.exchange.episode import ENDED

from .. import checks, memory
from ..errors import InputError, note
from ..learners.defaults import SHARED
from ..learners.encoding import Encoding
from ..learners.parameters import PARAMETERS, Parameters, checked
from ..models.bases import shrunk, whitened
from ..models.features import is_one_hot
from ..models.scale import LARGEST_SUM, RewardScale
from ..spreadsheets import Frame, as_frame
from .estimators import Regression, TransitionFit, covariance, fit_rewards, transition_counts
from .forms import against_tying, find_form
from .log import Log, steps_of
from .outcomes import arrivals_of, fit_outcome_rewards
from .standard_errors import standard_errors, with_misfit

_FEW_VISITS = 10
_SLIGHT_RIDGE = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class OfflineFit:
    """A policy learnt from a log. Values and rewards are in the user's units.

    Attributes
    ----------
    policy : ndarray [H, S, A]
        Probabilities, each 0 or 1.
    value : float
        A pessimistic estimate of the policy's value from the log's first states.
    rewards : ndarray [H, S, A]
        Estimated mean rewards. One means something only where `reward_error` is finite.
    reward_estimate : ndarray [H, d]
        θ̂, of which `rewards` is `features @ θ̂[h]`.
    visits : ndarray [H, S, A]
        How often the log has each pair at each step.
    offered : ndarray [H or 1, S, A]
        The actions that the policy could choose from.

    See `fit_offline` for an example.
    """

    policy: Floats
    value: float
    rewards: Floats
    reward_estimate: Floats
    visits: Ints
    offered: Flags
    state_labels: Sequence[Hashable]
    action_labels: Sequence[Hashable]
    parameters: dict[str, Any]
    first_step: int
    _regression: Regression
    _scale: RewardScale
    _larger_fits: list[Callable[[], tuple[Floats, Regression]]]  # of forms not chosen
    _against_tying: Callable[[], str | None]

    @functools.cached_property
    def reward_error(self) -> Floats:
        """The standard errors of `rewards` [H, S, A]: ∞ where the log cannot identify a reward."""
        rewards = self.rewards[:1] if self.parameters["tied"] else self.rewards
        estimates = self._scale.to_learner(rewards, 1)
        errors = standard_errors(self._regression, estimates)
        widened = errors
        if np.isfinite(errors).any():
            for fit in self._larger_fits:
                others, regression = fit()
                others = others.reshape(estimates.shape)
                wider = with_misfit(errors, estimates - others, standard_errors(regression, others))
                widened = np.maximum(widened, wider)
        return np.broadcast_to(widened * self._scale.span, self.rewards.shape)

    @property
    def notes(self) -> list[str]:
        """On the log's coverage, and on what totals cannot identify."""
        is_seen = self.visits.sum(axis=2) > 0
        evidence = self.visits.sum(axis=0) if self.parameters["tied"] else self.visits
        chosen_visits = (self.policy * evidence).sum(axis=2)[is_seen]
        possible = self.offered & is_seen[:, :, None]
        is_identified = np.isfinite(self.reward_error)[possible]
        return [
            f"Coverage: the log has {is_seen.sum():,} of the {is_seen.size:,} combinations of step "
            f"and state, and tries {(self.visits > 0)[possible].mean():.0%} of the actions there. "
            f"At {(chosen_visits < _FEW_VISITS).sum():,} of them the chosen action was logged "
            f"fewer than {_FEW_VISITS} times.",
            f"The log identifies {is_identified.sum():,} of the {is_identified.size:,} rewards in "
            "those states. Totals cannot identify a reward that could move to another step, or to "
            "the state that its step leads to, and change no total."
            + self._on_tying
            + f" The fit has reward_features={self.parameters['reward_features']}.",
        ]

    @functools.cached_property
    def _on_tying(self) -> str:
        if self.parameters["tied"]:
            return ""
        if reason := self._against_tying():
            return f" The log shows that {reason}."
        return " The steps look alike. If they are, tied=true identifies more."

    def to_pandas(self) -> Frame:
        """A row for each step, state and action, in the user's labels.

        A reward of which the log says nothing is NaN, and so is the error of one not identified.
        """
        is_unseen = self._regression.targets.getnnz(axis=1).reshape(-1, *self.policy.shape[1:]) == 0
        steps, states, actions = np.nonzero(np.broadcast_to(self.offered, self.policy.shape))
        errors = self.reward_error[steps, states, actions]
        columns = {
            "step": steps + self.first_step,
            "state": np.array(self.state_labels)[states],
            "action": np.array(self.action_labels)[actions],
            "chosen": self.policy[steps, states, actions].astype(int),
            "estimated_reward": np.where(is_unseen, np.nan, self.rewards)[steps, states, actions],
            "visits": self.visits[steps, states, actions],
            "identified": np.isfinite(errors).astype(int),
            "standard_error": np.where(np.isfinite(errors), errors, np.nan),
        }
        return as_frame(columns)

    def __repr__(self) -> str:
        return f"<OfflineFit: policy {list(self.policy.shape)}, pessimistic value {self.value:.4g}>"


def fit_offline(
    log: Log,
    features: ArrayLike | None = None,
    *,
    beta_r: float = 0.3,
    beta_p: float = 0.3,
    ridge_r: float | None = None,
    ridge_p: float | None = None,
    clip: str = "loose",
    beta_clip: float | None = None,
    tied: bool = False,
    reward_range: tuple[float, float] | None = None,
    offered: ArrayLike | None = None,
    reward_features: str | None = None,
) -> OfflineFit:
    """Learn a policy from a log by PARTED, which subtracts its uncertainty from every Q.

    Parameters
    ----------
    features : array [S, A, d]
        In the order of the log's labels. By default the log's own, or else one-hot.
    beta_r, beta_p : float
        The penalties on uncertain rewards and transitions. Both 0 is no pessimism.
    ridge_r, ridge_p : float
        By default 1, on whitened features. A ridge that is given takes
        the features in their own basis. Tied rewards of outcomes have λ_r = 0.001.
    beta_clip : float
        By default 10, times the largest estimated reward if that lies beyond the range.
    tied : bool
        Whether all steps share one model. A log that contradicts this is fitted untied.
    reward_range : (float, float)
        Of one step's reward. By default the range of the episodes' average rewards.
    offered : bool array [S, A] or [H, S, A]
        With one-hot features, by default the actions that the log shows in each state.
    reward_features : "pair", "next-state", "additive" or "outcome"
        What a reward depends on. All but the first need one-hot features. By default it is the
        simplest that the log's totals do not contradict.

    Returns
    -------
    OfflineFit

    Examples
    --------
    >>> arms = abfsim.TabularMDP([[[1.0], [1.0]]], [[0.25, 0.75]], horizon=1)
    >>> fit = abfsim.fit_offline(abfsim.simulate_log(arms, episodes=200))
    >>> arms.policy_value(fit.policy)
    0.75
    """
    if not isinstance(log, Log):
        raise InputError(f"log must come from load_log or simulate_log, not {log!r}")
    scales_features = ridge_r is None and ridge_p is None
    given: dict[str, Any] = {"beta_r": beta_r, "beta_p": beta_p, "ridge_r": ridge_r}
    given |= {"ridge_p": ridge_p, "clip": clip, "beta_clip": beta_clip, "tied": tied}
    given |= {"reward_features": reward_features}
    parameters = {n: checked(n, value) for n, value in given.items() if value is not None}
    shape = horizon, states, actions = log.horizon, len(log.state_labels), len(log.action_labels)
    memory.require(80 * horizon * states * actions, f"a policy of shape {shape}", "Merge states.")
    table = log.features
    if features is not None:
        remedy = f". The log has {states} states and {actions} actions; see load_log's states="
        table = checks.feature_array(features, states, actions, remedy=remedy)
    if reward_features != "pair" and table is not None:
        if is_one_hot(table):
            offered, table = np.ones((states, actions), bool) if offered is None else offered, None
        elif reward_features:
            raise InputError(f"reward_features={reward_features} needs one-hot features")
    scale = _scale_of(log, reward_range)
    pairs = log.states * actions + log.actions
    cells = steps_of(log) * (states * actions) + pairs
    visits = np.bincount(cells, minlength=horizon * states * actions).reshape(shape)
    if offered is None and table is None:
        offered = (visits.sum(axis=0) > 0) | (visits.sum(axis=(0, 2)) == 0)[:, None]
    flags = checks.offered_actions(offered, *shape)
    objection = functools.partial(against_tying, log, table is not None)
    if tied and (reason := objection(fits_outcomes=reward_features == "outcome")):
        note(f"the log shows that {reason}, so it is fitted with tied=false")
        tied = parameters["tied"] = False
    encoding = Encoding.of(scale, flags, table, whitened if scales_features else shrunk)
    scale, rows = encoding.scale, encoding.features
    rows = None if rows is None else rows.reshape(states * actions, -1)

    regressed, totals = pairs if tied else cells, scale.to_learner(log.totals, log.lengths)
    sizes = (1 if tied else horizon, states * actions)
    form, larger = reward_features or "pair", list[str]()
    if reward_features is None and rows is None:
        form, larger = find_form(log, regressed, sizes[1])
    # Tied outcome rewards are identified, but weakly, and a ridge of 1 would move them far.
    ridge = ridge_r or (_SLIGHT_RIDGE if tied and form != "pair" else 1.0)
    parameters = parted_defaults() | {"ridge_p": 1.0} | parameters
    parameters |= {"ridge_r": ridge, "reward_features": form}
    fit_outcomes = functools.partial(fit_outcome_rewards, log, regressed, totals, sizes)
    theta, regression = (
        fit_rewards(regressed, log.lengths, totals, sizes, rows, ridge)
        if form == "pair"
        else fit_outcomes(form, ridge)
    )
    rewards = theta if rows is None else theta @ rows.T
    # Reward can move between steps, or from a state to the steps that lead there, and change no
    # total or choice. PARTED's ‖φ‖ in the norm of Λ⁻¹ would charge for that for ever.
    by_group = np.bincount(regressed, minlength=sizes[0] * sizes[1]).reshape(sizes)
    penalties = beta_r * np.array([covariance(1.0 * counts, rows, ridge)[1] for counts in by_group])
    pessimistic = np.broadcast_to(rewards - penalties, (horizon, states * actions))
    if beta_clip is None:
        # The range may be one of averages, which a reward that is paid only once far exceeds.
        parameters["beta_clip"] = SHARED["beta_clip"] * max(1.0, float(np.abs(rewards).max()))
    policy, values = _plan(log, cells, pessimistic, rows, flags, scale, Parameters(**parameters))

    first_states = log.states[np.cumsum(log.lengths) - log.lengths]
    return OfflineFit(
        policy,
        float(scale.to_user(values[first_states].mean(), horizon)),
        np.broadcast_to(scale.to_user(rewards, 1).reshape(-1, states, actions), shape),
        np.broadcast_to(encoding.users_estimate(theta), (horizon, theta.shape[1])),
        visits,
        flags,
        log.state_labels,
        log.action_labels,
        parameters,
        log.first_step,
        regression,
        scale,
        [functools.partial(fit_outcomes, other, _SLIGHT_RIDGE) for other in larger],
        objection,
    )


def _scale_of(log: Log, reward_range: tuple[float, float] | None) -> RewardScale:
    checks.number("the largest total", np.abs(log.totals).max(), most=LARGEST_SUM)
    if reward_range is not None:
        scale = RewardScale.from_range(reward_range)
        if not scale.are_far_outside(log.totals, log.lengths).any():
            return scale
        note(f"the totals lie far outside reward_range={reward_range}, so theirs is taken")
    averages = log.totals / log.lengths
    return RewardScale.from_range((averages.min(), averages.max()))


def parted_defaults() -> dict[str, Any]:
    defaults = fit_offline.__kwdefaults__ or {}
    return {name: value for name, value in defaults.items() if name in PARAMETERS}


def _plan(
    log: Log,
    cells: Ints,
    rewards: Floats,
    features: Floats | None,
    offered: Flags,
    scale: RewardScale,
    parameters: Parameters,
) -> tuple[Floats, Floats]:
    """Backward induction on Q = r + φᵀψ̂V − β_p ‖φ‖. Returns the policy and V_1."""
    horizon, (_, states, actions) = log.horizon, offered.shape
    pairs, arrivals = states * actions, arrivals_of(log)
    is_last = cells >= (horizon - 1) * pairs
    arrivals[is_last] = ENDED
    if parameters.tied:  # few logs say where step H led
        cells, arrivals = cells[~is_last] % pairs, arrivals[~is_last]
    size = pairs if parameters.tied else horizon * pairs
    counts, visits = transition_counts(cells, arrivals, size, states)
    low, high = scale.limits(*parameters.clip_limits)
    policy, values, fit = np.zeros((horizon, states, actions)), np.zeros(states), None
    for step in reversed(range(horizon)):
        if fit is None or not parameters.tied:
            rows = slice(0, pairs) if parameters.tied else slice(step * pairs, (step + 1) * pairs)
            fit = TransitionFit(counts[rows], visits[rows], features, parameters.ridge_p)
        later = np.append(values, (horizon - 1 - step) * scale.ended_reward)
        # Features without a constant cannot carry V's mean either, so it stays outside too.
        mean = 0.0 if scale.is_shifted else fit.mean(later)
        future = mean + fit.expected(later - mean)
        future -= parameters.beta_p * fit.uncertainty * (step < horizon - 1)  # nothing follows H
        q = (rewards[step] + future).reshape(states, actions)
        q = np.where(offered[min(step, len(offered) - 1)], q, -np.inf)
        policy[step, np.arange(states), q.argmax(axis=1)] = 1.0
        values = np.clip(q.max(axis=1), (horizon - step) * low, (horizon - step) * high)
    return policy, values
