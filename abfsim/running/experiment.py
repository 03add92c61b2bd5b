"""One algorithm on one model, validated and ready to run."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Floats, Ints
from abfsim_kernels.world.flowing_blocks import EXACT_EPISODES

from .. import checks, memory
from ..algorithms.registry import as_algorithm
from ..archives import write_arrays
from ..errors import InputError, NotApplicableError
from ..learners import flows, presets
from ..learners.blueprint import Blueprint, blueprint_class
from ..learners.feedback import Feedback
from ..learners.knowledge import Knowledge
from ..learners.settings import Algorithm, Values, defaulted_names, with_stored_values
from ..models.features import feature_divisors, is_one_hot, spans_constant
from ..models.mdp import MDP, model_of
from ..models.model import Model
from ..models.rewards import is_posters_setting
from ..models.scale import LARGEST_SUM, WRONG_SHIFT
from ..results.recording import Record, checked_record
from ..storage.description import Description, Identity

# A run's own arrays, and the copy on its way to a checkpoint.
_COPIES_OF_A_LEARNER = 2
SMALLER_RESULTS = "Record fewer points, or run fewer seeds at a time."


@dataclass(frozen=True, eq=False)
class Setup:
    """All that a worker needs to run one seed. Duplicate states are merged in `model`."""

    model: Model
    state_classes: Ints | None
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


class Experiment:
    """One algorithm on one model, for `run_study`. Creating it validates everything.

    The arguments are those of `run`. `grid` holds its coordinates in a sweep, such as
    {"algorithm": "re-lsvi", "segments": 2}; a report draws regret against the numeric ones.
    Experiments with one label and one `instance_of` are pooled in figures and tables.
    """

    def __init__(
        self,
        env: MDP,
        algorithm: Algorithm | str,
        episodes: int | float,
        seeds: int | Iterable[int] = 1,
        *,
        record: Record = None,
        diagnostics: bool = False,
        features: ArrayLike | None = None,
        evaluate: float = 1.0,
        label: str | None = None,
        grid: Mapping[str, str | float] | None = None,
        instance_of: str | None = None,
        blocks: str = "flows",
        delay: int = 0,
        corrupted: int = 0,
    ) -> None:
        self._disturbances = {
            name: checks.whole_number(name, count, 0, checks.MOST_EPISODES)
            for name, count in (("delay", delay), ("corrupted", corrupted))
        }
        self._blocks = checks.choice("blocks", blocks, ("flows", "exact"))
        self.env, self.algorithm = env, as_algorithm(algorithm)
        self._model = model_of(env)
        self.episodes, self.seeds = checks.episodes(episodes), checks.seeds(seeds)
        self._record = checked_record(record, self.episodes)
        self._grid = {str(key): _plain(value) for key, value in (grid or {}).items()}
        self._instance_of = None if instance_of is None else str(instance_of)
        self._features = _checked_features(features, env, self.algorithm)
        evaluate = checks.number("evaluate", evaluate, 0, 1)
        if evaluate == 0:
            raise InputError("evaluate must be above 0: it is the share of episodes evaluated")
        chosen, self._label = self.algorithm, label
        self.label = str(chosen if label is None else label)
        if presets.lets_model_decide(chosen) and not is_posters_setting(self._model):
            chosen = presets.as_auto(chosen, can_hold=evaluate == 1)
            self.label = str(chosen) if label is None else _naming_auto(self.label, chosen)
        self._setup = self._set_up(chosen, evaluate, checks.flag("diagnostics", diagnostics))
        # A sampled regret's variance sums squares.
        largest = max(map(abs, env.reward_range)) * env.horizon / evaluate
        if largest * self.episodes > (LARGEST_SUM if evaluate == 1 else LARGEST_SUM**0.5):
            raise InputError(
                f"the rewards of {env.name} are so large that the regret of {self.episodes:,} "
                "episodes could overflow a float. Give them in larger units"
            )
        memory.require(result_bytes(self), f"the result of {self.label}", SMALLER_RESULTS)

    def _set_up(self, algorithm: Algorithm, evaluate: float, diagnostics: bool) -> Setup:
        env, features = self.env, self._features
        kind, model, classes = blueprint_class(algorithm), self._model.averaged(self.episodes), None
        delay, corrupted = self._disturbances.values()
        _require_meaning(algorithm, model, self._disturbances)
        chosen = presets.choices(algorithm)
        form, is_bernstein = chosen["reward_features"], chosen["transition_widths"] == "bernstein"
        needs_counts = (form != "pair" or is_bernstein) and model.features is None
        if needs_counts and features is not None and is_one_hot(features):
            features = None
        form = form or (model.affordable_reward_form() if features is None else "pair")
        if kind.uses_features and kind.is_built_in:
            model, classes = model.merged(features)
        if features is not None and classes is not None:
            merged = features[: model.states].copy()
            merged[classes] = features
            features = merged
        elif features is None and kind.uses_features:
            features = model.features
        scale = model.centred_scale if chosen["centred_rewards"] else model.scale
        regresses = kind.is_built_in and kind.feedback.compares_values
        may_lack_constant = regresses and scale.shift != 0
        if (
            may_lack_constant
            and self._features is not None
            and not spans_constant(self._features, env.offered)
        ):
            scale = scale.unshifted()
        if form != "pair" and features is None:
            model = model.naming_endings()
        if features is not None:
            features = features / feature_divisors(features, chosen["scaled_features"])
        is_told_model = getattr(algorithm, "known_model", False)
        known = Knowledge(
            env.horizon,
            model.offered,
            features=features,
            scale=scale,
            return_bound=env.return_bound,
            planned_episodes=self.episodes,
            can_end=env.can_end,
            capacity=model.states if evaluate < 1 and features is not None else None,
            watches_clip=diagnostics,
            true_model=(model.initial, model.dense_transitions()) if is_told_model else None,
            stationary=env.stationary,
            reward_form=form,
            branching=model.branching,
            run_length=self.episodes,
            delay=delay,
        )
        blueprint = kind(algorithm, known)
        if blueprint.parameters.tied and not env.stationary:
            cause = "tied=true shares" if hasattr(algorithm, "tied") else "it shares"
            raise NotApplicableError(
                f"{algorithm}: {cause} one model between all steps, and {env.name} changes with "
                "the step"
            )
        if blueprint.parameters.hold and evaluate < 1:
            raise InputError(
                f"{algorithm} holds its plans, and evaluates each just once for all its episodes: "
                "leave out evaluate, or give hold=0"
            )
        steady_gap, why_exact = blueprint.steady_gap(model) if evaluate == 1 else None, None
        plays_blocks = bool(blueprint.parameters.hold and steady_gap is None and not delay)
        if plays_blocks and self.episodes > EXACT_EPISODES:
            why_exact = "blocks=exact was asked for" if self._blocks == "exact" else None
            is_given = self._features is not None
            why_exact = why_exact or flows.obstacle(model, known, blueprint.parameters, is_given)
            if why_exact is None:
                shape = flows.flow_shape(model, known, is_stochastic=kind.improves_policy)
                blueprint = kind(algorithm, replace(known, flows=shape))
        blueprint.require_memory(_COPIES_OF_A_LEARNER)
        episode_bytes = 8 * (2 * env.horizon + 2 + blueprint.parameters.segments)
        waiting = min(delay, self.episodes) * episode_bytes
        memory.require(_COPIES_OF_A_LEARNER * waiting, f"delay={delay:,}", "Use a shorter one.")
        blueprint.require_valid_code()
        return Setup(
            model,
            classes,
            blueprint,
            feedback=kind.feedback(model, blueprint.parameters, scale, corrupted),
            episodes=self.episodes,
            evaluate=evaluate,
            diagnostics=diagnostics,
            has_given_features=self._features is not None,
            steady_gap=steady_gap,
            why_exact=why_exact,
            plays_blocks=plays_blocks,
        )

    @property
    def parameters(self) -> Values:
        """Every parameter's resolved value."""
        return dict(self._setup.blueprint.values)

    def __repr__(self) -> str:
        return f"<Experiment {self.label} on {self.env.name}: {self.episodes:,} episodes>"


