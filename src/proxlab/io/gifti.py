"""GIFTI files: values at the vertices of one surface."""

from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import numpy as np
from nibabel import GiftiImage
from nibabel.filebasedimages import ImageFileError
from nibabel.nifti1 import intent_codes

from proxlab.errors import require
from proxlab.io import bids
from proxlab.io.files import reading

STRUCTURE = "AnatomicalStructurePrimary"
HEMISPHERES = {"L": "CortexLeft", "R": "CortexRight"}
NOT_VALUES = ("pointset", "triangle", "label", "node index")


def read(path: Path) -> GiftiImage:
    require(path.is_file(), f"the file {path} does not exist")
    with reading(path, ExpatError, ImageFileError, LookupError, AttributeError):
        image = GiftiImage.from_filename(path)
    require(image is not None and image.darrays, f"{path} holds no GIFTI data")
    return image


def series_of(image: GiftiImage, name: str) -> np.ndarray:
    """A float32 copy of shape (frames, vertices), from one array a frame or from one array of them all."""
    for array in image.darrays:
        intent = intent_codes.label[array.intent]
        require(intent not in NOT_VALUES, f"{name} is a GIFTI file with a {intent} array, not a series")
    frames = [np.atleast_2d(np.transpose(array.data)) for array in image.darrays]
    require(
        len({frame.shape[1:] for frame in frames}) == 1 and frames[0].ndim == 2 and frames[0].size,
        f"{name} must hold one value for each vertex in every frame",
    )
    return np.ascontiguousarray(np.concatenate(frames, dtype=np.float32))


def time_step(image: GiftiImage) -> float:
    """As it is stored, without a unit; 0 if there is none."""
    try:
        return float(_note(image, "TimeStep"))
    except ValueError:
        return 0


def structure_of(image: GiftiImage, path: Path | None) -> str:
    """CortexLeft, say, from the file's notes or else its name; empty if neither tells."""
    hemisphere = bids.entities(path.name).get("hemi", "") if path else ""
    return _note(image, STRUCTURE) or HEMISPHERES.get(hemisphere, "")


def _note(image: Any, key: str) -> str:
    """Some programs write a note on the file, and others on its arrays."""
    return next(filter(None, (part.meta.get(key) for part in (*image.darrays[:1], image))), "")
