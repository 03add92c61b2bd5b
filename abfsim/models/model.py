"""What tabular and linear models share, behind the public classes in `mdp`."""

import abc
import copy
import functools
import hashlib
import sys
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Flags, Floats, Ints
from abfsim_kernels.world.branches import Branches
from abfsim_kernels.world.changing_models import TIE
from abfsim_kernels.world.world import NOISE_KINDS, World

from .. import archives, checks, memory
from ..errors import InputError
from .boards import Board
from .distributions import normalised
from .scale import RewardScale

Start = int | str | ArrayLike
Names = Sequence[Hashable]

# Splitting costs a few times a rollout, so it pays once each trajectory comes this often.
_REPEATS_THAT_PAY = 4


class Model(abc.ABC):
    """A validated model with its exact values. `MDP` describes the attributes."""

    horizon: int
    states: int
    actions: int
    dim: int
    offered: Flags
    stationary: bool
    can_end: bool
    compiled: "functools.cached_property[Any]"  # the model as a part, which all its runs share
    features: Floats | None = None  # None if they are one-hot, and so never formed
    is_built_in = False  # a named environment, perhaps with other rewards, but none of Gymnasium's
    recipe: dict[str, Any] | None = None  # the arguments from which `make_env` builds it
    branching: Ints | None = None  # how many outcomes each pair of a table has [H or 1, S·A]
    reward_forms: Sequence[str] = ("pair",)  # the `reward_features` that fit, the smallest first
    board: Board | None = None  # where the states are the cells of a map
    changes = False  # whether the rewards do, from one episode to another
    discount = 1.0  # which the transitions hold already
    only_discount_ends = False  # an episode early, so that all policies take as many steps
    steps_cut = 0  # by which a time limit has shortened the horizon that was asked for

    def set_options(
        self,
        lowest: float,
        highest: float,
        *,
        name: str,
        initial: Start = 0,
        noise: str | None = None,
        noise_scale: float | None = None,
        return_bound: float | None = None,
        state_labels: Names | None = None,
        action_labels: Names | None = None,
    ) -> None:
        """Check the options common to all models, given the range of the rewards."""
        self.name = str(name)
        self.state_labels = _names("state_labels", state_labels, self.states)
        self.action_labels = _names("action_labels", action_labels, self.actions)
        self.initial = self._start_distribution(initial)
        if max(-float(lowest), float(highest)) * self.horizon > sys.float_info.max / 2:
            raise InputError(
                f"rewards in [{lowest:g}, {highest:g}] could overflow a float within "
                f"{self.horizon} steps. Give them in larger units"
            )
        self.scale = RewardScale.covering(lowest, highest, self.can_end)
        if noise is None:
            are_chances = self.scale.is_identity and lowest >= -1e-9 * highest  # in any unit
            noise = "bernoulli" if are_chances else "none"
        self.noise = checks.choice("noise", noise, NOISE_KINDS)
        if self.noise == "bernoulli" and not self.scale.is_identity:
            raise InputError(
                f"Bernoulli noise needs rewards in [0, 1], and these span [{lowest:g}, "
                f"{highest:g}]. Use noise='gaussian' or noise='none'"
            )
        seen = (0.0, 1.0) if self.noise == "bernoulli" else (lowest, highest)
        self.centred_scale = RewardScale.covering(*seen, self.can_end, is_centred=True)
        self._paid = seen
        if noise_scale is not None and self.noise != "gaussian":
            raise InputError("noise_scale applies only to noise='gaussian'")
        # Half the range is the largest deviation that a bounded reward can have.
        deviation = self.scale.span / 2 if noise_scale is None else noise_scale
        self.noise_scale = checks.number("noise_scale", deviation, 0, 1e100 * self.scale.span)
        self.return_bound = return_bound
        if return_bound is not None:
            self.return_bound = checks.number("return_bound", return_bound)
            rounding = 1e-9 * max(1.0, *map(abs, self.scale.range)) * self.horizon
            if self.return_bound < self.optimal_value - rounding:
                raise InputError(
                    f"return_bound={return_bound} is below the optimal value, "
                    f"{self.optimal_value:.6g}, so it does not bound an episode's total"
                )
        self.initial.flags.writeable = self.offered.flags.writeable = False

    def _start_distribution(self, initial: Start) -> Floats:
        if isinstance(initial, str):
            names = [str(name) for name in self.state_labels]
            initial = names.index(checks.choice("initial state", initial, names))
        if self.states == 1 and isinstance(initial, float) and initial == 1:
            return np.ones(1)  # a file's [1.0], which is read as a single value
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

    @abc.abstractmethod
    def mean_rewards(self, step: int) -> Floats:
        """r_h [S, A]."""

    @abc.abstractmethod
    def expected_next(self, step: int, values: Floats, ended_value: float = 0.0) -> Floats:
        """P_h V [S, A]. No BLAS is used, whose rounding could depend on its threads."""

    @abc.abstractmethod
    def arrivals(self, step: int, masses: Floats) -> Floats:
        """Where masses on the pairs [S, A] go next [S]."""

    @abc.abstractmethod
    def dense_transitions(self) -> Floats:
        """[H or 1, S, A, S + 1], with the end of the episode last."""

    @abc.abstractmethod
    def compile_branches(self, gaps: Floats, fewest_together: Ints) -> Branches:
        """The model as the part that blocks of episodes are split by."""

    @abc.abstractmethod
    def repeat_chances(self, step: int) -> Floats:
        """The chance that two draws of a step have the same outcome [S, A]."""

    @abc.abstractmethod
    def defining_arrays(self) -> archives.Arrays:
        """What a saved model holds beside its options."""

    def merged(self, features: Floats | None) -> tuple["Model", Ints | None]:
        """An equivalent model without duplicate states, and each state's index in it.

        States that `features` tells apart stay apart. The index is None if none merged.
        """
        return self, None

    def unsolved_copy(self) -> Any:
        """A copy whose arrays may be replaced, since it keeps nothing that follows from them."""
        model = copy.copy(self)
        for cached in ("optimal_values", "uniform_value", "fingerprint"):
            vars(model).pop(cached, None)
        return model

    def averaged(self, episodes: int) -> "Model":
        """The model whose values are the means over a run of so many episodes."""
        return self

    def naming_endings(self) -> "Model":
        """The same model, in which a learner sees the state that an episode ended in."""
        return self

    def discounted_scale(self, is_centred: bool) -> RewardScale:
        """The scale for a learner if only the discount ends episodes.

        Every policy then takes the same expected number of steps. So what the steps after the end
        pay changes no gap, and the range need not include 0. They pay its middle, which keeps the
        totals and the values closest together.
        """
        scale = RewardScale.covering(*self._paid, can_end=False, is_centred=is_centred)
        return replace(scale, after_end=scale.low + scale.span / 2)

    @property
    def steps_cut_by_discount(self) -> float:
        """H less the expected steps of an episode that only the discount ends."""
        return self.horizon - float(np.sum(self.discount ** np.arange(self.horizon)))

    @property
    def reward_form(self) -> str:
        return self.reward_forms[0]

    def affordable_reward_form(self) -> str:
        """What preset=auto takes."""
        return self.reward_form

    def pays_in_few_steps(self, share: float) -> bool:
        """Whether it is known that no trajectory collects this share of H highest rewards."""
        return False

    def at_start(self, values: Floats) -> float:
        return float((self.initial * values).sum())

    def offered_at(self, step: int) -> Flags:
        return self.offered[min(step, len(self.offered) - 1)]

    def action_values(self, step: int, values: Floats) -> Floats:
        return self.mean_rewards(step) + self.expected_next(step, values)

    @functools.cached_property
    def optimal_values(self) -> Floats:
        values = np.zeros(self.states)
        for step in reversed(range(self.horizon)):
            offered = self.offered_at(step)
            values = np.where(offered, self.action_values(step, values), -np.inf).max(axis=1)
        return values

    def gaps(self) -> Floats:
        """V*_h(x) − Q*_h(x, a) [H, S, A]. It is 0 for a tie within rounding, or if not offered."""
        gaps, values = np.empty((self.horizon, self.states, self.actions)), np.zeros(self.states)
        for step in reversed(range(self.horizon)):
            offered = self.offered_at(step)
            q = self.action_values(step, values)
            values = np.where(offered, q, -np.inf).max(axis=1)
            gap = values[:, None] - q
            gaps[step] = gap * (offered & (gap > TIE * np.abs(values[:, None])))
        return gaps

    def optimal_policy(self) -> Floats:
        """An optimal policy as probabilities [H, S, A]. Ties go to the lowest action."""
        return as_probabilities((self.offered & (self.gaps() == 0)).argmax(axis=2), self.actions)

    def occupancy(self, policy: Floats) -> Floats:
        """The expected visits of one episode [H, S, A]."""
        visits, masses = np.empty(policy.shape), self.initial
        for step in range(self.horizon):
            visits[step] = masses[:, None] * policy[step]
            masses = self.arrivals(step, visits[step])
        return visits

    def policy_gaps(self, policy: Floats) -> Floats:
        """V* − V^π at each start, as a sum of gaps, in which nothing cancels."""
        gaps, later = self.gaps(), np.zeros(self.states)
        for step in reversed(range(self.horizon)):
            later = (policy[step] * (gaps[step] + self.expected_next(step, later))).sum(axis=1)
        return later

    def least_entropies(self) -> Floats:
        """[H, S]: a lower bound on the entropy of the rest of any policy's trajectory."""
        entropies = np.zeros((self.horizon, self.states))
        for step in reversed(range(self.horizon - 1)):
            offered = self.offered_at(step)
            entropy = -np.log(np.clip(self.repeat_chances(step), 1 / (self.states + 1), 1))
            entropy += self.expected_next(step, entropies[step + 1])
            entropies[step] = np.where(offered, entropy, np.inf).min(axis=1)
        return entropies

    def _fewest_together(self) -> Ints:
        repeated = _REPEATS_THAT_PAY * np.expm1(np.minimum(self.least_entropies(), 40))
        return np.maximum(2, np.rint(repeated)).astype(np.int64)

    @property
    def optimal_value(self) -> float:
        model, _ = self.merged(None)
        return model.at_start(model.optimal_values)

    @functools.cached_property
    def uniform_value(self) -> float:
        return self.policy_value(uniform_policy(self.horizon, self.offered))

    def checked_policy(self, policy: ArrayLike) -> Floats:
        """A user's policy as probabilities [H, S, A]. It may cover steps beyond a time limit."""
        return policy_probabilities(policy, self.horizon, self.offered, self.steps_cut)

    def policy_value(self, policy: Floats) -> float:
        """The value of a policy that is given as probabilities [H, S, A]."""
        return self.at_start(self.policy_values(policy))

    def policy_values(self, policy: Floats) -> Floats:
        values = np.zeros(self.states)
        for step in reversed(range(self.horizon)):
            values = np.einsum("sa,sa->s", policy[step], self.action_values(step, values))
        return values

    @functools.cached_property
    def branches(self) -> Branches:
        size = 8 * self.horizon * self.states * (3 * self.actions + 2)
        memory.require(size, f"holding plans on {self.name}", "Use fewer states, or hold=0.")
        return self.compile_branches(self.gaps(), self._fewest_together())

    def new_world(self, seed: np.random.SeedSequence, for_blocks: bool = False) -> World:
        return World(self.compiled, self.initial, self.noise, self.noise_scale, seed)

    def comparator_in(self, world: World) -> Floats:
        """The array that has V* of the coming episode in one of its worlds [S or more]."""
        return self.optimal_values

    def branches_in(self, world: World) -> Branches:
        return self.branches

    def __getstate__(self) -> dict[str, Any]:
        # Pickling would lose the alignment of the kernels' arrays, and double the size.
        return {
            key: value
            for key, value in vars(self).items()
            if key not in ("compiled", "branches", "mixture")
        }

    def archive(self) -> archives.Arrays:
        options = {
            "horizon": self.horizon,
            "initial": self.initial,
            "noise": self.noise,
            "noise_scale": self.noise_scale if self.noise == "gaussian" else None,
            "return_bound": self.return_bound,
        }
        arrays = {key: np.asarray(value) for key, value in options.items() if value is not None}
        return self.defining_arrays() | arrays

    def saved_arrays(self) -> archives.Arrays:
        return self.archive()

    @functools.cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for key, array in sorted(self.archive().items()):
            digest.update(f"{key} {array.shape}".encode())
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]


