"""The four workloads, and the product as something that a benchmark can advance."""

import time

import numpy as np

import abfsim

SIZES = {"small": (20, 4, 5, 5), "medium": (50, 4, 8, 10), "large": (500, 10, 16, 20)}
WORKLOADS = ("small", "medium", "river", "large")
MEMBERS = 27
NO_END = 10**9


def linear_env(states, actions, dim, horizon, seed=0):
    sizes = {"states": states, "actions": actions, "dim": dim, "horizon": horizon}
    return abfsim.make_env("random-linear", seed=seed, **sizes)


def workload_env(name, seed=0):
    if name == "river":
        return abfsim.make_env("riverswim", states=6, horizon=20)
    return linear_env(*SIZES[name], seed)


def taxi_env():
    import gymnasium

    return abfsim.from_gymnasium(max(name for name in gymnasium.registry if "Taxi" in name), 30)


def linear_factors(env):
    """What the peers take: features, ψ and θ."""
    if isinstance(env, abfsim.LinearMDP):
        return tuple(np.array(factor) for factor in (env.features, env.psi, env.theta))
    psi = env.transitions.reshape(env.horizon, env.dim, env.states)
    return env.features, np.array(psi), np.array(env.rewards.reshape(env.horizon, env.dim))


class Product:
    """One seed of abfsim, with the peers' `advance`."""

    def __init__(self, env, algorithm, seed=0, episodes=NO_END, **options):
        # `compare` imports this module beside older versions, which have only the public names.
        from abfsim.running.experiment import setup_of
        from abfsim.running.tasks import new_simulation

        experiment = abfsim.Experiment(env, algorithm, episodes, **options)
        self.parameters = experiment.parameters
        self.simulation = new_simulation(setup_of(experiment), seed, np.array([episodes]))
        self.simulation.compile()

    def advance(self, episodes):
        for first in range(0, episodes, 2**15):
            self.simulation.play(min(2**15, episodes - first), keeps_policy=False)


def seconds(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began
