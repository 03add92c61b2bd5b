import gc
import sys
from pathlib import Path

import pytest
from hypothesis import Phase, settings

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


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process, and returns its status, output and messages."""

    def run(line, *more):
        status = exit_status([*line.split(), *map(str, more)])
        return status, *capsys.readouterr()

    return run
