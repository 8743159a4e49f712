"""The colours of labels, on the canvas and in the strip."""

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
