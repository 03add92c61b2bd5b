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
    """One of the four workloads, or another model of the regression gate."""
    if name in SIZES:
        return linear_env(*SIZES[name], seed)
    others = {
        "river": lambda: abfsim.make_env("riverswim", states=6, horizon=20),
        "gap": lambda: abfsim.make_env("gap", gap=1e-4),
        "two-cubes": lambda: abfsim.make_env("two-cubes", gap=1e-3),
        "table": lambda: abfsim.make_env("random-tabular", states=60, actions=5, horizon=15),
        "tree": lambda: abfsim.make_env("random-tabular", states=4, actions=3, horizon=4),
        "taxi": taxi_env,
        "ten phases": lambda: moving(workload_env("medium", seed), 10, 10**11),
        "agent": lambda: workload_env("small", seed),
    }
    return others[name]()


def moving(env, phases, length):
    """The model with new uniform rewards in each phase."""
    shape = env.theta.shape if hasattr(env, "theta") else (env.states, env.actions)
    return env.with_rewards(np.random.default_rng(0).uniform(size=(phases, *shape)), length)


def drive_agent(env, algorithm, episodes):
    """Show an agent random states, which costs it as much as real ones."""
    agent = abfsim.make_algorithm(algorithm).agent(env.features, env.horizon)
    for states in np.random.default_rng(0).integers(env.states, size=(episodes, env.horizon)):
        agent.observe(states, [agent.act(*met) for met in enumerate(states.tolist())], 1.0)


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
