"""How the worst-case regret grows in K, d and H, and what it costs to see only one sum."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import abfsim
from abfsim.figures import style
from abfsim.figures.studies import AXIS_LABELS, LOWER_EXPONENTS, draw_scaling
from abfsim.reports.table_forms import Table, cell
from abfsim.reports.tables import ranged, ranged_record
from abfsim.storage.folder import safe_name
from abfsim.studies.scaling import SYMBOLS

from .answers import HELD, STYLES, Answer, Budget, new_figure, with_interval

# Every state offers the same features, so more states would cost time and change no regret's law.
FAMILY = "two-cubes:states=2"
SIZES = {"dim": (4, 6, 8, 10), "horizon": (2, 4, 8, 16)}
_SWEEP_EPISODES, _SWEEP_SEEDS = 1e6, 24
_SWEEP_GAPS = [2.0**-n for n in range(3, 9)]  # `scaling` warns if the worst is at either end


def in_episodes(budget: Budget) -> Answer:
    learners, episodes = HELD | {"greedy, held": "greedy:hold=0.25"}, budget.episodes(1e10)
    settings = {"family": FAMILY, "fit_from": min(10**6, episodes // 10), "labels": list(learners)}
    seeds = budget.seeds(8)
    fits = abfsim.scaling(
        [*learners.values()], episodes, seeds, out=budget.folder / "k", **settings
    )
    figure, axes = new_figure(1, 2.9)
    _draw(axes[0], fits)
    return Answer(
        "Is regret √K for RE-LSVI and REPO, where greedy is linear?",
        f"The family is two-cubes with d = 6 and H = 4. At each K we take the gap with the largest "
        f"mean regret over {seeds} seeds, and fit from K = {settings['fit_from']:,}.",
        [f"{fit.label} has the exponent {_exponent(fit)}." for fit in fits] + _warnings(fits),
        figure,
        _exponents_table(fits),
    )


def in_sizes(budget: Budget) -> Answer:
    by_size = [_sweep(budget, HELD, FAMILY, variable) for variable in SIZES]
    figure, axes = new_figure(2, 2.9)
    for ax, fits in zip(axes, by_size, strict=True):
        _draw(ax, fits)
    fits = [fit for own in by_size for fit in own]
    findings = [
        f"In {SYMBOLS[fit.variable]}, {fit.label} has the exponent {_exponent(fit)}. The poster's "
        f"bound has {fit.poster_exponent:g}, and the lower bound {LOWER_EXPONENTS[fit.variable]:g}."
        for fit in fits
    ]
    return Answer(
        "How does regret grow in d and H?",
        f"The family is two-cubes, with H = 4 or d = 6. {_sweep_method(budget)} The lower bound is "
        "that of Zhou, Gu and Szepesvári (2021), for the worst of all linear models.",
        findings + _warnings(fits),
        figure,
        _exponents_table(fits),
    )


def price_of_one_sum(budget: Budget) -> Answer:
    by_step = {f"{label}, H sums": f"{spec},segments=H" for label, spec in HELD.items()}
    families = {"two-cubes": FAMILY, "hypercube": "hypercube"}
    figure, axes = new_figure(len(families), 2.5)
    records, findings, horizons = [], [], SIZES["horizon"]
    for ax, (name, family) in zip(axes, families.items(), strict=True):
        sides, named = [_sweep(budget, own, family, "horizon") for own in (HELD, by_step)], {}
        for one, many in zip(*sides, strict=True):
            prices = _prices(one, many)
            (line,) = ax.plot(horizons, prices[0], "o", ms=3, **style.line_style(STYLES[one.label]))
            style.shade(ax, line, *prices[1:])
            named[line] = one.label
            records.append({"family": name, "learner": one.label})
            for horizon, price in zip(horizons, prices.T, strict=True):
                records[-1] |= ranged_record(f"H = {horizon}", price)
            first, last = (with_interval(*prices[:, place]) for place in (0, -1))
            findings += [
                f"On {name}, one sum costs {one.label} {first} times the regret at "
                f"H = {horizons[0]}, and {last} times at H = {horizons[-1]}.",
                *_warnings([one, many]),
            ]
        ax.axhline(1, **style.GUIDE)
        ax.set(xscale="log", ylim=(0, None))
        ax.set_xticks(horizons, map(str, horizons))
        ax.set_xticks([], minor=True)
        style.finish(ax, name, AXIS_LABELS["horizon"], "price of one sum", named)
    columns = {name: cell(name) for name in ("family", "learner")}
    columns |= {f"H = {horizon}": ranged(f"H = {horizon}", ".1f") for horizon in horizons}
    return Answer(
        "What does one sum cost over H sums, as H grows?",
        "On two-cubes both the rewards and the transitions are hidden, and on hypercube only the "
        f"rewards. The price is the regret with one sum over that with H. {_sweep_method(budget)}",
        findings,
        figure,
        Table(records, columns, 2),
    )


def _sweep(
    budget: Budget, learners: Mapping[str, str], family: str, variable: str
) -> list[abfsim.Scaling]:
    return abfsim.scaling(
        list(learners.values()),
        budget.episodes(_SWEEP_EPISODES),
        budget.seeds(_SWEEP_SEEDS),
        sweep=variable,
        values=SIZES[variable],
        family=family,
        gaps=_SWEEP_GAPS,
        labels=list(learners),
        out=budget.folder / safe_name(f"{family} {variable} {next(iter(learners))}"),
    )


def _sweep_method(budget: Budget) -> str:
    return (
        f"Each regret is that of K = {budget.episodes(_SWEEP_EPISODES):,} episodes, at the gap "
        f"with the largest mean over {budget.seeds(_SWEEP_SEEDS)} seeds."
    )


def _prices(one: abfsim.Scaling, many: abfsim.Scaling) -> Any:
    """The ratio of their regrets and its interval [3, sizes], taking the errors as independent."""
    (below, above), (under, over) = (fit.regret_interval / fit.regret - 1 for fit in (one, many))
    reaches = [0 * below, -np.hypot(below, over), np.hypot(above, under)]
    return one.regret / many.regret * (1 + np.array(reaches))


def _draw(ax: Any, fits: Sequence[abfsim.Scaling]) -> None:
    named = draw_scaling(ax, {STYLES[fit.label]: fit for fit in fits})
    style.finish(ax, "", AXIS_LABELS[fits[0].variable], "worst-case regret", named)


def _exponent(fit: abfsim.Scaling) -> str:
    return with_interval(fit.exponent, *fit.interval)


def _warnings(fits: Sequence[abfsim.Scaling]) -> list[str]:
    """A learner without exploration always loses most at the largest gap, which needs no word."""
    return [fit.warning for fit in fits if fit.warning and fit.poster_exponent]


def _exponents_table(fits: Sequence[abfsim.Scaling]) -> Table:
    records = [
        {"size": SYMBOLS[fit.variable], "learner": fit.label}
        | ranged_record("exponent", (fit.exponent, *fit.interval))
        | {"poster": fit.poster_exponent, "lower bound": LOWER_EXPONENTS[fit.variable]}
        for fit in fits
    ]
    columns = {name: cell(name) for name in ("size", "learner")} | {"exponent": ranged("exponent")}
    return Table(
        records, columns | {name: cell(name, "g") for name in ("poster", "lower bound")}, 2
    )
