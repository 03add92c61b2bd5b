"""One algorithm on one model, validated and ready to run."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Floats, Ints

from .. import checks, memory
from ..algorithms.base import Algorithm, Parameters
from ..algorithms.sizes import require_memory
from ..algorithms.table import as_algorithm
from ..errors import InputError, NotApplicableError
from ..models.features import norm_divisor
from ..models.linear import LinearMDP
from ..models.mdp import MDP
from ..problem import Problem
from ..results.description import Description
from ..results.recording import Record, checked_record
from .objectives import Objective, new_objective

# A run's own arrays, and the copy on its way to a checkpoint.
_COPIES_OF_A_LEARNER = 2


@dataclass(frozen=True, eq=False)
class Setup:
    """All that a worker needs to run one seed. Duplicate states are merged in `model`."""

    model: MDP
    state_classes: Ints | None
    algorithm: Algorithm
    problem: Problem
    parameters: Parameters
    objective: Objective
    episodes: int
    evaluate: float
    diagnostics: bool
    has_own_features: bool


class Experiment:
    """One algorithm on one model, for `run_study`. Creating it validates everything.

    The arguments are those of `run`. `grid` holds its coordinates in a sweep, such as
    {"algorithm": "re-lsvi", "segments": 2}; a report draws regret against the numeric ones.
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
    ) -> None:
        if not isinstance(env, MDP):
            raise InputError(f"env must be a model, such as abfsim.make_env(...), not {env!r}")
        self.env, self.algorithm = env, as_algorithm(algorithm)
        self.episodes, self.seeds = checks.episodes(episodes), checks.seeds(seeds)
        self.label = str(self.algorithm) if label is None else str(label)
        self._record = checked_record(record, self.episodes)
        self._grid = {str(key): _plain(value) for key, value in (grid or {}).items()}
        self._features = _checked_features(features, env, self.algorithm)
        evaluate = checks.number("evaluate", evaluate, 0, 1)
        if evaluate == 0:
            raise InputError("evaluate must be above 0: it is the share of episodes evaluated")
        self._setup = self._set_up(evaluate, checks.flag("diagnostics", diagnostics))
        if self._record == "all":
            size = (300 if diagnostics else 40) * self.episodes * len(self.seeds)
            memory.require(size, 'record="all"', "Record fewer points.")

    def _set_up(self, evaluate: float, diagnostics: bool) -> Setup:
        env, algorithm, features = self.env, self.algorithm, self._features
        model, classes = env, None
        if algorithm._uses_features and algorithm._feedback != "own":
            model, classes = env._merged(features)
        if features is not None and classes is not None:
            merged = features[: model.states].copy()
            merged[classes] = features
            features = merged
        elif features is None and algorithm._uses_features and isinstance(model, LinearMDP):
            features = model.features
        is_told_model = getattr(algorithm, "known_model", False)
        problem = Problem(
            env.horizon,
            model.offered,
            self.episodes,
            _features=None if features is None else features / norm_divisor(features),
            _scale=env._scale,
            _return_bound=env.return_bound,
            _can_end=env.can_end,
            _capacity=model.states if evaluate < 1 and features is not None else None,
            _watches_clip=diagnostics,
            _known_transitions=model._dense_transitions()[0] if is_told_model else None,
        )
        parameters = algorithm._resolve(problem)
        if parameters.get("tied") and not env.stationary:
            cause = "tied=true shares" if hasattr(algorithm, "tied") else "it shares"
            raise NotApplicableError(
                f"{algorithm}: {cause} one model between all steps, and {env.name} changes with "
                "the step"
            )
        self._bytes = require_memory(algorithm, problem, parameters, _COPIES_OF_A_LEARNER)
        objective = new_objective(model, algorithm._feedback, parameters)
        return Setup(
            *(model, classes, algorithm, problem, parameters, objective, self.episodes),
            evaluate=evaluate,
            diagnostics=diagnostics,
            has_own_features=self._features is not None,
        )

    @property
    def parameters(self) -> Parameters:
        """Every parameter's resolved value."""
        return dict(self._setup.parameters)

    def _with(self, **changes: Any) -> "Experiment":
        kept: dict[str, Any] = {
            **{
                name: getattr(self, name)
                for name in ("env", "algorithm", "episodes", "seeds", "label")
            },
            **{name: getattr(self, f"_{name}") for name in ("record", "features", "grid")},
            **{name: getattr(self._setup, name) for name in ("diagnostics", "evaluate")},
        }
        return Experiment(**kept | changes)

    def _describe(self) -> Description:
        env, setup, features = self.env, self._setup, self._features
        digest = None if features is None else hashlib.sha256(features.data).hexdigest()[:16]
        return Description(
            label=self.label,
            environment=env.name,
            algorithm=self.algorithm.name,
            model=env._recipe or {"fingerprint": env._fingerprint},
            parameters=setup.parameters,
            options={
                "features": digest,
                "evaluate": setup.evaluate,
                "diagnostics": setup.diagnostics,
            },
            episodes=self.episodes,
            seeds=list(self.seeds),
            record=list(self._record) if isinstance(self._record, tuple) else self._record,
            grid=self._grid,
            feedback=self.algorithm._feedback,
            explores_with=next(iter(self.algorithm._tuned), None),
            unit=setup.objective.unit,
            optimal_value=setup.model._at_start(setup.objective.optimal_values),
            uniform_value=setup.objective.uniform_value,
            shape=[env.horizon, env.states, env.actions],
            state_labels=_listed(env.state_labels),
            action_labels=_listed(env.action_labels),
        )

    def __repr__(self) -> str:
        return f"<Experiment {self.label} on {self.env.name}: {self.episodes:,} episodes>"


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | float | str) else str(value)


def _listed(labels: Any) -> list[Any] | None:
    return None if isinstance(labels, range) else list(labels)


def _checked_features(features: ArrayLike | None, env: MDP, algorithm: Algorithm) -> Floats | None:
    if features is None:
        return None
    if not algorithm._uses_features:
        raise NotApplicableError(f"{algorithm.name} counts states, so it takes no features")
    table = checks.feature_array(features)
    if table.shape[:2] != (env.states, env.actions):
        raise InputError(
            f"features must have shape [S, A, d] = ({env.states}, {env.actions}, d), "
            f"not {table.shape}"
        )
    return table
