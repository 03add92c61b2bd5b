"""The ensemble mechanism around a building block of your own."""

import numpy as np

import abfsim


class PerturbedModel:
    """Plans in the empirical model of a stationary table, with randomly perturbed rewards."""

    def __init__(self, problem):
        self.horizon, self.shape = problem.horizon, (problem.states, problem.actions)
        self.arrivals = np.zeros((*self.shape, problem.states))
        self.gram, self.moments = np.eye(problem.dim), np.zeros(problem.dim)
        self.refit()

    def refit(self):
        covariance = np.linalg.inv(self.gram)
        self.estimate, self.root = covariance @ self.moments, np.linalg.cholesky(covariance)
        self.transitions = self.arrivals / np.maximum(self.arrivals.sum(axis=2, keepdims=True), 1)

    def draw(self, rng):
        return rng.standard_normal(len(self.moments))

    def plan(self, noise, initial_state):
        rewards = (self.estimate + self.root @ noise).reshape(self.shape)
        actions, values = np.zeros((self.horizon, self.shape[0]), int), np.zeros(self.shape[0])
        for step in reversed(range(self.horizon)):
            q = rewards + self.transitions @ values
            actions[step], values = q.argmax(axis=1), q.max(axis=1)
        return actions, values[initial_state]

    def observe(self, states, actions, total_reward):
        visits = np.zeros(self.shape)
        np.add.at(visits, (states[:-1], actions), 1)
        np.add.at(self.arrivals, (states[:-1], actions, states[1:]), 1)
        self.gram += np.outer(visits, visits)
        self.moments += visits.ravel() * total_reward
        self.refit()


if __name__ == "__main__":
    env = abfsim.make_env("random-tabular")
    for wrapper in (abfsim.Argmax, abfsim.Hedge):
        print(abfsim.run(env, wrapper(PerturbedModel, ensemble_size=8), episodes=2000))
