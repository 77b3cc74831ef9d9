import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

gc.set_threshold(100_000)  # as in the programs: collecting would take a quarter of the time of the imports

settings.register_profile(
    "proxlab", derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("proxlab")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds the real `data/` and `reference/`."""
    folder = os.environ.get("PROXLAB_TEST_DATA")
    if not folder:
        pytest.skip("set PROXLAB_TEST_DATA to the folder that holds data/ and reference/")
    return Path(folder).resolve()
