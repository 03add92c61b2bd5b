"""Running experiments to their results."""

import contextlib
import dataclasses
import math
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from .. import checks, memory
from ..errors import InputError
from ..learners.flows import episode_nanoseconds
from ..learners.settings import Algorithm
from ..models.mdp import MDP
from ..results.labels import learners_of
from ..results.recording import Record, stored_points
from ..results.result import Result
from ..storage.description import Description
from ..storage.folder import Folder
from .experiment import (
    SMALLER_RESULTS,
    Experiment,
    as_stored,
    describe,
    result_bytes,
    setup_of,
    store_inputs,
)
from .progress import Progress, is_wanted, say
from .resuming import Run
from .scheduler import CHECKPOINT_SECONDS, Execution, Scheduler

_TOO_MANY_TO_PLAN = 10**10
_LONG_SECONDS, _BLOCKS_OF_A_RUN = 600, 10**5


def run(
    env: MDP,
    algorithm: Algorithm | str,
    episodes: int | float,
    seeds: int | Iterable[int] = 1,
    *,
    record: Record = None,
    diagnostics: bool = False,
    features: ArrayLike | None = None,
    evaluate: float = 1.0,
    blocks: str = "flows",
    label: str | None = None,
    out: checks.AnyPath | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    delay: int = 0,
    corrupted: int = 0,
) -> Result:
    """Let an algorithm learn a model, and measure its regret exactly in every episode.

    Parameters
    ----------
    env : MDP
    algorithm : Algorithm or str
    episodes : int
        K; a float such as 1e5 also does.
    seeds : int or list of int
        A count n means the seeds 0..n-1.
    record : list of int or "all"
        The episode counts to record. By default a few hundred, from one grid whatever K is.
    diagnostics : bool
        Also measure optimism, concentration and epochs. The regret stays bit for bit the same.
    features : array [S, A, d]
        The learner's features, in place of the model's. Regret stays that of the true model.
    evaluate : float
        The share of episodes to evaluate. Below 1 the regret is an unbiased estimate, and a
        linear learner's work depends only on the states that it has seen.
    blocks : {"flows", "exact"}
        How a held plan's long blocks are drawn. Flows are taken where they are valid and cheaper.
    label : str
        What figures and tables call the algorithm.
    out : path
        A results folder. The same call on it resumes, extends or adds seeds.
    workers : int
        Threads, by default one for each usable core; with `executor`, the tasks in flight.
    executor : concurrent.futures.Executor or a Dask client
        Runs the seeds in place of the threads.
    progress : bool
        By default shown in a terminal or a notebook.
    checkpoint_seconds : float
        The most work that a killed run loses. A learner of your own loses its unfinished seeds.
    delay : int
        The learner is shown each episode, with its total, after so many more have been played.
    corrupted : int
        So many first totals are mirrored in their range. Regret stays that of the true model.

    Returns
    -------
    Result

    Examples
    --------
    >>> env = abfsim.make_env("riverswim", states=4, horizon=6)
    >>> result = abfsim.run(env, "re-lsvi", episodes=1000, seeds=2, record=[100, 1000])
    >>> result.episodes.tolist(), result.regret.shape
    ([100, 1000], (2, 2))
    """
    experiment = Experiment(
        env,
        algorithm,
        episodes,
        seeds,
        record=record,
        diagnostics=diagnostics,
        features=features,
        evaluate=evaluate,
        blocks=blocks,
        label=label,
        delay=delay,
        corrupted=corrupted,
    )
    (result,) = execute(
        [experiment], out, Execution(workers, executor, progress, checkpoint_seconds)
    )
    if is_wanted(progress):
        say(result.advice, progress)
    return result


def execute(
    experiments: Sequence[Experiment],
    out: checks.AnyPath | None,
    execution: Execution,
    *,
    keeps_going: bool = False,
    title: str | None = None,
    reference: str | None = None,
    admits_others: bool = False,
) -> list[Result]:
    """Run experiments side by side.

    With `keeps_going`, a failure is noted in its result. With `admits_others`, the caller has
    checked that the folder's other experiments belong with these.
    """
    descriptions = described(experiments)
    memory.require(sum(map(result_bytes, experiments)), "holding all results", SMALLER_RESULTS)
    total = sum(experiment.episodes * len(experiment.seeds) for experiment in experiments)
    display = Progress(total, execution.progress)
    for experiment in experiments:
        if hint := _holding_hint(experiment) or _exact_hint(experiment):
            display.say(hint)
            break
    with contextlib.ExitStack() as stack:
        folder, names = None, [""] * len(experiments)
        if out is not None:
            folder = stack.enter_context(Folder(Path(out)).locked())
            experiments, descriptions = _continued(folder, experiments, descriptions, display)
            folder.title, folder.reference = title or folder.title, reference or folder.reference
            names = folder.register(descriptions, admits_others)
            for experiment, description in zip(experiments, descriptions, strict=True):
                store_inputs(experiment, description, folder.model_path)
        runs = [_runs(*each, folder) for each in zip(experiments, descriptions, names, strict=True)]
        for experiment in experiments:
            stack.callback(setup_of(experiment).blueprint.after_running)
        scheduler = Scheduler(execution, folder, display, keeps_going)
        scheduler.complete([run for seeds in runs for run in seeds])
        study = learners_of(folder.experiments.values() if folder else descriptions)
        results = [
            _result(*own, study) for own in zip(experiments, descriptions, runs, strict=True)
        ]
        if folder and any(result.failures for result in results):
            for name, result in zip(names, results, strict=True):
                folder.experiments[name].failures.update(
                    {str(seed): text for seed, text in result.failures.items()}
                )
            folder.write_manifest()
    return results


