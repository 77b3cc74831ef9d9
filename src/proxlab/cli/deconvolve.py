"""proxlab-deconvolve: the activity behind a user's own BOLD scan, or behind each scan of a study."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from proxlab.apps.deconvolve.destination import Destination
from proxlab.apps.deconvolve.tally import in_words
from proxlab.apps.deconvolve.words import FILE_KEYS, is_pattern, is_word
from proxlab.cli import app
from proxlab.errors import require

USAGE = """Estimate the neural activity behind a BOLD scan, for every voxel, to a certified gap.

examples:
  proxlab-deconvolve bold=scan.nii.gz out=deconvolved
  proxlab-deconvolve bold=regions.csv tr=2 out=deconvolved
  proxlab-deconvolve bold=derivatives/fmriprep out=activity events=auto units=percent
  proxlab-deconvolve bold=derivatives/fmriprep task=rest atlas=atlas_dseg.nii.gz out=regions

keys:
  bold=FILE          4-D NIfTI, CIFTI, GIFTI or AFNI, or a CSV or TSV table with one row a frame
  bold=FOLDER        a study: a BIDS or fMRIPrep folder, or a pattern such as 'scans/*.nii.gz'
  subject=, session=, task=, run=, space=
                     which scans of a study: a label, or a list such as [01,02]
  out=DIR            gets activity, innovation, fitted, detections, lam, result.json and report.html
  tr=SECONDS         default: from the sidecar or the header
  mask=FILE          default: fMRIPrep's, or computed
  atlas=FILE         labels or maps; its regions' series are deconvolved, as a table
  confounds=FILE     a table with one row a frame, auto for fMRIPrep's, or none;
                     default: none for one scan, and auto in a study
  confound_columns=  names, such as [csf,trans_*]; default: all, but of fMRIPrep's table
                     only the six motion parameters, csf and white_matter
  events=FILE        task timings for the report: a BIDS table, or auto to find it
  hrf=FILE           two columns, seconds and response, or fit to fit it to the events;
                     default: the canonical HRF
  lam=NUMBER         a fraction of each voxel's λmax; default: chosen on held-out frames,
                     and each series is filtered by its own noise and by what the others show
  spatial=auto       TV across neighbouring voxels, in noise SDs, or 0 for none;
                     default: auto for a volume, unless lam is given
  drift=128          remove what is slower than this many seconds; null keeps it
  units=scan         or percent, for percent signal change
  find_outliers=true false keeps dummy volumes and spikes in the fit, unless the confounds flag them
  header=, decimal=  for a table that could be read in two ways: true or false; point or comma
  overwrite=false    true replaces the results that out= holds; in a study, changed replaces
                     only those from other inputs, options or versions
"""
PATHS = ("bold", "out", *FILE_KEYS)
FILTERS = ("subject", "session", "task", "run", "space")


def task(options: dict[str, Any]) -> None:
    for key in PATHS:
        optional = key in FILE_KEYS and options[key] is None
        require(optional or (options[key] and isinstance(options[key], str)), f"{key}= takes one path")
    out = Path(options.pop("out"))
    if Path(options["bold"]).is_dir() or is_pattern(options["bold"]):
        _study(options, out)
    else:
        _one_scan(options, out)


def _one_scan(options: dict[str, Any], out: Path) -> None:
    for key in FILTERS:
        require(options.pop(key) is None, f"{key}= applies only when bold= is a folder or a pattern")
    overwrite = options.pop("overwrite")
    files = [options[key] for key in ("bold", *FILE_KEYS) if not is_word(key, options[key])]
    Destination(out).earlier_results(files, overwrite)

    from proxlab.apps.deconvolve.deconvolve import deconvolve

    result = deconvolve(**options, progress=True)
    result.save(out, overwrite)
    print(*in_words(result.summary).values(), f"See {out / 'report.html'}", sep="\n")


def _study(options: dict[str, Any], out: Path) -> None:
    from proxlab.apps.deconvolve.study import study, table

    scans = study.deconvolve_study(out=out, **options, progress=True)
    outcome = f"{table.in_words(scans)}. See {out / 'report.html'}"
    require(scans.status.isin(["done", "skipped"]).all(), outcome)
    print(outcome)


def main(argv: Sequence[str] | None = None) -> None:
    app.run("deconvolve", task, usage=USAGE, paths=PATHS, argv=argv)
