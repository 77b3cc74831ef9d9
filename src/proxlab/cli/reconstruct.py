"""proxlab-reconstruct: an image from a user's own sinogram."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from proxlab.apps.reconstruct.description import described
from proxlab.apps.reconstruct.destination import destination
from proxlab.cli import app
from proxlab.errors import require

USAGE = """Reconstruct a CT scan, parallel or fan beam: one sinogram, or a stack of them.

examples:
  proxlab-reconstruct sinogram=scan.h5 out=image.tif
  proxlab-reconstruct sinogram=scan.nxs out=volume.tif rows=100:110 bin=2
  proxlab-reconstruct sinogram=counts.tif flat=flat.tif dark=dark.tif layout=projections \\
      angles=angles.txt pixel_size=0.0065 out=volume.nii.gz
  proxlab-reconstruct sinogram=fan.png out=image.tif angles=0:357 \\
      source_distance=110 detector_distance=300 bin_size=0.35
  proxlab-reconstruct sinogram=sinogram.npy detector=diagonal model=chest out=image.npy

files:
  sinogram=FILE     .npy (views, bins) or (slices, views, bins), TIFF or PNG (or a folder or 'pattern' of
                    them), HDF5 (NXtomo, Data Exchange or any other), MRC or .mat
  out=FILE          .npy, .tif or .nii[.gz], in float32; FILE.json, FILE.png and FILE.html go beside it.
                    A killed job carries on from its finished slices when it is run again
  overwrite=false   true replaces these files
  dataset=NAME      the scan's array in an HDF5 or .mat file; default: the only one that fits
  flat=, dark=      files, FILE:NAME or numbers, that turn counts into line integrals; default: the file's,
                    those beside the frames, or the air at the margins
  input=KIND        counts or line_integrals; default: counts if there is a field or the edges are brightest
  layout=ORDER      sinograms, projections, transposed for (bins, views), or such as bins-views-slices
  tilt_axis=WAY     vertical or horizontal: how the axis lies in a projection
  rows=A:B          reads only these rows, with B excluded
  bin=1             averages this many bins, and as many rows
  drop=[0,7,20:25]  views to leave out, counted from 0

geometry:
  angles=DEGREES    a list such as [0,6,12], a file, FILE:NAME, FIRST:LAST evenly spread, or names
                    (those of the frames); default: the file's, else (i + ½)·180/views
  center=BIN        where the axis projects to, counted from 0; default: found from the data
  source_distance=, detector_distance=, bin_size=
                    a flat fan beam: source to axis, source to detector and a bin's width, in one unit;
                    default: the file's
  beam=KIND         parallel or fan; default: fan if the distances are known. Cone beams are not supported
  size=PIXELS       the image's side; default: pixels as wide as the bins
  detector=width    the bins span the image's width, or its diagonal
  pixel_size=LENGTH an image pixel's side, for attenuation per unit length; default: per pixel
  max_misfit=SHARE  a misfit up to this share of the signal is not questioned; 1 insists on your geometry

corrections:
  corrections=true  removes each view's air level and tilt, zingers, dead columns, blocked views and rings
  rings=true        false leaves rings in, and keeps the other corrections

solver:
  solver=NAME       auto, tv, fbp or ffpn; default: auto, which takes general or tv by held-out views
  model=NAME        general (which solver=ffpn means), ellipses, chest, htc, or a model's file
  adapt=false       true fine-tunes the model on this scan, and saves it as FILE.ckpt for the next ones
  negative=BOOL     whether values may be below 0; default: chosen on held-out views
  weight=NUMBER     tv's weight; default: chosen on held-out views
  window=hann       fbp's filter: ramp, shepp_logan, cosine or hann
  cutoff=1          where that filter ends, as a share of the detector's highest frequency
  depth=STEPS       the iteration limit
"""
CONE = re.compile(r"(?i)^\+*(cone\w*=.*|(geometry|geometry_type|mode|type)=cone.*|(solver|method)=fdk)$")
"""How other programs ask for a cone beam. It is refused by name, not as an unknown key."""
INPUTS = ("sinogram", "model", "flat", "dark")


def task(options: dict[str, Any]) -> None:
    for key in (*INPUTS, "out"):
        optional = key not in ("sinogram", "out") and options[key] is None
        require(optional or (options[key] and isinstance(options[key], str)), f"{key}= takes one path")
    inputs, with_model = [options[key] for key in (*INPUTS, "angles")], options["adapt"] is True
    files = destination(options["out"], inputs, options["overwrite"], with_model)
    for key in "flat", "dark":
        with suppress(TypeError, ValueError):
            options[key] = float(options[key])

    from proxlab.apps.reconstruct.reconstruct import reconstruct

    lines = described(reconstruct(solver=options.pop("method"), **options, progress=True).summary)
    width = max(map(len, lines))
    print("\n".join(f"{label:<{width}}  {text}" for label, text in lines.items()))
    *others, last = (path.name for path in files.paths()[1:])
    print(f"Wrote {files.image}, {', '.join(others)} and {last}")


def main(argv: Sequence[str] | None = None) -> None:
    typed = [CONE.sub("beam=cone", word) for word in (sys.argv[1:] if argv is None else argv)]
    # Hydra would take `solver` for the benchmark's config group.
    renamed = [re.sub(r"^solver=", "method=", word).removeprefix("solver.") for word in typed]
    app.run("reconstruct", task, usage=USAGE, paths=[*INPUTS, "out"], argv=renamed)
