"""`report.html`: one page, with its pictures inside it."""

import base64
import io
from importlib.resources import files
from pathlib import Path

from jinja2 import Template
from matplotlib import rc_context
from matplotlib.figure import Figure

from proxlab.apps.deconvolve import pictures
from proxlab.apps.deconvolve.result import Deconvolution
from proxlab.apps.deconvolve.tally import in_words

STYLE = {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "text.parse_math": False}


def page_of(result: Deconvolution) -> str:
    drawings = {"carpets": pictures.carpets, "maps": pictures.maps, "samples": pictures.samples}
    with rc_context(STYLE):  # type: ignore[arg-type]
        drawn = {name: _png(draw(result)) for name, draw in drawings.items() if len(result.voxels.shown)}
    template = Template(
        (files("proxlab.apps.deconvolve") / "page.html").read_text(encoding="utf-8"), autoescape=True
    )
    summary = result.summary
    return template.render(
        name=Path(summary["bold"]).name, pictures=drawn, words=in_words(summary), **summary
    )


def _png(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=130, pil_kwargs={"compress_level": 3})
    return base64.b64encode(file.getvalue()).decode()
