"""From a model and settings to all that a worker needs, in three steps.

First comes what the learner is told. Its blueprint then resolves its values, and builds its parts.
"""

from dataclasses import dataclass

from abfsim_kernels.arrays import Floats, Ints
from abfsim_kernels.world.flowing_blocks import EXACT_EPISODES

from .. import memory
from ..errors import InputError, NotApplicableError
from ..learners import flows
from ..learners.blueprint import Blueprint, blueprint_class
from ..learners.defaults import Resolver
from ..learners.encoding import Encoding
from ..learners.feedback import Feedback
from ..learners.knowledge import Knowledge
from ..learners.settings import Algorithm
from ..models.features import is_one_hot
from ..models.model import Model
from ..storage.migration import basis_of

# A run's own arrays, and the copy on its way to a checkpoint.
_COPIES_OF_A_LEARNER = 2


@dataclass(frozen=True, eq=False)
class Options:
    """The checked arguments of a run that are not the model's or the algorithm's."""

    episodes: int
    features: Floats | None
    evaluate: float
    diagnostics: bool
    blocks: str
    delay: int
    corrupted: int
    has_old_encoding: bool  # as formats 1 to 3: features scaled by column, and rewards from 0


@dataclass(frozen=True, eq=False)
class Setup:
    """All that a worker needs to run one seed. Duplicate states are merged in `model`."""

    model: Model
    state_classes: Ints | None
    encoding: Encoding
    blueprint: Blueprint
    feedback: Feedback
    episodes: int
    evaluate: float
    diagnostics: bool
    has_given_features: bool
    steady_gap: float | None  # the regret of every episode, if none needs to be played
    why_exact: str | None  # what keeps a long held run from drawing flows
    plays_blocks: bool  # or single episodes, as a held learner does whose totals come late

    @property
    def stops_at_points(self) -> bool:
        """Whether what is recorded needs the learner or the world as they then stand."""
        return self.diagnostics or self.model.changes


def set_up(model: Model, algorithm: Algorithm, options: Options, name: str) -> Setup:
    """Validate everything. `name` is what messages call the model."""
    model, kind = model.averaged(options.episodes), blueprint_class(algorithm)
    _require_meaning(algorithm, model, options)
    model, classes, encoding, known = _tell(model, algorithm, options)
    blueprint = kind(algorithm, known)
    _require_combination(blueprint, options, name)
    steady_gap = blueprint.steady_gap(model) if options.evaluate == 1 else None
    plays_blocks = bool(blueprint.parameters.hold and steady_gap is None and not options.delay)
    has_given_features, why_exact = options.features is not None, None
    if plays_blocks and options.episodes > EXACT_EPISODES:
        why_exact = "blocks=exact was asked for" if options.blocks == "exact" else None
        parameters = blueprint.parameters
        why_exact = why_exact or flows.obstacle(model, known, parameters, has_given_features)
        if why_exact is None:
            blueprint.take_flows(flows.flow_shape(model, known, kind.improves_policy))
    _require_memory(blueprint, options)
    blueprint.require_valid_code()
    return Setup(
        model,
        classes,
        encoding,
        blueprint,
        feedback=kind.feedback(model, blueprint.parameters, encoding.scale, options.corrupted),
        episodes=options.episodes,
        evaluate=options.evaluate,
        diagnostics=options.diagnostics,
        has_given_features=has_given_features,
        steady_gap=steady_gap,
        why_exact=why_exact,
        plays_blocks=plays_blocks,
    )


