"""A job's share of the machine, and the record of what it ran on."""

import json
import os
import platform
import re
import resource
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib
import numba
import torch
from threadpoolctl import ThreadpoolController

from proxlab.errors import require, require_choice

PACKAGES = ("proxlab", "torch", "pytorch-lightning", "numba", "numpy", "hydra-core")


def share_cores(workers: int) -> None:
    """Give torch, numba and BLAS one share of the cores, or OMP_NUM_THREADS if that is less."""
    cores = int(os.environ.get("SLURM_CPUS_PER_TASK", joblib.cpu_count()))
    threads = min(max(cores // workers, 1), torch.get_num_threads())
    numba.set_num_threads(min(threads, numba.get_num_threads()))
    native_pools().limit(limits=threads)
    torch.set_num_threads(threads)


@cache
def native_pools() -> ThreadpoolController:
    return ThreadpoolController()


def choose_device(trainer: dict[str, Any]) -> torch.device:
    """Apple's GPUs have no float64, so `auto` means CUDA or the CPU."""
    accelerator, devices = trainer.get("accelerator", "auto"), trainer.get("devices")
    require_choice("trainer.accelerator", accelerator, ("auto", "cpu", "cuda", "gpu"))
    if accelerator == "cpu" or (accelerator == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    require(torch.cuda.is_available(), "trainer=gpu needs a CUDA device, and torch finds none")
    if not isinstance(devices, list):
        return torch.device("cuda", 0)
    visible = list(range(torch.cuda.device_count()))
    require(
        devices and all(index in visible for index in devices),
        f"trainer.devices={devices} must choose among the visible GPUs, {visible}",
    )
    return torch.device("cuda", devices[0])


def reset_peak_memory() -> None:
    """So that a job that loads its data and one that is handed them measure the same thing."""
    with suppress(OSError):  # Linux only
        Path("/proc/self/clear_refs").write_text("5")


def peak_memory(device: torch.device) -> int:
    """In bytes: the tensors on a GPU, or else the resident size of the job's largest process."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return peak if sys.platform == "darwin" else peak * 1024


def environment(device: torch.device, on_cpu: Iterable[str] = ()) -> dict[str, Any]:
    """`on_cpu` names the solver's steps that left `device` for the CPU."""
    gpu = torch.cuda.get_device_name(device) if device.type == "cuda" else None
    place = {"device": device.type, "on_cpu": sorted(on_cpu)}
    return installation() | {"gpu": gpu, "threads": torch.get_num_threads()} | place


@cache
def installation() -> dict[str, Any]:
    versions = {"python": platform.python_version()} | {name: metadata.version(name) for name in PACKAGES}
    return {
        "versions": versions,
        "commit": _commit(),
        "system": platform.platform(),
        "hardware": _processor(),
    }


def _commit() -> str | None:
    checkout = Path(__file__).parents[4]
    if (checkout / ".git").exists():
        command = [
            "git",
            "-C",
            str(checkout),
            "describe",
            "--always",
            "--dirty",
            "--exclude=*",
            "--abbrev=40",
        ]
        with suppress(OSError):
            return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    origin = json.loads(metadata.distribution("proxlab").read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id")


def _processor() -> str:
    with suppress(OSError):
        if name := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return name[1]
    return platform.machine()
