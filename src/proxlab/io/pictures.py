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


def _has_colour(picture: Image.Image) -> bool:
    red, green, blue = picture.convert("RGB").split()
    return not red == green == blue
