"""What every reader of a tomographic scan returns, and what the names of its parts say."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

FIELD_WORDS = {"flat": "flat|white|bright|open[ _-]?beam", "dark": "dark|darkend"}
"""What a frame of the open beam is called, and one with the beam off."""
ABBREVIATIONS = {"flat": "ref|refhst|ob|ff|i0|io", "dark": "df|dc|di"}
"""The same, from beamlines and laboratory scanners. A single number with such a name is something else."""
FILLER = re.compile(
    r"(?<![a-z])(before|after|pre|post|start|end|initial|final|mean|avg|data|ima?ge?s?|hst)(?![a-z])"
)
"""What may stand beside such a word without tying the frame to one scan."""
ANGLES = re.compile(r"angle|theta|tilt|omega|(?<![a-z])(phi|rot|ang)(?![a-z])")
LAYOUT_WORDS = {"sinograms": "sino", "projections": "proj(?!ect)|projection"}
"""What the measurements themselves are called."""
FULL_TURN = 2 * np.pi + 0.1
"""In radians, with a step to spare. No scan spans so few degrees."""


@dataclass
class Recording:
    data: Any
    """An array, or anything with its `shape` and `dtype` that reads a part when indexed with slices."""
    layout: str | None = None
    """The order of the axes, if the file states it."""
    flat: dict[str, Any] = field(default_factory=dict)
    """Frames or stacks of them, to be averaged, by where they are."""
    dark: dict[str, Any] = field(default_factory=dict)
    fields_are_certain: bool = True
    """False if only their names suggest them: the data may have been corrected with them already."""
    angles: dict[str, np.ndarray | Path] = field(default_factory=dict)
    """Degrees, or a text file of them, by where they are. Several are a doubt for the user to settle."""
    any_order: bool = False
    """Whether a stack's axes may lie in any order, as in MATLAB, and not just in the two usual ones."""
    needs_angles: bool = False
    """Whether scans in this format span anything, so that half a turn is no safe default."""
    is_tilt_series: bool = False
    """Whether values with no air beside them are reconstructed as they are, as electron microscopists do."""
    geometry: dict[str, float] = field(default_factory=dict)
    """What the file states of source_distance, detector_distance and bin_size."""
    name: str | None = None
    """Of the data inside a file that holds several arrays."""
    frames: list[Path] = field(default_factory=list)
    """The files, if there is one a frame."""
    is_view: np.ndarray | None = None
    """For each stored frame, whether it is in `data`. A list of angles may have one for each."""


def words(name: str) -> str:
    """In lower case, with flatField as flat_field."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def fields_named(name: str, abbreviated: bool = True) -> dict[str, str]:
    """The fields that this may name, each with the rest of the name: s1_flat_007 gives {"flat": "s1"}."""
    found = {}
    for role, usual in FIELD_WORDS.items():
        spellings = f"{usual}|{ABBREVIATIONS[role]}" if abbreviated else usual
        word = rf"(?<![a-z])(?:{spellings})[ _-]?(?:field|frame|current)?s?(?![a-z])"
        before, *after = re.split(word, words(name), maxsplit=1)
        if after:
            unnumbered = re.sub(r"(?<![a-z\d])\d+", "", FILLER.sub("", after[0]))
            found[role] = squeezed(FILLER.sub("", before) + unnumbered)
    return found


def squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def in_degrees(values: Any, label: str = "") -> np.ndarray:
    """Stored angles, whose unit is the first in their `label`, or else shows in their span."""
    angles = np.asarray(values, float)
    unit = re.search(r"(?<![a-z])(?:(rad)(?:ian)?|deg(?:ree)?)s?(?![a-z\d])", words(label))
    in_radians = unit[1] if unit else np.ptp(angles) <= FULL_TURN
    return np.degrees(angles) if in_radians else angles
