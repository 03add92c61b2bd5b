import gc
import importlib
import sys
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from threadpoolctl import threadpool_limits

from abfsim.cli import exit_status

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "abfsim"]

# Compiling leaves millions of objects, which the collector would search again and again.
gc.set_threshold(100_000)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    """Beside other workers, BLAS's threads make the references' small solves many times slower."""
    importlib.import_module("scipy.linalg")  # which has a BLAS of its own
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="module")
def one_policy_figure():
    """A report draws what one learner has learnt, since each such figure takes a second."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("abfsim.reports.report._MOST_POLICIES", 1)
        yield


@pytest.fixture
def undrawn_figures(monkeypatch):
    """Figures are built, but saved as empty files. Drawing is most of a report's time."""
    monkeypatch.setattr("abfsim.figures.style.rendered", lambda figure, kind: b"")


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process, and returns its status, output and messages."""

    def run(line, *more):
        status = exit_status([*line.split(), *map(str, more)])
        return status, *capsys.readouterr()

    return run
