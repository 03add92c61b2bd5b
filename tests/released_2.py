"""What the fixtures in data/format-2 were made from, in public names only.

The release of format 2 ran these cases. In the folder `unfinished` each run stopped about half way,
the held ones inside a block. `statistics.npz` has what that release made of each stored learner.
"""

from pathlib import Path

import abfsim
from tests.released import features, from_file, linear, table, tiles

FORMAT_2 = Path(__file__).parent / "data/format-2"
BONUS, ALL_PARTS, COIN = (
    f"{FORMAT_2 / 'variants.py'}::stored-{name}" for name in ("bonus", "repo", "coin")
)


def branching():
    """Its trajectories seldom repeat, and it has enough pairs for work to be skipped."""
    return abfsim.make_env("random-linear", states=17, actions=3, dim=4, horizon=5)


def stationary():
    base = branching()
    return abfsim.LinearMDP(base.features, base.psi[0], base.theta[0], 5, name="stationary")


def river():
    return abfsim.make_env("riverswim", states=4, horizon=6)


# The model, the algorithm, the episodes and the options of each run.
RUNS = {
    "skipping": (branching, "re-lsvi", 12_000, {}),
    "skipping-repo": (branching, "repo", 12_000, {}),
    "held": (branching, "re-lsvi:hold=40", 60_000, {}),
    "held-often": (branching, "re-lsvi:hold=0.25", 200_000, {"diagnostics": True}),
    "held-tied": (stationary, "re-lsvi:hold=40,tied=true,segments=2", 60_000, {}),
    "held-segments": (branching, "re-lsvi:hold=0.25,segments=2", 600, {}),
    "held-repo": (branching, "repo:hold=1,warmup=300", 60_000, {}),
    "held-table": (river, "re-lsvi:hold=0.25", 10**12, {}),
    "held-means": (from_file, "ucbvi:hold=1", 10**6, {}),
    "held-psrl": (from_file, "psrl:hold=1,tied=true", 10**6, {}),
    "held-unshifted": (from_file, "re-lsvi:hold=2", 10**4, {"features": features(3, 2)[..., 1:]}),
    "auto": (from_file, "re-lsvi:preset=auto", 10**6, {"diagnostics": True}),
    "auto-linear": (branching, "re-lsvi:preset=auto,hold=20", 60_000, {}),
    "auto-repo": (from_file, "repo:preset=auto,tied=false", 10**4, {}),
    "auto-repo-linear": (linear, "repo:preset=auto", 10**4, {}),
    "auto-unheld": (linear, "re-lsvi:preset=auto,hold=0", 3000, {"diagnostics": True}),
    "auto-unheld-repo": (from_file, "repo-tabular:preset=auto,hold=0", 3000, {}),
    "outcomes": (from_file, "re-lsvi:reward_features=outcome", 400, {}),
    "outcomes-held": (from_file, "repo:reward_features=additive,hold=1,tied=true", 10**4, {}),
    "segment-labels": (table, "seg-ts:segments=2", 200, {}),
    "variant": (branching, ALL_PARTS, 12_000, {}),
    "variant-held": (linear, f"{BONUS}:gain=2,hold=1", 20_000, {}),
    "python": (table, f"{COIN}:bias=0.3", 100, {}),
}


def experiment(name, factor=1):
    build, algorithm, episodes, options = RUNS[name]
    return abfsim.Experiment(build(), algorithm, factor * episodes, label=name, **options)


def tuned_study(trials):
    return {
        "episodes": 200,
        "env": {"name": "random-tabular", "states": 3, "actions": 2, "horizon": 3, "instances": 2},
        "algo": ["repo:preset=auto", BONUS],
        "tune": {"trials": trials, "seeds": 1},
    }


def one_hot():
    return abfsim.one_hot_features(11, 3)


# Agents saved after so many episodes, and then in the middle of one more unless that is 0.
AGENTS = {
    "held": ("re-lsvi:hold=3", lambda: features(11, 3), {"reward_range": (-1, 2)}, 60),
    "held-function": ("repo:hold=1", tiles, {"reward_range": (-1, 2)}, 60),
    "auto": ("re-lsvi:preset=auto", one_hot, {}, 60),
    "auto-function": ("repo:preset=auto", tiles, {"max_states": 3}, 60),
    "auto-unheld": ("re-lsvi:preset=auto,hold=0", lambda: features(11, 3), {}, 60),
    "auto-unused": ("re-lsvi:preset=auto", tiles, {}, 0),
    "unused": ("repo", tiles, {}, 0),
    "outcomes": ("repo:reward_features=next-state,tied=true", one_hot, {}, 60),
    "variant": (ALL_PARTS, lambda: features(11, 3), {}, 60),
}
