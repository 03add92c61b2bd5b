"""Figures that are fit to submit."""

import io
import itertools

import matplotlib
import pytest

import abfsim
from abfsim.figures import style
from abfsim.figures.lettering import Label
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


def looks_of(figure):
    lines = (line for ax in figure.axes for line in ax.lines)
    return {(own.get_label(), own.get_color(), own.get_linestyle()) for own in lines}


def test_every_learner_is_drawn_in_its_studys_style(tmp_path, monkeypatch):
    experiments = [abfsim.Experiment(ENV, f"re-lsvi:beta_r={n}", 5) for n in range(1, 12)]
    results, reported = abfsim.run_study(experiments, tmp_path), set()
    monkeypatch.setattr(style, "save_figure", lambda own, _: reported.update(looks_of(own)) or b"")
    monkeypatch.setattr("abfsim.reports.report._MOST_POLICIES", 0)
    abfsim.report(tmp_path)
    assert len(reported) == len({look[1:] for look in reported}) == len(results)
    assert (looks_of(figure := abfsim.plot(results)), len(figure.axes)) == (reported, 2)
    assert looks_of(abfsim.plot(abfsim.load(tmp_path)[7:2:-2])) < reported
    assert looks_of(results[4].plot()) < reported


@pytest.mark.parametrize("size", [(3.3, 2.6), (6.9, 2.4)])
@pytest.mark.parametrize(("count", "band"), [(1, "quantiles"), (4, "mean"), (8, "mean")])
def test_nothing_overlaps_or_is_clipped_at_a_columns_width(count, band, size):
    env = abfsim.make_env("random-tabular", states=3, actions=2, horizon=4, seed=12345)
    names = [f"re-lsvi:preset=practical,ensemble_size={n + 1},tied=true" for n in range(count)]
    figure = abfsim.plot([abfsim.run(env, name, 50, 2) for name in names], band=band)
    figure.set_size_inches(*size)
    figure.draw_without_rendering()
    (ax,) = figure.axes
    parts = ax, ax.title, ax.xaxis.label, ax.yaxis.label, ax.get_legend()
    boxes = [part.get_window_extent() for part in parts]
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert "…" not in "".join(text.get_text() for text in (ax.title, *parts[-1].get_texts()))


def test_a_new_size_keeps_what_the_user_has_changed():
    (ax,) = abfsim.run(ENV, "uniform", 9).plot().axes
    ax.set_title("mine")
    ax.get_legend().remove()
    ax.figure.set_size_inches(3, 3)
    assert (ax.get_title(), ax.get_legend()) == ("mine", None)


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
        shown = Label(label := rf"\({formula}\)").wrapped(50)
    assert shown == {"text": label, "parse_math": False}
