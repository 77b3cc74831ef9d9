"""Writing a deconvolution's files."""

from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

from proxlab.apps.deconvolve.destination import SERIES, earlier_results
from proxlab.apps.deconvolve.page import page_of
from proxlab.apps.deconvolve.result import Deconvolution
from proxlab.files import atomic, to_json


def write_outputs(result: Deconvolution, out: Path, overwrite: bool) -> None:
    """Every file is drafted before any takes its name, and `result.json` takes its name last."""
    layout, summary = result.layout, result.summary
    inputs = [summary[key] for key in ("bold", "mask", "confounds_file", "hrf")]
    earlier_results(out, inputs, overwrite)
    with ExitStack() as drafts:

        def draft(name: str) -> Path:
            return drafts.enter_context(atomic(out / name))

        head = {"format": 1, "program": "proxlab-deconvolve", "version": version("proxlab"), "status": "done"}
        draft("result.json").write_text(to_json(head | summary), encoding="utf-8")
        draft("report.html").write_text(page_of(result), encoding="utf-8")
        layout.write(result.lam, draft(f"lam{layout.map_ending}"))
        for name in SERIES:
            layout.write_series(getattr(result, f"{name}_at"), draft(name + layout.series_ending))
        # Checked again, since another job may have finished here in the meantime.
        for file in earlier_results(out, inputs, overwrite):
            file.unlink()
