"""The short text form of settings: `name:key=value,key=value`."""

import contextlib
from collections.abc import Mapping
from typing import Any

from .errors import InputError

_WORDS = {"true": True, "false": False}


def parse_spec(text: str) -> tuple[str, dict[str, Any]]:
    name, _, listed = text.partition(":")
    return name.strip(), parse_settings(listed, text)


def parse_settings(listed: str, whole: str) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for item in filter(str.strip, listed.split(",")):
        key, _, value = (piece.strip() for piece in item.partition("="))
        if not (key and value):
            raise InputError(f"{whole!r}: expected key=value, not {item!r}")
        if key in settings:
            raise InputError(f"{whole!r} sets {key} twice")
        settings[key] = parse_value(value)
    return settings


def parse_value(text: str) -> Any:
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    return _WORDS.get(text.lower(), text)


def spec_text(name: str, settings: Mapping[str, Any]) -> str:
    listed = ",".join(f"{key}={value_text(value)}" for key, value in settings.items())
    return f"{name}:{listed}" if listed else name


def value_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
