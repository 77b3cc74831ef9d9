"""proxlab-deconvolve: the activity behind a user's own BOLD scan."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from proxlab.apps.deconvolve.destination import earlier_results
from proxlab.apps.deconvolve.tally import in_words
from proxlab.cli import app
from proxlab.errors import require

USAGE = """Estimate the neural activity behind a BOLD scan, for every voxel, to a certified gap.

examples:
  proxlab-deconvolve bold=scan.nii.gz out=deconvolved
  proxlab-deconvolve bold=regions.csv tr=2 out=deconvolved
  proxlab-deconvolve bold=sub-01_task-x_desc-preproc_bold.nii.gz units=percent \\
      confounds=sub-01_task-x_desc-confounds_timeseries.tsv out=deconvolved

keys:
  bold=FILE          4-D NIfTI, CIFTI dtseries, or a CSV or TSV table with one row a frame
  out=DIR            gets activity, innovation, fitted, lam, result.json and report.html
  tr=SECONDS         default: from the sidecar or the header
  mask=FILE          default: fMRIPrep's, or computed
  confounds=FILE     a table with one row a frame
  confound_columns=  names, such as [csf,trans_*]; default: all, but of fMRIPrep's table
                     only the six motion parameters, csf and white_matter
  hrf=FILE           two columns, seconds and response; default: the canonical HRF
  lam=NUMBER         a fraction of each voxel's λmax; default: chosen on held-out frames,
                     and each series is shrunk as far as it looks like noise
  drift=128          remove what is slower than this many seconds; null keeps it
  units=scan         or percent, for percent signal change
  find_outliers=true false keeps dummy volumes and spikes in the fit, unless the confounds flag them
  header=, decimal=  for a table that could be read in two ways: true or false; point or comma
  overwrite=false    true replaces the results that out= holds
"""
INPUTS = ("bold", "mask", "confounds", "hrf")


def task(options: dict[str, Any]) -> None:
    for key in (*INPUTS, "out"):
        optional = key not in ("bold", "out") and options[key] is None
        require(optional or (options[key] and isinstance(options[key], str)), f"{key}= takes one path")
    out, overwrite = Path(options.pop("out")), options.pop("overwrite")
    earlier_results(out, [options[key] for key in INPUTS], overwrite)

    from proxlab.apps.deconvolve.deconvolve import deconvolve

    result = deconvolve(**options, progress=True)
    result.save(out, overwrite)
    print(*in_words(result.summary).values(), f"See {out / 'report.html'}", sep="\n")


def main(argv: Sequence[str] | None = None) -> None:
    app.run("deconvolve", task, usage=USAGE, paths=[*INPUTS, "out"], argv=argv)
