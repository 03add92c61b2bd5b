"""Every learner and every interface against plain NumPy: `make bench-interfaces`.

The two sides take turns on one core, and a ratio is the median over the turns. abfsim's time is
that of a whole call, with its set-up. Where every episode costs NumPy about the same, NumPy
continues one run for a while in each turn, and its set-up is not counted. Elsewhere both sides do
the whole job.
"""

import argparse
import itertools
import random
import statistics
import time
import warnings
from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import gymnasium
import numpy as np
import threadpoolctl

import abfsim
from bench.machine import pin_to_one_core, write_results
from bench.peers import numpy_peers, numpy_tables, plain, plain_agents, plain_tables
from bench.peers.common import START_STATE
from bench.workloads import linear_env, linear_factors, seconds

TURNS, SAMPLE_SECONDS, DELAY = 3, 0.15, 50
UNHELD = "preset=practical,hold=0"

# Each has a tiny size for the tests, and then the small and the large one.
_LINEAR = (4, 2, 3, 3), (24, 3, 6, 6), (150, 6, 10, 12)  # S, A, d, H
_TABLE = (3, 2, 3), (7, 3, 6), (60, 5, 15)  # S, A, H
_UNTIED_TABLE = (3, 2, 3), (7, 3, 6), (20, 4, 10)  # an untied Λ has (SAH)² entries
_TREE = (2, 2, 2), (3, 2, 4), (5, 3, 5)  # labels need all (SA)^H histories
_LINE = (4, 3), (6, 5), (16, 12)  # cosines, H
_LAKE = ("4x4", 5), ("4x4", 20), ("8x8", 30)  # map, H
_TINY_EPISODES = 20

LINEAR_BASELINES = {
    "re-lsvi": numpy_peers.RELSVI,
    "repo": numpy_peers.REPO,
    "greedy": plain.greedy,
    "pr-lsvi": plain.PRLSVI,
    "lsvi-ucb": plain.LSVIUCB,
    "rlsvi": plain.RLSVI,
}
TABLE_BASELINES = {
    "ucbvi-ts": plain_tables.UCBVITS,
    "label-ucbvi": plain_tables.LabelUCBVI,
    "label-ts": plain_tables.LabelTS,
    "seg-ts": plain_tables.SegTS,
    "u-po": plain_tables.UPO,
    "ucbvi": plain_tables.UCBVI,
    "psrl": plain_tables.PSRL,
    "uniform": plain_tables.Uniform,
}


def table_env(states, actions, horizon, seed=0):
    sizes = {"states": states, "actions": actions, "horizon": horizon}
    return abfsim.make_env("random-tabular", seed=seed, **sizes)


def table_of(env):
    return np.array(env.transitions[0]), np.array(env.rewards[0]), env.horizon


def new_baseline(name, env, parameters, seed):
    if name in TABLE_BASELINES:
        return TABLE_BASELINES[name](*table_of(env), parameters, seed)
    kind = numpy_tables.REPO if name == "repo-tabular" else LINEAR_BASELINES[name]
    return kind(*linear_factors(env), parameters, seed)


def unheld(name):
    """The other learners have no preset, and hold nothing by default."""
    return f"{name}:{UNHELD}" if name in ("re-lsvi", "repo", "repo-tabular") else name


class TableSystem:
    """A table behind Gymnasium's `reset` and `step`, as cheap as Python allows."""

    def __init__(self, env, seed):
        transitions, rewards, _ = table_of(env)
        self.thresholds, self.means = (
            transitions.cumsum(axis=2)[..., :-1].tolist(),
            rewards.tolist(),
        )
        self.draw = random.Random(seed).random

    def reset(self):
        self.state = START_STATE
        return self.state, {}

    def step(self, action):
        reward = float(self.draw() < self.means[self.state][action])
        self.state = bisect_right(self.thresholds[self.state][action], self.draw())
        return self.state, reward, False, False, {}


class LineSystem:
    """A point on [0, 1] that moves left, stays or moves right. A step pays where it leads."""

    ACTIONS = 3

    def __init__(self, cosines, seed):
        self.rng, self.dim = random.Random(seed), self.ACTIONS * cosines
        self.frequencies = np.pi * np.arange(cosines)
        self.blocks = np.eye(self.ACTIONS)[:, :, None] / np.sqrt(cosines)

    def features(self, position):
        return (self.blocks * np.cos(self.frequencies * position)).reshape(self.ACTIONS, -1)

    def reset(self):
        self.position = self.rng.uniform(0.2, 0.4)
        return self.position, {}

    def step(self, action):
        moved = self.position + 0.2 * (action - 1) + self.rng.gauss(0, 0.03)
        self.position = 1 - abs(1 - abs(moved))  # the ends reflect, so that no state repeats
        return self.position, self.position, False, False, {}


class RandomAgent:
    def __init__(self, actions, seed):
        self.actions, self.rng = actions, random.Random(seed)

    def act(self, step, state):
        return self.rng.randrange(self.actions)

    def observe(self, states, actions, total_reward, ended):
        pass


