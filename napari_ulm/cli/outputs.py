"""No command replaces a file unless it is told to, and each finds that out before its work."""

import argparse
from pathlib import Path

from napari_ulm.data.errors import UlmError


def add_overwrite_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="Replace outputs that exist")


def require_new(args: argparse.Namespace, *paths: str | Path | None) -> None:
    for path in filter(None, paths):
        if Path(path).expanduser().exists() and not args.overwrite:
            raise UlmError(f"{path} exists; choose another name, or add --overwrite.")
