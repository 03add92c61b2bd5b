"""Tabular REPO beside the earlier methods, each with constants from the same search."""

from typing import Any

import abfsim
from abfsim.figures import style
from abfsim.reports.tables import by_environment_table, paired_record
from abfsim.results.labels import as_given

from .answers import STYLES, Answer, Budget, new_figure

_MODELS = [
    {"name": "random-tabular", "states": 5, "actions": 3, "horizon": 5, "label": "a random table"},
    {"name": "riverswim", "states": 5, "horizon": 8, "label": "RiverSwim"},
    {"name": "combination-lock", "label": "a combination lock"},
]
_LEARNERS = [
    {"name": "repo-tabular", "label": "tabular REPO"},
    {"name": "repo-tabular", "tied": True, "label": "tabular REPO, tied"},
    {"name": "ucbvi-ts", "label": "UCBVI-TS"},
    {"name": "pr-lsvi", "label": "PR-LSVI"},
    {"name": "re-lsvi", "preset": "practical", "label": "RE-LSVI"},
]


def tabular_repo(budget: Budget) -> Answer:
    episodes, seeds, trials = budget.episodes(2e4), budget.seeds(16), budget.seeds(16)
    study = {"env": _MODELS, "algo": _LEARNERS, "episodes": episodes, "seeds": seeds}
    results = abfsim.run_study(study | {"tune": {"trials": trials}}, budget.folder / "tables")
    pools, findings = abfsim.pool(results), []
    figure, axes = new_figure(len(_MODELS), 2.3)
    for ax, model in zip(axes, _MODELS, strict=True):
        group = {as_given(own.label): own for own in pools if own.environment == model["label"]}
        named = {
            style.draw_band(ax, own.episodes, own.regret, STYLES[label]): label
            for label, own in group.items()
        }
        ax.set_yscale("log")
        ax.set_ylim(bottom=min(own.regret[..., -1].mean() for own in group.values()) / 10)
        style.finish(ax, model["label"], "episodes", "regret", {})
        for ours, earlier in (("tabular REPO, tied", "UCBVI-TS"), ("tabular REPO", "PR-LSVI")):
            ratio = group[ours].regret[..., -1].mean() / group[earlier].regret[..., -1].mean()
            is_clear = (paired_record(group[ours], group[earlier]) or {})["verdict"] != "unclear"
            findings.append(
                f"On {model['label']}, {ours} has {ratio:.2f} times the regret of {earlier}"
                + ("." if is_clear else ", which is within the noise.")
            )
    look: Any = {"loc": "outside lower center", "fontsize": 7.5, "frameon": False}
    figure.legend(list(named), list(named.values()), ncols=len(named), handlelength=3, **look)
    return Answer(
        "How does tabular REPO compare with the earlier methods?",
        f"Each learner gets a search of {trials} trials on each model, and then plays {episodes:,} "
        f"episodes with {seeds} new seeds. UCBVI-TS (Efroni et al. 2021) shares one model between "
        "the steps, as a tied learner does. PR-LSVI (Wu and Sun 2023) sees only preferences.",
        findings,
        figure,
        by_environment_table(pools),
    )
