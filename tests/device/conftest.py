import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

# The second process must be able to import the modules beside this one.
sys.path.insert(0, str(Path(__file__).parent))


@pytest.fixture(scope="session")
def elsewhere():
    """Calls a function in a process that has the stand-in device."""
    from device_jobs import prepare_process

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), prepare_process) as process:
        yield lambda function, *arguments: process.submit(function, *arguments).result()


@pytest.fixture(params=["standin", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param
