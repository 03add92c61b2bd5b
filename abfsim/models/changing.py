"""Models whose rewards follow a sequence that is fixed in advance.

Such a model's own rewards and values are those of the mean over the sequence, or over a run. Its
range, and whatever else a learner is told, covers every phase.
"""

import copy
import functools
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Floats, Ints
from abfsim_kernels.exchange.episode import ENDED, ending
from abfsim_kernels.jit.parts import replaced
from abfsim_kernels.world.branches import Branches
from abfsim_kernels.world.changing_models import ChangingFactors, ChangingModel, ChangingOutcomes
from abfsim_kernels.world.changing_world import ChangingWorld

from .. import archives, checks, memory
from ..errors import InputError
from .array_layouts import in_sas_order
from .linear import LinearModel
from .model import Model
from .outcomes import Outcomes
from .reward_forms import fitting_forms
from .tabular import TabularModel

SAVED = ("phase_rewards", "phase_lengths")
"""The arrays that a saved model has beside those of its first phase."""
OPTIONS = ("noise", "noise_scale", "return_bound", "name")

_PRODUCTS_AT_ONCE = 2**20


class Changing(Model):
    """Phase i has the rewards `sequence[i]`, for `lengths[i]` episodes. Then all begin again."""

    changes = True
    sequence: Floats
    lengths: Ints
    first: Model  # the model of the first phase
    extremes: tuple[float, float]  # of the mean rewards

    def mean_over(self, episodes: int | None) -> Floats:
        """The mean of the sequence over so many episodes, or over one cycle."""
        counts = self.lengths.astype(float)
        if episodes is not None:
            cycles, rest = divmod(episodes, counts.sum())
            counts = cycles * counts + np.clip(rest - (counts.cumsum() - counts), 0, counts)
        return np.einsum("n,n...->...", counts / counts.sum(), self.sequence)

    def averaged(self, episodes: int) -> Model:
        model = copy.copy(self)
        for cached in ("optimal_values", "uniform_value"):
            vars(model).pop(cached, None)
        model.take_mean(self.mean_over(episodes))
        return model

    def take_mean(self, rewards: Floats) -> None:
        """Make these its own rewards."""
        raise NotImplementedError

    def for_one_run(self, for_blocks: bool) -> ChangingModel:
        raise NotImplementedError

    def new_world(self, seed: np.random.SeedSequence, for_blocks: bool = False) -> ChangingWorld:
        models = self.for_one_run(for_blocks), self.for_one_run(False)
        size = 8 * models[0].terms.size * (1 if for_blocks else len(self.initial.nonzero()[0]))
        memory.require(3 * size, f"summing the rewards of {self.name}", "Use fewer starts.")
        noise = self.noise, self.noise_scale
        return ChangingWorld(models, self.lengths, for_blocks, self.initial, *noise, seed)

    def comparator_in(self, world: Any) -> Floats:
        return world.optimum.values

    def branches_in(self, world: Any) -> Branches:
        own = {"model": world.model, "gaps": world.optimum.gaps, "means": world.model.means}
        return replaced(
            self.branches, **{k: v for k, v in own.items() if hasattr(self.branches, k)}
        )

    def given_sequence(self) -> Floats:
        """As `with_rewards` takes it."""
        return self.sequence

    def defining_arrays(self) -> archives.Arrays:
        phases = dict(zip(SAVED, (self.given_sequence(), self.lengths), strict=True))
        return self.first.saved_arrays() | phases

    def saved_arrays(self) -> archives.Arrays:
        return self.archive()


