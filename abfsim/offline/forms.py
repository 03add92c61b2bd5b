"""Finding out from a log's totals what its rewards depend on."""

from typing import Any, NamedTuple

import numpy as np

from abfsim_kernels.arrays import Floats, Ints

from .estimators import gram_matrix, selection
from .log import Log
from .outcomes import LoggedOutcomes
from .standard_errors import Span

# A form too large costs only precision, and one too small is biased. The test against `additive`
# is the more lenient, since a reward for arriving shows only at the two ends of an episode.
_LEVELS = {"additive": 0.05, "outcome": 0.01}
_MOST_OUTCOMES = 4000  # for which a reward of each is tried, since that fit takes seconds
_ROUNDING = 1e-20  # of Σ v²


class _Fit(NamedTuple):
    squares: float  # of the residuals of least squares
    rank: int


def find_form(log: Log, cells: Ints, pairs: int) -> tuple[str, list[str]]:
    """The simplest `reward_features` that no larger form fits clearly better, and those forms."""
    logged = LoggedOutcomes(log, cells, pairs)
    totals = log.totals / (np.abs(log.totals).max() or 1.0)
    embeddings = {form: logged.features(form)[2] for form in ("next-state", "additive", "outcome")}
    embeddings["pair"] = selection(logged.owners, len(logged.tried)).T.tocsr()
    fits = {
        form: _least_squares(logged.visits, embedding, totals)
        for form, embedding in embeddings.items()
        if form != "outcome" or embedding.shape[1] <= _MOST_OUTCOMES
    }

    def larger(form: str) -> list[str]:
        containing = {"additive": ["outcome"], "outcome": []}.get(form, ["additive", "outcome"])
        return [other for other in containing if other in fits]

    standing = [
        form
        for form in ("pair", "next-state", "additive", "outcome")
        if all(
            _p_value(fits[form], fits[other], totals) >= _LEVELS[other] for other in larger(form)
        )
    ]
    form, additive = standing[0], fits["additive"].rank
    if standing[:2] == ["pair", "next-state"] and fits["pair"].rank < additive < len(totals):
        form = "additive"  # the totals cannot tell the two apart, so neither is assumed
    return form, larger(form)


def _least_squares(visits: Any, embedding: Any, totals: Floats) -> _Fit:
    whitener, residuals = Span.of(gram_matrix(visits, embedding)).whitener, totals
    for _ in range(2):  # the second pass removes the rounding of the first
        step = whitener @ (whitener.T @ (embedding.T @ (visits.T @ residuals)))
        residuals = residuals - visits @ (embedding @ step)
    return _Fit(float(residuals @ residuals), whitener.shape[1])


def _p_value(fit: _Fit, larger: _Fit, totals: Floats) -> float:
    """Of Fisher's F-test."""
    from scipy.special import fdtrc

    added, freedom = larger.rank - fit.rank, len(totals) - larger.rank
    if min(added, freedom) <= 0:
        return 1.0
    noise = max(larger.squares, _ROUNDING * float(totals @ totals), 1e-300) / freedom
    return fdtrc(added, freedom, max(fit.squares - larger.squares, 0.0) / added / noise)
