"""Checking a network's settings, from the command line or a card, against its constructor."""

import inspect
import re
from collections.abc import Mapping
from typing import Any, get_type_hints

import msgspec

from boxwright.core.errors import InputError, require_choice
from boxwright.nn.network import Network


def checked_settings(kind: type[Network], given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` in the types that `kind` declares. Numbers, lists and booleans may come as text."""
    hints = get_type_hints(kind.__init__, include_extras=True)
    names = list(inspect.signature(kind).parameters)[2:]
    settings = {}
    for name, value in given.items():
        require_choice("setting", name, names)
        try:
            settings[name] = _converted(value, hints[name])
        except msgspec.ValidationError as error:
            choices = getattr(msgspec.inspect.type_info(hints[name]), "values", None)
            cause = f"choose from {', '.join(choices)}" if choices else error
            raise InputError(f"the setting {name} cannot be {value!r}: {cause}") from error
    return settings


def _converted(value: Any, hint: Any) -> Any:
    if isinstance(value, str) and isinstance(msgspec.inspect.type_info(hint), msgspec.inspect.ListType):
        value = re.findall(r"[^,;\s()\[\]]+", value)
    return msgspec.convert(value, hint, strict=False)
