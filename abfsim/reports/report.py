"""Everything about a results folder: figures, tables and one HTML page."""

import base64
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from .. import archives, checks
from ..figures import curves, style
from ..results.loading import folder_results, open_folder
from ..results.result import Result, grid_of
from ..specs import spec_text, value_text
from ..storage.folder import safe_name
from ..units import REWARD
from ..version import __version__
from . import tables

_MOST_CURVES = len(style.COLOURS)
_MOST_DRAWN_SECTIONS = 12
_MOST_SWEEPS = 12
_MOST_DIAGNOSTICS = 8


def report(folder: checks.AnyPath, out: checks.AnyPath | None = None) -> Path:
    """Write figures (PNG, PDF), tables (CSV, Markdown, LaTeX) and a self-contained page.

    They go to `out`, by default the folder's `report` directory. A study that is unfinished, or
    still running, is reported as far as it has come. Returns the path of the page.
    """
    opened = open_folder(folder)
    results = folder_results(opened, skips_damaged=True)
    target = opened.path / "report" if out is None else Path(out)
    groups = [ranked(group) for group in curves.by_axis(results)]
    tables.summary_table(results).write(target / "summary")
    pairs = [pair for group in groups for pair in _against_best(group)]
    tables.comparison_table(pairs).write(target / "comparisons")
    tables.write_curves(target / "regret.csv", results)

    def image(figure: Figure, kind: str, text: str) -> dict[str, str]:
        name = safe_name(f"{kind} {text}")
        png = style.save_figure(figure, target / "figures" / name)
        return {"data": base64.b64encode(png).decode(), "file": name, "text": text}

    sections = [_section(group) for group in groups]
    for section, group in zip(sections[:_MOST_DRAWN_SECTIONS], groups, strict=False):
        if drawn := [result for result in group if len(result.episodes)][:_MOST_CURVES]:
            section["image"] = image(
                curves.linear_and_log_figure(drawn), "regret", section["title"]
            )
            section["drawn"] = len(drawn)
    sweeps = [
        image(curves.sweep_figure(title, key, series), "sweep", f"{key} {title}")
        for (title, key, series), _ in zip(_sweeps(results), range(_MOST_SWEEPS), strict=False)
    ]
    diagnostics = [
        image(result.plot_diagnostics(), "diagnostics", f"{result.label} on {result.environment}")
        for result in [result for result in results if result.diagnostics][:_MOST_DIAGNOSTICS]
    ]
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        title=opened.title or opened.path.resolve().name,
        version=__version__,
        results=results,
        runs=sum(len(result.planned_seeds) for result in results),
        unfinished=[result for result in results if not result.finished],
        overview=tables.summary_table([group[0] for group in groups]),
        sections=sections,
        sweeps=sweeps,
        diagnostics=diagnostics,
    )
    archives.write_text(target / "index.html", page)
    return target / "index.html"


def ranked(results: Sequence[Result]) -> list[Result]:
    """Finished results by their mean final regret, then the rest."""
    finished = sorted((r for r in results if r.finished), key=lambda r: r.regret[:, -1].mean())
    return finished + [result for result in results if not result.finished]


def _against_best(group: list[Result]) -> list[tuple[Result, Result]]:
    return [(result, group[0]) for result in group[1:]]


def _section(group: list[Result]) -> dict[str, Any]:
    unit = group[0].unit
    return {
        "title": group[0].environment + ("" if unit == REWARD else f" (in {unit})"),
        "count": len(group),
        "summary": tables.summary_table(group, with_environment=False),
        "comparisons": tables.comparison_table(_against_best(group), with_environment=False),
        "advice": [advice for result in group if (advice := result.advice)],
        "failures": [
            f"{result.label}, seed {seed}: {message}"
            for result in group
            for seed, message in result.failures.items()
        ],
        "parameters": [(r.label, spec_text(r.algorithm, r.parameters)) for r in group],
    }


def _sweeps(results: Sequence[Result]) -> Iterator[tuple[str, str, dict[str, dict[Any, Result]]]]:
    """For each numeric coordinate of the grid: a figure's title, the key and its lines."""
    finished = [result for result in results if result.finished]
    keys = dict.fromkeys(key for result in finished for key in grid_of(result))
    for key in keys:
        swept = [r for r in finished if type(grid_of(r).get(key)) in (int, float)]
        panels: dict[Any, Any] = {(_rest(key, True, r), r.unit): {} for r in swept}
        for result in ranked(swept):
            lines = panels[_rest(key, True, result), result.unit]
            lines.setdefault(_rest(key, False, result), {})[grid_of(result)[key]] = result
        for (title, _), lines in panels.items():
            if drawn := [line for line in lines.items() if len(line[1]) > 1]:
                yield title, key, dict(drawn[:_MOST_CURVES])


def _rest(key: str, is_env: bool, result: Result) -> str:
    """The coordinates of a result's environment, or of its algorithm, without `key`."""
    names = [
        str(v) if k in ("environment", "algorithm") else f"{k.removeprefix('env ')}={value_text(v)}"
        for k, v in grid_of(result).items()
        if k != key and k.startswith("env") == is_env
    ]
    return ", ".join(names) or (result.environment if is_env else result.algorithm)
