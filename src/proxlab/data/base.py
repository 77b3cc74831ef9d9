"""What the benchmark needs of every data set."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from proxlab.data import with_lightning
from proxlab.ops.arrays import in_parts
from proxlab.ops.record import Record, fingerprint
from proxlab.problems.base import Problem

if TYPE_CHECKING or with_lightning:
    from pytorch_lightning import LightningDataModule as DataModule
else:
    DataModule = object

Table = dict[str, list]

BATCH_PIXELS = 2**19
"""A split of images is solved in batches of this many pixels: 32 images of 128², or 4 of 362²."""


@dataclass(frozen=True, eq=False)
class Split(Record):
    """Samples to solve, and their truth where it is known."""

    problem: Problem
    truth: Tensor | None = None

    def __len__(self) -> int:
        return len(self.problem)

    def __getitem__(self, rows: slice | Tensor) -> "Split":
        return Split(self.problem[rows], None if self.truth is None else self.truth[rows])

    def batch_rows(self) -> list[slice]:
        """Batches that cover the split, so that memory does not grow with its length."""
        pixels = self.problem.operator.adjoint(self.problem.x[:1]).numel()
        return in_parts(len(self), BATCH_PIXELS // pixels)


class Splits(NamedTuple):
    train: Split | None
    """None where samples are streamed by `train_dataloader`."""
    val: Split
    test: Split


class ProblemData(DataModule):
    """A constructor only checks its arguments; `load` does the work, once."""

    poses: ClassVar[type[Problem]]
    """The kind of problem, known before any work so that a solver can be refused."""

    private: ClassVar[bool] = False
    """Patient data: only aggregate metrics leave the run's folder."""

    reads_test = True
    """False with `split=val`. `load` may then leave the test samples unread, as `splits` drops them."""

    def load(self) -> Splits:
        raise NotImplementedError

    @cached_property
    def splits(self) -> Splits:
        """Unless `reads_test`, the validation split stands in for the test split, even for probes."""
        train, val, test = self.load()
        return Splits(train, val, test if self.reads_test else val)

    def varied(self, batch: Split, factor: float, rng: np.random.Generator) -> Split:
        """A training batch with about `factor` times the measurements, if the data set can make them."""
        return batch

    def fingerprint(self) -> str:
        """A hash of the content. A data set that streams adds what identifies its stream."""
        return fingerprint(*self.splits)

    def tables(self) -> dict[str, Table]:
        """What to save as `tables/NAME.csv`, such as the scans that were used and skipped."""
        return {}
