"""RE-LSVI whose bonus has the two terms of Bernstein's, and shrinks towards the last step."""

from abfsim import parts


class TwoTermBonus(parts.Bonus):
    """b_h = (H − h)/H · β (‖φ‖ + γ‖φ‖²), with steps from 0. For counts, ‖φ‖ is about 1/√n."""

    is_rising = True

    def __init__(self, horizon, beta, gamma):
        self.horizon, self.beta, self.gamma = horizon, beta, gamma

    def of(self, step, width):
        share_left = (self.horizon - step) / self.horizon
        return share_left * self.beta * (width + self.gamma * width * width)


@parts.algorithm("two-term-bonus")
class TwoTermRELSVI(parts.VariantOfRELSVI):
    gamma: float = parts.parameter(1.0, least=0, search=(0.01, 30))

    def new_bonus(self, problem):
        return TwoTermBonus(problem.horizon, self.beta_p, self.gamma)
