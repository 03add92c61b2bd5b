"""Parts: Python objects whose attributes and methods compiled code can use.

Compiled code receives a part as one pointer to its *record*, a row of 64-bit words that holds each
number, each array's address and shape, and the records of the inner parts. Passing a whole learner
thus costs no more than passing an integer, to Numba's compiler as well as at run time.
"""

import copy
import functools
import inspect
import struct
import threading
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, unbox
from numba.mviewbuf import memoryview_get_buffer

from ..state import Stateful
from .compiling import call_template
from .digests import digest, function_digest, is_users
from .linking import record_pointer

_WORD = ir.IntType(64)
_PACK = 8  # a last axis of this length, as packed arrays have, is compiled in to save products
_FLAGS, _INTEGERS_AND_FLAGS = (bool, np.bool_), (int, np.integer, np.bool_)
# Threads share a model, and a record that one of them is using must never be replaced.
_publishing = threading.Lock()
_types_seen: dict[tuple[Any, ...], "PartType"] = {}


class Part(Stateful):
    """The base of every part. `__init__` sets the attributes, once each.

    An attribute is a number, a flag, a C-contiguous array or another part. A method is compiled
    when compiled code first calls it, for the classes of the parts that it is then given.
    """

    __slots__ = ("_compiled",)
    _compiled: "tuple[PartType, bytes]"

    def __setattr__(self, name: str, value: object) -> None:
        if name in self.__dict__:
            raise AttributeError(f"{name} is set once, since a record may hold its address")
        object.__setattr__(self, name, value)

    def __getstate__(self) -> dict[str, Any]:
        # The arrays of a copy lie elsewhere, so it needs a record of its own.
        return vars(self)

    @property
    def _numba_type_(self) -> "PartType":
        return self._typed_record()[0]

    @property
    def _record(self) -> bytes:
        return self._typed_record()[1]

    def _typed_record(self) -> "tuple[PartType, bytes]":
        try:
            return self._compiled
        except AttributeError:
            pass
        typed_record = _typed_record(self)
        with _publishing:
            self._compiled = getattr(self, "_compiled", typed_record)
        return self._compiled


def replaced(part: Any, **attributes: Any) -> Any:
    """A part that shares all but these attributes with another."""
    twin = copy.copy(part)
    vars(twin).update(attributes)
    return twin


def _typed_record(part: Part) -> "tuple[PartType, bytes]":
    """A part's Numba type and its record, both worked out from its attributes."""
    attributes, kinds, words = vars(part), list[types.Type](), bytearray()
    packed: tuple[str, ...] = ()
    for name, value in attributes.items():
        if isinstance(value, np.ndarray) and value.flags.c_contiguous and value.dtype != object:
            words += struct.pack(
                f"{1 + value.ndim}Q", memoryview_get_buffer(value, True), *value.shape
            )
            kinds.append(_array_type(value.dtype, value.ndim))
            packed += (name,) if value.shape[3:] == (_PACK,) else ()
        elif isinstance(value, Part):
            inner, record = value._typed_record()
            words += record
            kinds.append(inner)
        elif isinstance(value, _INTEGERS_AND_FLAGS):
            words += struct.pack("q", int(value))
            kinds.append(types.boolean if isinstance(value, _FLAGS) else types.int64)
        elif isinstance(value, types.Type):  # a tile's shape, or what a `Box` holds
            words += bytes(8)
            kinds.append(_type_reference(value))
        elif isinstance(value, float):
            words += struct.pack("d", value)
            kinds.append(types.float64)
        else:
            raise TypeError(f"{name} must be a number, flag, part or C-contiguous array of numbers")
    python_class: Any = type(part)
    # A constant that a user's method names may have changed since the method was last compiled.
    edition = tuple(map(function_digest, _users_methods(python_class)))
    key = (python_class, edition, packed, *attributes, *map(id, kinds))  # types are slow to hash
    if (kind := _types_seen.get(key)) is None:
        kind = PartType(python_class, dict(zip(attributes, kinds, strict=True)), edition, packed)
        _types_seen[key] = kind
    return kind, bytes(words)


@functools.cache
def _methods(python_class: type) -> dict[str, Any]:
    functions = inspect.getmembers(python_class, inspect.isfunction)
    return {name: function for name, function in functions if not hasattr(Part, name)}


