"""What a solver is given: an operator and a batch of measurements, never the truth."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from torch import Tensor

from proxlab.ops.linear import Operator
from proxlab.ops.record import Record


@dataclass(frozen=True, eq=False)
class Problem(Record):
    """Recover u from x ≈ Au, for each of the n samples on the first axis of x."""

    operator: Operator
    x: Tensor

    per_sample: ClassVar[tuple[str, ...]] = ("x",)
    """The fields that have one entry a sample."""

    @property
    def results_version(self) -> int:
        """Part of a job's identity. It rises for just those problems on which results have changed."""
        return 1

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: slice | Tensor) -> Self:
        subset: dict[str, Any] = {name: getattr(self, name)[rows] for name in self.per_sample}
        return replace(self, **subset)

    def for_user(self, u: Tensor) -> Tensor:
        """Solutions in the form that the user's own have."""
        return u

    def with_data(self, x: Tensor) -> Self:
        """The same kind of problem for other measurements. A saved network calls this on its input."""
        return replace(self, x=x)
