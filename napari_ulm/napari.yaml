name: napari-ulm
display_name: ULM
contributions:
  commands:
    - id: napari-ulm.simulate
      title: Simulate
      python_name: napari_ulm.gui:SimulateDock
    - id: napari-ulm.view
      title: View
      python_name: napari_ulm.gui:ViewDock
    - id: napari-ulm.process
      title: Process
      python_name: napari_ulm.gui:ProcessDock
    - id: napari-ulm.compare
      title: Compare
      python_name: napari_ulm.gui:CompareDock
    - id: napari-ulm.annotate
      title: Annotate
      python_name: napari_ulm.gui:AnnotateDock
    - id: napari-ulm.read
      title: Open a ULM recording, table or map
      python_name: napari_ulm.gui.opening.reader:get_reader
    - id: napari-ulm.write
      title: Save with units
      python_name: napari_ulm.gui.opening.writer:write_layers
    - id: napari-ulm.sample_tree
      title: Simulate a renal tree
      python_name: napari_ulm.gui.samples:renal_tree
    - id: napari-ulm.sample_2d
      title: Simulate a 2D+t recording
      python_name: napari_ulm.gui.samples:recording_2d
    - id: napari-ulm.sample_3d
      title: Simulate a 3D+t recording
      python_name: napari_ulm.gui.samples:recording_3d
  readers:
    - command: napari-ulm.read
      accepts_directories: true
      filename_patterns: [
        "*.mat", "*.h5", "*.hdf5", "*.hdf", "*.zarr", "*.npy", "*.npz", "*.tif", "*.tiff", "*.dcm",
        "*.dicom", "*.avi", "*.mp4", "*.mov", "*.csv", "*.tsv", "*.txt", "*.geff",
      ]
  writers:
    - command: napari-ulm.write
      display_name: recording or map
      layer_types: ["image?", "labels?"]
      filename_extensions: [".zarr", ".tif"]
    - command: napari-ulm.write
      display_name: points or tracks
      layer_types: ["points?", "tracks?"]
      filename_extensions: [".csv", ".mat", ".geff"]
  sample_data:
    - {command: napari-ulm.sample_tree, key: tree, display_name: Renal tree with tracks}
    - {command: napari-ulm.sample_2d, key: recording-2d, display_name: Bubbles in clutter (2D+t)}
    - {command: napari-ulm.sample_3d, key: recording-3d, display_name: Bubbles in clutter (3D+t)}
  widgets:
    - {command: napari-ulm.simulate, display_name: Simulate, tabify: true}
    - {command: napari-ulm.view, display_name: View, tabify: true}
    - {command: napari-ulm.process, display_name: Process, tabify: true}
    - {command: napari-ulm.compare, display_name: Compare, tabify: true}
    - {command: napari-ulm.annotate, display_name: Annotate, tabify: true}