def as_probabilities(choices: Any, actions: int) -> Any:
    return (choices[..., None] == np.arange(actions)).astype(float)


def uniform_policy(horizon: int, offered: Flags) -> Floats:
    shares = offered / offered.sum(axis=2, keepdims=True)
    return np.broadcast_to(shares, (horizon, *shares.shape[1:]))


def policy_probabilities(
    policy: ArrayLike, horizon: int, offered: Flags, steps_cut: int = 0
) -> Floats:
    """Check a user's policy, and return it as probabilities [H, S, A]."""
    _, states, actions = offered.shape
    given = checks.finite_array("policy", policy)
    has_steps = given.ndim == 3 or given.shape[1:] == (states,) != (actions,)
    if has_steps and len(given) == horizon + steps_cut:
        given = given[:horizon]
    is_integer = np.asarray(policy).dtype.kind in "iu"
    if is_integer and given.shape == (horizon, states):
        if given.min() < 0 or given.max() >= actions:
            place = checks.first_place((given < 0) | (given >= actions))
            raise InputError(
                f"policy{checks.index_text(place)} is {given[place]:g}, "
                f"and the actions are 0 to {actions - 1}"
            )
        probabilities = as_probabilities(given, actions)
    elif given.shape in ((horizon, states, actions), (states, actions)):
        probabilities = np.broadcast_to(normalised("policy", given), (horizon, states, actions))
    else:
        raise InputError(
            f"policy must be probabilities [H, S, A] = {(horizon, states, actions)} or integer "
            f"actions [H, S], not an array of shape {given.shape}"
        )
    if not offered.all() and (forbidden := (probabilities > 0) & ~offered).any():
        step, state, action = checks.first_place(forbidden)
        raise InputError(f"policy plays action {action}, which state {state} lacks at step {step}")
    return probabilities


def _names(name: str, labels: Names | None, count: int) -> Names:
    if labels is None:
        return range(count)
    listed = tuple(label.item() if isinstance(label, np.generic) else label for label in labels)
    if len(set(listed)) != count or len(listed) != count:
        raise InputError(f"{name} must be {count} different labels, not {len(set(listed))}")
    return tuple(label if isinstance(label, int) else str(label) for label in listed)
