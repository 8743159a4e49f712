"""The one key table: it binds a dock's keys, and shows them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from qtpy.QtWidgets import QLabel

from napari_ulm.gui.dock import Dock


@dataclass(frozen=True)
class Key:
    """`keys` is in napari's spelling, such as "A" or "Control-Z"."""

    keys: str
    title: str
    action: Callable[[], object]


def bind(dock: Dock, target: Any, table: Sequence[Key]) -> None:
    """Bind keys on the viewer, or on a layer, whose keys win."""
    for key in table:
        target.bind_key(key.keys, lambda _, key=key: dock.attempt(key.action), overwrite=True)


def key_legend(table: Sequence[Key]) -> QLabel:
    """Return a label that lists the keys."""
    entries = (
        f"<b>{key.keys.replace('Control', 'Ctrl')}</b>&nbsp;{escape(key.title)}" for key in table
    )
    return QLabel(" · ".join(entries), wordWrap=True)
