"""A reconstruction on disk: the image, its summary, a preview and a page, all or none."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from proxlab.apps.reconstruct.destination import Destination
from proxlab.apps.reconstruct.pictures import grey, usual_range
from proxlab.apps.reconstruct.volume import Volume
from proxlab.files import atomic, to_json

PREVIEW_SIDE = 512


def write(files: Destination, image: np.ndarray, summary: dict[str, Any], volume: Volume) -> None:
    from proxlab.apps.reconstruct.page import page_of  # a call without `out` need not import jinja2

    with ExitStack() as stack:
        drafts = Destination(*(stack.enter_context(atomic(path)) for path in files))
        _write_image(drafts.image, image, summary["geometry"]["pixel_size"] or 1.0)
        drafts.summary.write_text(to_json(summary), encoding="utf-8")
        _preview(volume.image[volume.slices.shown]).save(drafts.preview)
        page = page_of(files.image.name, volume, summary)
        drafts.page.write_text(page, encoding="utf-8", errors="replace")  # a file's name may be any bytes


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
    side = len(image) * max(1, PREVIEW_SIDE // len(image))
    return grey(image, usual_range(image)).resize((side, side), Image.Resampling.NEAREST)
