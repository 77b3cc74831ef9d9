"""Trying a user's network once, so that one that cannot serve is refused before any training."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from proxlab.errors import InputError, first_line, require


@torch.no_grad()
def require_keeps_shape(key: str, network: nn.Module, run: Callable[[], Any], shape: tuple[int, ...]) -> None:
    """`run` calls `network` for images of this shape. The trial leaves no trace in its batch statistics."""
    was_training = network.training
    network.eval()
    try:
        result = run()
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"{key} fails on images of shape {shape}: {first_line(error)}") from error
    network.train(was_training)
    given = tuple(result.shape) if isinstance(result, torch.Tensor) else type(result).__name__
    require(given == shape, f"{key} must keep the shape {shape}, not give {given}")
