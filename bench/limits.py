"""How time and memory grow, each as a ratio within one run: `make bench-limits`."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import abfsim
from bench import kernel_loops
from bench.machine import write_results
from bench.workloads import MEMBERS, Product, linear_env, seconds, workload_env

_PEAK_EPISODES = 100
_IMPORT = [sys.executable, "-c", "import numba, scipy.linalg"]
_PEAK_MEMORY = """
import abfsim
from bench.machine import peak_memory
result = abfsim.run(abfsim.make_env({env}), "{algorithm}", {episodes})
print(peak_memory(), result.tail_regret[0])
"""


def ratio(numerator, denominator, turns=7):
    """The median, over turns, of the time of one function over that of another."""
    denominator()
    return statistics.median(seconds(numerator) / seconds(denominator) for _ in range(turns))


def episode_ratio(numerator, denominator, episodes):
    return ratio(lambda: numerator.advance(episodes), lambda: denominator.advance(episodes), 15)


def flat_in_episodes():
    early, late = (Product(workload_env("medium"), "re-lsvi") for _ in range(2))
    early.advance(10**4)
    late.advance(10**6)
    return {"an episode at K=1e6 over one at K=1e4": episode_ratio(late, early, 500)}


def linear_in_episodes():
    env, ratios = abfsim.make_env("random-tabular", states=3, actions=2, horizon=3), {}
    for name in ("label-ts", "pr-lsvi", "ucbvi-ts", "psrl", "rlsvi", "lsvi-ucb", "repo"):
        ratios[f"{name}: K=2^19 over K=2^15, for each episode"] = (
            ratio(
                lambda name=name: abfsim.run(env, name, 2**19),
                lambda name=name: abfsim.run(env, name, 2**15),
                turns=3,
            )
            / 16
        )
    return ratios


def two_workers():
    def run(workers):
        return abfsim.run(workload_env("medium"), "re-lsvi", 10_000, 4, workers=workers)

    return {"throughput of two workers over one": ratio(lambda: run(1), lambda: run(2))}


def linear_in_states():
    few, many = (Product(linear_env(states, 4, 8, 10), "re-lsvi") for states in (50, 500))
    for product in (few, many):
        product.advance(10_000)
    return {"S=500 over S=50": episode_ratio(many, few, 300)}


def _peak_memory(env, episodes, algorithm="re-lsvi"):
    short, script = (
        _PEAK_MEMORY.format(env=env, algorithm=algorithm, episodes=count) for count in (1, episodes)
    )
    _command([sys.executable, "-c", short])  # compiles
    return [float(word) for word in _command([sys.executable, "-c", script]).split()]


def _command(arguments, **variables):
    return subprocess.run(
        arguments, check=True, capture_output=True, text=True, env=os.environ | variables
    ).stdout


def flat_memory():
    short, long = (_peak_memory("'random-linear'", episodes)[0] for episodes in (1e4, 1e7))
    return {"peak memory at K=1e7 over K=1e4": long / short}


def flat_memory_when_held():
    ratios = {}
    for env, episodes in (("'gap'", 1e15), ("'random-linear', states=50, horizon=10", 1e8)):
        short, long = (_peak_memory(env, n, "re-lsvi:hold=0.25")[0] for n in (1e6, episodes))
        ratios[f"held on {env}: peak memory at K={episodes:g} over K=1e6"] = long / short
    return ratios


def start_up():
    def run(**variables):
        arguments = "-m abfsim run --env random-linear --algo re-lsvi --episodes 100 --seeds 2"
        _command([sys.executable, *arguments.split()], **variables)

    def run_cold():
        with tempfile.TemporaryDirectory() as cache:
            run(NUMBA_CACHE_DIR=cache)

    run()
    return {
        "warm start over importing numba and scipy.linalg": ratio(run, lambda: _command(_IMPORT)),
        "cold start over the same": ratio(run_cold, lambda: _command(_IMPORT), turns=3),
    }


def study_overhead():
    shares = {}
    for episodes in (2000, 10_000):
        study = {
            "env": [{"name": "random-linear", "seed": list(range(10))}],
            "algo": [{"name": "re-lsvi", "beta_r": [0.1 * n for n in range(1, 11)]}],
            "episodes": episodes,
            "seeds": 10,
        }
        abfsim.run(workload_env("small"), "re-lsvi", 1)
        with tempfile.TemporaryDirectory() as out:
            elapsed = seconds(lambda study=study: abfsim.run_study(study, out, workers=2))
            inside = sum(10 * episodes / result.episodes_per_second for result in abfsim.load(out))
        shares[f"1,000 runs of K={episodes}: share outside the kernels"] = 1 - inside / 2 / elapsed
    return shares


def log_fitting():
    import pandas

    ratios = {}
    with tempfile.TemporaryDirectory() as folder:
        for label, env in {
            "H=5, S·A=40": abfsim.make_env("random-tabular", states=10, actions=4),
            "H=20, S·A=10": abfsim.make_env("random-tabular", actions=2, horizon=20),
        }.items():
            small, large = (Path(folder) / f"{rows}.csv" for rows in (10**5, 10**6))
            for path in (small, large):
                abfsim.simulate_log(env, episodes=int(path.stem) // env.horizon).save(path)

            def fit(path=large):
                abfsim.fit_offline(abfsim.load_log(path))

            fit()
            ratios[f"{label}: 1e6 rows over read_csv"] = ratio(
                fit, lambda p=large: pandas.read_csv(p)
            )
            ratios[f"{label}: 1e6 rows over 1e5"] = ratio(fit, lambda p=small: fit(p))
    return ratios


def many_states():
    return _merged_states() | _distinct_states()


def _merged_states():
    fewer, more = (abfsim.make_env("block", states=states) for states in (1e5, 1e6))
    peak, tail = _peak_memory("'block', states=1e5", 2e4)
    label = "block, whose states merge to four"
    return {
        f"{label}: S=1e6 over S=1e5": ratio(
            lambda: abfsim.run(more, "re-lsvi", 2e4), lambda: abfsim.run(fewer, "re-lsvi", 2e4)
        ),
        f"{label}, S=1e5: peak memory in GB": peak / 1e9,
        f"{label}, S=1e5: tail regret": tail,
    }


def _distinct_states():
    envs, ratios = [linear_env(states, 2, 4, 3) for states in (10**5, 10**6)], {}
    for label, evaluate, episodes in (("exact regret", 1, 3), ("evaluate=1e-9, K<5000", 1e-9, 300)):
        fewer, more = (Product(env, "re-lsvi", evaluate=evaluate) for env in envs)
        # An episode costs more with each state reached, so match the warm-up that `fewer` gets.
        more.advance(episodes)
        ratios[f"distinct states, {label}: an episode at S=1e6 over S=1e5"] = episode_ratio(
            more, fewer, episodes
        )
    return ratios


def share_of_peak():
    """The multiply-adds of RE-LSVI's backups and noise on large, where nothing is skipped."""
    product = Product(env := workload_env("large"), "re-lsvi", episodes=4000)
    product.advance(1000)
    backups = env.horizon * env.states * (env.actions + 1) * env.dim
    useful = MEMBERS * (backups + (env.horizon * env.dim) ** 2 // 2)
    registers = np.zeros((8, 16))
    repeats = _PEAK_EPISODES * useful // registers.size
    share = ratio(
        lambda: kernel_loops.multiply_adds(registers, repeats),
        lambda: product.advance(_PEAK_EPISODES),
    )
    return {"share of the processor's peak in a dense episode": share}


def rlberry():
    """RLBERRY_PYTHON is the interpreter of an environment with peers/rlberry-requirements.txt."""
    script = Path(__file__).parent / "peers" / "rlberry_ucbvi.py"
    cores, product = os.sched_getaffinity(0), Product(workload_env("river"), "ucbvi")
    os.sched_setaffinity(0, {max(cores)})
    command, ratios = [os.environ["RLBERRY_PYTHON"], script], []
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        peer.stdout.readline()
        for _ in range(7):
            print(300, file=peer.stdin, flush=True)
            theirs = float(peer.stdout.readline()) / 300
            ratios.append(theirs / (seconds(product.advance, 30_000) / 30_000))
    os.sched_setaffinity(0, cores)
    return {"ucbvi over rlberry's UCBVIAgent": statistics.median(ratios)}


MEASURES = {
    measure.__name__: measure
    for measure in (
        *(flat_in_episodes, linear_in_episodes, two_workers, linear_in_states, flat_memory),
        *(flat_memory_when_held, start_up, study_overhead, log_fitting, many_states, rlberry),
        share_of_peak,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MEASURES))
    usual = [name for name in MEASURES if name != "rlberry" or "RLBERRY_PYTHON" in os.environ]
    measured = {}
    for name in parser.parse_args().names or usual:
        for label, value in MEASURES[name]().items():
            measured[label] = value
            print(f"{value:>9.3f}  {label}", flush=True)
    write_results("limits", measured)


if __name__ == "__main__":
    main()
