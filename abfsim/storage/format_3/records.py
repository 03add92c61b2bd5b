"""Format 3's JSON, and the basis in which that release had its statistics."""

from typing import Any

import numpy as np

from abfsim_kernels.arrays import Flags, Floats

from ...models.bases import Basis, shrunk


def agent(stored: dict[str, Any]) -> dict[str, Any]:
    return stored | {"whitens": False, "squares": 0.0}


def by_columns(features: Floats, offered: Flags) -> Basis:
    """What `scaled_features` meant: each feature has the largest size 1 before all are shrunk."""
    sizes = np.abs(features).max(axis=(0, 1))
    sizes[sizes == 0] = 1.0
    scaled, matrix, inverse = shrunk(features / sizes, offered)
    return Basis(scaled, matrix / sizes, inverse * sizes)
