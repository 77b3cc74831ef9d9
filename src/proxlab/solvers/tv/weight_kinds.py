"""Which layer each value of `solver.weights` means, for each kind of operator."""

from proxlab.errors import require, require_choice
from proxlab.ops.blur import Blur
from proxlab.ops.linear import Convolution, Dense, Operator
from proxlab.solvers.tv.filters import Filters
from proxlab.solvers.tv.weights import Coupled, Free, Kernels, Layer, StepSize

MAX_FREE_WEIGHTS = 1000
"""`auto` learns whole matrices only up to this many entries a layer; more overfit."""

KINDS: tuple[tuple[str, type[Operator], type[Layer]], ...] = (
    ("convolution", Convolution, Kernels),
    ("convolution", Blur, Filters),
    ("free", Dense, Free),
    ("step", Operator, StepSize),
    ("coupled", Dense, Coupled),
)


def layer_class(weights: str, operator: Operator) -> type[Layer]:
    """`auto` is the first kind that fits."""
    require_choice("solver.weights", weights, dict.fromkeys(["auto", *(kind[0] for kind in KINDS)]))
    fitting = {name: layer for name, needs, layer in KINDS if isinstance(operator, needs)}
    if weights == "auto":
        if (
            isinstance(operator, Dense)
            and operator.matrix.numel() + operator.matrix.shape[1] ** 2 > MAX_FREE_WEIGHTS
        ):
            del fitting["free"]
        return next(iter(fitting.values()))
    require(
        weights in fitting,
        f"solver.weights={weights} does not fit this solver and operator; use {' or '.join(fitting)}",
    )
    return fitting[weights]
