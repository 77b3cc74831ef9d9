"""Full float32 precision while solving.

By default cuDNN rounds a convolution's inputs to TF32, which has 10 bits. That error is above the
tolerance of a fixed-point iteration, which then never stops. A caller's `torch.autocast` does the same.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor
from torch.backends import cuda, cudnn, mkldnn

# Torch has a switch for each operation, and two older ones that also write to these.
SWITCHES: tuple[Any, ...] = (cudnn.conv, cudnn.rnn, cuda.matmul, mkldnn.conv, mkldnn.matmul)  # type: ignore[attr-defined]


@contextmanager
def full_precision() -> Iterator[None]:
    """Convolutions and matrix products keep every bit. The user's own settings come back afterwards."""
    with ExitStack() as afterwards:
        for device_type in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            afterwards.enter_context(torch.autocast(device_type, enabled=False))
        for switch in SWITCHES:
            afterwards.callback(_restore, switch, switch.fp32_precision)
        # Reading an older switch raises once the user has set the newer ones, which then decide alone.
        with suppress(RuntimeError):
            afterwards.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
            cudnn.allow_tf32 = False
        with suppress(RuntimeError):
            afterwards.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        for switch in SWITCHES:
            switch.fp32_precision = "ieee"
        yield


def in_full_precision(iterates: Iterator[Tensor]) -> Iterator[Tensor]:
    """Between two of these iterates, the caller's code runs with its own settings."""
    while True:
        with full_precision():
            u = next(iterates, None)
        if u is None:
            return
        yield u


def _restore(switch: Any, precision: str) -> None:
    switch.fp32_precision = "none"  # inherit it, if that is where it came from
    if switch.fp32_precision != precision:
        switch.fp32_precision = precision


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