def _require_meaning(algorithm: Algorithm, model: Model, disturbances: dict[str, int]) -> None:
    feedback = blueprint_class(algorithm).feedback
    if model.changes and not feedback.is_linear:
        raise NotApplicableError(
            f"{algorithm} cannot run on rewards that change: its regret is in {feedback.unit}, "
            "which is not linear in them, so their sum gives no best policy in hindsight"
        )
    for name in (name for name, count in disturbances.items() if count):
        if not feedback.gives_sums:
            raise NotApplicableError(f"{name} acts on totals, and {algorithm} is shown none")


def setup_of(experiment: Experiment) -> Setup:
    return experiment._setup


def given_label(experiment: Experiment) -> str:
    """Its label without a preset that the model decided on."""
    return str(experiment.algorithm if experiment._label is None else experiment._label)


def _naming_auto(label: str, algorithm: Algorithm) -> str:
    """A label that begins with the algorithm's plain name, with the preset after that."""
    name, _, settings = label.partition(":")
    if name != algorithm.name or "preset=" in settings:
        return label
    return f"{name}:preset=auto{',' * bool(settings)}{settings}"


def result_bytes(experiment: Experiment) -> int:
    """Each seed's curves, policy, visits and rewards, with the copies made on their way."""
    model, points = experiment._setup.model, experiment.episodes * (experiment._record == "all")
    policy = 8 * model.horizon * model.states * model.actions
    each = (300 if experiment._setup.stops_at_points else 48) * points + 3 * policy
    return len(experiment.seeds) * each + 64 * points + 4 * policy


