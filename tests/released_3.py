"""What the fixtures in data/format-3 were made from, in public names only.

The release of format 3 ran these cases. In the folder `unfinished` each run stopped about half way,
the held ones inside a block. `statistics.npz` has what that release made of each stored learner.
"""

from pathlib import Path

import numpy as np

import abfsim
from tests.released import features, from_file, linear, table, tiles
from tests.released_2 import ALL_PARTS, BONUS, branching, one_hot, river

FORMAT_3 = Path(__file__).parent / "data/format-3"
UNITS = np.array([100, 1, 0.01, 3])


def in_units():
    """Its features have very different sizes, so a learner in another basis would be far off."""
    base = branching()
    psi, theta = base.psi / UNITS[:, None], base.theta / UNITS
    return abfsim.LinearMDP(base.features * UNITS, psi, theta, name="in units")


def own_table():
    base = table()
    return abfsim.TabularMDP(base.transitions[0], base.rewards[0], 3, name="own")


def discounted():
    base = table()
    return abfsim.TabularMDP(base.transitions[0], 10 + base.rewards[0], 9, discount=0.7)


def phases():
    return abfsim.make_env("phases")


# The model, the algorithm, the episodes and the options of each run.
RUNS = {
    "scaled": (in_units, "re-lsvi", 12_000, {"diagnostics": True}),
    "scaled-repo": (in_units, "repo", 12_000, {}),
    "scaled-sampled": (in_units, "re-lsvi", 2000, {"evaluate": 0.5}),
    "scaled-given": (table, "re-lsvi", 2000, {"features": features(3, 2, 4) * UNITS}),
    "unscaled": (in_units, "re-lsvi:ridge_r=2", 2000, {}),
    "given-betas": (linear, "re-lsvi:beta_r=0.5,beta_p=1,hold=1", 10**5, {}),
    "theory": (linear, "re-lsvi:preset=theory", 500, {}),
    "flow": (in_units, "re-lsvi:hold=0.25", 10**9, {}),
    "flow-repo": (in_units, "repo:hold=1", 10**8, {}),
    "floors": (river, "re-lsvi:hold=0.25,segments=2", 10**12, {}),
    "own-table": (own_table, "re-lsvi", 2000, {}),
    "own-members": (from_file, "repo:ensemble_size=5", 2000, {}),
    "auto": (from_file, "re-lsvi", 10**6, {"diagnostics": True}),
    "auto-repo": (from_file, "repo", 10**5, {}),
    "auto-untied": (river, "repo-tabular:preset=auto,tied=false,hold=0", 2000, {}),
    "auto-linear": (in_units, "re-lsvi:preset=auto", 10**7, {}),
    "auto-repo-linear": (in_units, "repo:preset=auto", 10**4, {}),
    "changing": (phases, "re-lsvi:hold=1", 10**5, {}),
    "delay": (linear, "re-lsvi", 2000, {"delay": 30, "corrupted": 5}),
    "delay-held": (river, "repo:hold=1", 2000, {"delay": 30}),
    "discount": (discounted, "re-lsvi", 10**5, {}),
    "discount-practical": (discounted, "repo:preset=practical,tied=true", 2000, {}),
    "u-po": (phases, "u-po", 2000, {"delay": 3}),
    "lsvi-ucb": (in_units, "lsvi-ucb", 2000, {}),
    "rlsvi": (in_units, "rlsvi:hold=1", 10**5, {}),
    "pr-lsvi": (in_units, "pr-lsvi", 500, {}),
    "greedy": (in_units, "greedy", 500, {}),
    "psrl": (table, "psrl", 2000, {}),
    "ucbvi": (table, "ucbvi:hold=1", 10**5, {}),
    "ucbvi-ts": (table, "ucbvi-ts", 2000, {}),
    "variant": (in_units, ALL_PARTS, 2000, {}),
    "variant-held": (linear, f"{BONUS}:gain=2,hold=1", 20_000, {}),
}


def experiment(name, factor=1):
    build, algorithm, episodes, options = RUNS[name]
    return abfsim.Experiment(build(), algorithm, factor * episodes, label=name, **options)


def tuned_study(trials):
    return {
        "episodes": 200,
        "env": ["random-linear:states=5,dim=3,horizon=3", "deepsea:size=3"],
        "algo": ["re-lsvi", "repo:hold=1"],
        "tune": {"trials": trials, "seeds": 1},
    }


def mixed():
    return features(11, 3, 4) * UNITS


# Agents saved after so many episodes, and then in the middle of one more unless that is 0.
AGENTS = {
    "scaled": ("re-lsvi", mixed, {"reward_range": (-1, 2)}, 60),
    "scaled-held": ("repo:hold=1", mixed, {}, 60),
    "auto": ("re-lsvi:preset=auto", one_hot, {}, 60),
    "auto-repo": ("repo:preset=auto", one_hot, {}, 60),
    "auto-scaled": ("re-lsvi:preset=auto", mixed, {}, 60),
    "auto-function": ("repo:preset=auto", tiles, {"max_states": 3}, 60),
    "function": ("re-lsvi", tiles, {}, 60),
    "unused": ("re-lsvi:preset=auto", tiles, {}, 0),
    "variant": (ALL_PARTS, mixed, {}, 60),
}
