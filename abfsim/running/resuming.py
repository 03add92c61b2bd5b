"""One seed of one experiment, and its checkpoints in the results folder."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from abfsim_kernels.arrays import Ints
from abfsim_kernels.state import require

from ..storage.checkpoint import REMEDY, Checkpoint
from ..storage.folder import Folder
from ..storage.migration import upgraded_state
from ..storage.records import FORMAT, reading
from .progress import Progress
from .setup import Setup


@dataclass(eq=False)
class Run:
    """One seed of one experiment, with the checkpoint that it has come to."""

    setup: Setup
    seed: int
    points: Ints
    title: str
    name: str = ""  # of its experiment in the folder
    latest: Checkpoint | None = None
    source: Path | None = None  # the file from which it was resumed
    stored_episodes: int = 0  # a checkpoint is replaced only by one that has come as far
    cancellations: int = 0  # by a cluster, since its last checkpoint
    failure: BaseException | None = None

    def resume(self, folder: Folder, progress: Progress) -> None:
        """Set `latest` to the stored checkpoint from which it can go on, if there is one."""
        path = folder.run_path(self.name, self.seed)
        stored = folder.checkpoint(self.name, self.seed)
        self.stored_episodes = stored.episodes if stored else 0
        if stored and not stored.covers(self.points):
            progress.say(f"{self.title} is replayed: it lacks a point that is now asked for.")
            self.points = np.union1d(self.points, stored.points)
            path = folder.replay_path(self.name, self.seed)
            stored = folder.checkpoint(self.name, self.seed, path)
        if stored is None or not stored.covers(self.points):
            return
        if stored.episodes < self.setup.episodes and not self.setup.blueprint.is_built_in:
            progress.say(f"{self.title} starts again: its learner has no checkpoint.")
            return
        with reading(path, REMEDY):
            require(stored.episodes <= self.setup.episodes, "it has more episodes than its folder")
            if stored.episodes < self.setup.episodes:
                stored = Checkpoint.read(path, self.seed, folder.experiments[self.name], True)
            if stored.state and stored.version < FORMAT:
                blueprint, model = self.setup.blueprint, self.setup.model
                state = upgraded_state(
                    stored.state, stored.version, blueprint, stored.episodes, model
                )
                stored = replace(stored, state=state, version=FORMAT)
        self.latest, self.source = stored, path
        progress.add(stored.episodes)

    def store(self, folder: Folder, checkpoint: Checkpoint) -> None:
        replay = folder.replay_path(self.name, self.seed)
        if checkpoint.episodes < self.stored_episodes:
            checkpoint.write(replay, self.seed)
        else:
            checkpoint.write(folder.run_path(self.name, self.seed), self.seed)
            replay.unlink(missing_ok=True)
