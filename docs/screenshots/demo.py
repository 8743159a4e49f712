from napari_ulm.gui.launch import stage_demo
from napari_ulm.pipeline.demo import make_demo


def stage(ui, folder):
    stage_demo(ui.viewer, make_demo())
