"""What holding a plan costs, against planning in every episode as the poster does.

Held RE-LSVI has more noise by default. Here it has the unheld one's, so only holding differs.
"""

import numpy as np
from matplotlib.figure import Figure

import abfsim

HOLDS = [0, 0.02, 0.1, 0.25, 1]
ALGORITHMS = ["re-lsvi", "repo"]
MODELS = {
    "small": "random-linear",
    "medium": "random-linear:states=50,dim=8,horizon=10",
    "riverswim": "riverswim:horizon=12",
    "deepsea": "deepsea",
    "tabular": "random-tabular",
}


def regret_ratios(episodes, seeds, out=None):
    """Mean final regret over that of hold=0 [model, algorithm, hold]."""
    shared = {"preset": "practical", "hold": HOLDS}
    algo = [{"name": "re-lsvi", "noise_factor": 0.19, **shared}, {"name": "repo", **shared}]
    study = {"env": list(MODELS.values()), "algo": algo, "episodes": episodes, "seeds": seeds}
    means = [result.regret[:, -1].mean() for result in abfsim.run_study(study, out=out)]
    means = np.reshape(means, (len(MODELS), len(ALGORITHMS), len(HOLDS)))
    return means / means[..., :1]


def draw(ratios):
    figure = Figure((8, 3.4), dpi=150, layout="constrained")
    axes = figure.subplots(1, len(ALGORITHMS), sharey=True)
    for ax, algorithm, by_model in zip(axes, ALGORITHMS, ratios.swapaxes(0, 1), strict=True):
        ax.axhspan(0.8, 1.2, color="0.93", label="within 20%")
        for name, by_hold, marker in zip(MODELS, by_model, "os^Dv", strict=True):
            ax.plot(HOLDS[1:], by_hold[1:], marker=marker, markersize=4, label=name)
        ax.set(title=algorithm, xscale="log", xlabel="hold ε")
        ax.set_xticks(HOLDS[1:], map(str, HOLDS[1:]))
    axes[0].set_ylabel("regret over that of hold=0")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


if __name__ == "__main__":
    found = regret_ratios(1e5, 8, "runs/holding")
    print(found.round(2))
    draw(found).savefig("holding.png")
