"""Whose a file is, by the names in its path. In doubt two files are one person's, which can never leak."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath

BIDS_LABEL = re.compile(r"(?<![a-z])sub-([a-z0-9]+)", re.IGNORECASE)
LABEL = re.compile(r"(?<![a-z])(?:sub|subj|subject|pat|patient|participant|case)[-_ ]?(\d+)", re.IGNORECASE)
VISIT = re.compile(
    r"(?:^|[-_ .])(?:(?:ses|task)-[a-z0-9]+|(?:full|normal|low|quarter)[-_ ]?dose"
    r"|(?:ses|sess|session|visit|run|series|slice|kernel|timepoint|tp|wave|day|week|month|year)[-_ ]?\d+"
    r"|(?:rest|task|pre|post|baseline|followup|arterial|venous)\d*(?![a-z]))",
    re.IGNORECASE,
)
"""A part of a name that tells one of a person's recordings from another."""
RAW = {"raw", "rawdata", "unprocessed"}
PROCESSED = {
    "processed",
    "preprocessed",
    "preproc",
    "derivatives",
    "fmriprep",
    "clean",
    "cleaned",
    "denoised",
}
CONTENTS = (
    {"data", "dataset", "images", "image", "imgs", "volumes", "scans", "slices", "subjects", "patients"}
    | {"train", "training", "test", "testing", "val", "valid", "validation", "imagestr", "imagests"}
    | {"ct", "dicom", "dcm", "nifti", "nii", "png", "tif", "tiff", "func", "fmri", "bold"}
)
"""A folder named with words of these three sets alone holds a kind of file, not one person."""
ENDING = re.compile(
    r"(\.(nii|gz|zip|tar|tgz|bz2|xz|dcm|png|jpe?g|tiff?|bmp|webp|pgm|feat|ica))+$", re.IGNORECASE
)


def owners(paths: Sequence[PurePath]) -> list[tuple[str, bool]]:
    """For each path a name for its person, and whether more than the file's own name gave it.

    A label such as sub-01 or patient3 counts first, then the top folder, then the file's name.
    """
    folders = [_personal_folders(path) for path in paths]
    # A folder that holds every file tells nobody apart.
    shared = len(_shared_start(folders))
    found = []
    for path, own in zip(paths, folders, strict=True):
        name = label_in(path) or next(iter(own[shared:]), "")
        found.append((name or _without_visit(path.name), bool(name)))
    people = _personal_starts([name for name, _ in found])
    return [(person, by_folder) for person, (_, by_folder) in zip(people, found, strict=True)]


def label_in(path: PurePath) -> str:
    """The 01 of sub-01 or patient01, or nothing."""
    found = BIDS_LABEL.search(str(path)) or LABEL.search(str(path))
    return found[1] if found else ""


def plain_label(label: object) -> str:
    """1, 01 and sub-01 are one label."""
    return re.sub(r"^((sub|ses|task|run|space)-)?0*(?=.)", "", str(label).lower())


def natural_order(name: object) -> list[int | str]:
    """A sort key under which run-2 comes before run-10."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+)", str(name)))]


def words_of(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", ENDING.sub("", name).lower()))


def _personal_starts(names: list[str]) -> list[str]:
    """The part of each name that is the person's: P01 of P01_left and P01R2, and ann of ann_1."""
    # What all the names start with, such as study1_, tells nobody apart.
    shared = "".join(_shared_start([re.findall(r"[^-_ ]*[-_ ]", name) for name in names]))
    rests = [name.removeprefix(shared) for name in names]
    numbered = [re.sub(r"^(\D*\d+)(?:[-_ ].*|(?:r|run)\d+)$", r"\1", rest, flags=re.I) for rest in rests]
    worded = [re.sub(r"^(\D+?)[-_ ][a-z]*\d+$", r"\1", name, flags=re.I) for name in numbered]
    # Many words with a few numbers each are people; a few, as in lung_1 to lung_60, are kinds of scan.
    words = len(set(worded))
    are_people = words > 2 and words**2 >= len(set(numbered))
    return [shared + name for name in (worded if are_people else numbered)]


def _shared_start(lists: list[list[str]]) -> list[str]:
    return [level[0] for level in takewhile(lambda level: len(set(level)) == 1, zip(*lists, strict=False))]


def _personal_folders(path: PurePath) -> list[str]:
    names = map(_without_visit, path.parent.parts)
    return [name for name in names if not words_of(name) <= RAW | PROCESSED | CONTENTS]


def _without_visit(name: str) -> str:
    """alice_run1_bold and run1_alice both give alice."""
    pieces = (piece.strip("-_ .") for piece in VISIT.split(ENDING.sub("", name)))
    return next(filter(None, pieces), "")
