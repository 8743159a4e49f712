"""One value for the whole chain. Names, types, limits and defaults are the functions' own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from napari_ulm.data.errors import UlmError
from napari_ulm.data.settings import Parameter, parameters
from napari_ulm.io.recordings import open_recording
from napari_ulm.networks.bubbles.enhance import enhance_bubbles
from napari_ulm.processing.clutter import bandpass_filter, highpass_filter, svd_filter
from napari_ulm.processing.link import link
from napari_ulm.processing.localize import localize
from napari_ulm.processing.maps import map_grid
from napari_ulm.processing.smoothing import smooth_tracks

FILTERS: dict[str, Callable[..., Any]] = {
    "svd": svd_filter,
    "bandpass": bandpass_filter,
    "highpass": highpass_filter,
    "enhance": enhance_bubbles,
}
STAGES: dict[str, Callable[..., Any]] = {
    "recording": open_recording,
    **FILTERS,
    "localize": localize,
    "link": link,
    "smooth": smooth_tracks,
    "maps": map_grid,
}


def stage_parameters(stage: str) -> dict[str, Parameter]:
    """Return what can be set for a stage; what its function requires comes from the recording."""
    return {name: p for name, p in parameters(STAGES[stage]).items() if not p.required}


@dataclass(frozen=True, init=False)
class Settings:
    """`Settings(["svd", "bandpass"], svd={"remove": 4}, link={"max_speed": 50})`.

    `filters` run in the order given. Left out, they are those that have settings here, or the SVD
    filter if none has. `settings["link"]` holds all of that stage's keyword arguments.
    """

    filters: tuple[str, ...]
    stages: dict[str, dict[str, Any]]

    def __init__(
        self, /, filters: Sequence[str] | None = None, **stages: Mapping[str, Any]
    ) -> None:
        for stage in stages:
            _check_name(stage, STAGES, "There is no stage")
        if filters is None:
            filters = [name for name in FILTERS if name in stages] or ["svd"]
            filters = ["highpass", *filters] if filters == ["enhance"] else filters
        if not isinstance(filters, list | tuple):
            raise UlmError(f'filters must be a list such as ["svd", "bandpass"], not {filters!r}.')
        for name in filters:
            _check_name(str(name), FILTERS, "There is no filter")
        if len(set(filters)) < len(filters) or "enhance" in filters[:-1]:
            raise UlmError("List each of the filters once, with enhance last.")
        if unused := [name for name in FILTERS if name in stages and name not in filters]:
            raise UlmError(
                f"{unused[0]} has settings but is not in filters; add it or remove them."
            )
        used = [name for name in STAGES if name in filters or name not in FILTERS]
        object.__setattr__(self, "filters", tuple(filters))
        object.__setattr__(self, "stages", {n: _complete(n, stages.get(n, {})) for n in used})

    def __getitem__(self, stage: str) -> dict[str, Any]:
        return dict(self.stages[stage])

    def updated(self, **changes: Mapping[str, Any]) -> "Settings":
        """Return a copy with some settings changed: `updated(link={"max_gap": 1})`."""
        merged = {name: {**self.stages.get(name, {}), **new} for name, new in changes.items()}
        return Settings(self.filters, **self.stages | merged)


def _complete(stage: str, given: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise UlmError(f"{stage} must be a section of settings, not {given!r}.")
    known = stage_parameters(stage)
    values = {name: parameter.default for name, parameter in known.items()}
    for name, value in given.items():
        _check_name(name, known, f"{stage} has no setting")
        parameter = known[name]
        if value is None and not parameter.optional:
            raise UlmError(f"In {stage}, {name} has no automatic value; give one or leave it out.")
        if isinstance(value, bool) and parameter.kind is not bool:
            value = str(value).lower()  # Else true would pass for the number 1.
        try:
            values[name] = parameter.parse(value)
        except UlmError as error:
            raise UlmError(f"In {stage}, {error}") from None
    return values


def _check_name(name: str, known: Mapping[str, Any], fault: str) -> None:
    if name not in known:
        near = get_close_matches(name.lower(), known, n=1)
        cure = f"did you mean {near[0]}?" if near else f"choose from {', '.join(known)}."
        raise UlmError(f"{fault} {name!r}; {cure}")
