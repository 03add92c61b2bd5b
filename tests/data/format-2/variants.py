"""The variants whose runs and agents are stored beside this file. An edit makes them others."""

import math

import numpy as np

from abfsim import parts


class Signs(parts.Noise):
    def __init__(self, beta):
        self.beta, self.draws = beta, np.zeros(1, np.int64)

    def draw(self, zeta):
        self.draws[0] += 1
        zeta.set_reward_noise(self.beta)
        for member in range(zeta.members):
            sign = 1 if zeta.random.uniform() < 0.5 else -1
            zeta.values[0, self.draws[0] % zeta.dim, member] += sign / self.draws[0]


class SecondOpinion(parts.Selector):
    def choose(self, values, summed_values, random):
        return values.argmax() if random.uniform() < 0.9 else summed_values.argmax()


class Tenths(parts.EpochRule):
    def is_over(self, epoch):
        return epoch.age >= 2 + epoch.start // 10


class Trust(parts.Contraction):
    def of(self, step, width):
        return math.exp(-width * width)


class Squared(parts.Bonus):
    is_rising = True

    def __init__(self, beta):
        self.beta = beta

    def of(self, step, width):
        return self.beta * width * (1 + width)


@parts.algorithm("stored-repo")
class StoredREPO(parts.VariantOfREPO):
    def new_noise(self, problem):
        return Signs(self.beta_r)

    def new_selector(self, problem):
        return SecondOpinion()

    def new_epoch_rule(self, problem):
        return Tenths()

    def new_contraction(self, problem):
        return Trust()


@parts.algorithm("stored-bonus")
class StoredBonus(parts.VariantOfRELSVI):
    gain: float = parts.parameter(1.0, least=0, search=(0.1, 10))

    def new_bonus(self, problem):
        return Squared(self.gain * self.beta_p)


class Coin:
    def __init__(self, problem, rng, bias):
        self.shape, self.rng, self.bias = (problem.horizon, problem.states), rng, bias

    def policy(self, initial_state):
        return (self.rng.random(self.shape) < self.bias).astype(int)

    def observe(self, states, actions, total_reward):
        pass


@parts.algorithm("stored-coin")
class StoredCoin(parts.PythonAlgorithm):
    bias: float = 0.5

    def new_learner(self, problem, rng):
        return Coin(problem, rng, self.bias)
