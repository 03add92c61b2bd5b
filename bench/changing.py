"""What rewards that change cost RE-LSVI, over an ordinary run: `make bench-changing`.

Whole runs take turns on one core. Each phase has new uniform rewards. Their mean has smaller gaps
than the model's own, so less work can be skipped, and an ordinary run on that mean is timed too.
"""

import argparse
import statistics

from bench.machine import in_own_process, peak_memory, pin_to_one_core, write_results

_EPISODES = {"small": 10**5, "medium": 10**5, "river": 3 * 10**4, "large": 2000}
_PHASES, _TURNS = 10, 5


def on_its_mean(env):
    return env.with_rewards([env.theta if hasattr(env, "theta") else env.rewards], 1)


def time_ratios(workload, seed):
    import abfsim
    from bench.workloads import moving, seconds, workload_env

    env, episodes = workload_env(workload, seed), _EPISODES[workload]
    changing = {
        "phases": moving(env, _PHASES, episodes // _PHASES),
        "every episode": moving(env, episodes, 1),
    }
    envs = (
        {"own": env} | changing | {f"{name}, mean": on_its_mean(e) for name, e in changing.items()}
    )
    turns = []
    for turn in range(1 + _TURNS):  # the first compiles
        order = list(envs)[:: 1 if turn % 2 else -1]
        run = "re-lsvi:preset=practical", episodes, [turn]
        turns.append({name: seconds(abfsim.run, envs[name], *run) for name in order})
    return {
        f"{name} over {base}": statistics.median(times[name] / times[key] for times in turns[1:])
        for name in changing
        for base, key in (("own", "own"), ("mean", f"{name}, mean"))
    }


def print_peak_memory(episodes):
    import abfsim
    from bench.workloads import moving, workload_env

    abfsim.run(moving(workload_env("small"), 1000, 1), "re-lsvi", episodes, delay=100)
    print(peak_memory())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the random instances")
    parser.add_argument("--workload", action="append", choices=list(_EPISODES))
    arguments, rows = parser.parse_args(), {}
    pin_to_one_core()
    for workload in arguments.workload or _EPISODES:
        rows[workload] = time_ratios(workload, arguments.seed)
        print(
            workload, {name: round(ratio, 2) for name, ratio in rows[workload].items()}, flush=True
        )
    if not arguments.workload:
        lengths = 10**4, 10**4, 10**7  # the first compiles
        _, short, long = (in_own_process("changing", "print_peak_memory", k) for k in lengths)
        rows["memory_1e7_over_1e4"] = long / short
        print(f"Peak memory at K = 1e7 over 1e4: {long / short:.2f}")
    write_results("changing", rows)


if __name__ == "__main__":
    main()
