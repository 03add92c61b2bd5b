"""A learner in plain Python, with a name and parameters."""

from typing import Any

import numpy as np

from ..errors import InputError
from .declaring import Declared, written_members
from .own import HostedBlueprint, HostedLearner, Learner, Problem, problem_of


class PythonAlgorithm(Declared):
    """The settings of a `Learner` of your own, so that it can be tuned and stand in studies."""

    def new_learner(self, problem: Problem, rng: np.random.Generator) -> Learner:
        """The learner of one seed."""
        raise InputError(f"{type(self).__name__} needs a method new_learner(self, problem, rng)")


class _PythonAlgorithm(HostedBlueprint, of=PythonAlgorithm):
    algorithm: PythonAlgorithm

    def code(self) -> list[Any]:
        return written_members(self.algorithm)

    def build(self, seed: np.random.SeedSequence) -> HostedLearner:
        problem, rng = problem_of(self.known), np.random.default_rng(seed)
        return HostedLearner(problem, self.algorithm.new_learner(problem, rng))
