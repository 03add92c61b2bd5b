"""What a worker is asked to do: play one seed of an experiment for a while."""

import math

from abfsim_kernels.arrays import Ints

from ..storage.checkpoint import Checkpoint
from .held import HeldSimulation, PhasedSimulation, SteadySimulation
from .setup import Setup
from .simulation import Simulation, Watcher


def new_simulation(setup: Setup, seed: int, points: Ints) -> Simulation:
    if setup.steady_gap is not None:
        return (PhasedSimulation if setup.model.changes else SteadySimulation)(setup, seed, points)
    kind = HeldSimulation if setup.plays_blocks else Simulation
    return kind(setup, seed, points)


def advance_run(
    setup: Setup,
    seed: int,
    points: Ints,
    checkpoint: Checkpoint | None,
    seconds: float,
    watcher: Watcher | None,
) -> Checkpoint:
    """Play on from a checkpoint to the next. It reads no file, so workers need no shared disk."""
    simulation = new_simulation(setup, seed, points)
    if checkpoint:
        simulation.resume(checkpoint)
    if not setup.blueprint.is_built_in:  # it has no checkpoint to continue from
        seconds = math.inf
    simulation.advance(seconds, watcher)
    return simulation.checkpoint(with_state=seconds < math.inf)
