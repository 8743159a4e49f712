import pytest

from napari_ulm.annotation import Annotations
from tests.annotation.scenes import noise_recording


@pytest.fixture
def rec():
    return noise_recording()


@pytest.fixture
def notes(tmp_path, rec):
    with Annotations(tmp_path / "a.labels.sqlite", rec, author="script") as opened:
        yield opened
