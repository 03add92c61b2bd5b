"""Reports: their numbers, and that users' text stays text."""

import csv
import html
import os
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

import abfsim
from abfsim.reports.latex import as_latex
from abfsim.reports.tables import interval_text
from tests.test_run import ENV

pytestmark = pytest.mark.usefixtures("one_policy_figure")
LABELS = ["<b>", "=1+1", "a_b%", "../x", "_$x^$ | <script>document.title='run'</script>"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports") / "study"
    study = {
        "title": "<i>title</i>",
        "episodes": 200,
        "seeds": 3,
        "env": {"name": "random-linear", "label": "../<u>"},
        "algo": [{"name": "re-lsvi", "beta_r": n / 4, "label": t} for n, t in enumerate(LABELS)],
    }
    abfsim.run_study(study, folder)
    abfsim.report(folder)
    return folder


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_labels_stay_text_in_every_output(folder):
    page, latex = (
        (folder / "report" / n).read_text("utf-8") for n in ("index.html", "summary.tex")
    )
    assert not any(tag in page for tag in ("<b>", "<i>", "<u>", "<script"))
    assert all(label in html.unescape(page) for label in LABELS)
    assert r"a\_b\%" in latex
    assert r"\textless{}b\textgreater{}" in latex
    assert r"\<b\>" in (folder / "report" / "summary.md").read_text("utf-8")
    for name in ("summary.csv", "regret.csv"):
        written = {row["algorithm"] for row in rows(folder / "report" / name)}
        assert written == {"'=1+1" if label == "=1+1" else label for label in LABELS}
    assert list(folder.parent.iterdir()) == [folder]
    assert {path.suffix for path in (folder / "report" / "figures").iterdir()} == {".png", ".pdf"}


def test_intervals_are_t_intervals_and_comparisons_are_paired(folder):
    finals = {result.label: result.regret[:, -1] for result in abfsim.load(folder)}
    summary = rows(folder / "report" / "summary.csv")[0]
    high = stats.ttest_1samp(finals["<b>"], 0).confidence_interval().high
    assert float(summary["regret"]) + float(summary["regret_margin"]) == pytest.approx(high)
    paired = rows(folder / "report" / "comparisons.csv")[0]
    own, other = (finals[paired[key].lstrip("'")] for key in ("algorithm", "against"))
    assert other.mean() == min(map(np.mean, finals.values()))
    high = stats.ttest_rel(own, other).confidence_interval().high
    assert float(paired["difference"]) + float(paired["margin"]) == pytest.approx(high)


@pytest.mark.parametrize(
    ("mean", "margin", "text"),
    [
        (652.5123, 278.4, "653 ± 278"),
        (-6.118, 137.2, "-6 ± 137"),
        (-0.2, 51.0, "0 ± 51"),
        (4.6, 1.34, "4.6 ± 1.3"),
        (0.5, 0.0123, "0.500 ± 0.012"),
        (58625.4, 19812.0, "58,625 ± 19,812"),
        (120.0, 0.0, "120 ± 0"),
        (120.0, 2e-13, "120 ± 2e-13"),
        (3e14, 2e13, "3e+14 ± 2e+13"),
        (12.5, None, "12.5"),
        (None, None, "-"),
    ],
)
def test_a_mean_and_its_margin_end_at_one_digit(mean, margin, text):
    assert interval_text(mean, margin) == text


def test_latex_gets_a_minus_sign_for_numbers_alone():
    cells = ["-6 ± 137", "-1.5e-07", "-", "-1st", "re-lsvi"]
    assert list(map(as_latex, cells)) == [r"$-$6 $\pm$ 137", "$-$1.5e-07", *cells[2:]]


def test_an_untuned_study_does_not_claim_a_search(folder):
    assert "were tuned" not in (folder / "report" / "index.html").read_text("utf-8")


def test_an_unfinished_study_is_marked(tmp_path):
    abfsim.run_study(
        [abfsim.Experiment(ENV, name, 50, 2) for name in ("re-lsvi", "repo")], tmp_path
    )
    for path in [*tmp_path.glob("runs/*repo*/*"), *tmp_path.glob("runs/*lsvi*/seed-0.npz")]:
        path.unlink()
    assert "Unfinished:" in abfsim.report(tmp_path).read_text("utf-8")
    summary = rows(tmp_path / "report" / "summary.csv")
    assert [(row["status"], row["seeds"]) for row in summary] == [
        ("unfinished", "1"),
        ("unfinished", "0"),
    ]


def test_a_grid_gets_a_sweep_figure(tmp_path):
    algo = {"name": ["re-lsvi", "repo"], "segments": [1, 2, 5]}
    abfsim.run_study({"env": "random-linear", "algo": algo, "episodes": 50}, tmp_path)
    abfsim.report(tmp_path)
    assert len(list(tmp_path.glob("report/figures/sweep-segments*.pdf"))) == 1


@pytest.mark.process
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on the PATH")
def test_every_table_compiles_with_pdftex(cli, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("abfsim.studies.claims._OPTIMISM_EPISODES", 20)
    assert cli("claims --episodes 20 --seeds 2 --out", tmp_path)[0] == 0
    assert (
        cli("scaling --algo uniform --episodes 100 --seeds 2 --out", tmp_path / "scaling")[0] == 0
    )
    label = (
        "["
        + "".join(map(chr, [*range(32, 127), *range(160, 1120)]))
        + r"β̂ 中 😀 ≥ € \(\hat\beta_r^2\)"
    )
    abfsim.run(ENV, "uniform", 5, label=label, out=tmp_path / "alone")
    abfsim.report(tmp_path / "alone")
    tables = [*tmp_path.rglob("*.tex"), *folder.rglob("*.tex")]
    assert {path.stem for path in tables} == {
        "optimism",
        "claims",
        "scaling",
        "scaling-points",
        "summary",
        "comparisons",
        "by-environment",
    }
    body = "\n\n".join(rf"\tiny\input{{{path.as_posix()}}}" for path in tables)
    page = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "page.tex").write_text(page)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "page.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1000:]
    assert r"\^{V} $\geq$ V{*}" in (tmp_path / "optimism.tex").read_text()


@pytest.mark.process
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_page_stands_alone_in_a_browser(folder, tmp_path):
    probe = """<script>addEventListener("load", () => { document.body.dataset.found = [
        [...document.images].filter(image => image.naturalWidth > 500).length,
        document.querySelectorAll("b, i, u").length,
        performance.getEntriesByType("resource").length,
        document.documentElement.scrollWidth <= innerWidth] })</script>"""
    page = tmp_path / "alone.html"
    page.write_text((folder / "report" / "index.html").read_text("utf-8") + probe, "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    document = subprocess.run(
        command, capture_output=True, text=True, timeout=120, check=True
    ).stdout
    figures = len(list(folder.glob("report/figures/*.png")))
    assert figures > 1
    assert f'data-found="{figures},0,0,true"' in document
    assert "<title>&lt;i&gt;title&lt;/i&gt;</title>" in document