@functools.cache
def _users_methods(python_class: type) -> list[Any]:
    return list(filter(is_users, _methods(python_class).values()))


_type_reference = functools.cache(types.TypeRef)


@functools.cache
def _array_type(dtype: np.dtype[Any], axes: int) -> types.Type:
    return types.Array(from_dtype(dtype), axes, "C")


class PartType(types.Type):
    """A part's class with its attributes' types.

    Its name tells layouts apart and is the same in every process, since cache keys hold it.
    """

    def __init__(
        self,
        python_class: type,
        fields: dict[str, Any],
        edition: tuple[str, ...],
        packed: tuple[str, ...],
    ) -> None:
        self.python_class, self.fields, self.methods = python_class, fields, _methods(python_class)
        self.offsets, self.words, self.part_types = {}, 0, [self]
        for name, kind in fields.items():
            self.offsets[name] = self.words
            self.words += kind.words if isinstance(kind, PartType) else 1 + getattr(kind, "ndim", 0)
            self.part_types += getattr(kind, "part_types", ())
        self.packed, self._identity = packed, (python_class, edition, packed, *fields.items())
        self._hash = hash(self._identity)
        layout = [(name, kind.name) for name, kind in fields.items()]
        whole = digest(python_class.__module__, python_class.__qualname__, layout, packed)
        super().__init__(f"{python_class.__name__}_{whole[:16]}")

    @property
    def key(self) -> Any:
        return self._identity

    def __hash__(self) -> int:
        return self._hash


@register_model(PartType)
class _PartModel(models.PrimitiveModel):
    """Tells Numba that a part's value is one pointer to its record."""

    def __init__(self, manager: Any, kind: PartType) -> None:
        super().__init__(manager, kind, record_pointer(kind.words))


@unbox(PartType)
def _unbox_part(kind: PartType, part: Any, unboxer: Any) -> NativeValue:
    record = unboxer.pyapi.object_getattr_string(part, "_record")
    pointer = unboxer.pyapi.bytes_as_string(record)
    unboxer.pyapi.decref(record)  # the part keeps it
    return NativeValue(unboxer.builder.bitcast(pointer, record_pointer(kind.words)))


@infer_getattr
class _PartAttributes(AttributeTemplate):
    """Tells Numba the type of `part.name`, which is a field or a bound method."""

    key = PartType

    def generic_resolve(self, kind: PartType, name: str) -> Any:  # type: ignore[override]
        if name in kind.methods and name not in kind.fields:
            return types.BoundFunction(call_template(kind.methods[name]), kind)
        return kind.fields.get(name)


@lower_getattr_generic(PartType)
def _load_attribute(
    context: BaseContext, builder: ir.IRBuilder, kind: PartType, record: ir.Value, name: str
) -> ir.Value:
    """Generate the code that reads one attribute out of a record."""
    field, words = kind.fields[name], builder.bitcast(record, _WORD.as_pointer())

    def address(offset: int) -> ir.Value:
        return builder.gep(words, [_WORD(kind.offsets[name] + offset)], inbounds=True)

    def load(offset: int, element: ir.Type) -> ir.Value:
        word = builder.load(builder.bitcast(address(offset), element.as_pointer()), align=8)
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        return word

    if isinstance(field, PartType):
        return builder.bitcast(address(0), record_pointer(field.words))
    if field == types.boolean:
        return builder.trunc(load(0, _WORD), ir.IntType(1))
    if not isinstance(field, types.Array):
        return load(0, context.get_value_type(field))
    element = context.get_data_type(field.dtype)
    shape = [load(1 + axis, _WORD) for axis in range(field.ndim)]
    if name in kind.packed:
        shape[-1] = _WORD(_PACK)
    strides = [_WORD(context.get_abi_sizeof(element))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    # Numba's own helper goes through the stack, which makes much more IR to compile.
    members = {
        "nitems": functools.reduce(builder.mul, shape, _WORD(1)),
        "itemsize": _WORD(context.get_abi_sizeof(element)),
        "data": load(0, element.as_pointer()),
        "shape": cgutils.pack_array(builder, shape, _WORD),
        "strides": cgutils.pack_array(builder, strides[: field.ndim], _WORD),
    }
    model = context.data_model_manager[field]
    array = model.get_value_type()(None)
    for member, value in members.items():
        array = builder.insert_value(array, value, model.get_field_position(member))
    return array
