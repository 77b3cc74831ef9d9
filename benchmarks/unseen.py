"""Objects that the model `general` was not trained on: other patients, and whole families."""

import io
import math
import tarfile

import numpy as np
import pydicom
from ct_reference import ROOT
from PIL import Image, ImageDraw, ImageFont
from skimage.data import shepp_logan_phantom

from proxlab.io.dicom import hounsfield

SIDE = 1024


def anatomy(count: int) -> list[np.ndarray]:
    """One 512² slice each of the first patients of the reference set."""
    wanted, slices = set(np.load(ROOT / "reference/chest.npz")["patient"]), {}
    with tarfile.open(ROOT / "data/ct/tcga_lung/dicom.tar.bz2") as archive:
        for member in archive:
            file = pydicom.dcmread(io.BytesIO(archive.extractfile(member).read()))
            if file.PatientID in wanted:
                slices.setdefault(file.PatientID, (hounsfield(file)[0] + 1024).clip(min=0).T)
    return [slices[patient] for patient in sorted(slices)[:count]]


def text() -> np.ndarray:
    picture = Image.new("F", (SIDE, SIDE))
    lines = "Sphinx of", "black quartz,", "judge my vow:", "0123456789"
    for row, (line, height) in enumerate(zip(lines, (150, 120, 100, 70), strict=True)):
        place, font = (SIDE / 2, 290 + 155 * row), ImageFont.load_default(height)
        ImageDraw.Draw(picture).text(place, line, 1.0, font, anchor="mm")
    return np.asarray(picture)


def vessels() -> np.ndarray:
    """A branching tree in a faint block."""
    picture, rng = Image.new("F", (SIDE, SIDE), 0.25), np.random.default_rng(0)
    pen = ImageDraw.Draw(picture)

    def branch(start: np.ndarray, heading: float, width: float) -> None:
        end = start + 7 * width * np.array([math.cos(heading), math.sin(heading)])
        pen.line([*start, *end], 1.0, round(width))
        for side in (-1, 1) if width > 3.5 else ():
            branch(end, heading + side * rng.uniform(0.2, 0.8), width * rng.uniform(0.62, 0.85))

    branch(np.array([SIDE / 2, SIDE * 0.9]), -math.pi / 2, 30)
    return np.asarray(picture)


def star() -> np.ndarray:
    """Siemens's star, of 24 spokes."""
    x, y = np.indices((SIDE, SIDE)) - (SIDE - 1) / 2
    return (np.sin(24 * np.arctan2(y, x)) > 0) * (np.hypot(x, y) < 0.44 * SIDE) * 1.0


FAMILIES = {"Shepp-Logan": shepp_logan_phantom, "text": text, "vessels": vessels, "star": star}
