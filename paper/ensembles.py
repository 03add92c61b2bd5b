"""Whether an ensemble beats a single member, when both run the same risk of a stall.

The best of 27 draws lies further out than one draw, so at equal β the ensemble simply explores
more. Each size therefore runs with a range of β's, and the two are compared at equal risk.
"""

import dataclasses
import itertools
from pathlib import Path
from typing import Any

import numpy as np

import abfsim
from abfsim.archives import read_arrays, write_arrays
from abfsim.figures import style
from abfsim.reports.table_forms import Table, cell
from abfsim.reports.tables import plain, ranged, ranged_record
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
_ENDS = ("ratio", "ratio_low", "ratio_high")
_EPISODES, _SEEDS, _RESAMPLES = 1e4, 400, 1000


def ensemble(budget: Budget) -> Answer:
    episodes, seeds = budget.episodes(_EPISODES), budget.seeds(_SEEDS)
    records, findings = [], []
    for model, (name, settings) in _MODELS.items():
        env = abfsim.make_env(name, **settings)
        for label, spec in _LEARNERS.items():
            stalled, regrets = _runs(env, spec, episodes, seeds, budget.folder)
            at_risk, ratio = regret_at_risk(stalled, regrets), _ratio(stalled, regrets)
            records.append({"model": model, "learner": label} | ranged_record("ratio", ratio))
            records[-1] |= {f"m = {m}": plain(r) for m, r in zip(MEMBERS, at_risk, strict=True)}
            verdict = (
                "helps" if ratio[2] < 1 else "hurts" if ratio[1] > 1 else "has no clear effect on"
            )
            findings.append(
                f"On {model} the ensemble {verdict} {label}: it has {with_interval(*ratio)} times "
                "the regret of one member."
            )
    columns = {name: cell(name) for name in ("model", "learner")}
    columns |= {f"m = {members}": cell(f"m = {members}", ",.0f") for members in MEMBERS}
    return Answer(
        "When does the ensemble help?",
        f"Each learner plays {episodes:,} episodes with {seeds} seeds, and with its default β's "
        f"times {SCALES[0]:.2f} to {SCALES[-1]:g}. We compare the median regrets at the least β's "
        f"that stall no more than {RISK:.0%} of the seeds. The intervals are a bootstrap.",
        findings,
        _figure(records),
        Table(records, columns | {"ratio": ranged("ratio")}, 2),
    )


def _runs(env: abfsim.MDP, spec: str, episodes: int, seeds: int, folder: Path) -> tuple[Any, Any]:
    """Whether each run has stalled, and its regret [members, scale, seed].

    Only these two numbers are kept, since the checkpoints of so many runs would fill gigabytes.
    """
    learner: Any = dataclasses.replace(abfsim.make_algorithm(spec), preset="practical")
    defaults = abfsim.Experiment(env, learner, episodes).parameters
    experiments = []
    for members, scale in itertools.product(MEMBERS, SCALES):
        factors = {name: scale * defaults[name] for name in ("noise_factor", "spread_factor")}
        scaled = dataclasses.replace(learner, ensemble_size=members, **factors)
        experiments.append(abfsim.Experiment(env, scaled, episodes, seeds, record=[]))
    key = repr([env.name, episodes, seeds, [own.parameters for own in experiments]])
    if not (path := folder / f"{safe_name(f'{spec} {env.name}', key)}.npz").exists():
        finals = [(own.stalled, own.regret[:, -1]) for own in abfsim.run_study(experiments)]
        write_arrays(path, {"finals": np.array(finals)})
    finals = read_arrays(path)["finals"].reshape(len(MEMBERS), len(SCALES), 2, seeds)
    return finals[:, :, 0] > 0, finals[:, :, 1]


def regret_at_risk(stalled: Any, regrets: Any) -> Any:
    """The median regret at the least scale that stalls no more than RISK of the seeds [members].

    It is interpolated from the scale before. It is NaN if every scale stalls more.
    """
    found = []
    for shares, medians in zip(stalled.mean(axis=2), np.median(regrets, axis=2), strict=True):
        first = np.argmax(shares <= RISK)
        ends = [first, max(first - 1, 0)]
        found.append(np.interp(RISK, shares[ends], medians[ends], left=np.nan))
    return np.array(found)


def _ratio(stalled: Any, regrets: Any) -> tuple[float, float, float]:
    """The ensemble's regret over one member's, and the ends of its 95% interval."""
    seeds = stalled.shape[2]
    draws = [np.arange(seeds), *np.random.default_rng(0).integers(seeds, size=(_RESAMPLES, seeds))]
    single, many = np.transpose([regret_at_risk(stalled[..., d], regrets[..., d]) for d in draws])
    low, high = np.quantile(many / single, [0.025, 0.975])
    return many[0] / single[0], low, high


def _figure(records: list[dict[str, Any]]) -> Any:
    figure, (ax,) = new_figure(1, 2.5)
    named = {}
    for place, label in enumerate(_LEARNERS):
        rows = [[own[key] for key in _ENDS] for own in records if own["learner"] == label]
        ratios, lows, highs = np.array(rows, float).T
        x, colour = np.arange(len(_MODELS)) + 0.2 * (place - 1), style.look_of(STYLES[label])[0]
        ax.vlines(x, lows, highs, colour, linewidth=1.2)
        named[ax.plot(x, ratios, "os^"[place], color=colour, markersize=4)[0]] = label
    ax.axhline(1, **style.GUIDE)
    ax.set_xticks(range(len(_MODELS)), list(_MODELS))
    ax.set_xlim(-0.5, len(_MODELS) - 0.5)
    style.finish(ax, "", "model", "regret of 27 members over that of one", named)
    return figure
