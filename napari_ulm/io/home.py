"""The folder for what the user has not given a place: streamed results and label files."""

import os
from pathlib import Path


def home_folder() -> Path:
    """Return `$NAPARI_ULM_HOME`, by default `~/napari-ulm`: in plain sight, and never a cache."""
    return Path(os.environ.get("NAPARI_ULM_HOME", "~/napari-ulm")).expanduser()
