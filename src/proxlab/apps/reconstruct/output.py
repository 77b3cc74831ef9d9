"""A reconstruction on disk: the image, its summary, a preview and a page, all or none."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from proxlab.apps.reconstruct.destination import Destination
from proxlab.apps.reconstruct.pictures import grey, usual_range
from proxlab.apps.reconstruct.store import clear_unfinished, one_by_one
from proxlab.apps.reconstruct.volume import Volume
from proxlab.files import atomic, to_json
from proxlab.solvers.saved import Model

PREVIEW_SIDE = 512
LARGEST_PLAIN_TIFF = 2**32 - 2**25
"""Bytes. A TIFF ends at 4 GB, its tags included; beyond that it must be a BigTIFF."""


def write(
    files: Destination, image: np.ndarray, summary: dict[str, Any], volume: Volume, model: Model | None
) -> None:
    from proxlab.apps.reconstruct.page import page_of  # a call without `out` need not import jinja2

    with ExitStack() as stack:
        drafts = Destination(*(stack.enter_context(atomic(path)) for path in files.paths()))
        _write_image(drafts.image, image, summary["geometry"]["pixel_size"] or 1.0)
        drafts.summary.write_text(to_json(summary), encoding="utf-8")
        _preview(volume.image[volume.slices.shown]).save(drafts.preview)
        page = page_of(files.image.name, volume, summary)
        drafts.page.write_text(page, encoding="utf-8", errors="replace")  # a file's name may be any bytes
        if model and drafts.model:
            model.save(drafts.model)
    clear_unfinished(files.image)


def _write_image(path: Path, image: np.ndarray, pixel_size: float) -> None:
    """A slice at a time, since a stack may be larger than the memory."""
    ending, slices = path.suffix.lower(), one_by_one(image) if image.ndim == 3 else iter([image])
    if ending == ".npy":
        with path.open("wb") as stream:
            header = {"descr": image.dtype.str, "fortran_order": False, "shape": image.shape}
            np.lib.format.write_array_header_1_0(stream, header)
            stream.writelines(each.tobytes() for each in slices)
    elif ending in (".tif", ".tiff"):
        import tifffile

        big = image.nbytes > LARGEST_PLAIN_TIFF
        tifffile.imwrite(
            path, slices, shape=image.shape, dtype=image.dtype, bigtiff=big, photometric="minisblack"
        )
    else:
        import nibabel

        volume = np.moveaxis(image, 0, 2) if image.ndim == 3 else image
        nifti = nibabel.Nifti1Image(volume, np.diag([pixel_size] * 3 + [1]))
        nifti.header.set_slope_inter(1, 0)
        with nibabel.openers.ImageOpener(str(path), "wb") as stream:
            nifti.header.write_to(stream)
            for each in slices:
                stream.write(each.tobytes("F"))


def _preview(image: np.ndarray) -> Image.Image:
    side = len(image) * max(1, PREVIEW_SIDE // len(image))
    return grey(image, usual_range(image)).resize((side, side), Image.Resampling.NEAREST)
