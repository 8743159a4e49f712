"""Each result records the steps that made it, as plain JSON values."""

from typing import Any

from napari_ulm import __version__

History = tuple[dict[str, Any], ...]


def step(name: str, **settings: Any) -> dict[str, Any]:
    """Describe one call of the public function `name`."""
    return {"step": name, "version": __version__, **settings}
