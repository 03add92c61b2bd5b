"""A learner of your own in plain Python, with exact regret and a parameter to tune."""

import numpy as np

import abfsim
from abfsim import parts


class EpsilonGreedyPlans:
    """Treats each fixed action as the arm of a bandit, and ignores the states."""

    def __init__(self, problem, rng, epsilon=0.1):
        self.shape, self.rng, self.epsilon = (problem.horizon, problem.states), rng, epsilon
        self.plays, self.totals = np.zeros(problem.actions), np.zeros(problem.actions)

    def policy(self, initial_state):
        explores = self.rng.random() < self.epsilon or not self.plays.all()
        arm = (
            self.rng.integers(len(self.plays)) if explores else np.argmax(self.totals / self.plays)
        )
        return np.full(self.shape, arm)

    def observe(self, states, actions, total_reward):
        self.plays[actions[0]] += 1
        self.totals[actions[0]] += total_reward


@parts.algorithm("epsilon-greedy")
class EpsilonGreedy(parts.PythonAlgorithm):
    epsilon: float = parts.parameter(0.1, least=0, most=1, search=(0.001, 1))

    def new_learner(self, problem, rng):
        return EpsilonGreedyPlans(problem, rng, self.epsilon)


if __name__ == "__main__":
    env = abfsim.make_env("random-tabular")
    for algorithm in (EpsilonGreedy(epsilon=0.05), "re-lsvi"):
        print(abfsim.run(env, algorithm, episodes=5000, seeds=2))
