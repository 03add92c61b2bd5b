"""The environment's side of an episode: the true model, its random stream and its rewards."""

from typing import Any, NamedTuple

from .arrays import Bits, Floats, Ints, stores
from .compiling import kernel, part
from .episode import ENDED, Episode
from .models import Model
from .policies import draw_action
from .streams import normal, search, uniform

NOISE_KINDS = ("none", "bernoulli", "gaussian")
_BERNOULLI, _GAUSSIAN = NOISE_KINDS.index("bernoulli"), NOISE_KINDS.index("gaussian")


@part
@stores("stream", "start")
class World(NamedTuple):
    """Never handed to a learner."""

    model: Model
    stream: Bits
    start: Ints  # x₁ of the coming episode [1]
    start_states: Ints  # those of positive probability
    start_cumulative: Floats
    states: int
    actions: int
    noise: int  # an index into NOISE_KINDS
    noise_scale: float
    reward_low: float  # a reward r reaches the learner as (r − low) / span
    reward_span: float
    rewards: Floats  # of the last rollout, in the user's units [H]
    masses: Floats  # scratch for exact evaluation

    def draw_start(self) -> None:
        place = search(self.start_cumulative, 0, len(self.start_states), uniform(self.stream))
        self.start[0] = self.start_states[place]

    def roll_out(self, player: Any, is_written: bool, episode: Episode) -> int:
        """Play from `start`, and return the last node in the tree of histories.

        Unless `is_written`, the player's policy is worked out only at the states that it meets.
        """
        state = history = node = episode.states[0] = self.start[0]
        for step in range(len(episode.actions)):
            if not is_written:
                player.write_policy(range(step, step + 1), range(state, state + 1))
            action = draw_action(player.policy, step, state, history, self.stream)
            state, reward = self.model.draw_step(step, state, action, self.stream)
            self.rewards[step] = _add_noise(reward, self.noise, self.noise_scale, self.stream)
            episode.actions[step], episode.states[step + 1] = action, state
            episode.length[0] = step + 1
            node = history * self.actions + action
            history = node * self.states + state
            if state == ENDED:
                break
        return node


@kernel
def _add_noise(reward: float, noise: int, scale: float, stream: Bits) -> float:
    if noise == _BERNOULLI:
        return 1.0 if uniform(stream) < reward else 0.0
    if noise == _GAUSSIAN:
        return reward + scale * normal(stream)
    return reward
