"""A reconstruction on disk: the image, its summary and a preview, all or none."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from proxlab.apps.reconstruct.destination import Destination
from proxlab.files import atomic, to_json

PREVIEW_SIDE = 512


def write(files: Destination, image: np.ndarray, summary: dict[str, Any], shown: np.ndarray) -> None:
    with atomic(files.image) as image_file, atomic(files.summary) as text, atomic(files.preview) as picture:
        _write_image(image_file, image, summary["geometry"]["pixel_size"] or 1.0)
        text.write_text(to_json(summary), encoding="utf-8")
        _preview(shown).save(picture)


def _write_image(path: Path, image: np.ndarray, pixel_size: float) -> None:
    ending = path.suffix.lower()
    if ending == ".npy":
        with path.open("wb") as stream:
            np.save(stream, image)
    elif ending in (".tif", ".tiff"):
        import tifffile

        tifffile.imwrite(path, image, photometric="minisblack")
    else:
        import nibabel

        volume = np.moveaxis(image, 0, 2) if image.ndim == 3 else image
        nibabel.Nifti1Image(volume, np.diag([pixel_size] * 3 + [1])).to_filename(path)


def _preview(image: np.ndarray) -> Image.Image:
    low, high = np.percentile(image, [0.1, 99.9])
    grey = Image.fromarray((255 * np.clip((image - low) / (high - low or 1), 0, 1)).round().astype(np.uint8))
    side = len(image) * max(1, PREVIEW_SIDE // len(image))
    return grey.resize((side, side), Image.Resampling.NEAREST)
