"""`report.html`: one page, with its pictures inside it."""

import io
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from proxlab.apps.deconvolve.estimate.voxels import Voxels
from proxlab.apps.deconvolve.layouts import Layout
from proxlab.apps.deconvolve.report import pictures, task_pictures
from proxlab.apps.deconvolve.tally import in_words
from proxlab.apps.pages import rendered

STYLE = {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "text.parse_math": False}


def page_of(layout: Layout, voxels: Voxels, summary: dict[str, Any]) -> str:
    drawn = {}
    if len(voxels.shown):
        with rc_context(STYLE):  # type: ignore[arg-type]
            drawn["carpets"] = _png(pictures.carpets(voxels, summary))
            drawn["maps"] = _png(pictures.maps(layout, voxels))
            drawn["samples"] = _png(pictures.samples(layout, voxels, summary))
            if summary["event_locked"]:
                drawn["event_locked"] = _png(task_pictures.event_locked(summary))
            if summary["hrf_fit"] and summary["hrf_fit"]["delay"] is not None:
                drawn["responses"] = _png(task_pictures.responses(summary["hrf_fit"]))
    name, words = Path(summary["bold"]).name, in_words(summary)
    return rendered("deconvolve/report/page.html", name=name, pictures=drawn, words=words, **summary)


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=130, pil_kwargs={"compress_level": 3})
    return file.getvalue()
