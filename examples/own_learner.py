"""A learner of your own in plain Python, with exact regret."""

import numpy as np

import abfsim


class EpsilonGreedyPlans:
    """Treats each fixed action as the arm of a bandit, and ignores the states."""

    def __init__(self, problem, rng):
        self.shape, self.rng = (problem.horizon, problem.states), rng
        self.plays, self.totals = np.zeros(problem.actions), np.zeros(problem.actions)

    def policy(self, initial_state):
        explores = self.rng.random() < 0.1 or not self.plays.all()
        arm = (
            self.rng.integers(len(self.plays)) if explores else np.argmax(self.totals / self.plays)
        )
        return np.full(self.shape, arm)

    def observe(self, states, actions, total_reward):
        self.plays[actions[0]] += 1
        self.totals[actions[0]] += total_reward


if __name__ == "__main__":
    env = abfsim.make_env("random-tabular")
    for algorithm in (abfsim.PythonLearner(EpsilonGreedyPlans), "re-lsvi"):
        print(abfsim.run(env, algorithm, episodes=5000, seeds=2))
