"""The demo, from a wheel and from a git URL, outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

ROOT = Path(__file__).parents[2]
# Runs the demo command, but looks at its window in place of waiting for the user to close it.
IN_A_WINDOW = """
import sys, napari, napari_ulm
from napari_ulm.cli.main import main

def look():
    from qtpy.QtTest import QTest
    viewer = napari.current_viewer()
    while "TP FP FN" not in viewer.layers:
        QTest.qWait(20)
    viewer.layers.selection.active = enhanced = viewer.layers["Recording enhanced"]
    print(napari_ulm.__file__, enhanced.ndim, enhanced.visible, len(viewer.window.dock_widgets))
    viewer.close()

napari.run = look
sys.exit(main(["demo"]))
"""


def run(*command, **options):
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(what, folder):
    """Install the package alone; return an environment in which it hides the checkout's."""
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, what)
    return os.environ | {"PYTHONPATH": str(folder)}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return tmp_path_factory.mktemp("installs")


def test_a_wheel_writes_the_demos_pictures_when_there_is_no_display(site, tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", site / "dist", ROOT)
    (wheel,) = (site / "dist").glob("*.whl")
    env = install(wheel, site / "wheel")
    env = {name: value for name, value in env.items() if "DISPLAY" not in name}
    run(site / "wheel" / "bin" / "napari-ulm", "demo", cwd=tmp_path, env=env)
    assert list((site / "wheel").rglob("*.nbi")), "the kernels that ran were the wheel's"
    vessels, bubbles = (imread(tmp_path / f"demo-{name}.png") for name in ("vessels", "bubbles"))
    green = np.abs(vessels[..., :3] * 255 - (43, 217, 87)).max(axis=2) < 3
    left, right = (half.sum() for half in np.array_split(green, 2, axis=1))
    assert right > left > 1000
    assert bubbles[..., :3].std() > 0.1


@pytest.mark.skipif(not (ROOT / ".git").exists() or not shutil.which("git"), reason="no checkout")
def test_an_install_from_a_git_url_opens_the_demos_window(site, tmp_path):
    env = install(f"git+{ROOT.as_uri()}", site / "git")
    printed = run(sys.executable, "-c", IN_A_WINDOW, cwd=tmp_path, env=env)
    assert printed.split() == [str(site / "git" / "napari_ulm" / "__init__.py"), "4", "True", "5"]


def test_a_missing_system_library_is_named(tmp_path):
    # A stand-in for Qt that fails as the real one does when its loader misses a library.
    loader = "libEGL.so.1: cannot open shared object file: No such file or directory"
    (tmp_path / "qtpy.py").write_text(f"raise ImportError({loader!r})")
    env = os.environ | {"PYTHONPATH": str(tmp_path), "DISPLAY": ":0"}
    command = [sys.executable, "-m", "napari_ulm.cli.main", "demo"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1
    assert "system library libEGL.so.1" in done.stderr
