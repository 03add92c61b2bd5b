"""Progress on standard error: a bar in a terminal, and occasional lines elsewhere."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from numba.core import event

_SECONDS_BETWEEN_LINES = 15.0


def _has_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()  # pythonw has no standard error


def is_wanted(progress: bool | None) -> bool:
    is_watched = _has_terminal() or "ipykernel" in sys.modules
    return is_watched if progress is None else progress


def say(message: str | None, progress: bool | None) -> None:
    if message and sys.stderr and is_wanted(progress):
        print(message, file=sys.stderr, flush=True)


class Progress(event.Listener):
    """Workers count episodes into it, and Numba tells it when a compilation is under way."""

    _has_said_compiling = False  # in this process, since a search makes many short runs

    def __init__(self, total: int, progress: bool | None) -> None:
        self._total, self._is_shown = total, is_wanted(progress)
        self._done = self._compilations = 0
        self._lock = threading.Lock()
        self._bar: Any = None
        self._last_line = time.monotonic()

    @property
    def is_compiling(self) -> bool:
        return self._compilations > 0

    def on_start(self, _: object) -> None:
        self._compilations += 1

    def on_end(self, _: object) -> None:
        self._compilations -= 1

    def add(self, episodes: int) -> None:
        with self._lock:
            self._done += episodes

    def say(self, message: str) -> None:
        say(message, self._is_shown)

    def refresh(self) -> None:
        if self._bar is not None:
            activity = "Compiling (once)" if self.is_compiling else "Running"
            self._bar.update(self._bar.task_ids[0], completed=self._done, description=activity)
            self._bar.refresh()
        elif self._is_shown and self.is_compiling and not self._has_said_compiling:
            Progress._has_said_compiling = True
            self.say("Compiling. Later runs reuse this work.")
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            played = f"{self._done / self._total:.0%} of {self._total:,} episodes"
            self.say("Still compiling." if self.is_compiling and not self._done else played)

    @contextlib.contextmanager
    def shown(self) -> Iterator["Progress"]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(event.install_listener("numba:run_pass", self))
            if self._is_shown and _has_terminal():  # in a notebook a bar needs ipywidgets
                import rich.console
                import rich.progress

                console = rich.console.Console(stderr=True)
                self._bar = rich.progress.Progress(
                    console=console, transient=True, auto_refresh=False, redirect_stdout=False
                )
                self._bar.add_task("Starting", total=self._total)
                stack.enter_context(self._bar)
            yield self
