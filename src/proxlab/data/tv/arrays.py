"""A user's own operator and signals, from an .npz file."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from proxlab.data.base import Splits
from proxlab.data.regression import RegressionData
from proxlab.errors import InputError, require
from proxlab.ops.arrays import as_tensor
from proxlab.problems.tv import TVRegression

MAX_BYTES = 4 * 2**30


def read_npz(path: Path, required: tuple[str, ...], optional: tuple[str, ...] = ()) -> dict[str, np.ndarray]:
    """The named arrays of an .npz file, whatever the letter case of their names."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            require(size <= MAX_BYTES, f"{path} unpacks to more than {MAX_BYTES // 2**30} GiB")
            arrays = {}
            for name in required + optional:
                found = [name] if name in archive else [key for key in archive if key.lower() == name.lower()]
                if found:
                    arrays[name] = archive[found[0]]
                require(found or name in optional, f"{path} has no array {name!r}, only {archive.files}")
            return arrays
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise InputError(f"{path} is not an .npz file of plain arrays: {error}") from error


class Arrays(RegressionData):
    """`A` (m, k), `x` (n, m) and, if present, `u` (n, k). The first `n_train` rows train; by default half."""

    def __init__(
        self, *, path: str, lam: float, lam_scale: str = "signal", n_train: int | None = None
    ) -> None:
        super().__init__(lam=lam, lam_scale=lam_scale)
        self.path, self.n_train = Path(path).expanduser(), n_train
        require(self.path.is_file(), f"data.path: {path} is not a file")

    def load(self) -> Splits:
        arrays = read_npz(self.path, ("A", "x"), ("u",))
        require(arrays["x"].ndim == 2, f"x must be (n, m), not {arrays['x'].shape}")
        n_train = len(arrays["x"]) // 2 if self.n_train is None else self.n_train
        if not self.reads_test and isinstance(n_train, int):
            # Blanked rather than cut off, so that the other rows round as they do with split=test.
            arrays["x"][n_train:] = 0
        problem = TVRegression.of(arrays["A"], arrays["x"], 0.0)
        truth = as_tensor(arrays["u"], "u").double() if "u" in arrays else None
        if truth is not None:
            expected = (len(problem), *problem.shape)
            require(truth.shape == expected, f"u has shape {tuple(truth.shape)}, but A and x need {expected}")
        return self.split(problem.operator, problem.x, n_train, truth)
