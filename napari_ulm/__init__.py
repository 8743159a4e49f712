"""Ultrasound localization microscopy. Names load on first use, so importing this is instant."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

_HOMES = {
    "Annotations": "annotation",
    "Grid": "data.grid",
    "MaskComparison": "evaluation.comparisons",
    "PointComparison": "evaluation.comparisons",
    "Probe": "processing.probe",
    "Recording": "data.recording",
    "ResultStore": "io.store",
    "Settings": "pipeline.settings",
    "UlmError": "data.errors",
    "bandpass_filter": "processing.clutter",
    "beamform": "processing.beamform",
    "enhance_bubbles": "networks.bubbles.enhance",
    "highpass_filter": "processing.clutter",
    "link": "processing.link",
    "localize": "processing.localize",
    "map_grid": "processing.maps",
    "open_recording": "io.recordings",
    "power_doppler": "processing.doppler",
    "process": "pipeline.process",
    "read_map": "io.maps",
    "read_points": "io.points",
    "read_settings": "pipeline.settings_file",
    "reconstruct_vessels": "networks.vessels.reconstruct",
    "run_batch": "pipeline.batch",
    "saturation_curve": "processing.maps",
    "simulate_recording": "simulation.recording",
    "simulate_tree": "simulation.tree",
    "smooth_tracks": "processing.smoothing",
    "svd_filter": "processing.clutter",
    "track_maps": "processing.maps",
    "write_map": "io.maps",
    "write_points": "io.points",
    "write_recording": "io.recordings",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
