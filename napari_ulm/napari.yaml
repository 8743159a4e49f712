name: napari-ulm
display_name: ULM
contributions:
  commands:
    - id: napari-ulm.simulate
      title: Simulate
      python_name: napari_ulm.gui.simulate:SimulateDock
    - id: napari-ulm.view
      title: View
      python_name: napari_ulm.gui.view:ViewDock
    - id: napari-ulm.process
      title: Process
      python_name: napari_ulm.gui.process.dock:ProcessDock
    - id: napari-ulm.compare
      title: Compare
      python_name: napari_ulm.gui.compare.dock:CompareDock
    - id: napari-ulm.annotate
      title: Annotate
      python_name: napari_ulm.gui.annotate.dock:AnnotateDock
  widgets:
    - {command: napari-ulm.simulate, display_name: Simulate, tabify: true}
    - {command: napari-ulm.view, display_name: View, tabify: true}
    - {command: napari-ulm.process, display_name: Process, tabify: true}
    - {command: napari-ulm.compare, display_name: Compare, tabify: true}
    - {command: napari-ulm.annotate, display_name: Annotate, tabify: true}
