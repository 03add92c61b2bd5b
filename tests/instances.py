"""Small models that reach every path of the kernels."""

import dataclasses

import numpy as np

import abfsim
from abfsim.learners.defaults import Resolver
from abfsim.models.mdp import model_of
from abfsim.running.experiment import setup_of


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


def random_basis(rng, dim, redundant=0):
    """[d, d + redundant] for simplex features: a condition up to 1e6, and offsets up to 1e3."""
    left, right = (np.linalg.qr(rng.standard_normal((dim, dim)))[0] for _ in range(2))
    basis = left * np.geomspace(1, 10 ** -rng.uniform(0, 6), dim) @ right
    if rng.random() < 0.5:  # as in (1, 1000 + x), since simplex features sum to 1
        basis = left + 10 ** rng.uniform(0, 3) * rng.standard_normal(dim)
    return np.hstack([basis, basis @ rng.standard_normal((dim, redundant))])


def in_basis(env, basis, **options):
    inverse = np.linalg.pinv(basis)
    psi, theta = inverse @ env.psi, env.theta @ inverse.T
    return abfsim.LinearMDP(env.features @ basis, psi, theta, **options)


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


def with_fixed_betas(env, algorithm, features=None, **others):
    """The settings with the changelog's fixed constants in place of those that were left out.

    They are `practical` if they name no preset. `auto` and `theory` are left alone.
    """
    settings = abfsim.make_algorithm(algorithm) if isinstance(algorithm, str) else algorithm
    if getattr(settings, "preset", "") is None:
        settings = dataclasses.replace(settings, preset="practical")
    if getattr(settings, "preset", "practical") != "practical":
        return settings
    blueprint = setup_of(abfsim.Experiment(env, settings, 1, features=features)).blueprint
    bound, dim = blueprint.known.total_bound, blueprint.known.dim
    repo = {"beta_r": bound**0.5 / 2, "beta_p": bound / 10, "ridge_p": 1.0}
    relsvi = {"beta_r": bound**0.5 / 4, "beta_p": bound / 4, "ridge_p": 0.05 / dim}
    fixed = {
        **dict.fromkeys(("re-lsvi", "greedy", "lsvi-ucb", "ucbvi"), relsvi),
        **dict.fromkeys(("repo", "repo-tabular"), repo),
        "ucbvi-ts": repo | {"beta_p": bound / 4 * (not blueprint.parameters.known_model)},
        "rlsvi": {"beta_r": bound / 4, "ridge_p": 0.05},
        "psrl": {"beta_r": 0.5},
    }.get(Resolver(settings).learner or settings.name, {})
    fixed |= {"ridge_r": float(env.horizon)} if fixed else {}
    fixed |= {"clip_factor": 0, "growth": bool(blueprint.parameters.hold)}
    fixed |= {"scaled_features": blueprint.parameters.scaled_features}
    changes = {name: value for name, value in fixed.items() if getattr(settings, name, 0) is None}
    changes |= {name: value for name, value in others.items() if hasattr(settings, name)}
    return dataclasses.replace(settings, **changes)
