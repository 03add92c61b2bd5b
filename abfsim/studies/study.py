"""A whole grid of experiments, from one file."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from os import PathLike
from pathlib import Path
from typing import Any, cast

from .. import checks
from ..errors import InputError, NotApplicableError
from ..results.result import Result
from ..running.api import CHECKPOINT_SECONDS, described, execute
from ..running.experiment import Experiment, varied
from ..storage.folder import safe_name
from . import grid
from .tuning import Search, SearchBudget

_RUN_KEYS = ("record", "diagnostics", "evaluate")
_KEYS = (
    "title",
    "env",
    "algo",
    "episodes",
    "seeds",
    "horizon",
    *_RUN_KEYS,
    "skip_inapplicable",
    "tune",
)

StudySource = str | PathLike[str] | Mapping[str, Any] | Sequence[Experiment]


@dataclasses.dataclass(frozen=True)
class Study:
    """Validated whole. With a `budget`, each experiment is tuned before it runs."""

    experiments: list[Experiment]
    title: str | None = None
    budget: SearchBudget | None = None
    skipped: tuple[str, ...] = ()

    @classmethod
    def of(cls, source: StudySource) -> "Study":
        if isinstance(source, str | PathLike):
            path = Path(source)
            settings = grid.read_toml(path)
            try:
                return cls._from_settings(settings, path.parent)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
        if isinstance(source, Mapping):
            return cls._from_settings(source, Path())
        if not (isinstance(source, Sequence) and all(isinstance(e, Experiment) for e in source)):
            raise InputError("a study is a .toml file, a dict like one, or a list of Experiments")
        return cls(list(cast(Sequence[Experiment], source)))

    @classmethod
    def _from_settings(cls, settings: Mapping[str, Any], base: Path) -> "Study":
        for key in settings:
            checks.choice("key", key, _KEYS)
        if missing := [key for key in ("env", "algo", "episodes") if key not in settings]:
            raise InputError(f"the study lacks {' and '.join(missing)}")
        episodes, seeds = (
            checks.episodes(settings["episodes"]),
            checks.seeds(settings.get("seeds", 1)),
        )
        skips = checks.flag("skip_inapplicable", settings.get("skip_inapplicable", False))
        budget = SearchBudget.from_table(settings["tune"], episodes) if "tune" in settings else None
        algorithms = grid.algorithm_points(settings["algo"])
        envs = grid.env_points(settings["env"], base, settings.get("horizon"))
        checks.whole_number(
            "the size of the grid", len(envs) * len(algorithms), 1, grid.MOST_EXPERIMENTS
        )
        experiments, skipped = [], []
        for place, point in itertools.product(envs, algorithms):
            try:
                experiment = Experiment(
                    place.env,
                    point.algorithm,
                    episodes,
                    seeds,
                    features=place.features,
                    label=point.label,
                    grid=place.grid | point.grid,
                    **{key: settings[key] for key in _RUN_KEYS if key in settings},
                )
            except NotApplicableError as error:
                if not skips:
                    raise InputError(
                        f"{error}. skip_inapplicable = true leaves such pairs out"
                    ) from None
                skipped.append(f"{point.label} on {place.env.name}")
            else:
                experiments.append(experiment)
        described(experiments)
        title = str(settings["title"]) if "title" in settings else None
        return cls(experiments, title, budget, tuple(skipped))

    def run(self, out: str | PathLike[str] | None, **options: Any) -> list[Result]:
        experiments = self.experiments
        if self.budget:
            experiments = [self._tuned(experiment, out, options) for experiment in experiments]
        return execute(experiments, out=out, keeps_going=True, title=self.title, **options)

    def _tuned(self, experiment: Experiment, out: Any, options: dict[str, Any]) -> Experiment:
        assert self.budget
        name = safe_name(f"{experiment.label} {experiment.env.name}")
        path = None if out is None else Path(out) / "tuning" / f"{name}.json"
        return varied(experiment, algorithm=Search(experiment, self.budget, path).best(options))


def run_study(
    study: StudySource,
    out: str | PathLike[str] | None = None,
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
) -> list[Result]:
    """Run many experiments side by side, all validated before the first begins.

    `study` is a .toml file, a dict with the same content, or a list of `Experiment`s. A run that
    fails stops no other: see `Result.failures`. The other arguments are those of `run`.
    """
    return Study.of(study).run(
        out,
        workers=workers,
        executor=executor,
        progress=progress,
        checkpoint_seconds=checkpoint_seconds,
    )
