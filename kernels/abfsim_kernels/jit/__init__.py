"""Everything that knows how Numba works inside. The mathematics needs only `Part` and `kernel`."""
