"""Finds the command that was asked for and imports it alone, so that --help is instant."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from napari_ulm import __version__
from napari_ulm.data.errors import UlmError, explain

# Each is the module of that name in this package, with "_" for a space. It has `define(parser)`
# and `run(args)`.
COMMANDS = {
    "demo": "open napari on a finished reconstruction and an enhanced recording",
    "view": "open recordings, points or tracks in napari",
    "simulate tree": "write the tracks and true vessels of a simulated tree",
    "simulate recording": "write a simulated recording and its bubbles' true tracks",
    "convert": "write a recording or a table in another format",
    "run": "turn recordings into tracks and maps",
    "enhance": "bring bubbles out of clutter with a network",
    "reconstruct": "reconstruct vessels from tracks with a network",
    "evaluate vessels": "score vessel models on simulated trees",
    "evaluate bubbles": "score bubble models on simulated recordings",
    "train vessels": "train a vessel model",
    "train bubbles": "train a bubble model",
    "train labels": "fine-tune a bubble model on reviewed labels",
    "tune": "search DBlink's hyperparameters with Optuna",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    name = next((c for c in COMMANDS if c.split() == words[: len(c.split())]), None)
    if name is None:
        parser = _overview()
        if parser.parse_known_args(words)[1]:
            meant = [c for c in COMMANDS if c.split()[0] == words[0]] or COMMANDS
            parser.error(f"choose a command: {', '.join(meant)}")
        parser.print_help()
        return 0
    command = import_module(f"napari_ulm.cli.{name.replace(' ', '_')}")
    parser = argparse.ArgumentParser(prog=f"napari-ulm {name}", description=COMMANDS[name])
    command.define(parser)
    try:
        command.run(parser.parse_args(words[len(name.split()) :]))
    except (UlmError, OSError, MemoryError) as error:
        print(f"napari-ulm: {explain(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="napari-ulm",
        usage="%(prog)s COMMAND [--help] ...",
        description="commands:\n" + "\n".join(f"  {c:20}{text}" for c, text in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    return parser


if __name__ == "__main__":
    sys.exit(main())