def varied(experiment: Experiment, **changes: Any) -> Experiment:
    """The same experiment, but for some arguments."""
    base, setup = experiment, experiment._setup
    kept = {name: getattr(base, name) for name in ("env", "algorithm", "episodes", "seeds")}
    kept |= {"record": base._record, "features": base._features, "grid": base._grid}
    kept |= {"diagnostics": setup.diagnostics, "evaluate": setup.evaluate}
    kept |= {"instance_of": base._instance_of, "blocks": base._blocks} | base._disturbances
    kept |= {"label": base.label if "algorithm" in changes else base._label}
    return Experiment(**kept | changes)


def as_stored(experiment: Experiment, stored: Iterable[Identity]) -> Experiment:
    """The experiment with the values that its command got in `stored`, under other defaults."""
    wanted, known = describe(experiment), experiment._setup.blueprint.known
    for candidate in stored:
        if candidate.differing(wanted) and candidate.is_same_command(wanted, known):
            algorithm = with_stored_values(experiment.algorithm, candidate.parameters)
            is_auto = candidate.parameters.get("preset") == "auto"
            label = experiment.label if is_auto else given_label(experiment)
            continued = varied(experiment, algorithm=algorithm, label=label)
            if "option shifted" in candidate.differing(describe(continued)):
                raise InputError(f"{label} {WRONG_SHIFT}, in another folder")
            return continued
    return experiment


def describe(experiment: Experiment) -> Description:
    env, model, setup = experiment.env, experiment._model, experiment._setup
    record, features = experiment._record, experiment._features
    digest = None if features is None else hashlib.sha256(features.data).hexdigest()[:16]
    options = {"features": digest, "evaluate": setup.evaluate, "diagnostics": setup.diagnostics}
    if not setup.blueprint.known.scale.is_shifted:
        options["shifted"] = False
    if experiment._blocks == "exact" and setup.blueprint.parameters.hold:
        options["blocks"] = "exact"
    disturbances = {name: count for name, count in experiment._disturbances.items() if count}
    options |= disturbances | ({"changing": True} if model.changes else {})
    grid = dict(experiment._grid)
    if "environment" in grid:
        fixed = {name: n for name, n in disturbances.items() if f"env {name}" not in grid}
        grid["environment"] = _disturbed(str(grid["environment"]), fixed)
    is_auto = setup.blueprint.parameters.preset == "auto"
    if "algorithm" in grid and is_auto and "preset" not in grid:
        grid["algorithm"] = _naming_auto(str(grid["algorithm"]), experiment.algorithm)
    return Description(
        algorithm=experiment.algorithm.name,
        model=model.recipe or {"fingerprint": model.fingerprint},
        parameters=setup.blueprint.values,
        defaulted=defaulted_names(experiment.algorithm),
        options=options,
        episodes=experiment.episodes,
        label=experiment.label,
        environment=_disturbed(env.name, disturbances),
        seeds=list(experiment.seeds),
        record=list(record) if isinstance(record, tuple) else record,
        grid=grid,
        instance_of=experiment._instance_of and _disturbed(experiment._instance_of, disturbances),
        explores_with=next(iter(setup.blueprint.tuned), None),
        counts_queries=setup.feedback.counts_queries,
        unit=setup.feedback.unit,
        optimal_value=setup.model.at_start(setup.feedback.optimal_values),
        uniform_value=setup.feedback.uniform_value,
        cautious_value=setup.feedback.cautious_value,
        shape=[env.horizon, env.states, env.actions],
        state_labels=_listed(env.state_labels),
        action_labels=_listed(env.action_labels),
        board=model.board,
        failures={},
    )


def _disturbed(name: str, disturbances: dict[str, int]) -> str:
    """An environment's name, under which results are grouped, with what disturbs its totals."""
    listed = ", ".join(f"{key}={count}" for key, count in disturbances.items())
    return f"{name} ({listed})" if listed else name


def store_inputs(experiment: Experiment, described: Identity, path: Callable[[str], Path]) -> None:
    """Write a model that no recipe rebuilds, and features that the user chose."""
    model, features = described.model.get("fingerprint"), described.options["features"]
    if model and not path(model).exists():
        experiment.env.save(path(model))
    if features and not path(features).exists():
        write_arrays(path(features), {"features": experiment._features})


def _plain(value: Any) -> Any:
    """A value as JSON can hold it."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | float | str) else str(value)


def _listed(labels: Any) -> list[Any] | None:
    return None if isinstance(labels, range) else list(labels)


def _checked_features(features: ArrayLike | None, env: MDP, algorithm: Algorithm) -> Floats | None:
    if features is None:
        return None
    if not blueprint_class(algorithm).uses_features:
        raise NotApplicableError(f"{algorithm.name} counts states, so it takes no features")
    return checks.feature_array(features, env.states, env.actions)
