"""What the fixtures in data/format-1 were made from, in public names only.

The release of format 1 ran these cases. Each folder holds STORED episodes, and `continued.npz`
has what that release played from there on.
"""

from pathlib import Path

import numpy as np

import abfsim

FORMAT_1 = Path(__file__).parent / "data/format-1"
STORED, CONTINUED, CURVE_EPISODES = 100, 200, 1500


def linear(states=11):
    return abfsim.make_env("random-linear", states=states, actions=3, dim=4, horizon=3)


def table():
    return abfsim.make_env("random-tabular", states=3, actions=2, horizon=3)


def from_file():
    """Episodes can end, rewards leave [0, 1], and one state lacks an action."""
    return abfsim.load_env(FORMAT_1 / "ferry.csv", 3)


def lake():
    return abfsim.from_gymnasium("FrozenLake-v1", 7)


def features(states, actions, dim=3):
    """Signed, and with a constant among them."""
    waves = np.cos(np.arange(states * actions * dim) ** 2).reshape(states, actions, dim)
    waves[:, :, 0] = 1.0
    return waves.round(3)


class Alternating:
    def __init__(self, problem, rng):
        self.shape, self.rng = (problem.horizon, problem.states), rng

    def policy(self, initial_state):
        return self.rng.integers(2, size=self.shape)

    def observe(self, states, actions, total_reward):
        pass


WARMED = "repo:warmup=30,known_threshold=0.3"

# For each folder, its experiments: the model, the algorithm and the options of the run.
FOLDERS = {
    "sampled": [
        (lambda: linear(40), "re-lsvi", {"evaluate": 0.3}),
        (lambda: linear(40), WARMED, {"evaluate": 0.3}),
        (table, "re-lsvi:ensemble_size=3", {"evaluate": 0.5}),
    ],
    "diagnostics": [
        (linear, "re-lsvi:beta_r=0.2", {"diagnostics": True, "label": "mine", "seeds": 2}),
        (linear, "repo:warmup=150", {"diagnostics": True}),
        (linear, "repo:selector=argmax", {"diagnostics": True}),
        (linear, "lsvi-ucb", {"diagnostics": True}),
        (table, "re-lsvi:segments=3", {"diagnostics": True}),
        (table, WARMED, {"diagnostics": True}),
        (table, "pr-lsvi", {"diagnostics": True}),
    ],
    "features": [
        (from_file, "re-lsvi:tied=true", {"features": features(3, 2)}),
        (linear, "repo:segments=2", {"features": features(11, 3)}),
        (lambda: abfsim.make_env("block", states=12, size=3, horizon=3), "greedy", {}),
    ],
    "file": [
        (from_file, "re-lsvi", {"seeds": 2}),
        (from_file, "ucbvi-ts:known_model=true", {}),
        (from_file, "label-ts", {}),
        (from_file, "label-ucbvi:tied=true", {}),
        (from_file, "psrl:tied=true", {}),
        (from_file, "rlsvi", {"record": [7, 50]}),
    ],
    "gymnasium": [
        (lake, "re-lsvi:tied=true", {}),
        (lambda: abfsim.make_env("gym", id="FrozenLake-v1", horizon=8), "ucbvi:tied=true", {}),
    ],
    "own": [(table, abfsim.PythonLearner(Alternating), {"seeds": 2})],
}


def experiments(folder, episodes):
    return [
        abfsim.Experiment(build(), algorithm, episodes, **options)
        for build, algorithm, options in FOLDERS[folder]
    ]


def tune(out, trials):
    return abfsim.tune(table(), "repo-tabular", STORED, 2, trials=trials, out=out)


ON_FEATURES = (
    "re-lsvi re-lsvi:clip=tight,ensemble_size=1 re-lsvi:preset=theory re-lsvi:segments=2 greedy "
    f"repo repo:selector=argmax repo:preset=theory {WARMED} lsvi-ucb rlsvi pr-lsvi uniform"
).split()
ON_COUNTS = [
    "re-lsvi:tied=true",
    "repo-tabular",
    "repo-tabular:tied=true,segments=3",
    "ucbvi",
    "psrl",
    "label-ucbvi",
    "label-ts",
    "ucbvi-ts",
    "ucbvi-ts:known_model=true",
    "ucbvi-ts:switch_factor=2",
]
CURVES = [
    *((linear, algorithm) for algorithm in ON_FEATURES),
    *((build, algorithm) for build in (table, from_file) for algorithm in ON_FEATURES + ON_COUNTS),
]


def curve(build, algorithm):
    return abfsim.run(build(), algorithm, CURVE_EPISODES, [0, 7], record=range(10, 1500, 70)).regret


def tiles():
    return abfsim.TileCoding([0], [10], 3, tiles=2, tilings=2)


# Agents saved after so many episodes, and then in the middle of one more unless that is 0.
AGENTS = {
    "planned": ("re-lsvi:tied=true", lambda: features(11, 3), {"reward_range": (-1, 2)}, 20),
    "warming": (WARMED, lambda: features(11, 3), {}, 20),
    "counting": ("repo", lambda: abfsim.one_hot_features(11, 3), {}, 20),
    "many-states": ("re-lsvi:ensemble_size=2", lambda: features(1001, 3, 2), {}, 20),
    "bounded": (WARMED, tiles, {"max_states": 3}, 40),
    "unused": ("greedy", tiles, {}, 0),
}
