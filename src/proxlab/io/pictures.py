"""Picture files of any depth in bits, as grey levels or in colour."""

from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from proxlab.errors import InputError, require

PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".pgm")


class Picture(NamedTuple):
    pages: list[np.ndarray]
    """Upright, in float32, with the values as stored: (h, w), or (h, w, 3) where colour is kept."""
    in_colour: bool


def read_picture(
    file: Path | IO[bytes], name: object, most_pages: int | None = None, keep_colour: bool = False
) -> Picture:
    try:
        with Image.open(file) as picture:
            in_colour = picture.mode in ("RGB", "RGBA", "P") and _has_colour(picture)
            mode = "RGB" if keep_colour and in_colour else "F"
            stored = islice(ImageSequence.Iterator(picture), most_pages)
            pages = [np.array(ImageOps.exif_transpose(page).convert(mode), np.float32) for page in stored]
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{name} cannot be read as a picture: {error}") from error
    require(all(np.isfinite(page).all() for page in pages), f"{name} holds NaN or infinity")
    return Picture(pages, in_colour)


def read_stretched(file: Path, colour: bool = False) -> np.ndarray:
    """The first page as (1, h, w), or (3, h, w) in colour, stretched to [0, 1] whatever its depth in bits."""
    page = read_picture(file, file, most_pages=1, keep_colour=colour).pages[0]
    values = np.moveaxis(page, 2, 0) if page.ndim == 3 else page[None].repeat(3 if colour else 1, 0)
    return (values - values.min()) / (np.ptp(values) or 1)


def _has_colour(picture: Image.Image) -> bool:
    red, green, blue = picture.convert("RGB").split()
    return not red == green == blue
