"""A compiled simulator for reinforcement learning with aggregate bandit feedback.

Everything that `__all__` does not list is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ._version import __version__

if TYPE_CHECKING:
    from .agents.agent import Agent
    from .agents.feature_maps import FourierFeatures, TileCoding
    from .agents.function_agent import FunctionAgent
    from .algorithms.base import Algorithm
    from .algorithms.baselines import LSVIUCB, PSRL, RLSVI, UCBVI, Uniform
    from .algorithms.labels import LabelTS, LabelUCBVI
    from .algorithms.own import CompiledLearner, Learner, PythonLearner
    from .algorithms.preferences import PRLSVI
    from .algorithms.relsvi import RELSVI, Greedy
    from .algorithms.repo import REPO, TabularREPO
    from .algorithms.table import make_algorithm
    from .algorithms.ucbvi_ts import UCBVITS
    from .algorithms.wrappers import Argmax, BuildingBlock, Hedge
    from .errors import InputError, InputNote, StorageError
    from .files.agents import load_agent
    from .files.logs import load_log
    from .files.models import load_env
    from .models.environments import make_env
    from .models.features import one_hot_features
    from .models.gym import from_gymnasium
    from .models.linear import LinearMDP
    from .models.mdp import MDP
    from .models.tabular import TabularMDP
    from .offline.log import Log
    from .offline.parted import OfflineFit, fit_offline
    from .offline.simulated import simulate_log
    from .problem import Problem
    from .reports.figures import plot
    from .reports.report import report
    from .results.loading import load
    from .results.result import Result
    from .running.api import run
    from .running.experiment import Experiment
    from .running.gym import Returns, run_gymnasium
    from .studies.scaling import Scaling, scaling
    from .studies.study import run_study
    from .studies.tuning import Tuning, tune

# Each name is imported on first use, so that `abfsim --help` does not wait for Numba.
_NAMES_BY_MODULE = {
    "agents.agent": "Agent",
    "agents.feature_maps": "FourierFeatures TileCoding",
    "agents.function_agent": "FunctionAgent",
    "algorithms.base": "Algorithm",
    "algorithms.baselines": "LSVIUCB PSRL RLSVI UCBVI Uniform",
    "algorithms.labels": "LabelTS LabelUCBVI",
    "algorithms.own": "CompiledLearner Learner PythonLearner",
    "algorithms.preferences": "PRLSVI",
    "algorithms.relsvi": "RELSVI Greedy",
    "algorithms.repo": "REPO TabularREPO",
    "algorithms.table": "make_algorithm",
    "algorithms.ucbvi_ts": "UCBVITS",
    "algorithms.wrappers": "Argmax BuildingBlock Hedge",
    "errors": "InputError InputNote StorageError",
    "files.agents": "load_agent",
    "files.logs": "load_log",
    "files.models": "load_env",
    "models.environments": "make_env",
    "models.features": "one_hot_features",
    "models.gym": "from_gymnasium",
    "models.linear": "LinearMDP",
    "models.mdp": "MDP",
    "models.tabular": "TabularMDP",
    "offline.log": "Log",
    "offline.simulated": "simulate_log",
    "offline.parted": "OfflineFit fit_offline",
    "problem": "Problem",
    "reports.figures": "plot",
    "reports.report": "report",
    "results.loading": "load",
    "results.result": "Result",
    "running.api": "run",
    "running.experiment": "Experiment",
    "running.gym": "Returns run_gymnasium",
    "studies.scaling": "Scaling scaling",
    "studies.study": "run_study",
    "studies.tuning": "Tuning tune",
}

__all__ = [
    "LSVIUCB",
    "MDP",
    "PRLSVI",
    "PSRL",
    "RELSVI",
    "REPO",
    "RLSVI",
    "UCBVI",
    "UCBVITS",
    "Agent",
    "Algorithm",
    "Argmax",
    "BuildingBlock",
    "CompiledLearner",
    "Experiment",
    "FourierFeatures",
    "FunctionAgent",
    "Greedy",
    "Hedge",
    "InputError",
    "InputNote",
    "LabelTS",
    "LabelUCBVI",
    "Learner",
    "LinearMDP",
    "Log",
    "OfflineFit",
    "Problem",
    "PythonLearner",
    "Result",
    "Returns",
    "Scaling",
    "StorageError",
    "TabularMDP",
    "TabularREPO",
    "TileCoding",
    "Tuning",
    "Uniform",
    "__version__",
    "fit_offline",
    "from_gymnasium",
    "load",
    "load_agent",
    "load_env",
    "load_log",
    "make_algorithm",
    "make_env",
    "one_hot_features",
    "plot",
    "report",
    "run",
    "run_gymnasium",
    "run_study",
    "scaling",
    "simulate_log",
    "tune",
]


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names.split():
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
