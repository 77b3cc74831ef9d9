"""The files that a job's process writes, each whole or not at all."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from proxlab.files import atomic, no_formula
from proxlab.solvers import checkpoint


class Writer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.written: list[str] = []

    def table(self, name: str, *parts: Mapping[str, Any]) -> None:
        """The parts one below the other, under the first one's header."""
        with atomic(self.folder / name) as draft, draft.open("w", newline="", encoding="utf-8") as file:
            rows = csv.writer(file, lineterminator="\n")
            rows.writerow(map(no_formula, parts[0]))
            for part in parts:
                rows.writerows(zip(*map(_plain, part.values()), strict=True))
        self.written.append(name)

    def array(self, name: str, values: Tensor) -> None:
        with atomic(self.folder / name) as draft:
            np.save(draft, values.numpy(force=True))
        self.written.append(name)

    def arrays(self, name: str, values: dict[str, Tensor]) -> None:
        arrays: dict[str, Any] = {key: tensor.numpy(force=True) for key, tensor in values.items()}
        with atomic(self.folder / name) as draft:
            np.savez(draft, **arrays)
        self.written.append(name)

    def checkpoint(self, name: str, content: dict[str, Any]) -> None:
        checkpoint.write(self.folder / name, content)
        self.written.append(name)


def _plain(column: Any) -> list:
    if isinstance(column, Tensor | np.ndarray):
        column = column.tolist()
    return [no_formula(value.item() if isinstance(value, Tensor | np.generic) else value) for value in column]
