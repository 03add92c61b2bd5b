"""The public faces of the models. The rest of abfsim works on the `Model` behind one."""

from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Flags, Floats

from .. import archives, checks
from ..errors import InputError, note
from .array_layouts import UNSTATED_LAYOUT, outcomes_from_arrays
from .discounts import checked_discount, enough_steps
from .endings import EndingTransitions, Ends
from .features import one_hot_features
from .linear import LinearModel
from .model import Model, Names, Start
from .outcomes import Outcomes
from .sequences import with_rewards
from .tabular import TabularModel

Env = TypeVar("Env", bound="MDP")


class MDP:
    """A finite-horizon model. Build one with `TabularMDP`, `LinearMDP` or `make_env`.

    Attributes
    ----------
    horizon, states, actions : int
        H, S and A.
    initial : ndarray [S]
        The distribution of the first state.
    offered : ndarray [H or 1, S, A]
        Which actions each state offers.
    stationary : bool
        Whether every step has the same transitions and rewards.
    can_end : bool
        Whether an episode can stop before step H.
    discount : float
        γ, or 1 for none.
    state_labels, action_labels : sequence
        The user's name for each index.
    name : str
        What results call this model.

    Examples
    --------
    >>> env = abfsim.make_env("gap", gap=0.2, horizon=3)
    >>> round(env.policy_value(env.optimal_policy), 6)
    1.8
    """

    horizon: int
    states: int
    actions: int
    initial: Floats
    offered: Flags
    stationary: bool
    can_end: bool
    discount: float
    state_labels: Names
    action_labels: Names
    noise: str
    noise_scale: float
    return_bound: float | None
    name: str

    def __init__(self, model: Model) -> None:
        self._model = model
        vars(self).update({name: getattr(model, name) for name in MDP.__annotations__})
        if isinstance(model, LinearModel):
            vars(self).update(psi=model.psi, theta=model.theta)

    def __setattr__(self, name: str, value: object) -> None:
        # Its exact values and the kernels' arrays are worked out once, from these attributes.
        if not (name.startswith("_") or name == "name"):
            raise AttributeError(f"a model cannot be changed; build another with that {name}")
        super().__setattr__(name, value)

    @property
    def reward_range(self) -> tuple[float, float]:
        """The interval of rewards that reaches the learner as [0, 1]."""
        return self._model.scale.range

    @property
    def features(self) -> Floats:
        """φ, of shape [S, A, d]. One-hot for a tabular model."""
        features = self._model.features
        return one_hot_features(self.states, self.actions) if features is None else features

    @property
    def dim(self) -> int:
        """d, the length of a feature vector."""
        return self._model.dim

    @property
    def optimal_value(self) -> float:
        """V* at the start, in the user's reward units."""
        return self._model.optimal_value

    @property
    def optimal_policy(self) -> Floats:
        """An optimal policy as probabilities [H, S, A]. Ties go to the lowest action."""
        return self._model.optimal_policy()

    def policy_value(self, policy: ArrayLike) -> float:
        """The expected total reward of a policy.

        `policy` is probabilities [H, S, A] or [S, A], or integer actions [H, S].
        """
        return self._model.policy_value(self._model.checked_policy(policy))

    def with_rewards(self: Env, rewards: ArrayLike, lengths: ArrayLike, **options: Any) -> Env:
        """The same transitions, with `rewards[i]` for `lengths[i]` episodes, and then all again.

        Each of the `rewards` is shaped as a table's, or is a linear model's θ. One number can stand
        for all `lengths`. The options are `noise`, `noise_scale`, `return_bound` and `name`. The
        new model's own `rewards`, `theta` and values are those of the mean over the sequence.
        """
        model = with_rewards(self._model, rewards, lengths, **options)
        model.is_built_in = self._model.is_built_in
        env = type(self).__new__(type(self))
        MDP.__init__(env, model)
        env.name = str(options.get("name") or self.name + " with changing rewards" * model.changes)
        return env

    def save(self, path: checks.AnyPath) -> None:
        """Write the model as an .npz file that `load_env` reads."""
        archives.write_arrays(Path(path), self._model.saved_arrays())

    def __repr__(self) -> str:
        sizes = f"S={self.states}, A={self.actions}, d={self.dim}, H={self.horizon}"
        return f"<{type(self).__name__} {self.name}: {sizes}>"


