"""Which β follows the totals' noise, and which the spread of the next values."""

from abfsim_kernels.planning.clock import Clock
from abfsim_kernels.planning.floors import Floors, Rule

from .knowledge import Knowledge
from .parameters import Parameters


def new_floors(known: Knowledge, parameters: Parameters, clock: Clock) -> Floors:
    """β_r follows the noise and β_p the spread. A learner with only one β has it follow both."""
    beta_r, beta_p = parameters.beta_r, parameters.beta_p
    noise, spread = parameters.noise_factor, parameters.spread_factor
    if parameters.measures_widths:  # those have floors of their own
        spread = 0.0
    of_r = Rule(noise / beta_r, 0.0 if beta_p else spread / beta_r) if beta_r else Rule()
    of_p = Rule(0.0 if beta_r else noise / beta_p, spread / beta_p) if beta_p else Rule()
    return Floors(clock, known.horizon, (of_r, of_p), known.total_bound)
