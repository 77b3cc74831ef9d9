"""The names of a deconvolution's files, and the guard on the folder that they go to."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from proxlab.files import check_destination

PROGRAM = "proxlab-deconvolve"
SERIES = {
    "activity": "The estimated activity behind the BOLD signal",
    "innovation": "The change in activity since the frame before",
    "fitted": "The activity convolved with the HRF: BOLD without drifts, confounds and noise",
    "detections": "+1 at a significant rise of the activity, -1 at a significant fall, and 0 elsewhere",
}
"""The results with a value at each frame. `Deconvolution.NAME_at` gives their values, of any type."""
RESULTS = SERIES | {"lam": "The weight of each series, as a fraction of its λmax"}
CIFTI_ENDINGS = (".dtseries.nii", ".dscalar.nii", ".ptseries.nii", ".pscalar.nii")
ENDINGS = (".nii.gz", ".tsv", ".npy", ".func.gii", ".shape.gii", *CIFTI_ENDINGS)


@dataclass(frozen=True)
class Destination:
    """Where one scan's files go."""

    folder: Path

    def named(self, name: str) -> Path:
        return self.folder / name

    def result(self, name: str, ending: str) -> Path:
        return self.named(name + ending)

    @property
    def summary(self) -> Path:
        return self.named("result.json")

    @property
    def report(self) -> Path:
        return self.named("report.html")

    def files(self) -> list[Path]:
        """All that a scan of any form may leave, in the order in which they are removed."""
        return [self.summary, self.report, *(self.result(name, end) for name in RESULTS for end in ENDINGS)]

    def earlier_results(self, inputs: Iterable[Any], overwrite: Any) -> list[Path]:
        """The files that a new result replaces. Refuses unless that is asked for and spares the inputs."""
        return check_destination(self.files(), inputs, overwrite)
