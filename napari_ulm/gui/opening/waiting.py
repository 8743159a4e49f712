"""napari calls readers and writers on the GUI thread and wants their result at once."""

from typing import Any

from qtpy.QtCore import QEventLoop, Qt
from qtpy.QtWidgets import QApplication, QProgressDialog

from napari_ulm.data.progress import quiet
from napari_ulm.gui.jobs import Runner, Work

_STEPS = 1000


def has_window() -> bool:
    return QApplication.instance() is not None and any(
        window.isVisible() for window in QApplication.topLevelWidgets()
    )


def wait_for(title: str, work: Work) -> Any:
    """Return the result of `work`, or raise its error, while the window stays alive."""
    if not has_window():
        return work(quiet)
    bar = QProgressDialog(title, "Cancel", 0, _STEPS, QApplication.activeWindow())
    bar.setWindowModality(Qt.WindowModality.WindowModal)
    bar.setMinimumDuration(400)
    loop, runner = QEventLoop(), Runner(bar)
    results: list[Any] = []
    errors: list[Exception] = []
    runner.failed.connect(errors.append)
    runner.changed.connect(lambda: runner.busy or loop.quit())
    runner.ticked.connect(lambda: runner.job and bar.setValue(int(runner.job.fraction * 999)))
    bar.canceled.connect(runner.cancel)
    runner.start(title, work, results.append)
    loop.exec()
    bar.reset()
    bar.deleteLater()
    if errors:
        raise errors[0]
    return results[0]
