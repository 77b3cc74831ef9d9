"""A user's own CT images: a folder of DICOM, NIfTI or picture files, or one `.npz`."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from proxlab.data.base import Split, Splits, Table
from proxlab.data.imaging.base import TEST, VAL
from proxlab.data.imaging.ct_files import Slices, files_under, read_slices
from proxlab.data.imaging.ct_patients import PATIENT_BY, patients_of
from proxlab.data.imaging.ct_resampling import augmented, resized, shrunk
from proxlab.data.imaging.tomography import TomographyData
from proxlab.data.tv.arrays import read_npz
from proxlab.errors import is_number, require, require_choice
from proxlab.ops.record import fingerprint
from proxlab.problems.tomography import Tomography

log = logging.getLogger(__name__)

MOST_PIXELS = 2**31
"""Slices are kept in memory at up to 3 times `size` a side: 14,000 of them at size 128."""
PATIENT_ARRAYS = ("patient", "patients", "patient_id", "subject")


class CTImages(TomographyData):
    """No patient is in two splits. `val_share` and `test_share` count patients, or rows of an `.npz`."""

    private = True

    def __init__(
        self,
        *,
        path: str,
        n_train: int | None = None,
        val_share: float = 0.2,
        test_share: float = 0.2,
        exclude: list[str] | None = None,
        augment: bool = True,
        size: int = 128,
        simulate: bool = False,
        views: int | None = None,
        noise: float | None = None,
        arc: float | None = None,
        photons: float | None = None,
        source_distance: float | None = None,
        seed: int = 0,
        patient_by: str | None = None,
        hounsfield_offset: float | str | None = None,
    ) -> None:
        super().__init__(
            size=size,
            views=30 if views is None else views,
            noise=0.015 if noise is None else noise,
            seed=seed,
            arc=arc,
            photons=photons,
            source_distance=source_distance,
        )
        self.simulate, self.asked_views, self.asked_noise = simulate, views, noise
        self.path = Path(path).expanduser()
        require(self.path.exists(), f"data.path={path} does not exist")
        require(
            n_train is None or (isinstance(n_train, int) and n_train >= 0),
            "data.n_train must be a whole number",
        )
        require(
            0 < val_share < 1 and 0 < test_share < 1,
            "data.val_share and data.test_share must be between 0 and 1",
        )
        if patient_by is not None:
            require_choice("data.patient_by", patient_by, PATIENT_BY)
        require(
            hounsfield_offset in (None, "none") or is_number(hounsfield_offset),
            f"data.hounsfield_offset={hounsfield_offset} must be the value of water, or none",
        )
        self.patient_by, self.hounsfield_offset = patient_by, hounsfield_offset
        self.n_train, self.val_share, self.test_share = n_train, val_share, test_share
        self.exclude, self.augment = set(map(str, exclude or [])), augment
        self.counts: Counter[str] = Counter()
        self.measured: Split | None = None
        self.as_given = self.path.suffix.lower() == ".npz"

    def load(self) -> Splits:
        patients, images = self._read_npz() if self.as_given else self._read_files()
        train, val, test = self._rows(patients)
        self.counts.update(train=len(train), val=len(val), test=len(test))
        self.training_rows, self.images = train, images
        # A patient with many slices must not outweigh the others.
        slices = Counter(patients)
        odds = np.array([slices[patients[row]] ** -0.5 for row in train])
        self.odds = odds / odds.sum()
        if self.measured is not None:
            return Splits(self.measured[train], self.measured[val], self.measured[test])
        return Splits(
            None,
            self.measure(self._plain(val), self.random(VAL)),
            self.measure(self._plain(test), self.random(TEST)),
        )

    def draw(self, n: int, rng: np.random.Generator) -> Split:
        given = self.splits.train
        require(
            len(self.training_rows), "there is nothing to train on: raise data.n_train, or set train=false"
        )
        picks = torch.from_numpy(rng.choice(len(self.odds), n, p=self.odds))
        if given is not None:
            return given[picks]
        rows = self.training_rows[picks]
        if not self.augment:
            return self.measure(self._plain(rows), rng)
        images = [augmented(self.images[row], self.operator.size, rng) for row in rows]
        return self.measure(torch.stack(images), rng)

    def fingerprint(self) -> str:
        return fingerprint(
            super().fingerprint(), self.augment, *(self.images[row] for row in self.training_rows)
        )

    def tables(self) -> dict[str, Table]:
        return {"inputs": {"what": list(self.counts), "count": list(self.counts.values())}}

    def _plain(self, rows: Tensor) -> Tensor:
        size = self.operator.size
        images = [self.images[row][None].float() for row in rows]
        images = images if self.as_given else [shrunk(image, size) for image in images]
        return torch.cat([torch.zeros(0, size, size), *images])  # a split may be empty

    def _rows(self, patients: list[str]) -> tuple[Tensor, Tensor, Tensor]:
        """Training, validation and test rows, cut where the patient changes."""
        n = len(patients)
        starts = [row for row in range(n) if row == 0 or patients[row] != patients[row - 1]]
        if self.n_train is not None:
            first_test = next((start for start in starts if start >= self.n_train), n)
            require(
                first_test < n,
                f"data.n_train={self.n_train} leaves no patient among the {n} images for the test",
            )
        else:
            first_test = starts[-max(1, round(self.test_share * len(starts)))]
        starts = [start for start in starts if start < first_test]
        first_val = starts[-max(1, round(self.val_share * len(starts)))] if starts else 0
        parts = torch.arange(n).tensor_split([first_val, first_test])
        split_of: dict[str, str] = {}
        for split, rows in zip(("training", "validation", "test"), parts, strict=True):
            for patient in dict.fromkeys(patients[row] for row in rows.tolist()):
                require(
                    split_of.setdefault(patient, split) == split,
                    f"patient {patient} would be in both the {split_of[patient]} and the {split} split, "
                    "since an .npz is split by row order: sort the rows by patient",
                )
        return parts[0], parts[1], parts[2]

    def _read_files(self) -> tuple[list[str], list[Tensor]]:
        files = list(self._stored_files())
        # A drawing may be a label map or a phantom: it is taken for the data only where there are no others.
        if any(file.images and not file.other_kind for file in files):
            self.counts.update(file.other_kind for file in files if file.other_kind)
            files = [file for file in files if not file.other_kind]
        by_patient: dict[str, list[Tensor]] = defaultdict(list)
        if files:
            patients = patients_of([file.origin for file in files], self.patient_by, self.n_train != 0)
            excluded = self.exclude | {
                patient
                for patient, file in zip(patients, files, strict=True)
                if file.origin.name in self.exclude
            }
            for patient, file in zip(patients, files, strict=True):
                if patient in excluded:
                    self.counts["files of excluded patients"] += 1
                else:
                    by_patient[patient] += file.images
        skipped = ", ".join(f"{count} {what}" for what, count in self.counts.items()) or "nothing"
        require(by_patient, f"{self.path} holds no CT slice as DICOM, NIfTI or a picture (skipped {skipped})")
        level = logging.WARNING if self.counts else logging.INFO
        log.log(level, "Read %d patients; skipped %s", len(by_patient), skipped)
        order = self.random().permutation(sorted(by_patient)).tolist()
        return [p for p in order for _ in by_patient[p]], [image for p in order for image in by_patient[p]]

    def _stored_files(self) -> Iterator[Slices]:
        """Those with slices. An excluded file comes without them: it still shows whose the others are."""
        pixels = 0
        for name, content in files_under(self.path):
            slices = read_slices(name, content, self.hounsfield_offset)
            if slices is None or not slices.images:
                self.counts["stray files" if slices is None else slices.other_kind] += 1
            elif slices.origin.name in self.exclude:
                yield slices._replace(images=[])
            else:
                images = [self._compact(array) for array in slices.images if array.max() > array.min()]
                self.counts += Counter({"blank slices": len(slices.images) - len(images)})
                pixels += sum(image.numel() for image in images)
                require(
                    pixels <= MOST_PIXELS,
                    f"{self.path} holds over 4 GB of slices: point data.path at a part of it",
                )
                if images:
                    yield slices._replace(images=images)

    def _compact(self, array: np.ndarray) -> Tensor:
        """Scaled to a peak of 1, in half precision, and no larger than augmentation can use."""
        image, side = torch.from_numpy(array / array.max()), 3 * self.operator.size
        return (resized(image[None], side)[0] if len(image) > side else image).half()

    def _read_npz(self) -> tuple[list[str], list[Tensor]]:
        arrays = read_npz(self.path, ("image",), ("sinogram", *PATIENT_ARRAYS))
        images = _numbers(arrays, "image")
        n, size = len(images), images.shape[1]
        require(images.shape[2] == size, f"`image` must be (n, size, size), not {tuple(images.shape)}")
        require(
            images.max() <= 2,
            f"`image` reaches {images.max():g}: scale it to [0, 1], the range of PSNR and SSIM",
        )
        given = next((arrays[key].ravel() for key in PATIENT_ARRAYS if key in arrays), np.arange(n))
        patients = [name.strip() for name in given.astype(str).tolist()]
        require(len(patients) == n, f"`patient` has {len(patients)} entries for {n} images")
        kept = [row for row in range(n) if patients[row] not in self.exclude]
        require(kept, f"{self.path} holds no image")
        self.operator = self.scanner(size, self.operator.views)
        if "sinogram" in arrays and not self.simulate:
            x = _numbers(arrays, "sinogram")
            require(len(x) == n, f"`sinogram` has {len(x)} entries for {n} images")
            self._adopt_scanner(images[:4], x[:4])
            self.measured = Split(Tomography(self.operator, x), images)[torch.tensor(kept)]
        return [patients[row] for row in kept], list(images[kept])

    def _adopt_scanner(self, images: Tensor, x: Tensor) -> None:
        """Take the views and the noise of a file's sinograms."""
        views, bins = x.shape[1:]
        self.operator = self.scanner(images.shape[1], views, bins)
        clean = self.operator.by_strips(images)
        self.noise = float((x - clean).norm() / clean.norm())
        require(
            self.noise <= 0.5,
            "`sinogram` does not match `image`: it must be (n, views, bins), in pixel lengths, "
            f"over data.arc={self.arc}° and across the shadow of the image's diagonal",
        )
        same_noise = self.asked_noise is None or math.isclose(
            self.asked_noise, self.noise, rel_tol=0.25, abs_tol=1e-3
        )
        require(
            same_noise and self.photons is None and self.asked_views in (None, self.operator.views),
            f"`sinogram` has {self.operator.views} views and {self.noise:.1%} noise: "
            "set data.simulate=true to measure the images anew with data.views, noise or photons",
        )


def _numbers(arrays: dict[str, np.ndarray], name: str) -> Tensor:
    array = arrays[name]
    require(
        array.ndim == 3 and array.size and array.dtype.kind in "fiub",
        f"`{name}` must be numbers on 3 axes, not {array.dtype}{array.shape}",
    )
    require(np.isfinite(array).all(), f"`{name}` holds NaN or infinity")
    return torch.from_numpy(array.astype(np.float32))
