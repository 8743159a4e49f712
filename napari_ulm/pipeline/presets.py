"""Settings that are ready to use, by name."""

from napari_ulm.pipeline.settings import Settings

PRESETS = {
    "default": Settings(),
    "network": Settings(["highpass", "enhance"]),
    # The PALA toolbox's, for its 1000 Hz recordings on pixels of one 0.09856 mm wavelength.
    "pala-rat-brain": Settings(
        svd={"remove": 4, "block": 800},
        bandpass={"low": 50, "high": 249, "order": 2, "zero_phase": False},
        localize={"method": "radial", "threshold": 0, "width": 2, "max_bubbles": 90},
        # Two pixels a frame, and more than 15 points.
        link={"max_speed": 197.12, "max_gap": 0, "min_length": 16},
        smooth={"window": 20},
        maps={"refine": 10},
    ),
}
