def stage(ui, folder):
    simulate = ui.dock("Simulate")
    for name, value in {
        "probe": "linear",
        "frames": 600,
        "vessels": 12,
        "bubbles": 25,
        "mixing": 8,
    }.items():
        ui.fill(simulate.recording.fields[name], value)
    ui.click(simulate.buttons["Generate recording"])
    ui.viewer.layers["True bubbles"].visible = False
    process = ui.dock("Process")
    ui.click(process.buttons["Filter"])
    ui.click(process.buttons["Run all"])
    for title, fold in process.sections.items():
        fold.header.setChecked(title in ("Filter clutter", "Maps"))
