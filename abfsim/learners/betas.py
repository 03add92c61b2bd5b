"""Which β follows the totals' noise, and which the spread of the next values."""

from abfsim_kernels.planning.betas import Betas, Rule

from .knowledge import Knowledge
from .parameters import Parameters


def beta_rules(parameters: Parameters, known: Knowledge, has_bonus: bool) -> tuple[Rule, Rule]:
    """β_r follows the noise, and β_p the spread. A bonus follows both, and so does a lone β_r.

    A β of 0 stays 0. A table's own widths follow the data, so there β_p only multiplies them.
    """
    beta_r, beta_p, grows = parameters.beta_r, parameters.beta_p, parameters.growth
    noise, spread = parameters.noise_factor, parameters.spread_factor
    of_r = (noise, 0.0 if beta_p else spread) if beta_r else (0.0, 0.0)
    is_absolute = not (beta_p and spread) or has_table_widths(parameters, known)
    of_p = (0.0, 0.0) if is_absolute else (has_bonus * noise, spread)
    return Rule(beta_r, *of_r, grows), Rule(beta_p, *of_p, grows)


def new_betas(parameters: Parameters, known: Knowledge, has_bonus: bool) -> Betas:
    return Betas(known.horizon, *beta_rules(parameters, known, has_bonus), known.total_bound)


def has_table_widths(parameters: Parameters, known: Knowledge) -> bool:
    return parameters.measures_widths and known.features is None