def _holding_hint(experiment: Experiment) -> str | None:
    setup = setup_of(experiment)
    skips_episodes = setup.plays_blocks or setup.steady_gap is not None
    if skips_episodes or experiment.episodes < _TOO_MANY_TO_PLAN:
        return None
    if setup.blueprint.known.delay or "hold" not in experiment.parameters:
        return (
            f"{experiment.label} plays each of {experiment.episodes:,} episodes, for hours or more."
        )
    return (
        f"{experiment.label} plans in each of {experiment.episodes:,} episodes, which takes hours "
        "or more. With hold=0.25 it holds its plans."
    )


def _exact_hint(experiment: Experiment) -> str | None:
    setup = setup_of(experiment)
    each = 1e-9 * episode_nanoseconds(setup.blueprint.known, setup.blueprint.parameters)
    if not setup.why_exact or each * experiment.episodes < _LONG_SECONDS:
        return None
    entropy = setup.model.at_start(setup.model.least_entropies()[0])
    seconds = each * min(experiment.episodes, _BLOCKS_OF_A_RUN * math.exp(min(entropy, 40)))
    if seconds < _LONG_SECONDS:
        return None
    return (
        f"{experiment.label} on {experiment.env.name} draws no flows, since {setup.why_exact}. "
        f"Each seed will take roughly {seconds / 3600:,.1f} hours."
    )


def described(experiments: Sequence[Experiment]) -> list[Description]:
    if not experiments:
        raise InputError("there is no experiment to run")
    descriptions = _named_apart([describe(experiment) for experiment in experiments])
    if len(descriptions) == 1:
        return descriptions
    seen: dict[str, Description] = {}
    for description in descriptions:
        twin = seen.setdefault(description.key(), description)
        if twin is not description:
            raise InputError(
                f"{twin.label} on {twin.environment} and {description.label} on "
                f"{description.environment} are the same experiment; list it once"
            )
    return descriptions


def _named_apart(descriptions: list[Description]) -> list[Description]:
    """The descriptions with a name for each model, since results are grouped by that name."""
    models: dict[str, list[object]] = {}
    for place, description in enumerate(descriptions):
        recipes = models.setdefault(description.environment, [])
        if description.model not in recipes:
            recipes.append(description.model)
        if number := recipes.index(description.model):
            name = f"{description.environment} ({number + 1})"
            descriptions[place] = dataclasses.replace(description, environment=name)
    return descriptions


def _continued(
    folder: Folder, experiments: Sequence[Experiment], wanted: list[Description], display: Progress
) -> tuple[Sequence[Experiment], list[Description]]:
    """The experiments with the values that the folder has for them, if defaults have changed."""
    stored = {description.key(): description for description in folder.experiments.values()}
    is_found = [stored.pop(description.key(), None) is not None for description in wanted]
    if not stored or all(is_found):
        return experiments, wanted
    continued = []
    for experiment, found in zip(experiments, is_found, strict=True):
        continued.append(experiment if found else as_stored(experiment, stored.values()))
        if continued[-1].algorithm != experiment.algorithm:
            display.say(f"{experiment.label} keeps its stored values: {continued[-1].algorithm}")
    return continued, described(continued)


def _runs(
    experiment: Experiment, description: Description, name: str, folder: Folder | None
) -> list[Run]:
    points = stored_points(description.episodes, description.record)
    if folder and (shared := folder.experiments[name].record) != description.record:
        points = np.union1d(points, stored_points(description.episodes, shared))
        points = points[points <= description.episodes]
    title = f"{experiment.label} on {experiment.env.name}, seed"
    return [Run(setup_of(experiment), s, points, f"{title} {s}", name) for s in experiment.seeds]


def _result(
    experiment: Experiment, description: Description, runs: Sequence[Run], study: tuple[str, ...]
) -> Result:
    failures = {str(r.seed): f"{type(r.failure).__name__}: {r.failure}" for r in runs if r.failure}
    checkpoints = {run.seed: run.latest.without_state() for run in runs if run.latest}
    if failures:
        description = dataclasses.replace(description, failures=failures)
    return Result(description, checkpoints, experiment.env, study)
