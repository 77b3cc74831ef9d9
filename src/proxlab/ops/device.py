"""Moving tensors between the CPU and another device, and keeping a record of work that left the device."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

_records: list[set[str]] = []


def send(tensor: Tensor, device: torch.device | str) -> Tensor:
    """`tensor.to(device)`, except that torch does not wait for the device after a copy from the CPU."""
    return tensor.to(device, non_blocking=tensor.is_cpu)


def for_cpu_kernel(name: str, tensor: Tensor) -> np.ndarray:
    """The tensor as a contiguous array, for the step `name` of a solver, which runs on the CPU alone."""
    if not tensor.is_cpu:
        for record in _records:
            record.add(name)
    return tensor.contiguous().numpy(force=True)


@contextmanager
def steps_on_cpu() -> Iterator[set[str]]:
    """Collects the names of the steps that were given tensors on another device, and ran on the CPU."""
    _records.append(set())
    try:
        yield _records[-1]
    finally:
        _records.pop()
