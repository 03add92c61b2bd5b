"""One episode's worth of each kernel, repeated in compiled code so that no call is timed."""

from numba import njit

from abfsim_kernels.backups import greedy_backup, softmax_backup

_compiled = njit(_nrt=False, error_model="numpy")


@_compiled
def normals(world, feedback, learner, repeats):
    for _ in range(repeats):
        learner.ensemble.draw_normals(len(learner.rewards.order))


@_compiled
def noise(world, feedback, learner, repeats):
    for _ in range(repeats):
        learner.rewards.draw_noise(learner.ensemble, learner.beta_r)


@_compiled
def weights(world, feedback, learner, repeats):
    for _ in range(repeats):
        for step in range(len(world.rewards)):
            learner.dynamics.fit_weights(step, learner.rewards.estimate, learner.ensemble)


@_compiled
def greedy_backups(world, feedback, learner, repeats):
    for _ in range(repeats):
        for step in range(1, len(world.rewards)):
            greedy_backup(learner.dynamics, learner.ensemble, step, learner.beta_p, -1e3, 1e3)


@_compiled
def softmax_backups(world, feedback, learner, repeats):
    for _ in range(repeats):
        for step in range(1, len(world.rewards)):
            summed, eta = learner.epoch.summed_weights[step], learner.eta_policy
            softmax_backup(learner.dynamics, learner.ensemble, step, summed, eta, learner.logits)


@_compiled
def policy(world, feedback, learner, repeats):
    for _ in range(repeats):
        learner.write_policy(range(len(world.rewards)), range(world.states))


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


_SHARED = (weights, policy, evaluation, stepping, reward_update, transition_updates)
BY_ALGORITHM = {
    "re-lsvi": (normals, noise, greedy_backups, *_SHARED),
    "repo": (softmax_backups, *_SHARED),
}


def repeat(kernel, product, repeats):
    simulation = product.simulation
    return kernel(simulation.world, simulation.feedback, simulation.learner, repeats)
