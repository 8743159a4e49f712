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
