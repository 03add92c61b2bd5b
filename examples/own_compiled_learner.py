"""A learner of your own, compiled into the episode loop."""

from typing import NamedTuple

import numpy as np
from numba import njit

import abfsim


class Reinforce(NamedTuple):
    """Policy gradient on a table of logits, which needs nothing but the episode's total."""

    logits: np.ndarray  # [H, S, A]
    baseline: np.ndarray  # [1]


def reinforce(problem, rng):
    return Reinforce(np.zeros((problem.horizon, problem.states, problem.actions)), np.zeros(1))


@njit
def write_softmax(logits, out):
    for action in range(len(out)):
        out[action] = np.exp(logits[action] - logits.max())
    out /= out.sum()


@njit
def plan(state, initial_state, policy):
    for step in range(policy.shape[0]):
        for x in range(policy.shape[1]):
            write_softmax(state.logits[step, x], policy[step, x])


@njit
def observe(state, states, actions, total_reward):
    advantage = total_reward - state.baseline[0]
    state.baseline[0] += 0.05 * advantage
    probabilities = np.empty(state.logits.shape[2])
    for step, played in enumerate(actions):
        logits = state.logits[step, states[step]]
        write_softmax(logits, probabilities)
        for action in range(len(logits)):
            logits[action] += 0.1 * advantage * ((action == played) - probabilities[action])


if __name__ == "__main__":
    learner = abfsim.CompiledLearner(reinforce, plan, observe)
    print(abfsim.run(abfsim.make_env("random-tabular"), learner, episodes=100_000, seeds=2))
