"""Sums that are corrupted, or that reach the learner late."""

import numpy as np

from ..arrays import Ints, integers, zeros
from ..exchange.batch import Batch
from ..exchange.episode import Episode, ending
from ..exchange.learner import Learner
from ..jit.compiling import kernel
from ..state import Listing, Stored, require
from .feedback import Corruption, Feedback, Sums
from .world import World


class DisturbedSums(Feedback):
    """An episode and its `sums` are shown once `delay` more have been played.

    Those under way stand in a ring, which needs no more `room` than the run has episodes.
    """

    def __init__(
        self, sums: Sums, corruption: Corruption, delay: int, room: int, world: World
    ) -> None:
        self.sums, self.corruption, self.delay = sums, corruption, delay
        self.optimal_values, self.played = sums.optimal_values, integers(1)
        self.observation = self.new_observation()
        self.last_state, self.last_action = world.states - 1, world.actions - 1
        self.states, self.actions = integers(room, world.horizon + 1), integers(room, world.horizon)
        self.lengths, self.feedback = integers(room, 1), zeros(room, len(sums.observation.feedback))

    def new_observation(self) -> Episode | Batch:
        return self.sums.observation

    def play(self, world: World, learner: Learner, is_written: bool) -> None:
        """Play an episode, corrupt it if that is due, and swap it for the one that arrives now."""
        self.sums.play(world, learner, is_written)
        episode, starts = self.sums.observation, self.sums.segment_starts
        if self.played[0] < self.corruption.episodes:
            for segment in range(len(episode.feedback)):
                steps = min(starts[segment + 1], episode.length[0]) - starts[segment]
                episode.feedback[segment] = self.corruption.mirror(episode.feedback[segment], steps)
        if self.delay > 0:
            place = self.played[0] % self.delay
            _swap(episode.states, self.states[place])
            _swap(episode.actions, self.actions[place])
            _swap(episode.length, self.lengths[place])
            _swap(episode.feedback, self.feedback[place])
        self.played[0] += 1
        self.show()

    def show(self) -> None:
        """Make `observation` what has arrived."""

    def has_arrived(self) -> bool:
        return self.played[0] > self.delay

    def stored(self) -> Listing:
        yield "played", Stored(self.played, least=0, counts_episodes=True)
        used, least = slice(self.played[0]), ending(self.last_state)
        yield "states", Stored(self.states[used], least=least, most=self.last_state)
        yield "actions", Stored(self.actions[used], least=0, most=self.last_action)
        yield "lengths", Stored(self.lengths[used, 0], least=1, most=self.actions.shape[1])
        yield "sums", Stored(self.feedback[used], least=-1e308, most=1e308)

    def restored(self) -> None:
        is_played = np.arange(self.actions.shape[1]) < self.lengths
        require((self.states[:, :-1][is_played] >= 0).all(), "a delayed episode is invalid")


class DisturbedBatches(DisturbedSums):
    """For a learner that holds its plans. Delayed episodes come one by one, so each is a batch."""

    def new_observation(self) -> Batch:
        episode = self.sums.observation
        return Batch(1, episode.horizon, len(episode.feedback))

    def show(self) -> None:
        self.observation.set_episode(self.sums.observation)


@kernel
def _swap(left: Ints, right: Ints) -> None:
    for place in range(len(left)):
        left[place], right[place] = right[place], left[place]
