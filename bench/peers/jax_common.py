"""What the JAX peers share: settings, indexing and random numbers. Importing this enables x64."""

import math
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

jax.config.update("jax_enable_x64", True)

# By default XLA leaves half of an AVX-512 register unused.
COMPILER_OPTIONS = {"xla_cpu_prefer_vector_width": 512}

# One key serves a whole episode: each use of it has its own range of counters.
RADIUS_STREAM, ANGLE_STREAM, ROLLOUT_STREAM, MEMBER_STREAM = (n << 32 for n in range(4))


def take(array, indices):
    """Return `array[indices]`, with no check of the bounds."""
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def counter_uniforms(seed, first, shape):
    """Return SplitMix64's numbers, [*shape], for the counters `first`, ... along the last axis.

    It fuses with its users and is vectorised, while `jax.random` would cost more than the rollouts.
    """
    lanes = np.arange(np.prod(shape[:-1], dtype=int), dtype=np.uint64).reshape(*shape[:-1], 1)
    counters = (first + jnp.arange(shape[-1])).astype(jnp.uint64) + (lanes << np.uint64(44))
    z = seed + counters * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return (((z ^ (z >> 31)) >> 12).astype(float) + 0.5) * 2.0**-52


def draw_uniforms(key, stream, shape):
    """Return numbers in (0, 1) that depend only on the key and the stream."""
    seed = lax.bitcast_convert_type(jax.random.key_data(key), jnp.uint64)
    return counter_uniforms(seed, stream, (math.prod(shape),)).reshape(shape)


def _series(coefficients, x):
    return reduce(lambda total, coefficient: total * x + coefficient, reversed(coefficients))


def _log(x):
    """Return the logarithm of positive numbers, by the series of artanh."""
    exponents = (lax.bitcast_convert_type(x * math.sqrt(2), jnp.int64) >> 52) - 1023
    bits = lax.bitcast_convert_type(x, jnp.int64) - (exponents << 52)
    mantissas = lax.bitcast_convert_type(bits, float)  # within a factor of √2 of 1
    z = (mantissas - 1) / (mantissas + 1)
    return exponents * math.log(2) + z * _series([2 / (2 * n + 1) for n in range(10)], z * z)


def _sin(x):
    """Return the sine of angles within ±π/2."""
    return x * _series([(-1) ** n / math.factorial(2 * n + 1) for n in range(11)], x * x)


def draw_normals(key, shape):
    """Draw by Box-Muller. XLA's own log and sin are not vectorised; these are, and as exact."""
    size = math.prod(shape)
    half = ((size + 1) // 2,)
    radii = jnp.sqrt(-2 * _log(draw_uniforms(key, RADIUS_STREAM, half)))
    half_angles = math.pi * (draw_uniforms(key, ANGLE_STREAM, half) - 0.5)
    sines, cosines = _sin(half_angles), _sin(math.pi / 2 - abs(half_angles))
    normals = jnp.concatenate([radii * 2 * sines * cosines, radii * (1 - 2 * sines**2)])
    return normals[:size].reshape(shape)


def draw_softmax(key, logits):
    """Return an index drawn from the softmax of `logits`."""
    totals = jnp.exp(logits - logits.max()).cumsum()
    return jnp.sum(totals[:-1] <= totals[-1] * draw_uniforms(key, MEMBER_STREAM, ()))


def draw_correlated(key, factor, n):
    """Return `n` normal columns with the covariance RᵀR, where R is `factor`."""
    # The product is faster with the members first, and XLA would fold the transpose into it.
    return lax.optimization_barrier(draw_normals(key, (n, len(factor))) @ factor).T
