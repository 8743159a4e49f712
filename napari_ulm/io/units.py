"""Units as files spell them."""

_MM = {
    **dict.fromkeys(["m", "meter", "metre"], 1000.0),
    **dict.fromkeys(["cm", "centimeter", "centimetre"], 10.0),
    **dict.fromkeys(["mm", "millimeter", "millimetre"], 1.0),
    **dict.fromkeys(["um", "μm", r"\u00b5m", "micron", "microns", "micrometer"], 1e-3),
    **dict.fromkeys(["nm", "nanometer"], 1e-6),
}
_SECONDS = {
    **dict.fromkeys(["s", "sec", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millisecond"], 1e-3),
    **dict.fromkeys(["us", "μs", "microsecond"], 1e-6),
}

# No ultrasound pixel is under 2 µm or over 2 mm, so its size alone tells metres from mm.
_SMALLEST_PIXEL_MM = 0.002


def is_unit(text: str) -> bool:
    return text.casefold() in (*_MM, *_SECONDS, "px", "pixel", "pixels", "mm/s")


def mm_per(unit: object) -> float | None:
    return _MM.get(str(unit).casefold())


def seconds_per(unit: object) -> float | None:
    return _SECONDS.get(str(unit).casefold())


def mm_per_unit_of_pixel(size: float) -> float:
    """Return 1000 for a pixel size that can only be in metres, and 1 for one in mm."""
    return 1000.0 if abs(size) < _SMALLEST_PIXEL_MM else 1.0
