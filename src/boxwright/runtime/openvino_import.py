"""Importing OpenVINO without its telemetry."""

import sys
from importlib import import_module
from types import ModuleType

_TELEMETRY = "openvino_telemetry"


def import_openvino() -> ModuleType:
    """A plain `import openvino` writes an id into the home folder and reports the import.

    Where its telemetry package cannot be imported, it uses a stub that does neither, for good.
    """
    if "openvino" in sys.modules:
        return import_module("openvino")
    present = sys.modules.pop(_TELEMETRY, None)
    sys.modules[_TELEMETRY] = None  # type: ignore[assignment]  # Python's way to make an import fail
    try:
        return import_module("openvino")
    finally:
        sys.modules.pop(_TELEMETRY, None)
        if present:
            sys.modules[_TELEMETRY] = present
