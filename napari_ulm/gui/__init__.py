"""The docks. The only package that imports napari and Qt."""

import gc
from importlib import import_module
from typing import Any

_HOMES = {
    "SimulateDock": "simulate",
    "ViewDock": "view",
    "ProcessDock": "process.dock",
    "CompareDock": "compare.dock",
    "AnnotateDock": "annotate.dock",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Importing makes no garbage, yet the collector would search all of napari for some, which
    # takes a third of the time to open the first dock.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    finally:
        if collecting:
            gc.enable()
