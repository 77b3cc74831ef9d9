import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

# The second process must be able to import the modules beside this one.
sys.path.insert(0, str(Path(__file__).parent))


@pytest.fixture(scope="session")
def processes():
    """One for each device, started on first use: once the stand-in is registered, CUDA's autograd fails."""
    from device_jobs import prepare_process

    spawn = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(1, spawn, prepare_process, ["standin"]) as standin,
        ProcessPoolExecutor(1, spawn, prepare_process, ["cuda"]) as cuda,
    ):
        yield {"standin": standin, "cuda": cuda}


@pytest.fixture
def elsewhere(processes, request):
    """Calls a function in the process of the test's device."""
    process = processes["cuda" if request.node.get_closest_marker("gpu") else "standin"]
    return lambda function, *arguments: process.submit(function, *arguments).result()


@pytest.fixture(params=["standin", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param
