"""A DataFrame or a dict of arrays as a sheet. Numbers stay numbers, and other cells go by value."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from ..errors import InputError
from ..labels import as_label
from .cells import parse_whole
from .columns import Wanted, is_known
from .sheet import Sheet, filled_rows

_PLAIN = ("string", "integer", "floating", "boolean", "empty")
_LABELS = ("episode", "state", "action", "next_state")
_FIRST_LINE = 2  # as in a file, below its header


class FrameSheet(Sheet):
    """`known` has lists of labels that the user gave.

    A text such as "1" stands in quotation marks if the number 1 is a label beside it.
    """

    def __init__(
        self, name: Path | str, frame: pandas.DataFrame, wanted: Wanted, known: Iterable[Any]
    ) -> None:
        levels = [n for n, key in enumerate(frame.index.names) if not (key is None or key in frame)]
        frame = frame.reset_index(levels, allow_duplicates=True) if levels else frame
        header = list(map(str, frame.columns))
        places = wanted.places(header, name)
        columns = {}
        for place, (_, column) in enumerate(frame.items()):
            if (cells := _plain(column)) is not None or place in places.values():
                columns[place] = _by_value(column) if cells is None else cells
            elif all(map(np.isscalar, column)):
                columns[place] = column.to_numpy(object)
        labelled = [places[own] for own in _LABELS if own in places]
        mixed = [place for place in labelled if columns[place].dtype == object]
        lists = [*(pandas.unique(columns[place]) for place in mixed), *known]
        self._twins = set[str]().union(*map(_texts_like_other_values, lists))
        if self._twins:
            for place in mixed:
                columns[place] = (
                    pandas.Series(columns[place]).map(self.label_text, "ignore").to_numpy()
                )
        rows = np.flatnonzero(filled_rows([columns[place] for place in places.values()]))
        if len(rows) < len(frame):
            columns = {place: column[rows] for place, column in columns.items()}
        super().__init__(name, header, places, columns, rows + _FIRST_LINE)

    def label_text(self, label: object) -> str:
        return repr(label) if isinstance(label, str) and label in self._twins else str(label)


def _plain(column: Any) -> Any:
    """A column's array, unless its cells are of mixed kinds, or are no numbers or text."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "ibf":
        return column.to_numpy({"i": np.int64, "b": bool, "f": float}[column.dtype.kind])
    if column.dtype.kind in "mM":
        column = column.astype(str).where(column.notna())
    cells = column.to_numpy(object, na_value=None)
    return cells if pandas.api.types.infer_dtype(cells) in _PLAIN else None


def _by_value(column: Any) -> Any:
    """Cells that print alike only if they are equal. An array's own text is shortened."""
    firsts: dict[Any, Any] = {}
    try:
        labels = [firsts.setdefault(label, label) for label in map(as_label, column.astype(object))]
    except TypeError as error:
        raise InputError(
            f"the cells of the column {column.name} cannot be compared ({error}). Give numbers, "
            "text or arrays"
        ) from None
    others = [label for label in firsts if not pandas.api.types.is_scalar(label)]
    is_by_identity = any(
        type(label).__eq__ is object.__eq__ and " at 0x" in str(label) for label in others
    )
    if is_by_identity or len(set(map(str, others))) < len(others):
        raise InputError(
            f"the cells of the column {column.name} have no text that tells them apart by value. "
            "Give numbers, text or arrays"
        )
    return np.fromiter(labels, object, len(labels))


def _texts_like_other_values(labels: Collection[Any]) -> set[str]:
    others = {str(label) for label in labels if not isinstance(label, str) and pandas.notna(label)}
    texts = (label for label in labels if isinstance(label, str) and others)
    return {text for text in texts if {text.strip(), str(parse_whole(text.strip()))} & others}


def frame_of_arrays(arrays: Mapping[Any, Any], name: Path | str) -> pandas.DataFrame:
    """Arrays whose first axis counts the steps. Others, such as a dataset's settings, are left."""
    names = list(arrays)
    places = Wanted(["action"], ["reward"]).places(list(map(str, names)), name)
    steps, columns = len(cells_of(arrays[names[places["action"]]])), {}
    for given in names:
        value = arrays[given]
        shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
        is_setting = np.isscalar(value) or getattr(value, "shape", None) == ()
        if (is_known(str(given)) and not is_setting) or shape in ((steps,), (steps, 1)):
            columns[given] = cells = cells_of(value)
            if len(cells) != steps:
                raise InputError(
                    f"{name}: {given} has {len(cells):,} rows, and {names[places['action']]} "
                    f"{steps:,}. Give each array one for each step, and the states that the steps "
                    "reach as next_observations"
                )
    if (
        "reward" in places
        and steps
        and names[places["reward"]] in columns
        and np.size(columns[names[places["reward"]]][0]) > 1
    ):
        raise InputError(
            f"{name}: the rewards have more than one number in a row. Give each array a row for "
            "each step, and add an array episode or env_id that says whose step it is"
        )
    return pandas.DataFrame(columns)


def cells_of(value: object) -> Any:
    """One cell for each row of an array, or of a dict of arrays as a space's parts are."""
    if isinstance(value, Mapping):
        parts = list(map(cells_of, value.values()))
        if len(set(map(len, parts))) > 1:
            raise InputError(f"the arrays {', '.join(map(str, value))} differ in their length")
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    if np.ma.isMaskedArray(value):
        return value.tolist()  # with None for what is masked
    if isinstance(value, list | tuple | range):
        return list(value)
    array = np.atleast_1d(np.asarray(value))
    if array.dtype.kind == "S":  # as HDF5 stores text
        array = np.char.decode(array, errors="backslashreplace")
    return array.ravel() if array.size == len(array) else list(array)
