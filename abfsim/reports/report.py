"""Everything about a results folder: figures, tables and one HTML page."""

import base64
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from .. import archives, checks
from ..errors import InputError, note
from ..figures import curves, style
from ..files.results import folder_results, open_folder
from ..results.labels import as_given, reference_label
from ..results.pool import Pool, pool
from ..results.result import description_of, has_regret_by_pair, styles_of
from ..specs import spec_text, value_text
from ..storage.folder import SEARCHES, safe_name
from ..version import __version__
from . import tables
from .pages import TEMPLATES

_MOST_DRAWN_SECTIONS = 12
_MOST_SWEEPS = 12
_MOST_DIAGNOSTICS = 8
_MOST_POLICIES = 4
_MOST_PAIRS_DRAWN = 10**7


def report(
    folder: checks.AnyPath,
    out: checks.AnyPath | None = None,
    *,
    reference: str | None = None,
    band: str | None = None,
) -> Path:
    """Write figures (PNG, PDF), tables (CSV, Markdown, LaTeX) and a self-contained page.

    They go to `out`, by default the folder's `report` directory. A study that is unfinished, or
    still running, is reported as far as it has come. The other learners are compared with the one
    labelled `reference`: by default the study's, or else the best. `band` is as for `plot`.
    Returns the path of the page.

    Examples
    --------
    >>> _ = abfsim.run(abfsim.make_env("gap"), "uniform", 100, out="results")
    >>> abfsim.report("results").name
    'index.html'
    """
    band, opened = checks.band(band), open_folder(folder)
    results = folder_results(opened, skips_damaged=True)
    reference = opened.reference if reference is None else reference_label(reference, results)
    target = opened.path / "report" if out is None else Path(out)
    pools = pool(results)
    groups, styles = [ranked(group) for group in curves.by_axis(pools)], styles_of(results)
    by_environment = tables.by_environment_table(pools)
    tables.summary_table(pools).write(target / "summary")
    by_environment.write(target / "by-environment")
    pairs = [pair for group in groups for pair in _paired(group, reference)]
    tables.comparison_table(pairs).write(target / "comparisons")
    tables.write_curves(target / "regret.csv", results)

    def image(figure: Figure, kind: str, text: str) -> dict[str, str]:
        name = safe_name(f"{kind} {text}")
        png = style.save_figure(figure, target / "figures" / name)
        return {"data": base64.b64encode(png).decode(), "file": name, "text": text}

    sections = [_section(group, reference) for group in groups]
    for section, group in zip(sections[:_MOST_DRAWN_SECTIONS], groups, strict=False):
        panels = curves.by_panel([pooled for pooled in group if len(pooled.episodes)], styles)
        section["images"] = [
            image(curves.linear_and_log_figure(drawn, styles, band), "regret", title)
            for title, drawn in _numbered(section["title"], panels)
        ]
    sweeps = [
        image(curves.sweep_figure(title, key, dict(lines), styles), "sweep", text)
        for title, key, series in itertools.islice(_sweeps(pools), _MOST_SWEEPS)
        for text, lines in _numbered(
            f"{key} {title}",
            curves.in_panels(series, lambda line: curves.series_style(line[1], styles)),
        )
    ]
    diagnostics = [
        image(result.plot_diagnostics(), "diagnostics", f"{result.label} on {result.environment}")
        for result in [result for result in results if result.diagnostics][:_MOST_DIAGNOSTICS]
    ]
    learnt = [image(figure, "learnt", text) for figure, text in _policy_figures(groups)]
    page = TEMPLATES.get_template("page.html").render(
        title=opened.title or opened.path.resolve().name,
        version=__version__,
        results=results,
        runs=sum(len(result.planned_seeds) for result in results),
        unfinished=[result for result in results if not result.finished],
        has_searches=any((opened.path / SEARCHES).glob("*.json")),
        has_instances=len(pools) < len(results),
        overview=tables.summary_table([group[0] for group in groups]),
        by_environment=by_environment if len(groups) <= _MOST_DRAWN_SECTIONS else None,
        sections=sections,
        sweeps=sweeps,
        diagnostics=diagnostics,
        learnt=learnt,
    )
    archives.write_text(target / "index.html", page)
    return target / "index.html"


