"""Checks that a window can open: Qt itself aborts the process when it cannot."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

from napari_ulm.data.errors import UlmError

_PROBE = "from qtpy.QtGui import QGuiApplication; QGuiApplication([])"


def has_display() -> bool:
    """Say whether there is a screen. If there is one but Qt cannot load, say what is missing."""
    if os.environ.get("QT_QPA_PLATFORM") in ("offscreen", "minimal"):
        return False
    if not sys.platform.startswith("linux"):
        return True
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return False
    _load_qt()
    probe = subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, check=False)
    return probe.returncode == 0


def _load_qt() -> None:
    try:
        from qtpy import QtCore, QtWidgets  # noqa: F401

        plugins = QtCore.QLibraryInfo.path(QtCore.QLibraryInfo.LibraryPath.PluginsPath)
        if os.environ.get("DISPLAY"):
            ctypes.CDLL(str(Path(plugins, "platforms", "libqxcb.so")))
    except (ImportError, OSError) as error:
        raise UlmError(_name_the_missing(error)) from None


def _name_the_missing(error: Exception) -> str:
    """Turn the loader's error into a sentence."""
    if library := re.search(r"(lib[\w.+-]+): cannot open", str(error)):
        return (
            f"Qt needs the system library {library[1]}, which is missing; install the package "
            "that provides it (on Debian or Ubuntu, scripts/install does)."
        )
    return f'Qt did not load ({error}); install it with pip install "napari[pyqt6]".'
