"""`make paper`, on a small share of its episodes and seeds."""

import numpy as np
import pytest

from paper import exponents
from paper.__main__ import QUESTIONS, write_paper
from paper.ensembles import regret_at_risk


def test_the_page_is_written_and_a_second_call_plays_nothing(
    tmp_path, monkeypatch, undrawn_figures
):
    monkeypatch.setattr(exponents, "SIZES", {"dim": (4, 6), "horizon": (2, 3)})
    monkeypatch.setattr(exponents, "_SWEEP_GAPS", [0.25, 0.5])
    page = write_paper(tmp_path, share=0.005).read_text("utf-8")
    assert page.count("<img") == page.count(r"\begin{tabular}") == len(QUESTIONS)
    monkeypatch.setattr("abfsim.running.simulation.Simulation.timed_loop", None)
    assert write_paper(tmp_path, share=0.005).read_text("utf-8") == page


def test_the_regret_at_a_risk_lies_between_two_scales():
    counts = np.array([[50, 20, 9, 1, 8], [4, 3, 2, 1, 0], [50, 40, 30, 20, 10]])
    stalled = np.arange(100) < counts[..., None]
    regrets = np.broadcast_to(np.array([1, 2, 30, 50, 90])[:, None], stalled.shape)
    assert regret_at_risk(stalled, regrets) == pytest.approx([40, 1, np.nan], nan_ok=True)