class TabularMDP(MDP):
    """A model with one-hot features.

    Parameters
    ----------
    transitions : array [S, A, S] or [H, S, A, S]
        Or SciPy sparse: one matrix [S·A, S], or a list or object array of A matrices [S, S].
        Or each pair's next state [S, A], for a model without chance.
    rewards : array [S, A] or [H, S, A]
        Or [S], or shaped like `transitions` if a reward depends on the next state.
        -inf marks an action that a state does not offer.
    horizon : int
        Needed unless `transitions` has a step axis. With a discount it is by default one beyond
        which under a thousandth of the value lies.
    discount : float
        γ. After each step the episode ends with a chance of 1 − γ, so values are discounted ones.
    terminal : bool array [S], or indices or labels
        Arriving in such a state ends the episode. Flags [S, A], or shaped like `transitions`,
        mark the steps that end it.
    can_end : bool
        What a row of `transitions` lacks of 1 is the chance that the episode ends. In a table of
        next states, −1 ends it.
    layout : {"sas", "ass", "ssa"}
        The order of state, action and next state. "ass" is pymdptoolbox's, "ssa" MATLAB's.
        With as many actions as states the shape cannot show it, so the model's name then does.
    initial : int, str or array [S]
        The first state by index or label, or its distribution.
    noise : {"bernoulli", "gaussian", "none"}
        Bernoulli by default if the rewards are means in [0, 1], and otherwise none.
    noise_scale : float
        The deviation of Gaussian noise; by default half of `reward_range`.
    return_bound : float
        A bound on an episode's total, in the user's units. It lowers the default β's.
    offered : bool array [S, A] or [H, S, A]
        The actions that each state offers. The rows of the others are ignored.
    state_labels, action_labels : sequence
        Names for the outputs.
    name : str
        What results call this model.

    Examples
    --------
    One state with two actions, played for three steps:

    >>> abfsim.TabularMDP([[[1.0], [1.0]]], [[0.25, 0.75]], horizon=3).optimal_value
    2.25
    """

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        horizon: int | None = None,
        *,
        discount: float | None = None,
        terminal: ArrayLike | None = None,
        can_end: bool = False,
        layout: str = UNSTATED_LAYOUT,
        initial: Start = 0,
        noise: str | None = None,
        noise_scale: float | None = None,
        return_bound: float | None = None,
        offered: ArrayLike | None = None,
        state_labels: Names | None = None,
        action_labels: Names | None = None,
        name: str = "tabular",
    ) -> None:
        if isinstance(transitions, EndingTransitions) and transitions.offered is not None:
            can_end, layout = True, "sas" if layout is UNSTATED_LAYOUT else layout
            offered = transitions.offered if offered is None else offered
        outcomes, horizon, pays_by_outcome, assumes_layout = outcomes_from_arrays(
            transitions,
            rewards,
            horizon,
            layout,
            offered,
            Ends(
                terminal, checks.flag("can_end", can_end), checked_discount(discount), state_labels
            ),
        )
        if assumes_layout:
            note(
                "transitions has as many actions as states, so its shape does not show its layout. "
                "It was read as [S, A, S], which the model's name shows; pass layout= to say which"
            )
        model = _table_model(
            outcomes,
            horizon,
            discount,
            name=f"{name} (layout=sas)" if assumes_layout else name,
            initial=initial,
            noise="none" if noise is None and pays_by_outcome else noise,
            noise_scale=noise_scale,
            return_bound=return_bound,
            state_labels=state_labels,
            action_labels=action_labels,
        )
        model.layout = str(layout)
        super().__init__(model)

    @property
    def transitions(self) -> Floats:
        """Probabilities [H, S, A, S]. What a row lacks of 1 is the chance that the episode ends.

        They hold the discount already.
        """
        shape = (self.horizon, self.states, self.actions, self.states)
        dense = np.broadcast_to(self._model.dense_transitions()[..., :-1], shape)
        if self.offered.all() and not self.can_end:
            return dense
        marked = dense.view(EndingTransitions)
        marked.offered = self.offered
        return marked

    @property
    def rewards(self) -> Floats:
        """Mean rewards [H, S, A]."""
        assert isinstance(self._model, TabularModel)
        return np.broadcast_to(self._model.means, (self.horizon, self.states, self.actions))


class LinearMDP(MDP):
    """A model with P_h(·|x, a) = φ(x, a)ᵀψ_h and r_h(x, a) = φ(x, a)ᵀθ_h.

    Parameters
    ----------
    features : array [S, A, d]
        Entries may be negative, as long as every φᵀψ_h is a distribution.
    psi : array [H, d, S], or [d, S] for every step
    theta : array [H, d], or [d] for every step
    horizon : int
        Needed only if neither `psi` nor `theta` has a step axis.
    initial, noise, noise_scale, return_bound, name
        As for `TabularMDP`.

    Examples
    --------
    One state with three actions, of which the second mixes the other two:

    >>> features = [[[1, 0], [0.5, 0.5], [0, 1]]]
    >>> abfsim.LinearMDP(features, psi=[[1], [1]], theta=[0.25, 0.75], horizon=3).optimal_value
    2.25
    """

    psi: Floats
    theta: Floats

    def __init__(
        self,
        features: ArrayLike,
        psi: ArrayLike,
        theta: ArrayLike,
        horizon: int | None = None,
        *,
        initial: Start = 0,
        noise: str | None = None,
        noise_scale: float | None = None,
        return_bound: float | None = None,
        name: str = "linear",
    ) -> None:
        options = {"noise": noise, "noise_scale": noise_scale, "return_bound": return_bound}
        model = LinearModel(features, psi, theta, horizon, name=name, initial=initial, **options)
        super().__init__(model)


def _table_model(
    outcomes: Outcomes,
    horizon: int | None,
    discount: float | None = None,
    time_limit: int = checks.MOST_STEPS,
    **options: Any,
) -> TabularModel:
    discount = checked_discount(discount)
    if horizon is None:
        if discount == 1:
            raise InputError(
                f"{options['name']} needs a horizon (--horizon), or a discount below 1"
            )
        start = {key: options[key] for key in ("name", "initial", "state_labels") if key in options}
        horizon = enough_steps(TabularModel(outcomes, 1, discount, **start), time_limit)
    model = TabularModel(outcomes, min(horizon, time_limit), discount, **options)
    model.steps_cut = horizon - model.horizon
    return model


def from_outcomes(outcomes: Outcomes, horizon: int | None, **options: Any) -> TabularMDP:
    """The model of normalised outcomes, which pay their own reward unless told otherwise."""
    env = TabularMDP.__new__(TabularMDP)
    options.setdefault("noise", "none")
    MDP.__init__(env, _table_model(outcomes, horizon, **options))
    return env


def model_of(env: MDP) -> Model:
    if not isinstance(env, MDP):
        raise InputError(f"env must be a model, such as abfsim.make_env(...), not {env!r}")
    return env._model
