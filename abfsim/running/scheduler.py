"""Handing runs to workers in slices of time, and storing what comes back."""

import collections
import concurrent.futures as futures
import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from abfsim_kernels.state import StateError

from ..errors import InputError, StorageError
from ..storage.checkpoint import REMEDY, Checkpoint
from ..storage.folder import Folder
from ..storage.records import damaged
from .progress import Progress
from .resuming import Run
from .simulation import advance_run

_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 0.5


@dataclass
class Scheduler:
    executor: futures.Executor
    is_local: bool  # whether workers are our own threads, which can report and be stopped
    most_in_flight: int
    slice_seconds: float
    folder: Folder | None
    progress: Progress
    keeps_going: bool
    _stop: threading.Event = field(default_factory=threading.Event)
    _in_flight: dict[futures.Future[Checkpoint], Run] = field(default_factory=dict)
    _waiting: collections.deque[Run] = field(default_factory=collections.deque)

    def complete(self, runs: Sequence[Run]) -> None:
        """Bring every run to its end. On Ctrl-C or an error, store what has been played."""
        self._waiting.extend(runs)
        with _interrupt_sets(self._stop):
            try:
                while (self._waiting or self._in_flight) and not self._stop.is_set():
                    while self._waiting and len(self._in_flight) < self.most_in_flight:
                        self._submit(self._waiting.popleft())
                    self._collect()
                    self.progress.refresh()
                was_interrupted = self._stop.is_set()
            finally:
                self._wind_down()
        if was_interrupted:
            raise KeyboardInterrupt

    def _submit(self, run: Run) -> None:
        if run.latest is None and self.folder:
            try:
                run.resume(self.folder, self.progress)
            except InputError as error:
                return self._fail(run, error)
        if run.latest and run.latest.episodes == run.setup.episodes:
            return None
        needs_slices = self.folder is not None or not self.is_local
        future = self.executor.submit(
            advance_run,
            run.setup,
            run.seed,
            run.points,
            run.latest,
            self.slice_seconds if needs_slices else math.inf,
            self._watch if self.is_local else None,
        )
        self._in_flight[future] = run
        return None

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
                self._fail(run, error)
            else:
                self._keep(run, checkpoint)

    def _keep(self, run: Run, checkpoint: Checkpoint) -> None:
        if not self.is_local:
            self.progress.add(checkpoint.episodes - (run.latest.episodes if run.latest else 0))
        if self.folder:
            run.store(self.folder, checkpoint)
        if checkpoint.episodes == run.setup.episodes:
            run.latest = checkpoint.without_state()
        else:
            run.latest = checkpoint
            self._waiting.appendleft(run)

    def _fail(self, run: Run, error: Exception) -> None:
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
