"""A compiled simulator for reinforcement learning with aggregate bandit feedback.

The public names are listed in `__init__.pyi`. Everything else is private. Begin with
`make_env` and `run`. The docstrings' examples assume `import abfsim` and `import numpy as np`.
"""

import lazy_loader

# Each name is imported on first use, so that `abfsim --help` does not wait for Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
