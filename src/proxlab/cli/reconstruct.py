"""proxlab-reconstruct: an image from a user's own sinogram."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from proxlab.apps.reconstruct.destination import destination
from proxlab.cli import app
from proxlab.errors import require

USAGE = """Reconstruct a parallel-beam CT scan: one sinogram, or a stack of them.

examples:
  proxlab-reconstruct sinogram=scan.h5 out=image.tif
  proxlab-reconstruct sinogram=counts.tif flat=flat.tif dark=dark.tif layout=projections \\
      angles=angles.txt pixel_size=0.0065 out=volume.nii.gz
  proxlab-reconstruct sinogram=sinogram.npy detector=diagonal model=chest out=image.npy

keys:
  sinogram=FILE     .npy (views, bins) or (slices, views, bins), TIFF (or a folder or 'pattern' of them),
                    or Data Exchange HDF5
  out=FILE          .npy, .tif or .nii[.gz], in float32; FILE.json and FILE.png go beside it
  solver=NAME       tv (the default without a model), fbp or ffpn
  model=NAME        ellipses, chest, or a run's model.ckpt
  angles=DEGREES    a list such as [0,6,12], a file, or FIRST:LAST evenly spread;
                    default: the HDF5 file's, else (i + ½)·180/views
  center=BIN        where the axis projects to, counted from 0; default: found from the data
  size=PIXELS       the image's side; default: pixels as wide as the bins
  detector=width    the bins span the image's width, or its diagonal
  pixel_size=LENGTH an image pixel's side, for attenuation per unit length; default: per pixel
  flat=, dark=      files, or numbers, that turn counts into line integrals
  input=KIND        counts or line_integrals; default: counts if there is a flat field
  layout=ORDER      what comes first in a stack: sinograms or projections; transposed for (bins, views)
  corrections=true  removes each view's air level and tilt, zingers, dead columns and blocked views
  negative=BOOL     whether values may be below 0; default: chosen on held-out views
  weight=NUMBER     tv's weight; default: chosen on held-out views
  window=hann       fbp's filter: ramp, shepp_logan, cosine or hann
  cutoff=1          where that filter ends, as a share of the detector's highest frequency
  depth=STEPS       the iteration limit
  max_misfit=SHARE  a misfit up to this share of the signal is not questioned; 1 insists on your geometry
  overwrite=false   true replaces the three files
"""
SETTINGS = ("model", "weight", "window", "cutoff")
INPUTS = ("sinogram", "model", "flat", "dark")


def task(options: dict[str, Any]) -> None:
    for key in (*INPUTS, "out"):
        optional = key not in ("sinogram", "out") and options[key] is None
        require(optional or (options[key] and isinstance(options[key], str)), f"{key}= takes one path")
    files = destination(options["out"], [options[key] for key in (*INPUTS, "angles")], options["overwrite"])
    for key in "flat", "dark":
        with suppress(TypeError, ValueError):
            options[key] = float(options[key])

    from proxlab.apps.reconstruct.reconstruct import reconstruct

    print(describe(reconstruct(solver=options.pop("method"), **options, progress=True).summary))
    print(f"Wrote {files.image}, {files.summary.name} and {files.preview.name}")


def describe(summary: dict[str, Any]) -> str:
    geometry = summary["geometry"]
    angles, size = geometry["angles"], geometry["size"]
    setting = "".join(f", {key} {summary[key]}" for key in SETTINGS if summary[key] is not None)
    if summary["negative"] and summary["solver"] != "fbp":
        setting += ", negative values allowed"
    lines = [
        f"input     {summary['input']}, layout {geometry['layout']}, parallel beam",
        f"angles    {len(angles)} from {min(angles):g}° to {max(angles):g}° ({geometry['angles_from']})",
        f"detector  {geometry['bins']} bins across the image's {geometry['detector']}",
        f"axis      at bin {geometry['center']:.2f} ({geometry['center_from']})",
        f"image     {size}×{size}, {summary['units']}",
        f"solver    {summary['solver']}{setting}",
    ]
    lines += [f"slice {index:<3} {_slice_line(record)}" for index, record in enumerate(summary["slices"])]
    return "\n".join(lines)


def _slice_line(record: dict[str, Any]) -> str:
    parts = [f"misfit {record['misfit']:.3g}", f"noise {record['noise']:.3g}"]
    if not record["fits"]:
        parts.append("fits BADLY")
    if record["converged"] is not None:
        parts.append("converged" if record["converged"] else "NOT converged")
    if record["air_level"] or record["air_tilt"]:
        parts.append(f"air {record['air_level']:.2g} with tilt {record['air_tilt']:.2g}")
    counts = {
        "unusable values": record["repaired_values"],
        "zingers": record["zingers"],
        "dead columns": len(record["dead_columns"]),
        "blocked views": len(record["blocked_views"]),
    }
    return ", ".join(parts + [f"{name} {count}" for name, count in counts.items() if count])


def main(argv: Sequence[str] | None = None) -> None:
    # Hydra would take `solver` for the benchmark's config group.
    typed = sys.argv[1:] if argv is None else argv
    renamed = [re.sub(r"^solver=", "method=", word).removeprefix("solver.") for word in typed]
    app.run("reconstruct", task, usage=USAGE, paths=[*INPUTS, "out"], argv=renamed)
