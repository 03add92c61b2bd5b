"""Comparing users' states by their values, whatever holds them."""

from collections.abc import Hashable, Mapping, Set


def as_label(value: object) -> Hashable:
    """Arrays, lists, sets and dicts as tuples of plain values. One of a single value is that."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping | Set):
        members = value.items() if isinstance(value, Mapping) else value
        return tuple(sorted(map(as_label, members), key=repr))
    if isinstance(value, list | tuple):
        return as_label(value[0]) if len(value) == 1 else tuple(map(as_label, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
