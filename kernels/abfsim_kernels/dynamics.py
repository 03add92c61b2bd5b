"""What learners do alike with either transition estimate."""

from .arrays import BLOCK, Floats
from .compiling import kernel
from .count_dynamics import CountDynamics
from .ensemble import Ensemble
from .linear_dynamics import LinearDynamics
from .state_table import ENDED_SLOT

Dynamics = CountDynamics | LinearDynamics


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
