"""LoDoPaB-CT (Leuschner et al. 2021, doi:10.5281/zenodo.3384092), read a sample at a time."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import h5py
import numpy as np
import torch
from torch import Tensor

from proxlab.data.base import Split, Splits
from proxlab.data.imaging.base import TEST, VAL
from proxlab.data.imaging.ct_resampling import shrunk
from proxlab.data.imaging.tomography import TomographyData
from proxlab.errors import require
from proxlab.io.files import reading
from proxlab.ops.radon import Radon
from proxlab.ops.record import fingerprint
from proxlab.problems.tomography import Tomography

LENGTHS = {"train": 35_820, "validation": 3_522, "test": 3_553}
PER_FILE = 128
MIXED_FILES = 4
"""Training holds the samples of up to this many files at a time."""
SIDE_METRES = 0.26
SIZE, VIEWS = 362, 1000
"""Of the published images and sinograms."""


class LoDoPaB(TomographyData):
    """Images shrunk to `size` and measured anew, as in the F-FPN paper; or, if `observed`, as published."""

    def __init__(
        self,
        *,
        path: str,
        observed: bool = False,
        size: int = 128,
        views: int = 30,
        noise: float = 0.015,
        arc: float | None = None,
        photons: float | None = None,
        source_distance: float | None = None,
        n_val: int | None = 16,
        n_test: int | None = 16,
        seed: int = 0,
    ) -> None:
        super().__init__(
            size=size,
            views=views,
            noise=noise,
            seed=seed,
            arc=arc,
            photons=photons,
            source_distance=source_distance,
        )
        self.path, self.observed, self.n_val, self.n_test = Path(path).expanduser(), observed, n_val, n_test
        require(self.path.is_dir(), f"data.path={path} is not a folder; `make lodopab` downloads LoDoPaB-CT")
        require(
            all(n is None or n >= 1 for n in (n_val, n_test)), "data.n_val and data.n_test must be at least 1"
        )
        if observed:
            unchanged = (size, views, noise, self.arc) == (128, 30, 0.015, 180)
            require(
                unchanged and photons is None and source_distance is None,
                "data.observed=true fixes data.size, views, arc, noise, photons and source_distance: "
                "leave them out",
            )
            self.operator = Radon.standard(SIZE, VIEWS)
        self.parts: dict[str, Part] = {}

    def load(self) -> Splits:
        val = self._spread("validation", self.n_val, VAL)
        return Splits(None, val, self._spread("test", self.n_test, TEST) if self.reads_test else val)

    def batches(self, n: int, rng: np.random.Generator) -> Iterator[Split]:
        """A zipped file must be unpacked whole, so samples are drawn from a few files at a time."""
        length = len(self._part("ground_truth_train"))
        while True:
            files = np.unique(rng.integers(length, size=1 if self.observed else MIXED_FILES) // PER_FILE)
            rows = (files[:, None] * PER_FILE + np.arange(PER_FILE)).ravel()
            held = self._samples("train", rows[rows < length], rng)
            for _ in range(max(len(held) // n, 1)):
                yield held[torch.from_numpy(rng.integers(len(held), size=n))]

    def fingerprint(self) -> str:
        return fingerprint(super().fingerprint(), sorted(Part.find(self.path, "ground_truth_train")))

    def _spread(self, part: str, n: int | None, stream: int) -> Split:
        """Neighbouring samples are one patient's, so a few are taken from all over the part."""
        length = len(self._part(f"ground_truth_{part}"))
        count = min(n or length, length)
        return self._samples(part, np.arange(count) * length // count, self.random(stream))

    def _samples(self, part: str, rows: np.ndarray, rng: np.random.Generator) -> Split:
        images = self._part(f"ground_truth_{part}").read(rows)
        if not self.observed:
            return self.measure(torch.cat([shrunk(image[None], self.operator.size) for image in images]), rng)
        in_metres = torch.stack(list(self._part(f"observation_{part}").read(rows)))
        return Split(Tomography(self.operator, in_metres * (SIZE / SIDE_METRES)), torch.stack(list(images)))

    def _part(self, name: str) -> "Part":
        if name not in self.parts:
            self.parts[name] = Part(self.path, name)
        return self.parts[name]


class Part:
    """The numbered files of one part, such as `ground_truth_test`."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name, self.files = name, self.find(folder, name)
        require(self.files, f"{folder} holds neither {name}.zip nor {name}_000.hdf5")
        missing = set(range(max(self.files))) - set(self.files)
        require(not missing, f"{name}_{min(missing, default=0):03d}.hdf5 is missing from {folder}")
        last = max(self.files)
        # The last file is padded with blank rows, and a partial copy may end with any file.
        with self._open(last) as data:
            filled = np.flatnonzero([row.any() for row in data])
        self.length = min(last * PER_FILE + int(filled.max(initial=-1)) + 1, LENGTHS[name.rpartition("_")[2]])
        require(self.length, f"{name} in {folder} holds only blank samples")

    @staticmethod
    def find(folder: Path, name: str) -> dict[int, tuple[Path, str | None]]:
        """Each file's place by its number. An unzipped file is preferred, being quicker to read."""
        places: list[tuple[Path, str | None]] = []
        for archive in sorted(folder.rglob(f"{name}.zip")):
            require(zipfile.is_zipfile(archive), f"{archive} is damaged or incomplete: download it again")
            with zipfile.ZipFile(archive) as opened:
                places += [(archive, member) for member in opened.namelist()]
        places += [(path, None) for path in sorted(folder.rglob(f"{name}_*.hdf5"))]
        numbers = (re.fullmatch(rf"{name}_(\d+)\.hdf5", Path(member or path).name) for path, member in places)
        return {int(number[1]): place for number, place in zip(numbers, places, strict=True) if number}

    def __len__(self) -> int:
        return self.length

    def read(self, rows: Iterable[int]) -> Iterator[Tensor]:
        for number, same in groupby(rows, lambda row: row // PER_FILE):
            require(number in self.files, f"{self.name}_{number:03d}.hdf5 is missing")
            with self._open(number) as data:
                for row in same:
                    require(row % PER_FILE < len(data), f"{self.name}_{number:03d}.hdf5 is too short")
                    yield torch.from_numpy(data[row % PER_FILE].astype(np.float32))

    @contextmanager
    def _open(self, number: int) -> Iterator[h5py.Dataset]:
        path, member = self.files[number]
        source: Path | io.BytesIO = path
        with reading(member or path, KeyError):
            if member:  # read whole, since seeking backwards in a zipped file unpacks it again from its start
                with zipfile.ZipFile(path) as archive:
                    source = io.BytesIO(archive.read(member))
            with h5py.File(source, "r") as file:
                yield file["data"]