def drive(agent, system, horizon, episodes):
    """Play episodes through `act` and `observe`, and return their totals."""
    totals = []
    for _ in range(episodes):
        states, actions, total, ended = [system.reset()[0]], [], 0.0, False
        while len(actions) < horizon and not ended:
            actions.append(agent.act(len(actions), states[-1]))
            state, reward, ended, _, _ = system.step(actions[-1])
            states.append(state)
            total += reward
        agent.observe(states, actions, total, ended=ended)
        totals.append(total)
    return np.array(totals)


def whole(job, units):
    """A side that does `job()` in each turn. A side returns the seconds of one episode or row."""
    return lambda: seconds(job) / units


def sampled(run, episodes):
    """A side that continues `run` in each turn, for a while, or for `episodes` if that is less."""
    piece = max(1, episodes // 100)

    def side():
        began = time.perf_counter()
        for played in itertools.count(piece, piece):
            run.advance(piece)
            if (elapsed := time.perf_counter() - began) > SAMPLE_SECONDS or played >= episodes:
                return elapsed / played

    return side


def whole_run(env, algorithm, episodes, seed, **options):
    job = partial(abfsim.run, env, algorithm, episodes, [seed], progress=False, **options)
    return whole(job, episodes)


def learner_sides(name, size, episodes, seed, **options):
    env = (linear_env if name in LINEAR_BASELINES else table_env)(*size, seed)
    parameters = abfsim.Experiment(env, unheld(name), episodes).parameters
    ours = whole_run(env, unheld(name), episodes, seed, **options)
    new_run = partial(new_baseline, name, env, parameters, seed)
    if "delay" in options:
        new_run = partial(plain.DelayedRELSVI, *linear_factors(env), parameters, seed, **options)
    if name == "repo-tabular":  # each early episode starts an epoch, so a sample would flatter us
        return ours, whole(lambda: new_run().advance(episodes), episodes)
    return ours, sampled(new_run(), episodes)


def tied_learner(problem, rng):
    sizes = problem.states, problem.actions, problem.horizon
    return plain_agents.TableAgent(*sizes, rng.integers(2**32), tied=True)


def python_learner_sides(size, episodes, seed):
    env = table_env(*size, seed)

    def plain_loop():
        learner = tied_learner(env, np.random.default_rng(seed))
        plain_agents.Hosted(*table_of(env), {"learner": learner}, seed).advance(episodes)

    ours = whole_run(env, abfsim.PythonLearner(tied_learner), episodes, seed)
    return ours, whole(plain_loop, episodes)


def driven_sides(new_agents, new_system, horizon, episodes):
    return [
        whole(lambda new=new: drive(new(), new_system(), horizon, episodes), episodes)
        for new in new_agents
    ]


def agent_sides(settings, new_plain_agent, size, episodes, seed):
    (states, actions, horizon), env = size, table_env(*size, seed)
    features = abfsim.one_hot_features(states, actions)
    ours = partial(abfsim.make_algorithm(f"re-lsvi:{settings}").agent, features, horizon, seed)
    new_agents = ours, partial(new_plain_agent, *size, seed)
    return driven_sides(new_agents, partial(TableSystem, env, seed), horizon, episodes)


def function_agent_sides(size, episodes, seed):
    cosines, horizon = size
    line = LineSystem(cosines, seed)
    sizes = line.ACTIONS, line.dim, horizon, episodes
    new_agents = (
        partial(abfsim.make_algorithm(unheld("re-lsvi")).agent, line.features, horizon, seed),
        partial(plain_agents.FunctionAgent, line.features, *sizes, seed),
    )
    return driven_sides(new_agents, partial(LineSystem, cosines, seed), horizon, episodes)


def gymnasium_sides(settings, new_plain_agent, size, episodes, seed):
    map_name, horizon = size
    lake = gymnasium.make("FrozenLake-v1", map_name=map_name)
    states, actions = int(lake.observation_space.n), int(lake.action_space.n)

    def ours():
        options = {"horizon": horizon, "episodes": episodes, "seeds": [seed], "progress": False}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* is no better than uniform")
            abfsim.run_gymnasium(lake, f"re-lsvi:{settings}", **options)

    def plain_loop():
        # run_gymnasium plays as many random episodes first, so this side does too.
        for agent in RandomAgent(actions, seed), new_plain_agent(states, actions, horizon, seed):
            lake.reset(seed=seed)
            drive(agent, lake, horizon, episodes)

    return whole(ours, episodes), whole(plain_loop, episodes)


def offline_fits(log, tied):
    """Both fits, as functions that take no argument."""
    shape = log.horizon, len(log.state_labels), len(log.action_labels)
    return (
        partial(abfsim.fit_offline, log, tied=tied, reward_features="pair", reward_range=(0, 1)),
        partial(plain_agents.fit_log, log.states, log.actions, log.totals, shape, tied),
    )


def offline_sides(tied, size, episodes, seed):
    log = abfsim.simulate_log(table_env(*size, seed), episodes=episodes, seed=seed)
    return [whole(fit, len(log.states)) for fit in offline_fits(log, tied)]


class Row(NamedTuple):
    new_sides: Callable  # from a size, the episodes and a seed to abfsim's side and NumPy's
    sizes: tuple
    episodes: tuple  # at the small and the large size, so that most calls take 0.1 to 0.3 s

    def sides(self, size, seed):
        place = ("tiny", "small", "large").index(size)
        return self.new_sides(self.sizes[place], (_TINY_EPISODES, *self.episodes)[place], seed)


_LEARNERS = {
    "re-lsvi": (_LINEAR, (30_000, 2000)),
    "repo": (_LINEAR, (20_000, 1000)),
    "repo-tabular": (_UNTIED_TABLE, (15_000, 600)),
    "ucbvi-ts": (_TABLE, (100_000, 2000)),
    "label-ucbvi": (_TREE, (10_000, 200)),
    "label-ts": (_TREE, (50_000, 2000)),
    "seg-ts": (_TABLE, (50_000, 1500)),
    "pr-lsvi": (_LINEAR, (20_000, 2000)),
    "u-po": (_TABLE, (30_000, 200)),
    "lsvi-ucb": (_LINEAR, (50_000, 5000)),
    "ucbvi": (_TABLE, (100_000, 3000)),
    "rlsvi": (_LINEAR, (50_000, 5000)),
    "psrl": (_TABLE, (20_000, 100)),
    "greedy": (_LINEAR, (50_000, 5000)),
    "uniform": (_TABLE, (10_000, 10_000)),  # abfsim plays none of them, so its time is all set-up
}
_RELSVI = partial(learner_sides, "re-lsvi")
_AUTO = "preset=auto,hold=1,reward_features=pair", plain_agents.HeldTableAgent
_UNTIED = UNHELD, partial(plain_agents.TableAgent, tied=False)
_TIED = f"{UNHELD},tied=true", partial(plain_agents.TableAgent, tied=True)
ROWS = {name: Row(partial(learner_sides, name), *row) for name, row in _LEARNERS.items()} | {
    "agent": Row(partial(agent_sides, *_UNTIED), _UNTIED_TABLE, (4000, 400)),
    "agent-auto": Row(partial(agent_sides, *_AUTO), _TABLE, (5000, 1000)),
    "function-agent": Row(function_agent_sides, _LINE, (400, 120)),
    "gymnasium": Row(partial(gymnasium_sides, *_TIED), _LAKE, (700, 300)),
    "gymnasium-auto": Row(partial(gymnasium_sides, *_AUTO), _LAKE, (700, 300)),
    "python-learner": Row(python_learner_sides, _TABLE, (2500, 300)),
    "diagnostics-short": Row(partial(_RELSVI, diagnostics=True), _LINEAR, (2000, 2000)),
    "diagnostics-long": Row(partial(_RELSVI, diagnostics=True), _LINEAR, (20_000, 8000)),
    "delay": Row(partial(_RELSVI, delay=DELAY), _LINEAR, (30_000, 2000)),
    "offline-tied": Row(partial(offline_sides, True), _TABLE, (120_000, 20_000)),
    "offline-untied": Row(partial(offline_sides, False), _UNTIED_TABLE, (600_000, 200_000)),
}


def measure(row, size, seed, turns=TURNS):
    sides, costs = row.sides(size, seed), []
    for turn in range(1 + turns):  # the first compiles
        times = {side: side() for side in sides[:: 1 if turn % 2 else -1]}
        costs.append([times[side] for side in sides])
    return {
        "microseconds": 1e6 * statistics.median(ours for ours, _ in costs[1:]),
        "numpy": statistics.median(theirs / ours for ours, theirs in costs[1:]),
    }


def _rounded(number):
    return f"{float(f'{number:.3g}'):,g}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the random instances")
    parser.add_argument("names", nargs="*", help=f"by default all of {', '.join(ROWS)}")
    arguments, results = parser.parse_args(), {}
    if unknown := [name for name in arguments.names if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; the rows are {', '.join(ROWS)}")
    pin_to_one_core()
    print("Microseconds are abfsim's, for an episode or for a row of a log.\n")
    print("| | Small | K | µs | × NumPy | Large | K | µs | × NumPy |")
    print("|---|---|--:|--:|--:|---|--:|--:|--:|")
    with threadpoolctl.threadpool_limits(1):
        for name in arguments.names or ROWS:
            row, cells, results[name] = ROWS[name], [name], {}
            inputs = zip(("small", "large"), row.sizes[1:], row.episodes, strict=True)
            for size, shape, episodes in inputs:
                measured = measure(row, size, arguments.seed)
                results[name][size] = {"size": shape, "episodes": episodes} | measured
                cells += [", ".join(map(str, shape)), f"{episodes:,}"]
                cells += map(_rounded, measured.values())
            print(f"| {' | '.join(cells)} |", flush=True)
    print()
    write_results("interfaces", results)


if __name__ == "__main__":
    main()
