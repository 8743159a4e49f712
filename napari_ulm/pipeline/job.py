"""One recording of a batch: its parts on disk, and then its folder of results."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_ulm import __version__
from napari_ulm.data.errors import UlmError
from napari_ulm.data.progress import Progress, tracked
from napari_ulm.io.atomic import replacing
from napari_ulm.io.failures import reading
from napari_ulm.io.maps import write_map
from napari_ulm.io.notes import checked_notes, encode
from napari_ulm.io.points import appending_points
from napari_ulm.io.recordings import open_recording
from napari_ulm.io.store import fingerprint
from napari_ulm.pipeline.parts import Chain, Part, Span
from napari_ulm.pipeline.process import assemble
from napari_ulm.pipeline.settings import Settings
from napari_ulm.pipeline.settings_file import write_settings
from napari_ulm.processing.maps import map_grid

RECORD = "run.json"


def method_of(settings: Settings) -> Any:
    """Return what all results in one folder share: the settings, less how each file is opened."""
    stages = {name: values for name, values in settings.stages.items() if name != "recording"}
    return json.loads(json.dumps({"filters": settings.filters, **stages}, default=str))


def read_record(folder: Path) -> dict[str, Any]:
    """Return what a folder of results says about itself."""
    with reading(folder / RECORD):
        return checked_notes(folder, json.loads((folder / RECORD).read_bytes()))


class Job:
    """The recording at `path`, whose results appear in `folder` all at once."""

    def __init__(self, path: Path, settings: Settings, folder: Path) -> None:
        self.path, self.folder = path, folder
        self.chain = Chain(open_recording(path, **settings["recording"]), settings)
        map_grid(self.chain.filtered.grid, **settings["maps"])  # Refuse before the work, not after.
        self._key = self._fingerprint()
        self._work = folder.parent / ".unfinished" / folder.name
        self.spans = self.chain.spans()
        self.finished = folder.exists()
        if self.finished and not (
            (folder / RECORD).is_file() and read_record(folder)["key"] == self._key
        ):
            raise UlmError(
                f"{folder} holds something other than the results of this recording as it is now; "
                "move or delete it, or choose another output folder."
            )
        if not self.finished:
            self._require_same_tools()
        # Parts of an input that has changed, or of other settings, are never used.
        for other in self._work.glob("*"):
            if self.finished or other.name != self._key:
                shutil.rmtree(other)

    def missing(self) -> list[Span]:
        """Return the spans that no earlier run has saved."""
        return [] if self.finished else [s for s in self.spans if not self._file(s).exists()]

    def save(self, span: Span, part: Part) -> None:
        attrs: Any = part.points.attrs
        expected = {"history": self.chain.history, "version": __version__}
        *history, localized = attrs["history"]
        if encode({"history": history, "version": localized["version"]}) != encode(expected):
            raise UlmError(
                "A worker has another version of napari-ulm, the model or the recording; "
                "give every machine the same."
            )
        with replacing(self._file(span)) as draft:
            table = part.points.to_records(index=False)
            np.savez(draft, points=table, power=part.power, attrs=encode(attrs))

    def finish(self, progress: Progress) -> dict[str, Any]:
        """Link and map the saved parts unless that has been done; return the results' record."""
        if not self.finished:
            if self._fingerprint() != self._key:
                raise UlmError(f"{self.path.name} changed while it was being read; run again.")
            # Built among the parts, so that the next run clears away what a killed one leaves.
            results = self._work / self._key / "results"
            shutil.rmtree(results, ignore_errors=True)
            self._write(results, progress)
            results.rename(self.folder)
        shutil.rmtree(self._work, ignore_errors=True)
        return read_record(self.folder)

    def _write(self, folder: Path, progress: Progress) -> None:
        counts = {"points": 0, "tracks": 0}
        with (
            appending_points(folder / "points.csv") as append_points,
            appending_points(folder / "tracks.csv") as append_tracks,
        ):

            def keep_points(points: pd.DataFrame) -> None:
                append_points(points)
                counts["points"] += len(points)

            def keep_tracks(tracks: pd.DataFrame) -> None:
                append_tracks(tracks)
                counts["tracks"] += tracks["track"].nunique()

            maps, saturation = assemble(self.chain, self._parts(progress), keep_points, keep_tracks)
        for name, image in maps.items():
            about: Any = {"name": name, "unit": image.unit, "history": image.history}
            write_map(image.array, image.grid, folder / f"{name}.tif", **about)
        saturation.to_csv(folder / "saturation.csv", index=False)
        write_settings(self.chain.settings, folder / "settings.toml")
        record = {
            "recording": self.path,
            "key": self._key,
            "tools": self._tools(),
            "method": method_of(self.chain.settings),
        }
        with replacing(folder / RECORD) as draft:
            draft.write_text(encode(record | counts), encoding="utf-8")

    def _parts(self, progress: Progress) -> Iterator[Part]:
        for span in tracked(self.spans, progress):
            with reading(file := self._file(span)), np.load(file) as saved:
                points = pd.DataFrame(saved["points"])
                attrs: Any = checked_notes(file, json.loads(str(saved["attrs"])))
                points.attrs = attrs
                part = Part(span[1], points, saved["power"])
            yield part

    def _tools(self) -> dict[str, Any]:
        """Return what settings do not pin down: the version, and the weights behind a name."""
        enhanced = self.chain.history != self.chain.filtered.history
        weights = self.chain.history[-1]["weights"] if enhanced else None
        return {"version": __version__, "ndim": self.chain.filtered.grid.ndim, "weights": weights}

    def _require_same_tools(self) -> None:
        ours = self._tools()
        others = (
            read_record(file.parent)["tools"] for file in self.folder.parent.glob(f"*/{RECORD}")
        )
        if next((tools for tools in others if tools["ndim"] == ours["ndim"]), ours) != ours:
            raise UlmError(
                f"{self.folder.parent} holds results of another version of napari-ulm or of the "
                "model; choose another output folder."
            )

    def _file(self, span: Span) -> Path:
        return self._work / self._key / f"{span[0]}-{span[1]}.npz"

    def _fingerprint(self) -> str:
        # The history names the network's weights, which the settings only point to.
        rec = self.chain.filtered.replace(history=self.chain.history)
        text = encode({"input": fingerprint(rec), "method": method_of(self.chain.settings)})
        return hashlib.sha256(text.encode()).hexdigest()[:32]
