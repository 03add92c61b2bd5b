"""What the NumPy peers that plan in every episode share."""

import math

import numpy as np
from scipy.linalg.blas import dger

# For fewer normals, the many calls of Box-Muller cost more than its arithmetic saves.
BOX_MULLER_SIZE = 1200


def draw_normals(rng, shape, scale):
    """Draw by Box-Muller, through the half angle's tangent: with AVX-512, tan is vectorised."""
    size = math.prod(shape)
    if size < BOX_MULLER_SIZE:
        normals = rng.standard_normal(shape)
        normals *= scale
        return normals
    radii, tangents = draws = rng.random((2, (size + 1) // 2))
    np.log(np.subtract(1.0, radii, radii), radii)
    np.sqrt(np.multiply(radii, -2 * scale**2, radii), radii)
    np.tan(np.multiply(tangents, math.pi, tangents), tangents)
    shifted = np.square(tangents)
    shifted += 1.0
    np.divide(radii + radii, shifted, shifted)  # r (1 + cos)
    tangents *= shifted
    np.subtract(shifted, radii, radii)
    return draws.ravel()[:size].reshape(shape)


def potter_step(factor, whitened):
    """Update R in place for a row x, given Rᵀx; return the old Λ⁻¹x and the growth of det Λ."""
    direction = factor.dot(whitened)
    growth = 1 + whitened.dot(whitened)
    shrinkage = 1 / (growth + math.sqrt(growth))
    if factor.flags.f_contiguous:
        dger(-shrinkage, direction, whitened, a=factor, overwrite_a=True)
    else:
        dger(-shrinkage, whitened, direction, a=factor.T, overwrite_a=True)
    return direction, growth


def action_sampler(rng, policy):
    """Return a function from a step and a state to an action drawn from `policy` [H, A, S]."""
    draws, last_action = rng.random(len(policy)).tolist(), policy.shape[1] - 1

    def sample(step, state):
        remainder = draws[step]
        for action in range(last_action):
            remainder -= policy.item(step, action, state)
            if remainder < 0:
                return action
        return last_action

    return sample
