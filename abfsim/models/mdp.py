"""What tabular and linear models share."""

import abc
import functools
import hashlib
from collections.abc import Hashable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Flags, Floats, Ints
from abfsim_kernels.models import Model
from abfsim_kernels.world import NOISE_KINDS

from .. import archives, checks
from ..errors import InputError
from .distributions import normalised
from .scale import RewardScale

Start = int | str | ArrayLike
Labels = Sequence[Hashable]


class MDP(abc.ABC):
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
    state_labels, action_labels : sequence
        The user's name for each index.
    name : str
        What results call this model.
    """

    horizon: int
    states: int
    actions: int
    offered: Flags
    stationary: bool
    can_end: bool
    name: str
    _recipe: dict[str, Any] | None = None
    _is_built = False

    def __setattr__(self, name: str, value: Any) -> None:
        # Its exact values and the kernels' arrays are worked out once, from these attributes.
        if self._is_built and not (name.startswith("_") or name == "name"):
            raise AttributeError(f"a model cannot be changed; build another with that {name}")
        super().__setattr__(name, value)

    def _set_up(
        self,
        lowest: float,
        highest: float,
        initial: Start,
        noise: str | None,
        noise_scale: float | None,
        return_bound: float | None,
        state_labels: Labels | None = None,
        action_labels: Labels | None = None,
    ) -> None:
        """Check the options common to all models, given the range of the rewards."""
        self.state_labels = _labels("state_labels", state_labels, self.states)
        self.action_labels = _labels("action_labels", action_labels, self.actions)
        self.initial = self._start_distribution(initial)
        self._scale = RewardScale.covering(lowest, highest, self.can_end)
        if noise is None:
            noise = "bernoulli" if self._scale.is_identity else "none"
        self.noise = checks.choice("noise", noise, NOISE_KINDS)
        if self.noise == "bernoulli" and not self._scale.is_identity:
            raise InputError(
                f"Bernoulli noise needs rewards in [0, 1], and these span [{lowest:g}, "
                f"{highest:g}]. Use noise='gaussian' or noise='none'"
            )
        if noise_scale is not None and self.noise != "gaussian":
            raise InputError("noise_scale applies only to noise='gaussian'")
        # Half the range is the largest deviation that a bounded reward can have.
        deviation = self._scale.span / 2 if noise_scale is None else noise_scale
        self.noise_scale = checks.number("noise_scale", deviation, least=0)
        self.return_bound = return_bound
        if return_bound is not None:
            self.return_bound = checks.number("return_bound", return_bound)
            if self.return_bound < self.optimal_value - 1e-9:
                raise InputError(
                    f"return_bound={return_bound} is below the optimal value, "
                    f"{self.optimal_value:.6g}, so it does not bound an episode's total"
                )
        self.initial.flags.writeable = self.offered.flags.writeable = False
        self._is_built = True

    def _start_distribution(self, initial: Start) -> Floats:
        if isinstance(initial, str):
            labels = [str(label) for label in self.state_labels]
            initial = labels.index(checks.choice("initial state", initial, labels))
        if np.isscalar(initial) or getattr(initial, "ndim", 1) == 0:
            state = checks.whole_number("initial", np.asarray(initial).item(), 0, self.states - 1)
            return np.eye(1, self.states, state)[0]
        distribution = checks.finite_array("initial", initial)
        if distribution.shape != (self.states,):
            raise InputError(
                f"initial must be a state or {self.states} probabilities, "
                f"not an array of shape {distribution.shape}"
            )
        return normalised("initial", distribution)

    @property
    def reward_range(self) -> tuple[float, float]:
        """The interval of rewards that reaches the learner as [0, 1]."""
        return self._scale.low, self._scale.low + self._scale.span

    @property
    @abc.abstractmethod
    def features(self) -> Floats:
        """φ, of shape [S, A, d]. One-hot for a tabular model."""

    @property
    @abc.abstractmethod
    def dim(self) -> int:
        """d, the length of a feature vector."""

    @property
    def optimal_value(self) -> float:
        """V* at the start, in the user's reward units."""
        return self._at_start(self._optimal_values)

    def policy_value(self, policy: ArrayLike) -> float:
        """The expected total reward of a policy.

        `policy` is probabilities [H, S, A] or [S, A], or integer actions [H, S].
        """
        probabilities = policy_probabilities(policy, self.horizon, self.offered)
        return self._at_start(self._policy_values(probabilities))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as an .npz file that `load_env` reads."""
        archives.write_arrays(Path(path), self._archive())

    def __repr__(self) -> str:
        sizes = f"S={self.states}, A={self.actions}, d={self.dim}, H={self.horizon}"
        return f"<{type(self).__name__} {self.name}: {sizes}>"

    @abc.abstractmethod
    def _mean_rewards(self, step: int) -> Floats:
        """r_h [S, A]."""

    @abc.abstractmethod
    def _expected_next(self, step: int, values: Floats, ended_value: float = 0.0) -> Floats:
        """P_h V [S, A]. No BLAS is used, whose rounding could depend on its threads."""

    @abc.abstractmethod
    def _dense_transitions(self) -> Floats:
        """[H or 1, S, A, S + 1], with the end of the episode last."""

    @abc.abstractmethod
    def _kernel_model(self) -> Model: ...

    @abc.abstractmethod
    def _defining_arrays(self) -> archives.Arrays: ...

    def _merged(self, features: Floats | None) -> tuple["MDP", Ints | None]:
        """An equivalent model without duplicate states, and each state's index in it.

        States that `features` tells apart stay apart. The index is None if none merged.
        """
        return self, None

    def _at_start(self, values: Floats) -> float:
        return float((self.initial * values).sum())

    def _action_values(self, step: int, values: Floats) -> Floats:
        return self._mean_rewards(step) + self._expected_next(step, values)

    @functools.cached_property
    def _optimal_values(self) -> Floats:
        values = np.zeros(self.states)
        for step in reversed(range(self.horizon)):
            offered = self.offered[min(step, len(self.offered) - 1)]
            values = np.where(offered, self._action_values(step, values), -np.inf).max(axis=1)
        return values

    @functools.cached_property
    def _uniform_value(self) -> float:
        return self._at_start(self._policy_values(uniform_policy(self.horizon, self.offered)))

    @functools.cached_property
    def _compiled(self) -> Model:
        """Shared by all runs, which only read it."""
        return self._kernel_model()

    def __getstate__(self) -> dict[str, Any]:
        # Pickling would lose the alignment of the kernels' arrays, and double the size.
        return {key: value for key, value in vars(self).items() if key != "_compiled"}

    def _policy_values(self, policy: Floats) -> Floats:
        values = np.zeros(self.states)
        for step in reversed(range(self.horizon)):
            values = (policy[step] * self._action_values(step, values)).sum(axis=1)
        return values

    def _archive(self) -> archives.Arrays:
        options = {
            "horizon": self.horizon,
            "initial": self.initial,
            "noise": self.noise,
            "noise_scale": self.noise_scale if self.noise == "gaussian" else None,
            "return_bound": self.return_bound,
        }
        arrays = {key: np.asarray(value) for key, value in options.items() if value is not None}
        return self._defining_arrays() | arrays

    @functools.cached_property
    def _fingerprint(self) -> str:
        digest = hashlib.sha256()
        for key, array in sorted(self._archive().items()):
            digest.update(f"{key} {array.shape}".encode())
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]


def uniform_policy(horizon: int, offered: Flags) -> Floats:
    shares = offered / offered.sum(axis=2, keepdims=True)
    return np.broadcast_to(shares, (horizon, *shares.shape[1:]))


def policy_probabilities(policy: ArrayLike, horizon: int, offered: Flags) -> Floats:
    """Check a user's policy, and return it as probabilities [H, S, A]."""
    _, states, actions = offered.shape
    given = checks.finite_array("policy", policy)
    is_integer = np.asarray(policy).dtype.kind in "iu"
    if is_integer and given.shape == (horizon, states):
        probabilities = (given[:, :, None] == np.arange(actions)).astype(float)
        if not probabilities.any(axis=2).all():
            place = checks.first_place(~probabilities.any(axis=2))
            raise InputError(
                f"policy{checks.index_text(place)} is {given[place]:g}, "
                f"and the actions are 0 to {actions - 1}"
            )
    elif given.shape in ((horizon, states, actions), (states, actions)):
        probabilities = np.broadcast_to(normalised("policy", given), (horizon, states, actions))
    else:
        raise InputError(
            f"policy must be probabilities [H, S, A] = {(horizon, states, actions)} or integer "
            f"actions [H, S], not an array of shape {given.shape}"
        )
    if (forbidden := (probabilities > 0) & ~offered).any():
        step, state, action = checks.first_place(forbidden)
        raise InputError(f"policy plays action {action}, which state {state} lacks at step {step}")
    return probabilities


def _labels(name: str, labels: Labels | None, count: int) -> Labels:
    if labels is None:
        return range(count)
    listed = tuple(label.item() if isinstance(label, np.generic) else label for label in labels)
    if len(set(listed)) != count or len(listed) != count:
        raise InputError(f"{name} must be {count} different labels, not {len(set(listed))}")
    return tuple(label if isinstance(label, int) else str(label) for label in listed)
