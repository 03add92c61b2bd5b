"""One episode's worth of each kernel, repeated in compiled code so that no call is timed."""

from numba import njit

from abfsim_kernels.simd.lanes import fma
from abfsim_kernels.simd.layout import padded
from abfsim_kernels.simd.matrices import OUT_UPPER, TRANSPOSED, multiply
from abfsim_kernels.simd.memory import load_tile, store
from abfsim_kernels.simd.tiles import DOUBLE_PACK_TILE

_compiled = njit(_nrt=False, error_model="numpy")


@_compiled
def normals(world, feedback, learner, repeats):
    for _ in range(repeats):
        learner.ensemble.draw_normals(len(learner.rewards.order))


@_compiled
def noise(world, feedback, learner, repeats):
    for _ in range(repeats):
        learner.noise.draw(learner.rewards, learner.dynamics, learner.ensemble)


@_compiled
def weights(world, feedback, learner, repeats):
    for _ in range(repeats):
        for step in range(world.horizon):
            estimate, out = learner.rewards.estimate, learner.weights.array
            learner.dynamics.fit_weights(step, estimate, learner.ensemble, out)


@_compiled
def backups(world, feedback, learner, repeats):
    for _ in range(repeats):
        for step in range(1, world.horizon):
            learner.sweep.back_up(step, 0)


@_compiled
def policy(world, feedback, learner, repeats):
    for _ in range(repeats):
        learner.write_policy(range(world.horizon), range(world.states))


@_compiled
def evaluation(world, feedback, learner, repeats):
    total = 0.0
    for _ in range(repeats):
        total += feedback.worth(world, learner.policy)
    return total


@_compiled
def stepping(world, feedback, learner, repeats):
    for _ in range(repeats):
        feedback.play(world, learner, True)


@_compiled
def reward_update(world, feedback, learner, repeats):
    for _ in range(repeats):
        learner.rewards.learn_rewards(learner.dynamics, feedback.observation)


@_compiled
def transition_updates(world, feedback, learner, repeats):
    for _ in range(repeats):
        learner.dynamics.learn_transitions(feedback.observation)


@_compiled
def gram_updates(pending, repeats):
    """A held learner's full panel of rows."""
    panel, size = pending.panel[0], range(padded(pending.covariance.size))
    for _ in range(repeats):
        extent, form = (size, size, pending.capacity), TRANSPOSED + OUT_UPPER
        multiply(pending.raw_gram[0], 1.0, panel, panel, extent, form)


_SHARED = (backups, weights, policy, evaluation, stepping, reward_update, transition_updates)
BY_ALGORITHM = {
    "re-lsvi": (normals, noise, *_SHARED),
    "repo": _SHARED,
}


def repeat(kernel, product, repeats):
    simulation = product.simulation
    return kernel(simulation.world, simulation.feedback, simulation.learner, repeats)


@_compiled
def multiply_adds(registers, repeats):
    """Nothing but independent fused multiply-adds, one for each of `registers` [8, 16] a time."""
    tile = load_tile(DOUBLE_PACK_TILE, registers, (0, 0))
    for _ in range(repeats):
        tile = fma(tile, 0.5, 1.0)
    store(registers, (0, 0), tile)
