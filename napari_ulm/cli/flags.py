"""Flags that derive from a signature's settings."""

import argparse
from collections.abc import Callable, Collection
from typing import Any, Literal, get_args, get_origin

from napari_ulm.data.settings import parameters


def add_flags(
    parser: argparse.ArgumentParser, target: Callable[..., Any], skip: Collection[str] = ()
) -> None:
    """Add a flag for each setting of `target`, a function or dataclass."""
    for name, parameter in parameters(target).items():
        if name in skip:
            continue
        setting, options = parameter.setting, dict[str, Any]()
        if parameter.kind is bool:
            options["action"] = argparse.BooleanOptionalAction
        elif get_origin(parameter.kind) is Literal:
            options["choices"] = get_args(parameter.kind)
        elif get_origin(parameter.kind) is tuple:
            options["nargs"] = "+"
        shown = not parameter.required and parameter.default is not None
        notes = [
            setting.help,
            setting.unit,
            ", ".join(setting.suggestions),
            f"default {parameter.default}" if shown else "",
        ]
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            default=argparse.SUPPRESS,
            required=parameter.required,
            help="; ".join(filter(None, notes)).replace("%", "%%"),
            **options,
        )


def given(args: argparse.Namespace, target: Callable[..., Any]) -> dict[str, Any]:
    """Return the settings of `target` that the user typed, parsed."""
    return {n: p.parse(getattr(args, n)) for n, p in parameters(target).items() if n in args}
