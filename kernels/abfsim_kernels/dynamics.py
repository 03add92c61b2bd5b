"""What learners do alike with either transition estimate."""

from .arrays import BLOCK, Floats
from .compiling import kernel
from .count_dynamics import CountDynamics
from .ensemble import Ensemble
from .episode import UNKNOWN, Episode
from .linear_dynamics import LinearDynamics
from .state_table import ENDED_SLOT

Dynamics = CountDynamics | LinearDynamics


@kernel
def learn_transitions(dynamics: Dynamics, episode: Episode) -> None:
    last_step = len(episode.actions) - 1
    for step in range(episode.length[0]):
        # Nothing follows the last step, so only tied steps have a use for where it led.
        is_needed = step < last_step or len(dynamics.log_det) == 1
        next_state = episode.states[step + 1] if is_needed else UNKNOWN
        dynamics.learn_transition(step, episode.states[step], episode.actions[step], next_state)


@kernel
def prepare_backup(
    dynamics: Dynamics,
    ensemble: Ensemble,
    step: int,
    start: int,
    estimate: Floats,
    ended_reward: float,
) -> None:
    """Set the weights of a step from the values of the next, and locate x₁ at the first."""
    remaining = len(ensemble.weights) - 1 - step
    for lane in range(ensemble.lanes):
        ensemble.values[ENDED_SLOT, lane] = remaining * ended_reward
    dynamics.fit_weights(step, estimate, ensemble)
    if step == 0:
        dynamics.table.start_slot[0] = dynamics.block_of(step, start) * BLOCK + start % BLOCK


@kernel
def copy_member(weights: Floats, member: int, out: Floats) -> None:
    """One member's weights [H, rows], made contiguous."""
    for step in range(len(out)):
        for row in range(out.shape[1]):
            out[step, row] = weights[step, row, member]
