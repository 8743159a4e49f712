"""The look of labels, on the canvas and in the strip."""

from napari_ulm.annotation.schema import ACCEPTED, FAINT, PROPOSED, REJECTED, UNSURE

TRAIL, TRACED, REVIEWED, BOX = "trail", "traced", "reviewed", "box"
COLOURS = {
    PROPOSED: "#22b8f0",
    ACCEPTED: "#2bc24f",
    REJECTED: "#ff5252",
    UNSURE: "#e6b000",
    FAINT: "#9a8fb8",
    TRACED: "#ffffff",
    TRAIL: "#ffffff",
    REVIEWED: "#2bc24f",
    BOX: "#ff9f1c",
}
SIZES = {PROPOSED: 1.0, ACCEPTED: 1.0, UNSURE: 1.0, REJECTED: 0.6, FAINT: 0.5}
"""Of the rings; size tells a bubble from no bubble where colour does not."""