class ChangingTable(Changing, TabularModel):
    """In place of a reward, each of its outcomes has its place in a phase [H or 1, S, A, ·]."""

    def __init__(
        self, placed: Outcomes, sequence: Floats, lengths: Ints, first: Model, **options: Any
    ) -> None:
        self.lay_out(placed, first.horizon, first.discount)
        self.sequence, self.lengths, self.first = sequence, lengths, first
        self.board, self.steps_cut = first.board, first.steps_cut
        self.take_mean(self.mean_over(None))
        self._highest = sequence.max(axis=0)
        lowest = _paying(self.outcomes, sequence.min(axis=0)).rewards
        self.extremes = float(lowest.min()), float(self.best_outcomes().rewards.max())
        self.set_rewards(*self.extremes, **options)

    def take_mean(self, rewards: Floats) -> None:
        self.means = _paying(self.outcomes, rewards).means()

    def best_outcomes(self) -> Outcomes:
        return _paying(self.outcomes, self._highest)

    def pays_in_few_steps(self, share: float) -> bool:
        return self.largest_total() < share * self.horizon * self.extremes[1]

    @functools.cached_property
    def reward_forms(self) -> list[str]:  # type: ignore[override]
        """The forms are linear, so one that fits a random blend of the phases fits each."""
        weights = np.random.default_rng(0).uniform(1, 2, len(self.sequence))
        blend = np.einsum("n,n...->...", weights / weights.sum(), self.sequence)
        return fitting_forms(_paying(self.naming_endings().drawn, blend))

    def for_one_run(self, for_blocks: bool) -> ChangingOutcomes:
        return ChangingOutcomes(self.compiled, self.sequence.reshape(len(self.sequence), -1))

    def given_sequence(self) -> Floats:
        return self.sequence[..., :-1] if self.sequence.shape[-1] > 1 else self.sequence[..., 0]


class ChangingLinear(Changing, LinearModel):
    def __init__(self, sequence: Floats, lengths: Ints, first: LinearModel, **options: Any) -> None:
        vars(self).update(vars(copy.copy(first)))
        self.sequence, self.lengths, self.first = sequence, lengths, first
        self.stationary &= sequence.shape[1] == 1
        self.extremes = _extremes(first.merged(None)[0].features, sequence)
        self.take_mean(self.mean_over(None))
        self.set_options(*self.extremes, **options)
        self.merge_duplicates()

    def take_mean(self, rewards: Floats) -> None:
        self.theta = np.broadcast_to(rewards, self.theta.shape)
        for cached in ("optimal_values", "uniform_value", "fingerprint"):
            vars(self).pop(cached, None)
        self.merge_duplicates()

    def for_one_run(self, for_blocks: bool) -> ChangingFactors:
        return ChangingFactors(self.compiled, self.sequence, lists_means=for_blocks)


