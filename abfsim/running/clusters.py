"""What a Dask cluster needs beyond any other executor."""

import contextlib
import math
import pickle
import sys
import time
import warnings
from collections.abc import Collection
from concurrent.futures import CancelledError, Executor
from typing import Any

from ..algorithms.declaring import Declared
from .progress import say
from .setup import Setup

_SECONDS_BETWEEN_COUNTS = 2.0
_SECONDS_BETWEEN_REMINDERS = 60.0
_FEWEST_TASKS = 8  # a cluster that adapts must see some work waiting


class Cluster:
    """A Dask client, with the setups that its workers have been sent."""

    def __init__(self, client: Any) -> None:
        self._client, self._address = client, getattr(client.scheduler, "address", "its address")
        self._sent: dict[Setup, Any] = {}
        self._threads, self._counted, self._reminded = 0, -math.inf, -math.inf

    @classmethod
    def behind(cls, executor: Executor | None) -> "Cluster | None":
        # Dask's executor has no public way back to its client.
        client = getattr(executor, "_client", None)
        return cls(client) if hasattr(client, "nthreads") else None

    def most_tasks(self) -> int:
        """Enough to keep every thread busy. Each one holds a checkpoint in the scheduler."""
        self.require_connection()
        now = time.monotonic()
        if now - self._counted > _SECONDS_BETWEEN_COUNTS:
            # One request can fail while the scheduler lives on, so the client's status decides.
            with contextlib.suppress(OSError):
                self._threads, self._counted = sum(self._client.nthreads().values()), now
        if not self._threads and now - self._reminded > _SECONDS_BETWEEN_REMINDERS:
            self._reminded = now
            say(f"Waiting for workers to join {self._address}.", progress=True)
        return max(2 * self._threads, _FEWEST_TASKS)

    def stand_in(self, setup: Setup, in_use: Collection[Setup]) -> Any:
        """What tasks carry in place of a setup, which is sent once.

        It is a task's result and not scattered data, so that it outlives the workers that hold it.
        """
        self._sent = {
            key: sent for key, sent in self._sent.items() if key in in_use or key is setup
        }
        if setup not in self._sent or self._sent[setup].cancelled():
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._sent[setup] = self._client.submit(pickle.loads, _packed(setup), pure=False)
        return self._sent[setup]

    def require_connection(self) -> None:
        if self._client.status != "running":
            raise ConnectionError(
                f"lost the Dask scheduler at {self._address}. With a results folder, the same "
                "command continues from the last checkpoints"
            )

    def was_restarted(self, error: BaseException) -> bool:
        """Whether a task is gone and the scheduler still there, as after `client.restart()`."""
        self.require_connection()
        return isinstance(error, CancelledError)

    def explained(self, error: BaseException) -> BaseException:
        """A task's error, in words for the user."""
        from distributed import KilledWorker

        if isinstance(error, CancelledError):
            return ConnectionError("the Dask cluster cancelled this run each time that it was sent")
        if isinstance(error, KilledWorker):
            return ConnectionError(
                "each Dask worker that took this run died, perhaps out of memory"
            )
        return error


def _packed(setup: Setup) -> bytes:
    """A setup's pickle, with the module of a user's algorithm, which workers then need not have."""
    import cloudpickle

    algorithm = setup.blueprint.algorithm
    module = sys.modules.get(type(algorithm).__module__)
    if module is None or not isinstance(algorithm, Declared):
        return cloudpickle.dumps(setup)
    cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(setup)
    finally:
        cloudpickle.unregister_pickle_by_value(module)