def _numbered(title: str, panels: list[Any]) -> list[tuple[str, Any]]:
    return [(f"{title} ({n + 1})" if n else title, panel) for n, panel in enumerate(panels)]


def ranked(pools: Sequence[Pool]) -> list[Pool]:
    """The finished ones by their mean final regret, then the rest."""
    finished = sorted(
        (p for p in pools if p.finished), key=lambda p: p.regret[..., -1].mean(1).mean()
    )
    return finished + [pooled for pooled in pools if not pooled.finished]


def _paired(group: list[Pool], reference: str | None) -> list[tuple[Pool, Pool]]:
    """Each pool with the reference or, where that did not run, with the best."""
    named = [pooled for pooled in group if pooled.label == reference]
    named += [pooled for pooled in group if as_given(pooled.label) == as_given(reference or "")]
    against = (named or group)[0]
    return [(pooled, against) for pooled in group if pooled is not against]


def _section(group: list[Pool], reference: str | None) -> dict[str, Any]:
    results = [result for pooled in group for result in pooled.results]
    return {
        "title": tables.axis_title(group[0]),
        "count": len(group),
        "summary": tables.summary_table(group, with_environment=False),
        "comparisons": tables.comparison_table(_paired(group, reference), with_environment=False),
        "advice": [advice for result in results if (advice := result.advice)],
        "failures": [
            f"{result.label} on {result.environment}, seed {seed}: {message}"
            for result in results
            for seed, message in result.failures.items()
        ],
        "parameters": dict.fromkeys(
            (r.label, spec_text(r.algorithm, r.parameters)) for r in results
        ),
    }


def _policy_figures(groups: list[list[Pool]]) -> Iterator[tuple[Figure, str]]:
    """The figures of what each environment's best learner has learnt, and then the next best."""
    by_rank = [
        pooled.results[0] for rank in itertools.zip_longest(*groups) for pooled in rank if pooled
    ]
    shown = [pooled for pooled in by_rank if has_regret_by_pair(pooled, _MOST_PAIRS_DRAWN)]
    for result in shown[:_MOST_POLICIES]:
        try:
            yield result.plot_policy(), f"{result.label} on {result.environment}"
        except InputError as error:  # its model cannot be read or made again
            note(f"what {result.label} has learnt is not drawn: {error}")


def _sweeps(pools: Sequence[Pool]) -> Iterator[tuple[str, str, list[tuple[str, dict[Any, Pool]]]]]:
    """For each numeric coordinate of the grid: a figure's title, the key and its lines."""
    finished = [pooled for pooled in pools if pooled.finished]
    keys = dict.fromkeys(key for pooled in finished for key in _grid(pooled))
    for key in keys:
        swept = [pooled for pooled in finished if type(_grid(pooled).get(key)) in (int, float)]
        panels: dict[Any, Any] = {(_rest(key, True, pooled), pooled.unit): {} for pooled in swept}
        for pooled in ranked(swept):
            lines = panels[_rest(key, True, pooled), pooled.unit]
            lines.setdefault(_rest(key, False, pooled), {})[_grid(pooled)[key]] = pooled
        for (title, _), lines in panels.items():
            if drawn := [line for line in lines.items() if len(line[1]) > 1]:
                yield title, key, drawn


def _grid(pooled: Pool) -> dict[str, Any]:
    return description_of(pooled.results[0]).grid


def _rest(key: str, is_env: bool, pooled: Pool) -> str:
    """The coordinates of a pool's environment, or of its algorithm, without `key`."""
    names = [
        str(v) if k in ("environment", "algorithm") else f"{k.removeprefix('env ')}={value_text(v)}"
        for k, v in _grid(pooled).items()
        if k != key and k.startswith("env") == is_env
    ]
    return ", ".join(names) or (pooled.environment if is_env else pooled.algorithm)
