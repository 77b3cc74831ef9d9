"""Picture files of any depth in bits, as grey levels."""

from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from proxlab.errors import InputError, require

PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".pgm")


class Picture(NamedTuple):
    pages: list[np.ndarray]
    """Upright, in float32, with the values as stored."""
    in_colour: bool


def read_picture(file: Path | IO[bytes], name: object, most_pages: int | None = None) -> Picture:
    try:
        with Image.open(file) as picture:
            in_colour = picture.mode in ("RGB", "RGBA", "P") and _has_colour(picture)
            pages = islice(ImageSequence.Iterator(picture), most_pages)
            greys = [np.array(ImageOps.exif_transpose(page).convert("F")) for page in pages]
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{name} cannot be read as a picture: {error}") from error
    require(all(np.isfinite(grey).all() for grey in greys), f"{name} holds NaN or infinity")
    return Picture(greys, in_colour)


def read_stretched(file: Path, colour: bool = False) -> np.ndarray:
    """The first page as (1, h, w), or (3, h, w) in colour, stretched to [0, 1] whatever its depth in bits."""
    picture = read_picture(file, file, most_pages=1)
    values = picture.pages[0][None].repeat(3 if colour else 1, 0)
    if colour and picture.in_colour:
        with Image.open(file) as opened:
            values = np.moveaxis(np.array(ImageOps.exif_transpose(opened).convert("RGB"), np.float32), 2, 0)
    return (values - values.min()) / (np.ptp(values) or 1)


def _has_colour(picture: Image.Image) -> bool:
    red, green, blue = picture.convert("RGB").split()
    return not red == green == blue
