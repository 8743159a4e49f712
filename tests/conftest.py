import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of other people's real files, which the repository must not hold."""
    if "NAPARI_ULM_TEST_DATA" not in os.environ:
        pytest.skip("NAPARI_ULM_TEST_DATA is not set")
    return Path(os.environ["NAPARI_ULM_TEST_DATA"])


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """Keep remembered answers, results and label files out of the user's home."""
    monkeypatch.setenv("NAPARI_ULM_HOME", str(tmp_path / "napari-ulm"))


@pytest.fixture
def open_napari(qtbot, caplog):
    """Return a call that opens a real window and gives its `Driver`."""
    import napari

    from tests.driver import Driver

    drivers = []

    def start():
        drivers.append(Driver(napari.Viewer(show=False)))
        return drivers[-1]

    yield start
    napari.Viewer.close_all()
    qtbot.wait(10)
    # A dock turns a fault of ours into a sentence, which must not let a test pass.
    records = caplog.get_records("call")
    assert not [r.exc_info for r in records if r.name.startswith("napari_ulm") and r.exc_info]


@pytest.fixture
def ui(open_napari):
    return open_napari()
