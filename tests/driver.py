"""Uses a real napari window as a person does: clicks, keys and file dialogs."""

import time

import numpy as np
from qtpy.QtCore import QPoint, QPointF, Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QComboBox, QDialog, QFileDialog, QLineEdit, QScrollArea

from napari_ulm.gui.jobs import Runner
from napari_ulm.gui.layers import item_grid, layer_data, show
from napari_ulm.gui.stage import frame_on_screen

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


def show_item(viewer, item, name, **style):
    """Show an item that is already in memory, in place of the last one of that name."""
    rate = getattr(item, "frame_rate", 1.0)
    frame = frame_on_screen(viewer, rate, item_grid(item).ndim)
    return show(viewer, layer_data(item, name, frame, **style), key=name)


class Driver:
    def __init__(self, viewer):
        self.viewer = viewer
        self.window = viewer.window._qt_window
        self.canvas = viewer.window._qt_viewer.canvas.native
        self.window.setGeometry(0, 0, 1366, 768)
        self.window.show()
        self.window.activateWindow()
        QTest.qWaitForWindowExposed(self.window)

    def dock(self, name):
        """Open a dock through the manifest, bring it to the front and return its widget."""
        holder, dock = self.viewer.window.add_plugin_dock_widget("napari-ulm", name)
        holder.show()
        holder.raise_()
        self.settle()
        return dock

    def until(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while True:
            QApplication.processEvents()
            if condition():
                return
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.01)

    def settle(self):
        """Wait until no dock has a job or a preview running."""
        for _ in range(2):
            QTest.qWait(5)
            self.until(lambda: not any(r.busy for r in self.window.findChildren(Runner)))

    def reveal(self, widget):
        """Unfold the sections around `widget` and scroll to it."""
        around, parent = [], widget
        while (parent := parent.parent()) is not None:
            around.insert(0, parent)
        for fold in around:
            if hasattr(fold, "header") and hasattr(fold, "is_open") and not fold.is_open:
                QTest.mouseClick(fold.header, LEFT)
        QApplication.processEvents()
        for area in around:
            if isinstance(area, QScrollArea):
                area.ensureWidgetVisible(widget)
        assert widget.isVisible()

    def click(self, widget, wait=True):
        self.reveal(widget)
        assert widget.isEnabled(), widget.toolTip()
        QTest.mouseClick(widget, LEFT, pos=QPoint(8, widget.height() // 2))
        if wait:
            self.settle()

    def fill(self, widget, text):
        """Type into a field, or pick that entry of a combo box."""
        self.reveal(widget)
        if isinstance(widget, QComboBox) and not widget.isEditable():
            index = widget.findText(str(text))
            assert index >= 0, [widget.itemText(i) for i in range(widget.count())]
            while widget.currentIndex() != index:
                down = widget.currentIndex() < index
                QTest.keyClick(widget, Qt.Key.Key_Down if down else Qt.Key.Key_Up)
        else:
            _retype(widget if isinstance(widget, QLineEdit) else widget.findChild(QLineEdit), text)
        QApplication.processEvents()

    def key(self, key, modifier=PLAIN):
        """Press a key on the canvas: a character or a Qt.Key."""
        QTest.keyClick(self.canvas, key, modifier)
        QApplication.processEvents()

    def pixel(self, z, x):
        """Return the canvas point that shows depth `z` and lateral `x`, in mm."""
        camera = self.viewer.scene.camera
        down, right = (np.array([z, x]) - camera.center[-2:]) * camera.zoom
        return QPoint(
            round(self.canvas.width() / 2 + right), round(self.canvas.height() / 2 + down)
        )

    def click_canvas(self, z, x, modifier=PLAIN):
        self.drag_canvas((z, x), (z, x), modifier)

    def drag_canvas(self, start, end, modifier=PLAIN):
        QApplication.processEvents()
        first, last = self.pixel(*start), self.pixel(*end)
        QTest.mouseMove(self.canvas, first)
        QTest.mousePress(self.canvas, LEFT, modifier, first)
        for share in (0.5, 1.0) if first != last else ():
            QTest.qWait(20)
            QTest.mouseMove(self.canvas, first + (last - first) * share)
        QTest.qWait(20)
        QTest.mouseRelease(self.canvas, LEFT, modifier, last)
        QApplication.processEvents()

    def click_and_choose(self, button, path, wait=True):
        """Click a button that opens a file dialog, and type `path` into that."""
        QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
        timer = QTimer(interval=20)

        def answer():
            if isinstance(dialog := QApplication.activeModalWidget(), QFileDialog):
                timer.stop()
                field = dialog.findChild(QLineEdit, "fileNameEdit")
                field.setText(str(path))
                QTest.keyClick(field, Qt.Key.Key_Return)

        timer.timeout.connect(answer)
        timer.start()
        self.click(button, wait)
        timer.stop()

    def open_file(self, path):
        """Open a file that does not say enough from the View dock; return the dialog that asks."""
        from napari_ulm.gui.opening.dialog import OpenDialog

        self.click_and_choose(self.dock("View").buttons["Open file…"], path)
        return self.window.findChild(OpenDialog)

    def answer(self, dialog, **fields):
        for name, text in fields.items():
            self.fill(dialog.fields[name], text)
        self.click(dialog.open_button)

    def press(self, widget, key):
        self.reveal(widget)
        QTest.keyClick(widget, key)
        self.settle()

    def click_plot(self, plot, x):
        self.reveal(plot)
        box = plot.canvas.getViewBox()
        point = box.mapViewToScene(QPointF(x, np.mean(box.viewRange()[1])))
        QTest.mouseClick(plot.canvas.viewport(), LEFT, pos=plot.canvas.mapFromScene(point))
        self.settle()

    def select(self, name):
        self.viewer.layers.selection.active = self.viewer.layers[name]
        self.settle()

    def screenshot(self, path):
        QTest.qWait(150)
        self.viewer.window.screenshot(str(path), flash=False)


def _retype(field, text):
    field.selectAll()
    QTest.keyClick(field, Qt.Key.Key_Delete)
    QTest.keyClicks(field, str(text))
    # Return would press a dialog's default button.
    in_dialog = isinstance(field.window(), QDialog)
    QTest.keyClick(field, Qt.Key.Key_Tab if in_dialog else Qt.Key.Key_Return)
