"""One algorithm on one model, validated and ready to run."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Floats

from .. import checks, memory
from ..algorithms.registry import as_algorithm
from ..archives import write_arrays
from ..errors import InputError, NotApplicableError
from ..learners.blueprint import blueprint_class
from ..learners.presets import naming_form, naming_preset, with_preset
from ..learners.settings import Algorithm, Values, defaulted_names, with_stored_values
from ..models.mdp import MDP, model_of
from ..models.scale import LARGEST_SUM, WRONG_SHIFT
from ..results.recording import Record, checked_record
from ..storage.description import ENCODING_OPTIONS, Description, Identity
from .setup import Options, Setup, set_up

SMALLER_RESULTS = "Record fewer points, or run fewer seeds at a time."


class Experiment:
    """One algorithm on one model, for `run_study`. Creating it validates everything.

    The arguments are those of `run`. `grid` holds its coordinates in a sweep, such as
    {"algorithm": "re-lsvi", "segments": 2}; a report draws regret against the numeric ones.
    Experiments with one label and one `instance_of` are pooled in figures and tables.

    Examples
    --------
    >>> experiment = abfsim.Experiment(abfsim.make_env("gap"), "re-lsvi", episodes=100)
    >>> experiment.parameters["ensemble_size"]
    27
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
        chosen, self._label = with_preset(self.algorithm, self._model, evaluate == 1), label
        self._decided = chosen if chosen is not self.algorithm else None
        self.label = str(chosen) if label is None else _naming_decision(self, str(label))
        options = Options(
            self.episodes,
            self._features,
            evaluate,
            checks.flag("diagnostics", diagnostics),
            self._blocks,
            **self._disturbances,
            has_old_encoding=isinstance(self, _OfOldEncoding),
        )
        self._setup = set_up(self._model, chosen, options, env.name)
        form = self._setup.blueprint.parameters.reward_features
        if form == "additive" and self._model.reward_form == "outcome":  # which it only stands for
            self.label = naming_form(self.label, chosen, form)
        # A sampled regret's variance sums squares.
        largest = max(map(abs, env.reward_range)) * env.horizon / evaluate
        if largest * self.episodes > (LARGEST_SUM if evaluate == 1 else LARGEST_SUM**0.5):
            raise InputError(
                f"the rewards of {env.name} are so large that the regret of {self.episodes:,} "
                "episodes could overflow a float. Give them in larger units"
            )
        memory.require(result_bytes(self), f"the result of {self.label}", SMALLER_RESULTS)

    @property
    def parameters(self) -> Values:
        """Every parameter's resolved value."""
        return dict(self._setup.blueprint.values)

    def __repr__(self) -> str:
        return f"<Experiment {self.label} on {self.env.name}: {self.episodes:,} episodes>"


class _OfOldEncoding(Experiment):
    """Goes on from work of formats 1 to 3, whose statistics have those formats' basis and units."""


def setup_of(experiment: Experiment) -> Setup:
    return experiment._setup


def given_label(experiment: Experiment) -> str:
    """Its label without a preset that the model decided on."""
    return str(experiment.algorithm if experiment._label is None else experiment._label)


def _naming_decision(experiment: Experiment, label: str) -> str:
    """The label with the preset, if the model and the settings decided on that."""
    return naming_preset(label, experiment._decided) if experiment._decided else label


def result_bytes(experiment: Experiment) -> int:
    """Each seed's curves, policy, visits and rewards, with the copies made on their way."""
    model, points = experiment._setup.model, experiment.episodes * (experiment._record == "all")
    policy = 8 * model.horizon * model.states * model.actions
    each = (300 if experiment._setup.stops_at_points else 48) * points + 3 * policy
    return len(experiment.seeds) * each + 64 * points + 4 * policy


def varied(experiment: Experiment, **changes: Any) -> Experiment:
    """The same experiment, but for some arguments."""
    kind = _OfOldEncoding if isinstance(experiment, _OfOldEncoding) else Experiment
    return kind(**_arguments(experiment, changes))


def _arguments(base: Experiment, changes: dict[str, Any]) -> dict[str, Any]:
    kept = {name: getattr(base, name) for name in ("env", "algorithm", "episodes", "seeds")}
    kept |= {"record": base._record, "features": base._features, "grid": base._grid}
    kept |= {"diagnostics": base._setup.diagnostics, "evaluate": base._setup.evaluate}
    kept |= {"instance_of": base._instance_of, "blocks": base._blocks} | base._disturbances
    kept |= {"label": base.label if "algorithm" in changes else base._label}
    return kept | changes


def as_stored(experiment: Experiment, stored: Iterable[Identity]) -> Experiment:
    """The experiment with the values and the encoding that its command got in `stored`."""
    wanted, known = describe(experiment), experiment._setup.blueprint.known
    for candidate in stored:
        if candidate.differing(wanted) and candidate.is_same_command(wanted, known):
            algorithm = with_stored_values(experiment.algorithm, candidate.parameters)
            label = given_label(experiment)
            if experiment._decided or candidate.parameters.get("preset") == "auto":
                label = naming_preset(label, algorithm)
            kind = Experiment if candidate.options.keys() & ENCODING_OPTIONS else _OfOldEncoding
            continued = kind(**_arguments(experiment, {"algorithm": algorithm, "label": label}))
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
    if not isinstance(experiment, _OfOldEncoding):
        if setup.blueprint.parameters.scaled_features and setup.encoding.basis:
            options["whitened"] = True
        if setup.encoding.scale.after_end:
            options["discounted"] = True
    if experiment._blocks == "exact" and setup.blueprint.parameters.hold:
        options["blocks"] = "exact"
    disturbances = {name: count for name, count in experiment._disturbances.items() if count}
    options |= disturbances | ({"changing": True} if model.changes else {})
    grid = dict(experiment._grid)
    if "environment" in grid:
        fixed = {name: n for name, n in disturbances.items() if f"env {name}" not in grid}
        grid["environment"] = _disturbed(str(grid["environment"]), fixed)
    is_named = experiment._decided or setup.blueprint.parameters.preset == "auto"
    if "algorithm" in grid and is_named and "preset" not in grid:
        grid["algorithm"] = naming_preset(str(grid["algorithm"]), setup.blueprint.algorithm)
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


def _plain(value: object) -> Any:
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
