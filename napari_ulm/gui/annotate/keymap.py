"""Every key of the dock. Its buttons, its legend and the layers' bindings come from this table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from napari_ulm.annotation.schema import ACCEPTED, REJECTED, UNSURE
from napari_ulm.gui.annotate import commands
from napari_ulm.gui.annotate.marks import Marks
from napari_ulm.gui.annotate.mouse import Mouse
from napari_ulm.gui.annotate.reviewing import Reviewing
from napari_ulm.gui.keys import Key


@dataclass(frozen=True)
class Command(Key):
    """`title` is its button's text, `tip` says more, and `needs` raises if it cannot run."""

    tip: str
    needs: Callable[[], object]


ON_MASKS = ("Control-Z", "Control-Shift-Z", ",", ".")
"""The mask layer keeps its other keys for napari's brushes."""


def keymap(marks: Marks, mouse: Mouse, review: Reviewing) -> dict[str, Command]:
    session = marks.session
    label, track = session.selected_ids, session.selected_track

    def opened() -> object:
        return session.notes

    def travel(by: int) -> None:
        commands.travel(session, by)
        review.rewind()

    def on(command: Callable[..., object], *arguments: object) -> Callable[[], object]:
        return partial(command, session, *arguments)

    def verdict(state: str) -> Callable[[], None]:
        return partial(review.decide, state)

    table: list[tuple[str, str, Callable[[], object], str, Callable[[], object]]] = [
        ("A", "Accept", on(commands.decide, ACCEPTED), "Accept the selected label", label),
        ("R", "Reject", on(commands.decide, REJECTED), "Reject the selected label", label),
        ("U", "Unsure", on(commands.decide, UNSURE), "Mark the selected label unsure", label),
        ("Q", "Next", review.next, "Go to the next track worth a look", opened),
        ("Shift-Q", "Back", review.previous, "Go back in the queue", opened),
        ("Y", "Yes", review.accept, "Accept the track, fill its gaps, follow its ends", track),
        ("Shift-Y", "Yes as it is", verdict(ACCEPTED), "Accept the track, adding nothing", track),
        ("N", "No", verdict(REJECTED), "Reject the track", track),
        ("M", "Maybe", verdict(UNSURE), "Mark the track unsure", track),
        ("S", "Split", on(commands.split), "Start a new track at the selected label", label),
        ("J", "Join", on(commands.join), "Join the track to the one selected before it", track),
        ("G", "Fill gaps", on(commands.fill), "Label the frames that the track skips", track),
        (
            "D",
            "Frame done",
            partial(commands.finish_frame, marks),
            "Accept what is left in this frame or its box, mark it reviewed, and go on",
            opened,
        ),
        ("Shift-D", "Not done", on(commands.reopen_frame), "Unmark this frame", opened),
        ("B", "Draw box", mouse.draw_box, "Draw the box that limits bulk edits and D", opened),
        (
            "P",
            "Projection",
            on(commands.toggle_projection),
            "Project a volume, or slice it",
            opened,
        ),
        (",", "Frame back", on(commands.step, -1), "Go to the previous frame", opened),
        (".", "Frame on", on(commands.step, +1), "Go to the next frame", opened),
        ("Control-Z", "Undo", partial(travel, -1), "Undo", on(commands.pending, -1)),
        ("Control-Shift-Z", "Redo", partial(travel, +1), "Redo", on(commands.pending, +1)),
    ]
    return {row[0]: Command(*row) for row in table}
