"""The regret of each preset on Gymnasium's tables and the built-in models: `make bench-presets`."""

import abfsim
from bench.machine import write_results
from bench.workloads import workload_env

_EPISODES, _SEEDS = 10**5, 4


def models():
    return {
        "FrozenLake": abfsim.from_gymnasium("FrozenLake-v1", 20),
        "CliffWalking": abfsim.from_gymnasium("CliffWalking-v1", 20),
        "slippery CliffWalking": abfsim.from_gymnasium("CliffWalking-v1", 60, is_slippery=True),
        "small": workload_env("small"),
        "medium": workload_env("medium"),
        "riverswim": abfsim.make_env("riverswim", horizon=12),
        "deepsea": abfsim.make_env("deepsea"),
        "tabular": abfsim.make_env("random-tabular"),
    }


def main():
    rows = []
    for model, env in models().items():
        for name in ("re-lsvi", "repo"):
            for algorithm in (
                f"{name}:preset={preset}" for preset in (f"practical,tied={env.stationary}", "auto")
            ):
                result = abfsim.run(env, algorithm, _EPISODES, _SEEDS, progress=False)
                loss = result.late_loss.mean()
                regret = result.regret[:, -1].mean()
                rows.append({"model": model, "label": result.label, "regret": regret, "loss": loss})
                print(f"{model:<22}{result.label:<38}{regret:>12,.0f}{loss:>10.3g}", flush=True)
    write_results("presets", rows)


if __name__ == "__main__":
    main()
