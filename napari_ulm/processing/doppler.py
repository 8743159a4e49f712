"""Power Doppler: the mean power of a filtered recording."""

import threading

import numpy as np

from napari_ulm.data.frames import Frames
from napari_ulm.data.grid import Array
from napari_ulm.data.progress import Progress, quiet, tracked
from napari_ulm.data.provenance import step
from napari_ulm.data.recording import Recording
from napari_ulm.io.maps import Map

FLOOR_DB = -120


def power_doppler(rec: Recording, progress: Progress = quiet) -> Map:
    """Return the mean power of a clutter-filtered recording, in dB below its strongest pixel."""
    return power_map(PowerMeter(rec, 0, len(rec)).total(progress), rec)


def power_map(power: Array, rec: Recording) -> Map:
    """Return summed `power` as the power Doppler map of `rec`."""
    level = 10 * np.log10(np.maximum(power / (power.max() or 1), 10 ** (FLOOR_DB / 10)))
    history = (*rec.history, step("power_doppler"))
    return Map(level.astype(np.float32), rec.grid, "power_doppler", "dB", history)


class PowerMeter:
    """Sums the power of frames `start:stop` as a later stage reads them from `recording`.

    Filtering is the slow part of the chain, and this saves doing it twice.
    """

    def __init__(self, rec: Recording, start: int, stop: int) -> None:
        self._rec, self._start, self._stop = rec, start, stop
        self._single = np.complex64 if rec.dtype.kind == "c" else np.float32
        self._owed = np.zeros(len(rec), bool)
        self._owed[start:stop] = True
        self._sum = np.zeros(rec.grid.size * (2 if rec.dtype.kind == "c" else 1))
        self._lock = threading.Lock()

    def recording(self) -> Recording:
        """Return the same frames, metered."""
        frames = Frames(self._read, self._rec.shape, self._single)
        return self._rec.replace(array=frames, identity=self._rec)

    def total(self, progress: Progress = quiet) -> Array:
        """Read the frames that nobody has, and return the sum for each pixel."""
        for start in tracked(range(self._start, self._stop, self._rec.chunk_frames), progress):
            stop = min(start + self._rec.chunk_frames, self._stop)
            if self._owed[start:stop].any():
                self._read(start, stop)
        parts = self._sum.reshape(*self._rec.grid.shape, -1)
        return np.asarray(parts.sum(axis=-1))

    def _read(self, start: int, stop: int) -> Array:
        from napari_ulm.processing.clutter_kernels import add_squares

        frames = np.ascontiguousarray(self._rec.read(start, stop), self._single)
        values = frames.reshape(stop - start, -1).view(np.float32)
        values.flags.writeable = False  # One compiled version serves every source.
        with self._lock:
            add_squares(values, self._owed[start:stop], self._sum)
            self._owed[start:stop] = False
        return frames
