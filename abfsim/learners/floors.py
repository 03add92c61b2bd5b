"""Which β follows the totals' noise, and which the spread of the next values."""

from abfsim_kernels.planning.clock import Clock
from abfsim_kernels.planning.floors import Floors, Rule

from .knowledge import Knowledge
from .parameters import Parameters


def new_floors(known: Knowledge, parameters: Parameters, clock: Clock, has_bonus: bool) -> Floors:
    """β_r follows the noise, and β_p the spread. A bonus follows both, and so does a lone β_r."""
    beta_r, beta_p = parameters.beta_r, parameters.beta_p
    noise, spread = parameters.noise_factor, parameters.spread_factor
    of_r = Rule(noise / beta_r, 0.0 if beta_p else spread / beta_r) if beta_r else Rule()
    of_p = Rule()
    if beta_p and spread and not parameters.measures_widths:  # those have floors of their own
        of_p = Rule(has_bonus * noise / beta_p, spread / beta_p)
    return Floors(clock, known.horizon, (of_r, of_p), known.total_bound)
