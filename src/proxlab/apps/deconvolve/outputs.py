"""Writing a deconvolution's files."""

from collections.abc import Callable
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from proxlab.apps.deconvolve.destination import earlier_results
from proxlab.apps.deconvolve.layouts import Layout
from proxlab.apps.deconvolve.page import page_of
from proxlab.apps.deconvolve.voxels import Voxels
from proxlab.files import atomic, to_json


def write_outputs(
    series: dict[str, Callable[[slice], np.ndarray]],
    layout: Layout,
    voxels: Voxels,
    summary: dict[str, Any],
    out: Path,
    overwrite: bool,
) -> None:
    """Every file is drafted before any takes its name, and `result.json` takes its name last.

    `series` has a function for each time series to be written, which gives its values at a slice of frames.
    """
    inputs = [summary[key] for key in ("bold", "mask", "confounds_file", "hrf")]
    earlier_results(out, inputs, overwrite)
    with ExitStack() as drafts:

        def draft(name: str) -> Path:
            return drafts.enter_context(atomic(out / name))

        head = {"format": 1, "program": "proxlab-deconvolve", "version": version("proxlab"), "status": "done"}
        draft("result.json").write_text(to_json(head | summary), encoding="utf-8")
        draft("report.html").write_text(page_of(layout, voxels, summary), encoding="utf-8")
        layout.write(layout.map(voxels.lam, "lam"), draft(f"lam{layout.map_ending}"))
        for name, values_at in series.items():
            layout.write_series(values_at, draft(name + layout.series_ending))
        # Checked again, since another job may have finished here in the meantime.
        for file in earlier_results(out, inputs, overwrite):
            file.unlink()
