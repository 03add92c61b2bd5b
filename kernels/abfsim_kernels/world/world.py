"""The environment's side of an episode: the true model, its random stream and its rewards."""

import numpy as np

from ..arrays import Bits, Floats, full, integers, zeros
from ..exchange.episode import Episode
from ..exchange.learner import Learner
from ..exchange.policies import draw_action
from ..jit.compiling import kernel
from ..jit.parts import Part
from ..simd.copying import fill_array
from ..simd.streams import normal, search, uniform
from ..state import Listing, Stored
from .models import TrueModel

NOISE_KINDS = ("none", "bernoulli", "gaussian")
BERNOULLI, GAUSSIAN = NOISE_KINDS.index("bernoulli"), NOISE_KINDS.index("gaussian")
_NEVER = 2**62


class World(Part):
    """The true model with its random stream, which plays episodes. It is never handed to a learner.

    Attributes
    ----------
    start : array [1], x₁ of the coming episode
    rewards : array [H], of the last rollout, with their noise and in the user's units
    visits : array [H, S, A], of all rollouts so far
    """

    def __init__(
        self,
        model: TrueModel,
        initial: Floats,
        noise: str,
        noise_scale: float,
        seed: np.random.SeedSequence,
    ) -> None:
        self.model = model
        self.horizon, self.states, self.actions = model.horizon, model.states, model.actions
        self.noise, self.noise_scale = NOISE_KINDS.index(noise), noise_scale
        self.start_states = np.flatnonzero(initial)
        self.start_masses = initial[self.start_states]
        self.start_cumulative = np.cumsum(self.start_masses)
        words = seed.generate_state(5, np.uint64)
        self.stream = words[:4].copy()
        # The loop draws each later start at the end of the episode before it.
        first = np.searchsorted(self.start_cumulative[:-1], int(words[4]) / 2**64, side="right")
        self.start = self.start_states[[first]]
        self.rewards = zeros(model.horizon)
        self.visits = integers(self.horizon, self.states, self.actions)
        self.visits_by_pair = self.visits.reshape(self.horizon, self.states * self.actions)
        self.masses = zeros(2, model.scratch_size)  # scratch for exact evaluation
        # The episodes between which the rewards stay as they are.
        self.phase_start, self.phase_end = integers(1), full(_NEVER, 1)

    def stored(self) -> Listing:
        yield "stream", self.stream
        yield "start", Stored(self.start, least=0, most=self.states - 1)
        yield "visits", Stored(self.visits, least=0, most=2e15)

    def write_start_masses(self) -> None:
        """Make `masses` ready for an evaluation in the mean over the starts."""
        fill_array(self.masses, 0.0)
        for place in range(len(self.start_states)):
            self.masses[0, self.start_states[place]] = self.start_masses[place]

    def end_turn(self, episodes: int) -> None:
        """So many more episodes have been played."""
        self.draw_start()

    def draw_start(self) -> None:
        place = search(self.start_cumulative, 0, len(self.start_states), uniform(self.stream))
        self.start[0] = self.start_states[place]

    def roll_out(self, player: Learner, is_written: bool, episode: Episode) -> int:
        """Play from `start`, and return the last node in the tree of histories.

        Unless `is_written`, the player's policy is worked out only at the states that it meets.
        """
        state = history = node = episode.states[0] = self.start[0]
        for step in range(self.horizon):
            if not is_written:
                player.write_policy(range(step, step + 1), range(state, state + 1))
            action = draw_action(player.policy, step, state, history, self.stream)
            self.visits[step, state, action] += 1
            state, reward = self.model.draw_step(step, state, action, self.stream)
            self.rewards[step] = _add_noise(reward, self.noise, self.noise_scale, self.stream)
            episode.actions[step], episode.states[step + 1] = action, state
            episode.length[0] = step + 1
            node = history * self.actions + action
            history = node * self.states + state
            if state < 0:  # it has ended
                break
        return node


@kernel
def _add_noise(reward: float, noise: int, scale: float, stream: Bits) -> float:
    if noise == BERNOULLI:
        return 1.0 if uniform(stream) < reward else 0.0
    if noise == GAUSSIAN:
        return reward + scale * normal(stream)
    return reward
