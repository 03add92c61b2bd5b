"""Figures that are fit to submit."""

import io

import matplotlib
import pytest

import abfsim
from abfsim.figures import style
from abfsim.reports.table_forms import Table, cell
from tests.test_run import ENV


def test_a_learner_keeps_its_look_whatever_its_rank(tmp_path, monkeypatch):
    looks, ranks = set(), set()

    def save(figure, stem):
        if not (lines := figure.axes[0].lines):  # what was learnt
            return b""
        looks.update((own.get_label(), own.get_color(), own.get_linestyle()) for own in lines)
        ranks.add(tuple(line.get_label() for line in lines))
        return b""

    monkeypatch.setattr(style, "save_figure", save)
    envs = [abfsim.TabularMDP([[[1.0], [1.0]]], [own], 1) for own in ([0, 1], [1, 0])]
    experiments = [abfsim.Experiment(e, name, 1) for e in envs for name in ("uniform", "greedy")]
    save(abfsim.plot(abfsim.run_study(experiments, tmp_path)), None)
    abfsim.report(tmp_path)
    assert len(ranks) == len(looks) == len({look[1:] for look in looks}) == 2


@pytest.mark.parametrize("kind", ["pdf", "eps"])
def test_a_saved_figure_has_no_type_3_font(kind):
    figure, file = abfsim.plot([abfsim.run(ENV, "uniform", 9, label=r"\(\beta\)")]), io.BytesIO()
    figure.savefig(file, format=kind)
    assert {"pdf": b"/FontFile2", "eps": b"/FontType 42"}[kind] in file.getvalue()
    assert b"/Type3" not in file.getvalue()
    assert matplotlib.rcParams["pdf.fonttype"] == 3


def test_only_a_marked_formula_is_mathematics(tmp_path):
    label = r"$5 a_b \(\beta_r < |x|\) 6$"
    figure = abfsim.run(ENV, "uniform", 9, label=label).plot()
    (text,) = figure.axes[0].get_legend().get_texts()
    assert (text.get_text(), text.get_parse_math()) == (r"\$5 a_b $\beta_r < |x|$ 6\$", True)
    assert style.rendered(figure, "png")
    Table([{"a": label}], {"a": cell("a")}, 1).write(tmp_path / "t")
    assert r"\$5 a\_b $\beta_r < |x|$ 6\$" in (tmp_path / "t.tex").read_text()
    assert r"\$5 a\_b $\beta_r \lt{} \vert{}x\vert{}$ 6\$" in (tmp_path / "t.md").read_text()
    assert label in (tmp_path / "t.csv").read_text()


@pytest.mark.parametrize("formula", [r"\input{x}", "x^", "a & b", "β"])
def test_what_is_no_formula_stays_text(formula):
    with pytest.warns(abfsim.InputNote, match="shown as text"):
        shown = style.typeset(label := rf"\({formula}\)", 50)
    assert shown == {"text": label, "parse_math": False}
