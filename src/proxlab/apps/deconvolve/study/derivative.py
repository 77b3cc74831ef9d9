"""A study's results as a BIDS derivative: its description, the names of its files, and their sidecars."""

import re
from dataclasses import dataclass
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

from proxlab.apps.deconvolve.destination import ENDINGS, PROGRAM, RESULTS, SERIES, Destination
from proxlab.errors import require
from proxlab.files import atomic, check_destination, write_json
from proxlab.io import bids

DESCRIPTION, TABLE, REPORT = "dataset_description.json", "scans.tsv", "report.html"
PROVENANCE = "provenance.json"
NOT_IN_BIDS = ("*.html", f"/{TABLE}", "*_result.json", f"*_{PROVENANCE}", "*_boldmap.*", "*_timeseries.*")
SURFACES = ("*_bold.func.gii", "*tseries.nii", "*_hemi-*_bold.json", "*_den-*_bold.json")
"""BIDS has no rules for these yet, so its validator is told to pass over them."""
INHERITED = ("TaskName", "Resolution", "Density", "SpatialReference", "SkullStripped")
"""What a scan's sidecar says that also holds for its results."""


@dataclass(frozen=True)
class ScanDestination(Destination):
    """Names begin with the source's entities, and `desc` tells the results apart."""

    prefix: str

    def named(self, name: str) -> Path:
        return self.folder / f"{self.prefix}_{name}"

    def result(self, name: str, ending: str) -> Path:
        suffix = "boldmap" if name not in SERIES else "timeseries" if ending == ".tsv" else "bold"
        return self.named(f"desc-{name}_{suffix}{ending}")

    def sidecar(self, name: str, ending: str) -> Path:
        return self.folder / f"{self.result(name, ending).name.removesuffix(ending)}.json"

    @property
    def provenance(self) -> Path:
        return self.named(PROVENANCE)

    def files(self) -> list[Path]:
        sidecars = dict.fromkeys(self.sidecar(name, ending) for name in RESULTS for ending in ENDINGS)
        return [*super().files(), *sidecars, self.provenance]


class Derivative:
    def __init__(self, folder: Path, inputs: list[Path], overwrite: bool) -> None:
        """Claim `folder`. Its table and report are kept up to date from then on, without asking."""
        self.folder, file = folder, folder / DESCRIPTION
        is_ours = file.is_file()
        self.description = bids.read_json(file) if is_ours else _new_description()
        makers = self.description.get("GeneratedBy")
        require(
            isinstance(makers, list)
            and any(isinstance(m, dict) and m.get("Name") == PROGRAM for m in makers),
            f"{folder} holds another data set: choose another out=",
        )
        check_destination([file, folder / TABLE, folder / REPORT], inputs, is_ours or overwrite)
        if not is_ours:
            write_json(file, self.description)
        if not (folder / ".bidsignore").exists():
            self.refresh(".bidsignore", "".join(f"{line}\n" for line in NOT_IN_BIDS + SURFACES))

    def refresh(self, name: str, text: str) -> None:
        file, content = self.folder / name, text.encode(errors="backslashreplace")
        if not file.is_file() or file.read_bytes() != content:
            with atomic(file) as draft:
                draft.write_bytes(content)

    def destination(self, scan: Path, root: Path, atlas: Path | None) -> ScanDestination:
        """A scan with no subject in its name keeps its place under `root` instead."""
        parts = [
            part for part in bids.stem(scan.name).split("_") if not re.fullmatch("desc-.*|bold|preproc", part)
        ]
        if atlas:
            label = bids.entities(atlas.name).get("atlas", bids.stem(atlas.name))
            parts.append(f"atlas-{re.sub('[^A-Za-z0-9]', '', label)}")
        entities = bids.entities(scan.name)
        levels = (f"{key}-{entities[key]}" for key in ("sub", "ses") if key in entities)
        place = Path(*levels, "func") if "sub" in entities else scan.parent.relative_to(root)
        return ScanDestination(self.folder / place, "_".join(parts) or "scan")

    def destinations(self) -> list[ScanDestination]:
        """Of every scan that has results here, from this job or any other."""
        records = sorted(self.folder.rglob(f"[!.]*_{PROVENANCE}"))
        found = (ScanDestination(file.parent, file.name.removesuffix(f"_{PROVENANCE}")) for file in records)
        return [destination for destination in found if destination.summary.is_file()]

    def metadata(self, sources: dict[str, Path], summary: dict[str, Any]) -> dict[str, Any]:
        """What the sidecars of one scan's results share."""
        scan = sources["bold"]
        own, task = bids.sidecar_of(scan), bids.entities(scan.name).get("task")
        metadata = {"SkullStripped": False} | ({"TaskName": task} if task else {})
        metadata |= {key: own[key] for key in INHERITED if key in own}
        metadata |= {"SkullStripped": True} if "mask" in sources else {}
        times = {"RepetitionTime": summary["tr"], "StartTime": summary["start_time"]}
        return metadata | times | {"Sources": list(map(self._uri, sources.values()))}

    def _uri(self, file: Path) -> str:
        """A BIDS URI, whose data set is entered in the description if it is new."""
        dataset, links = bids.dataset_of(file), self.description.setdefault("DatasetLinks", {})
        label = re.sub(r"[^\w.-]", "", dataset.name) or "source"
        names = (label if number == 1 else f"{label}{number}" for number in count(1))
        name = next(name for name in names if links.get(name) in (None, dataset.as_uri()))
        if name not in links:
            links[name] = dataset.as_uri()
            write_json(self.folder / DESCRIPTION, self.description)
        return f"bids:{name}:{bids.whole_path(file).relative_to(dataset).as_posix()}"


def _new_description() -> dict[str, Any]:
    return {
        "Name": "Activity deconvolved from BOLD",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": PROGRAM, "Version": version("proxlab")}],
    }
