"""What the name of a file says: whether it is BOLD, of which acquisition, and how far processed.

The conventions are those of BIDS and fMRIPrep, the Human Connectome Project (HCP), FSL's FEAT and SPM.
"""

import re
from pathlib import Path, PurePath

from proxlab.io import bids
from proxlab.io.brain_images import FORMS, form_of
from proxlab.io.people import PROCESSED, RAW, natural_order, plain_label, words_of

HCP_RUN = re.compile(r"[rt]fMRI_[A-Z]+\d?(_7T)?_(LR|RL|AP|PA)(?![A-Za-z])")
FEAT_FOLDER = re.compile(r"(.*?)\+*\.(g?feat|g?ica)")
FEAT_SERIES = re.compile(r"(filtered|denoised)_func_data(_clean|_nonaggr|_aggr)?")
FEAT_INPUT = re.compile(r'^set feat_files\(1\) "(.+)"', re.MULTILINE)
NOT_BOLD = re.compile(
    r"melodic|res4d|(var)?cope\d*|[zt]stat\d*|betas?|resid(uals?)?|errts|fitts|stage[23]"  # results of a fit
    r"|threshac1|prefiltered|(optcom)?rejected"  # FEAT's working files, and the noise that tedana removed
    r"|activity|innovation|fitted|detections"  # ours
    r"|sbref|phase|ph|fieldmap|spinechofieldmap|fmap|topup|dwi|dti|diffusion|p?c?asl|pet|atlas|probseg"
)
NOT_SERIES = {"events", "confounds", "physio", "stim", "motion", "scans", "participants", "dseg"}
"""Words in the names of the other tables of a study."""
STEP = re.compile(
    r"_(clean(ed)?|hp\d+|mcf|mc|moco|st|stc|brain|preproc(essed)?|denoised|smooth(ed)?|filtered|mni\d*|optcom)"
    r"(?![a-z0-9])",
    re.IGNORECASE,
)
"""What tools add to the name of a scan that they have processed."""
ECHO = re.compile(r"_(echo[-_]?|e)\d+(?![a-z0-9])", re.IGNORECASE)
SPM_PREFIX = re.compile(r"(s\d*|[wrau])+")
"""Smoothed, warped, resliced, slice-timed, unwarped."""


def is_named_as_bold(name: PurePath) -> bool:
    """By the convention of BIDS or HCP."""
    entities = bids.entities(name.name)
    in_bids = {"sub", "task"} <= entities.keys() and entities["suffix"] in ("bold", "bold_preproc")
    return in_bids or bool(HCP_RUN.search(name.name))


def why_not_bold(file: Path, name: PurePath, by_convention: bool) -> str:
    """`by_convention` says that the folder has BIDS or HCP scans, so that other names are other things."""
    entities, stem = bids.entities(name.name), bids.stem(name.name)
    if entities.get("part", "mag") != "mag":
        return "not a magnitude image"
    analyses = [found[2] for folder in name.parent.parts if (found := FEAT_FOLDER.fullmatch(folder))]
    if analyses and not (analyses in (["feat"], ["ica"]) and FEAT_SERIES.fullmatch(stem)):
        return "a result of an analysis"
    if by_convention and not is_named_as_bold(name):
        return "not named as a BOLD scan"
    # A label, as in task-phase, is the user's own word.
    words = words_of(entities["suffix"]) | {entities.get("desc", "").lower()}
    if form_of(name) == "table" and words & NOT_SERIES:
        return "named as another kind of table"
    if form_of(name) == "cifti":
        words.discard("atlas")  # HCP's word for its standard surface
    diffusion = file.with_name(f"{stem}.bval").exists() or file.with_name("bvals").exists()
    return "named as another kind of image" if diffusion or any(map(NOT_BOLD.fullmatch, words)) else ""


def acquisitions(subjects: dict[Path, str], root: Path) -> dict[Path, object]:
    """For each file, given with its subject, a key that is equal for every version of one recording."""
    stems = {(file.parent, bids.stem(file.name)) for file in subjects}
    keys: dict[Path, object] = {}
    for file, subject in subjects.items():
        source = _feat_input(file) if FEAT_FOLDER.fullmatch(file.parent.name) else file
        entities = bids.entities(source.name)
        if run := HCP_RUN.search(source.name):
            keys[file] = subject, run[0]
        elif "sub" in entities:
            keys[file] = frozenset(
                (key, value if key == "sub" else plain_label(_bare(value)))
                for key, value in entities.items()
                if key not in bids.VERSION_KEYS
            )
        else:
            # Outside BIDS a name such as bold.nii.gz says nothing without its folders.
            folders = source.parent.parts[len(root.parts) :]
            place = tuple(folder for folder in folders if not words_of(folder) <= RAW | PROCESSED)
            keys[file] = place, _bare(_without_spm_prefix(source, stems))
    return keys


def preference(file: PurePath) -> tuple:
    """Among versions of a recording: echoes combined, processed furthest, a standard space, a volume."""
    entities, stem = bids.entities(file.name), bids.stem(file.name)
    in_bids = "sub" in entities and "task" in entities
    processed = len(STEP.findall(stem)) + bool(FEAT_SERIES.fullmatch(stem))
    in_folder = any(words_of(folder) & PROCESSED for folder in file.parts)
    standard = (
        entities.get("space", "").startswith("MNI") or "MNINonLinear" in file.parts or "+tlrc" in file.name
    )
    return (
        bool(ECHO.search(stem)),
        entities.get("desc") != "preproc",
        "clean" not in stem,
        -processed,
        not standard,
        not in_folder,
        [form != form_of(file) for form in FORMS],
        ".ptseries" in file.name,
        0 if in_bids else -len(stem),  # each of SPM's steps adds a letter
        natural_order(file),
    )


def _feat_input(file: Path) -> Path:
    """The scan that an analysis began with: the one its design names, or else the namesake of its folder."""
    design = file.with_name("design.fsf")
    named = FEAT_INPUT.search(design.read_text(errors="replace")) if design.is_file() else None
    if named and any(file.parent.parent.glob(f"{bids.stem(PurePath(named[1]).name)}.nii*")):
        return file.parent.with_name(PurePath(named[1]).name)
    return file.parent.with_name(file.parent.stem.rstrip("+"))


def _without_spm_prefix(file: Path, stems: set[tuple[Path, str]]) -> str:
    """swrarun1 is a version of run1 if that lies beside it."""
    stem = bids.stem(file.name)
    for length in reversed(range(1, len(stem))):
        if SPM_PREFIX.fullmatch(stem[:length]) and (file.parent, stem[length:]) in stems:
            return stem[length:]
    return stem


def _bare(stem: str) -> str:
    """Without processing steps, echo and leading zeros."""
    versions = re.sub(rf"_({'|'.join(bids.VERSION_KEYS)})-[a-zA-Z0-9]+", "", ECHO.sub("", STEP.sub("", stem)))
    return re.sub(r"(?<!\d)0+(?=\d)", "", versions)
