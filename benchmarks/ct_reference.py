"""The CT benchmark's test images, found through PROXLAB_TEST_DATA."""

import os
import sys
from pathlib import Path

import numpy as np
import torch

from proxlab.data.base import Split
from proxlab.ops.radon import Radon
from proxlab.problems.tomography import Tomography

ROOT = Path(
    os.environ.get("PROXLAB_TEST_DATA") or sys.exit("set PROXLAB_TEST_DATA to the real data's folder")
)
CHEST = os.environ.get("CHEST", "datasets/chest")
"""The chest collections, which `make datasets/chest` copies from the real data."""


def reference(name: str) -> tuple[Split, torch.Tensor]:
    """`ellipses` or `chest`, and the published network's PSNR on each image."""
    file = np.load(ROOT / "reference" / f"{name}.npz")
    x, truth, published = (
        torch.from_numpy(file[key]) for key in ("sinogram", "image", "psnr_published_ffpn")
    )
    return Split(Tomography(Radon.standard(128, 30), x), truth), published
