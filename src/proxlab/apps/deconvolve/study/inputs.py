"""The scans of a study, and the files that go with each."""

import glob
from itertools import takewhile
from pathlib import Path
from typing import Any

from proxlab.apps.deconvolve.destination import RESULTS
from proxlab.apps.deconvolve.words import is_pattern, is_word
from proxlab.errors import require
from proxlab.io import afni, bids
from proxlab.io.brain_images import form_of, opened_image
from proxlab.io.masks import neighbouring_mask
from proxlab.io.scans import (
    Candidate,
    apply_filters,
    count_skipped,
    files_under,
    find_scans,
    keep_best_versions,
    kept,
    plain_mask,
)


def choose_scans(
    bold: str, out: Path, filters: dict[str, Any], atlas: Path | None
) -> tuple[Path, list[Candidate]]:
    """The folder that was searched, and every candidate in it, with the reason if it is not taken."""
    root, files = _search(bold)
    require(root.resolve() != out.resolve(), f"{out} holds the input files: choose another out=")
    scans = find_scans(_without_results(files, root, out), root)
    for scan in kept(scans):
        if atlas and not _suits(Path(str(scan.file)), atlas):
            scan.skipped = "not of the atlas's form"
    if atlas and (space := bids.space_of(atlas)):  # a version in the atlas's own space is then the best
        scans.sort(key=lambda scan: scan.labels["space"] != space)
    if any(kept(scans)):
        apply_filters(scans, filters, prefix="")
    keep_best_versions(scans, root)
    require(any(kept(scans)), f"{bold} holds no BOLD scan to deconvolve{count_skipped(scans)}")
    return root, scans


def own_files(scan: Path, root: Path, options: dict[str, Any]) -> dict[str, Any]:
    """The mask, confounds and events for one scan, where `options` leave them to be found."""
    mask, confounds, events = options["mask"], options["confounds"], options["events"]
    if mask is None and form_of(scan) == "volume":
        with opened_image(scan, verify=False) as image:
            mask = neighbouring_mask(scan, image) or plain_mask(scan, root)
    if confounds is None or is_word("confounds", confounds):
        confounds = None if confounds == "none" else bids.confounds_of(scan)
    if is_word("events", events):
        events = bids.events_of(scan)
    return {"mask": mask, "confounds": confounds, "events": events}


def files_read(scan: Path, options: dict[str, Any]) -> dict[str, Path]:
    """Every file whose content decides the scan's results, by its role."""
    files = {"bold": scan} | {key: value for key, value in options.items() if isinstance(value, Path)}
    for role, file in list(files.items()):
        if afni.NAME.search(file.name):
            files[role], files[f"{role} values"] = afni.pair_of(file)
    if "atlas" in files and (names := bids.region_names_of(files["atlas"])):
        files["region names"] = names
    return files


def _search(bold: str) -> tuple[Path, list[Path]]:
    """A pattern's folder is its part before the first wildcard. Only a pattern finds tables."""
    given = Path(bold)
    if given.is_dir():
        root, matches = given, [given]
    else:
        require(is_pattern(bold), f"{bold} is neither a folder nor a pattern")
        root = Path(*takewhile(lambda part: not glob.has_magic(part), given.parts))
        matches = list(map(Path, glob.glob(bold, recursive=True)))  # noqa: PTH207 (Path.glob skips linked folders)
        require(matches, f"no file matches {bold}")
    files = {match for match in matches if not match.is_dir()}
    folders = {match for match in matches if match.is_dir()}
    for folder in folders:
        if folders.isdisjoint(folder.parents):
            files.update(file for file in files_under(folder) if form_of(file) != "table")
    # A pattern may name only the second file of an AFNI pair.
    files = {afni.pair_of(file)[0] if afni.NAME.search(file.name) else file for file in files}
    return bids.whole_path(root), list(map(bids.whole_path, files))


def _without_results(files: list[Path], root: Path, out: Path) -> list[Path]:
    """Ours are known by their names wherever they lie, and by lying in `out`, unless the study does too."""

    def is_result(file: Path) -> bool:
        entities = bids.entities(file.name)
        return entities.get("desc", entities["suffix"]) in RESULTS

    out = out.resolve()
    apart = not root.resolve().is_relative_to(out)
    inside = {
        folder for folder in {file.parent for file in files} if apart and folder.resolve().is_relative_to(out)
    }
    return [file for file in files if file.parent not in inside and not is_result(file)]


def _suits(scan: Path, atlas: Path) -> bool:
    hemispheres = {bids.entities(file.name).get("hemi") for file in (scan, atlas)} - {None}
    return form_of(scan) == form_of(atlas) and len(hemispheres) < 2
