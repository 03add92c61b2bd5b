"""Whether an ensemble beats a single member, when both run the same risk of a stall.

The best of 27 draws lies further out than one draw, so at equal β the ensemble simply explores
more. Each size therefore runs with a range of β's, and the two are compared at equal risk.
"""

import dataclasses
import itertools
from typing import Any

import numpy as np

import abfsim
from abfsim.figures import style
from abfsim.reports.table_forms import Table, cell
from abfsim.reports.tables import ranged, ranged_record
from abfsim.storage.folder import safe_name

from .answers import STYLES, Answer, Budget, new_figure, with_interval

MEMBERS, RISK = (1, 27), 0.05
SCALES = 2.0 ** np.arange(-3.5, 1.1, 0.5)  # of the default noise_factor and spread_factor
_LEARNERS = {"RE-LSVI": "re-lsvi", "RE-LSVI, held": "re-lsvi:hold=0.25", "REPO": "repo"}
_GAUSSIAN = {"noise": "gaussian", "noise_scale": 1}
_MODELS = {
    "noisy arms": ("gap", {"states": 1, "horizon": 2, "gap": 0.5, **_GAUSSIAN}),
    "hidden-door": ("hidden-door", {"gap": 0.5}),
    "two-cubes": ("two-cubes", {"states": 2, "dim": 4, "horizon": 3, "gap": 0.5}),
}
_EPISODES, _SEEDS, _RESAMPLES = 1e4, 400, 1000


def ensemble(budget: Budget) -> Answer:
    episodes, seeds = budget.episodes(_EPISODES), budget.seeds(_SEEDS)
    figure, axes = new_figure(len(_MODELS), 2.9)
    records, findings = [], []
    for ax, (model, (name, settings)) in zip(axes, _MODELS.items(), strict=True):
        env, named = abfsim.make_env(name, **settings), {}
        for label, spec in _LEARNERS.items():
            out = budget.folder / safe_name(f"{model} {label}")
            stalled, regrets = _runs(env, spec, episodes, seeds, out)
            for members, *own in zip(MEMBERS, stalled, regrets, strict=True):
                named[_draw(ax, label, members, *own)] = f"{label}, m = {members}"
            at_risk, ratio = regret_at_risk(stalled, regrets), _ratio(stalled, regrets)
            records.append({"model": model, "learner": label} | ranged_record("ratio", ratio))
            records[-1] |= {f"m = {m}": float(r) for m, r in zip(MEMBERS, at_risk, strict=True)}
            verdict = "helps" if ratio[2] < 1 else "hurts" if ratio[1] > 1 else "shows no effect on"
            findings.append(
                f"On {model} the ensemble {verdict} {label}: it has {with_interval(*ratio)} times "
                "the regret of one member."
            )
        ax.axvline(100 * RISK, **style.GUIDE)
        ax.set(yscale="log", xlim=(-1, 30))
        style.finish(ax, model, "stalled seeds (%)", "median regret", named)
    columns = {name: cell(name) for name in ("model", "learner")}
    columns |= {f"m = {members}": cell(f"m = {members}", ",.0f") for members in MEMBERS}
    return Answer(
        "When does the ensemble help?",
        f"Each learner plays {episodes:,} episodes with {seeds} seeds, and with its default β's "
        f"times {SCALES[0]:.2f} to {SCALES[-1]:g}. We compare the median regrets where {RISK:.0%} "
        "of the seeds stall. The intervals are a bootstrap over the seeds.",
        findings,
        figure,
        Table(records, columns | {"ratio": ranged("ratio")}, 2),
    )


def _runs(env: abfsim.MDP, spec: str, episodes: int, seeds: int, out: Any) -> tuple[Any, Any]:
    """Whether each run has stalled, and its regret [members, scale, seed]."""
    learner: Any = dataclasses.replace(abfsim.make_algorithm(spec), preset="practical")
    defaults = abfsim.Experiment(env, learner, episodes).parameters
    experiments = []
    for members, scale in itertools.product(MEMBERS, SCALES):
        factors = {name: scale * defaults[name] for name in ("noise_factor", "spread_factor")}
        scaled = dataclasses.replace(learner, ensemble_size=members, **factors)
        experiments.append(abfsim.Experiment(env, scaled, episodes, seeds, record=[]))
    results, shape = abfsim.run_study(experiments, out), (len(MEMBERS), len(SCALES), seeds)
    stalled, regrets = zip(*((own.stalled, own.regret[:, -1]) for own in results), strict=True)
    return np.reshape(stalled, shape), np.reshape(regrets, shape)


def regret_at_risk(stalled: Any, regrets: Any) -> Any:
    """The median regret where the share of stalls has fallen to RISK for good [members].

    It lies between those of two neighbouring scales, and is NaN if no two enclose that share.
    """
    found = []
    for shares, medians in zip(stalled.mean(axis=2), np.median(regrets, axis=2), strict=True):
        last = np.flatnonzero(shares > RISK).max(initial=-1)
        if last in (-1, len(shares) - 1):
            found.append(np.nan)
        else:
            found.append(np.interp(RISK, shares[[last + 1, last]], medians[[last + 1, last]]))
    return np.array(found)


def _ratio(stalled: Any, regrets: Any) -> tuple[float, float, float]:
    """The ensemble's regret over one member's, and the ends of its 95% interval."""
    seeds = stalled.shape[2]
    draws = [np.arange(seeds), *np.random.default_rng(0).integers(seeds, size=(_RESAMPLES, seeds))]
    single, many = np.transpose([regret_at_risk(stalled[..., d], regrets[..., d]) for d in draws])
    low, high = np.quantile(many / single, [0.025, 0.975])
    return many[0] / single[0], low, high


def _draw(ax: Any, label: str, members: int, stalled: Any, regrets: Any) -> Any:
    look = style.line_style(STYLES[label]) | {"linewidth": 1.1, "markersize": 3.5}
    look |= {"markerfacecolor": "white"} if members == 1 else {}
    shares = 100 * stalled.mean(axis=1)
    is_shown = shares <= 30
    return ax.plot(shares[is_shown], np.median(regrets, axis=1)[is_shown], "o", **look)[0]
