"""Write a variant of RE-LSVI or REPO: replace some of its compiled parts, and keep the rest.

A part is a class. Its `__init__` is plain Python, and sets attributes that are numbers or NumPy
arrays. Numba compiles its other methods into the episode loop.
"""

from abfsim_kernels.planning.schedules import Epoch
from abfsim_kernels.variants.kinds import Bonus, Contraction, EpochRule, Noise, Selector
from abfsim_kernels.variants.perturbation import Perturbation
from abfsim_kernels.variants.random_numbers import Random

from .algorithms.declaring import algorithm, parameter
from .algorithms.python_learners import PythonAlgorithm
from .algorithms.variants import VariantOfRELSVI, VariantOfREPO

__all__ = [
    "Bonus",
    "Contraction",
    "Epoch",
    "EpochRule",
    "Noise",
    "Perturbation",
    "PythonAlgorithm",
    "Random",
    "Selector",
    "VariantOfRELSVI",
    "VariantOfREPO",
    "algorithm",
    "parameter",
]