def _extremes(features: Any, sequence: Floats) -> tuple[float, float]:
    """The least and the largest φᵀθ. BLAS only finds them, since its rounding may vary."""
    rows, thetas = features.reshape(-1, features.shape[2]), sequence.reshape(-1, sequence.shape[2])
    size, found = max(1, _PRODUCTS_AT_ONCE // len(rows)), []
    for chunk in (thetas[first : first + size] for first in range(0, len(thetas), size)):
        products = chunk @ rows.T
        for theta in chunk[np.array([products.argmin(), products.argmax()]) // len(rows)]:
            means = np.einsum("sad,d->sa", features, theta)
            found += [means.min(), means.max()]
    return float(min(found)), float(max(found))


def _paying(placed: Outcomes, rewards: Floats) -> Outcomes:
    return replace(placed, rewards=rewards.ravel()[placed.rewards.astype(np.int64)])


def with_rewards(model: Model, rewards: ArrayLike, lengths: ArrayLike, **given: Any) -> Model:
    """The model with other rewards. If all phases are alike, it is an ordinary one."""
    for key in given:
        checks.choice("option of with_rewards", key, OPTIONS)
    given = {key: value for key, value in given.items() if value is not None}
    model = model.first if isinstance(model, Changing) else model
    sequence: Floats = checks.finite_array("rewards", rewards, also=-np.inf)
    is_table = isinstance(model, TabularModel)
    sequence = _of_table(model, sequence) if is_table else _of_linear(model, sequence)
    is_stationary = (sequence == sequence[:, :1]).all()
    sequence = np.ascontiguousarray(sequence[:, :1] if is_stationary else sequence)
    counts = _checked_lengths(lengths, len(sequence))
    options: dict[str, Any] = {"noise": model.noise, "initial": model.initial, "name": model.name}
    if given.get("noise", model.noise) == model.noise == "gaussian":
        options["noise_scale"] = model.noise_scale
    options |= given
    is_constant = (sequence == sequence[:1]).all()
    if is_constant and _is_own(model, sequence[0]) and given.keys() <= {"name"}:
        return model
    if isinstance(model, LinearModel):
        theta = np.broadcast_to(sequence[0], model.theta.shape)
        first = LinearModel(model.features, model.psi, theta, model.horizon, **options)
        return first if is_constant else ChangingLinear(sequence, counts, first, **options)
    assert isinstance(model, TabularModel)
    options |= {"state_labels": model.state_labels, "action_labels": model.action_labels}
    placed = _placed(model.listed_outcomes(), sequence)
    table = TabularModel(_paying(placed, sequence[0]), model.horizon, model.discount, **options)
    table.board, table.steps_cut, table.layout = model.board, model.steps_cut, model.layout
    table = table if is_constant else ChangingTable(placed, sequence, counts, table, **options)
    return table


def _is_own(model: Model, rewards: Floats) -> bool:
    if isinstance(model, LinearModel):
        return bool((model.theta == rewards).all())
    assert isinstance(model, TabularModel)
    return rewards.shape[-1] == 1 and bool(
        ((model.means == rewards[..., 0]) | ~model.offered).all()
    )


def _checked_lengths(lengths: ArrayLike, phases: int) -> Ints:
    counts = checks.finite_array("lengths", lengths)
    if counts.shape not in ((), (phases,)):
        raise InputError(
            f"lengths must have an entry for each of the {phases:,} phases of rewards, or be one "
            f"number for all, not of shape {counts.shape}"
        )
    if (
        is_bad := (counts != np.floor(counts)) | (counts < 1) | (counts > checks.MOST_EPISODES)
    ).any():
        place = checks.first_place(is_bad)
        checks.episodes(counts[place].item(), f"lengths{checks.index_text(place)}")
    return np.full(phases, counts, np.int64)


def _of_linear(model: Model, sequence: Floats) -> Floats:
    """[phases, H or 1, d]."""
    horizon, dim = model.horizon, model.dim
    if sequence.shape[1:] not in ((dim,), (1, dim), (horizon, dim)):
        raise InputError(
            f"rewards must list each phase's theta, of shape [d] = ({dim},) or [H, d] = "
            f"{(horizon, dim)}, and so cannot have the shape {sequence.shape}"
        )
    return checks.finite_array("rewards", sequence.reshape(len(sequence), -1, dim))


def _of_table(model: Any, sequence: Floats) -> Floats:
    """[phases, H or 1, S, A, 1], or with each next state last, and 0 for an end without one."""
    horizon, states, actions = model.horizon, model.states, model.actions
    shape, steps = sequence.shape[1:], [(), (1,), (horizon,)]
    ordered = in_sas_order(sequence, model.layout) if len(shape) >= 3 else sequence
    by_outcome = ordered.shape[1:] in [(*n, states, actions, states) for n in steps]
    by_pair = shape in [(*n, states, actions) for n in steps]
    if by_pair and by_outcome and "pair" not in model.reward_forms:
        raise InputError(
            f"rewards of shape {shape} may be [H, S, A], or shaped like the transitions. Give them "
            "all four axes: step, state, action and next state"
        )
    if shape == (states,):
        return np.repeat(sequence[:, None, :, None, None], actions, axis=3)
    if by_pair:
        return sequence.reshape(len(sequence), -1, states, actions, 1)
    if by_outcome:
        ordered = ordered.reshape(len(sequence), -1, states, actions, states)
        return np.pad(ordered, [(0, 0)] * 4 + [(0, 1)])
    raise InputError(
        f"rewards must list each phase's, of shape [S], [S, A] = {(states, actions)} or that of "
        f"the transitions, the last two also with H = {horizon} in front. So they cannot have the "
        f"shape {sequence.shape}"
    )


def _placed(outcomes: Outcomes, sequence: Floats) -> Outcomes:
    """Outcomes whose rewards are their places in a phase. Other places are set to 0."""
    _, layers, states, actions, width = sequence.shape
    outcomes = outcomes.repeated(layers)
    arrivals = outcomes.next_states
    arrivals = np.where(arrivals < ENDED, ending(arrivals), arrivals) % width
    places = outcomes.rows % (layers * states * actions) * width + arrivals
    is_used = np.isin(np.arange(sequence[0].size), places).reshape(sequence[0].shape)
    sequence[:, ~is_used] = 0.0
    if sequence.min() == -np.inf:
        phase, _, state, action, _ = checks.first_place(sequence == -np.inf)
        raise InputError(
            f"rewards[{phase}] is -inf for state {state}, action {action}, which the model offers. "
            "Only rewards can change, not the actions"
        )
    return replace(outcomes, rewards=places.astype(float))
