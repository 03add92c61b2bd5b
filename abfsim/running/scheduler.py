"""Handing runs to workers in slices of time, and storing what comes back."""

import collections
import concurrent.futures as futures
import contextlib
import itertools
import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from abfsim_kernels.state import StateError

from .. import checks, limits, memory
from ..errors import FileInUseError, InputError, StorageError
from ..storage.checkpoint import REMEDY, Checkpoint
from ..storage.folder import Folder
from ..storage.records import damaged
from .clusters import Cluster
from .progress import Progress
from .resuming import Run
from .setup import Setup
from .tasks import advance_run

CHECKPOINT_SECONDS = 10.0
_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 0.5
_MOST_REMOTE_TASKS = 1024
_MOST_CANCELLATIONS = 5


@dataclass(frozen=True)
class Execution:
    """Where runs execute, and what they show and store meanwhile. `run` describes the fields."""

    workers: int | None = None
    executor: futures.Executor | None = None
    progress: bool | None = None
    checkpoint_seconds: float = CHECKPOINT_SECONDS

    def __post_init__(self) -> None:
        checks.number("checkpoint_seconds", self.checkpoint_seconds, 0, strict=True)
        checks.whole_number("workers", 1 if self.workers is None else self.workers)
        if hasattr(self.executor, "get_executor"):  # a Dask client
            object.__setattr__(self, "executor", self.executor.get_executor(pure=False))  # type: ignore[union-attr]
        if not (self.executor is None or callable(getattr(self.executor, "submit", None))):
            raise InputError(f"executor must be a concurrent.futures.Executor, not {self.executor}")

    def threads(self, setups: Sequence[Setup]) -> int:
        """For runs with these setups: as many as asked for, or as fit in memory if fewer."""
        wanted = min(int(self.workers or len(setups)), len(setups))
        if wanted == 1:
            return 1
        if self.workers is None:
            wanted = min(wanted, limits.usable_cores())
        each = bytes_for_a_thread(setups)
        if wanted * each <= memory.ALWAYS_FITS:
            return wanted
        return max(1, min(wanted, memory.available_bytes() // each))


def bytes_for_a_thread(setups: Sequence[Setup]) -> int:
    """A running learner, its last checkpoint, and those of the run that waits behind it."""
    return 3 * max(setup.blueprint.learner_bytes for setup in setups)


class Scheduler:
    """Hands runs to the workers a slice of time at a time, and stores what comes back."""

    def __init__(
        self, execution: Execution, folder: Folder | None, progress: Progress, keeps_going: bool
    ) -> None:
        self.execution, self.folder, self.progress = execution, folder, progress
        self.keeps_going = keeps_going
        self.is_local = execution.executor is None  # our own threads can report and be stopped
        self._cluster = Cluster.behind(execution.executor)
        self._stop = threading.Event()
        self._in_flight: dict[futures.Future[Checkpoint], Run] = {}
        self._unstored: dict[Run, Checkpoint] = {}
        self._waiting: collections.deque[Run] = collections.deque()

    def complete(self, runs: Sequence[Run]) -> None:
        """Bring every run to its end. On Ctrl-C or an error, store what has been played."""
        self._waiting.extend(runs)
        threads = self.execution.threads([run.setup for run in runs])
        pool = self.execution.executor or futures.ThreadPoolExecutor(threads, "abfsim")
        with self.progress.shown(), _interrupt_sets(self._stop):
            try:
                while (self._waiting or self._in_flight) and not self._stop.is_set():
                    most = self._most_in_flight(threads)
                    while self._waiting and len(self._in_flight) < most:
                        self._submit(pool, self._waiting.popleft())
                    self._collect()
                    self.progress.refresh()
                was_interrupted = self._stop.is_set()
            finally:
                self._wind_down()
                if self.is_local:
                    pool.shutdown(wait=False)
        for run, checkpoint in list(self._unstored.items()):
            self._store(run, checkpoint)
        if self.folder:  # what is still in use now raises, after all others were stored
            for run, checkpoint in self._unstored.items():
                run.store(self.folder, checkpoint)
        if was_interrupted:
            raise KeyboardInterrupt

    def _most_in_flight(self, threads: int) -> int:
        if self.is_local:
            return 2 * threads
        useful = self._cluster.most_tasks() if self._cluster else _MOST_REMOTE_TASKS
        return self.execution.workers or useful

    def _submit(self, pool: futures.Executor, run: Run) -> None:
        if run.latest is None and self.folder:
            try:
                run.resume(self.folder, self.progress)
            except InputError as error:
                self._fail(run, error)
                return
        if run.latest and run.latest.episodes == run.setup.episodes:
            return
        needs_slices = self.folder is not None or not self.is_local
        seconds = self.execution.checkpoint_seconds if needs_slices else math.inf
        watcher = self._watch if self.is_local else None
        setup = run.setup
        if self._cluster:
            self._cluster.require_connection()
            going_on = [*self._in_flight.values(), *itertools.islice(self._waiting, 1)]
            setup = self._cluster.stand_in(setup, {other.setup for other in going_on})
        task = pool.submit(advance_run, setup, run.seed, run.points, run.latest, seconds, watcher)
        self._in_flight[task] = run

    def _watch(self, episodes: int) -> bool:
        self.progress.add(episodes)
        return self._stop.is_set()

    def _collect(self) -> None:
        done, _ = futures.wait(self._in_flight, _POLL_SECONDS, futures.FIRST_COMPLETED)
        for future in done:
            run = self._in_flight.pop(future)
            try:
                checkpoint = future.result()
            except StateError as error:
                self._fail(run, damaged(run.source, error, REMEDY) if run.source else error)
            except (Exception, futures.CancelledError) as error:
                self._retry_or_fail(run, error)
            else:
                self._keep(run, checkpoint)

    def _retry_or_fail(self, run: Run, error: BaseException) -> None:
        run.cancellations += 1
        if not self._cluster:
            self._fail(run, error)
        elif self._cluster.was_restarted(error) and run.cancellations <= _MOST_CANCELLATIONS:
            self._waiting.appendleft(run)
        else:
            self._fail(run, self._cluster.explained(error))

    def _keep(self, run: Run, checkpoint: Checkpoint) -> None:
        if not self.is_local:
            self.progress.add(checkpoint.episodes - (run.latest.episodes if run.latest else 0))
        run.cancellations = 0
        self._store(run, checkpoint)
        if checkpoint.episodes == run.setup.episodes:
            run.latest = checkpoint.without_state()
        else:
            run.latest = checkpoint
            self._waiting.appendleft(run)

    def _store(self, run: Run, checkpoint: Checkpoint) -> None:
        """A reader that holds a checkpoint's file open delays that file, and stops no run."""
        self._unstored.pop(run, None)
        try:
            if self.folder:
                run.store(self.folder, checkpoint)
        except FileInUseError:
            self._unstored[run] = checkpoint
            self.progress.say(f"The file of {run.title} is in use. It will be written later.")

    def _fail(self, run: Run, error: BaseException) -> None:
        run.failure = error
        if not self.keeps_going:
            raise error
        self.progress.say(f"{run.title} failed: {error}")

    def _wind_down(self) -> None:
        self._stop.set()
        self.keeps_going = True
        self._in_flight = {f: run for f, run in self._in_flight.items() if not f.cancel()}
        # Our threads stop within a chunk, unless they wait on a compilation and so have no work.
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._in_flight and self.is_local:
            with contextlib.suppress(StorageError):  # the error that ended the loop is reported
                self._collect()
            if self.progress.is_compiling and time.monotonic() > deadline:
                break


@contextlib.contextmanager
def _interrupt_sets(stop: threading.Event) -> Iterator[None]:
    """Turn the first Ctrl-C into a request to stop, so that it cannot tear a checkpoint."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return

    def request_stop(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    signal.signal(signal.SIGINT, request_stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