def _tell(
    model: Model, algorithm: Algorithm, options: Options
) -> tuple[Model, Ints | None, Encoding, Knowledge]:
    """The model as the learner meets it, each state's index there, and what the learner is told."""
    chosen = Resolver(algorithm)
    form = chosen.reward_features  # None leaves it to the model
    wants_counts = form != "pair" or chosen.transition_widths == "bernstein"
    model, classes, features = _states_shown(model, algorithm, options.features, wants_counts)
    form = form or (model.affordable_reward_form() if features is None else "pair")
    if form != "pair" and features is None:
        model = model.naming_endings()
    encoding = _encode(model, algorithm, features, options)
    bound = model.return_bound
    if bound is not None and encoding.scale.after_end:
        bound += encoding.scale.after_end * model.steps_cut_by_discount
    is_told_model = getattr(algorithm, "known_model", False)
    known = Knowledge(
        model.horizon,
        model.offered,
        encoding.features,
        encoding.scale,
        return_bound=bound,
        planned_episodes=options.episodes,
        can_end=model.can_end,
        capacity=model.states if options.evaluate < 1 and features is not None else None,
        watches_clip=options.diagnostics,
        true_model=(model.initial, model.dense_transitions()) if is_told_model else None,
        stationary=model.stationary,
        reward_form=form,
        branching=model.branching,
        run_length=options.episodes,
        delay=options.delay,
    )
    return model, classes, encoding, known


def _states_shown(
    model: Model, algorithm: Algorithm, given: Floats | None, wants_counts: bool
) -> tuple[Model, Ints | None, Floats | None]:
    """The model without duplicate states, each state's index there, and the states' features."""
    kind, classes = blueprint_class(algorithm), None
    if given is not None and wants_counts and model.features is None and is_one_hot(given):
        given = None
    if kind.uses_features and kind.is_built_in:
        model, classes = model.merged(given)
    if given is None:
        return model, classes, model.features if kind.uses_features else None
    if classes is None:
        return model, classes, given
    merged = given[: model.states].copy()
    merged[classes] = given
    return model, classes, merged


def _encode(
    model: Model, algorithm: Algorithm, features: Floats | None, options: Options
) -> Encoding:
    kind, is_centred = blueprint_class(algorithm), Resolver(algorithm).centred_rewards
    regresses = kind.is_built_in and kind.feedback.compares_values
    scale = model.centred_scale if is_centred else model.scale
    if regresses and model.only_discount_ends and not options.has_old_encoding:
        scale = model.discounted_scale(is_centred)
    find_basis = basis_of(algorithm, whitens=not options.has_old_encoding)
    keeps_shift = options.features is None or not regresses  # a model's own span a constant
    return Encoding.of(scale, model.offered, features, find_basis, keeps_shift)


def _require_meaning(algorithm: Algorithm, model: Model, options: Options) -> None:
    feedback = blueprint_class(algorithm).feedback
    if model.changes and not feedback.is_linear:
        raise NotApplicableError(
            f"{algorithm} cannot run on rewards that change: its regret is in {feedback.unit}, "
            "which is not linear in them, so their sum gives no best policy in hindsight"
        )
    for name in ("delay", "corrupted"):
        if getattr(options, name) and not feedback.gives_sums:
            raise NotApplicableError(f"{name} acts on totals, and {algorithm} is shown none")


def _require_combination(blueprint: Blueprint, options: Options, name: str) -> None:
    algorithm = blueprint.algorithm
    if blueprint.parameters.tied and not blueprint.known.stationary:
        cause = "tied=true shares" if hasattr(algorithm, "tied") else "it shares"
        raise NotApplicableError(
            f"{algorithm}: {cause} one model between all steps, and {name} changes with the step"
        )
    if blueprint.parameters.hold and options.evaluate < 1:
        raise InputError(
            f"{algorithm} holds its plans, and evaluates each just once for all its episodes: "
            "leave out evaluate, or give hold=0"
        )


def _require_memory(blueprint: Blueprint, options: Options) -> None:
    blueprint.require_memory(_COPIES_OF_A_LEARNER)
    episode_bytes = 8 * (2 * blueprint.known.horizon + 2 + blueprint.parameters.segments)
    waiting = min(options.delay, options.episodes) * episode_bytes
    what = f"delay={options.delay:,}"
    memory.require(_COPIES_OF_A_LEARNER * waiting, what, "Use a shorter one.")
