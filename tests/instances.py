"""Small models that reach every path of the kernels."""

import dataclasses

import numpy as np

import abfsim
from abfsim.models.mdp import model_of


def linear(states=11, actions=3, dim=4, horizon=4, seed=0, **options):
    sizes = {"states": states, "actions": actions, "dim": dim, "horizon": horizon}
    return abfsim.make_env("random-linear", seed=seed, **sizes, **options)


def stationary_linear(horizon=4, **sizes):
    base = linear(seed=1, **sizes)
    return abfsim.LinearMDP(base.features, base.psi[0], base.theta[0], horizon)


def signed_linear():
    """Another basis gives features of both signs and large norm; rewards span about [-2, 3]."""
    base, rng = linear(seed=2), np.random.default_rng(2)
    basis = 3 * rng.standard_normal((base.dim, base.dim))
    inverse = np.linalg.inv(basis)
    return abfsim.LinearMDP(
        base.features @ basis,
        inverse @ base.psi,
        (5 * base.theta - 2) @ inverse.T,
        initial=rng.dirichlet(np.ones(base.states)),
        noise="gaussian",
    )


def tabular(states=5, actions=3, horizon=4, seed=0, **options):
    sizes = {"states": states, "actions": actions, "horizon": horizon}
    return abfsim.make_env("random-tabular", seed=seed, **sizes, **options)


class Table:
    """The parts of a Gymnasium toy-text environment that abfsim reads."""

    def __init__(self, table, start):
        self.P, self.initial_state_distrib = table, start


def ending(horizon=4, states=4):
    """Episodes can end, rewards are negative and depend on the outcome, and actions are missing."""
    return abfsim.from_gymnasium(Table(*ending_table(states)), horizon)


def ending_table(states=4):
    rng = np.random.default_rng(3)
    table = {
        state: {
            action: [
                (probability, rng.integers(states), rng.uniform(-3, 1), rng.random() < 0.25)
                for probability in rng.dirichlet(np.ones(3))
            ]
            for action in range(3)
            if (state, action) not in ((0, 0), (2, 1))
        }
        for state in range(states)
    }
    return table, rng.dirichlet(np.ones(states))


def as_linear(env):
    """A tabular model that cannot end, on the linear path."""
    psi = env.transitions.reshape(env.horizon, env.dim, env.states)
    return abfsim.LinearMDP(
        env.features, psi, env.rewards.reshape(env.horizon, -1), noise=env.noise
    )


def fingerprint(env):
    return model_of(env).fingerprint


def dense(env):
    """Transitions [H, S, A, S] and mean rewards [H, S, A]."""
    if isinstance(env, abfsim.TabularMDP):
        return env.transitions, env.rewards
    transitions = np.einsum("sad,hdt->hsat", env.features, env.psi)
    return transitions, np.einsum("sad,hd->hsa", env.features, env.theta)


def without_floors(algorithm, **others):
    """The settings with fixed β's, and `practical` if they name no preset. `auto` is left alone."""
    settings = abfsim.make_algorithm(algorithm) if isinstance(algorithm, str) else algorithm
    if (preset := getattr(settings, "preset", None)) == "auto":
        return settings
    changes = {"preset": preset or "practical", "noise_factor": 0, "spread_factor": 0} | others
    return dataclasses.replace(
        settings, **{k: v for k, v in changes.items() if hasattr(settings, k)}
    )
