"""A user's own linear operator as one of ours: on real batches, differentiable, and checked."""

import json
import pickle
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from proxlab import targets
from proxlab.errors import InputError, first_line, require
from proxlab.ops.linear import Operator, Product, largest_eigenvalue, require_adjoint
from proxlab.ops.own_forms import Manner, Map, is_operator_class, manners_of, maps_of
from proxlab.ops.sampling import from_channels, to_channels

KEY = "data.operator"
TOLERANCE = 1e-3
"""For the checks, which run in float32."""
RESPONSE_LENGTH = 256
NORM_STEPS, NORM_MARGIN = 30, 1.03
"""Power iteration approaches the norm from below, and step sizes need a bound from above."""


@dataclass(frozen=True, eq=False)
class OwnOperator(Operator):
    """A checkpoint holds the operator's name and its response to one image, but never its code."""

    node: str
    """Its config, as JSON."""
    shape: tuple[int, ...]
    is_complex: bool
    response: Tensor
    given: Any = field(default=None, repr=False)
    """What the user's `_target_` returned."""
    manner: Manner = field(default_factory=Manner)

    @classmethod
    def checked(cls, node: dict[str, Any], shape: tuple[int, ...], is_complex: bool) -> "OwnOperator":
        given = targets.build(KEY, node, is_operator_class)
        return cls(json.dumps(node, sort_keys=True), shape, is_complex, torch.zeros(0))._with(given)

    def contents(self) -> dict[str, Any]:
        return {name: value for name, value in super().contents().items() if name not in ("given", "manner")}

    def __getstate__(self) -> dict[str, Any]:
        """For another process of the same command, never for a file."""
        from joblib import wrap_non_picklable_objects  # plain pickle refuses a lambda or an inner function

        try:
            given = pickle.dumps(wrap_non_picklable_objects(self.given, keep_wrapper=False))
        except Exception as error:  # the user's object may raise anything
            raise pickle.PicklingError(f"{KEY} cannot be sent to another process: {error}") from error
        return self.contents() | {"given": given, "manner": self.manner}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, given=pickle.loads(state["given"]))

    def bound(self, given: Any = None) -> Self:
        """A saved operator with its code: the one given, or else its class if the user has imported that."""
        if given is None:
            given = targets.build(KEY, json.loads(self.node), is_operator_class)
        operator = self._with(given)
        require(self.equals(operator), "the model was trained for another operator")
        return operator

    def equals(self, other: Any) -> bool:
        """By what it does, not by its name."""
        if not isinstance(other, OwnOperator) or self.response.shape != other.response.shape:
            return False
        apart = (self.response.double() - other.response.to(self.response)).norm()
        return self.shape == other.shape and bool(apart <= TOLERANCE * self.response.double().norm())

    def __call__(self, u: Tensor) -> Tensor:
        return Product.apply(u, self._multiply, False)

    def adjoint(self, r: Tensor) -> Tensor:
        return Product.apply(r, self._multiply, True)

    @cached_property
    def squared_norm(self) -> float:
        start = self._random(self.shape, 1)[:1]
        gain = float(self(start).abs().max())  # taken out, so that no square leaves float32's range
        relative = largest_eigenvalue(lambda u: self.adjoint(self(u) / gain) / gain, start, NORM_STEPS)
        return NORM_MARGIN * relative * gain**2

    @cached_property
    def _maps(self) -> tuple[Map, Map]:
        return maps_of(self.given, self._as_given(torch.zeros(1, *self.shape)).shape[1:], self.manner)

    @cached_property
    def _measures_complex(self) -> bool:
        return self._maps[0](self._as_given(self._random(self.shape, 0)[:1])).is_complex()

    @property
    def _takes_complex(self) -> bool:
        return self.is_complex and not self.manner.complex_as_channels

    def _as_given(self, u: Tensor) -> Tensor:
        return from_channels(u) if self._takes_complex else u

    def _multiply(self, values: Tensor, transposed: bool) -> Tensor:
        forward, adjoint = self._maps
        values = values.clone(memory_format=torch.contiguous_format)  # the user's code may work in place
        if not transposed:
            x = forward(self._as_given(values))
            return (torch.view_as_real(x) if x.is_complex() else x).to(values)
        u = adjoint(torch.view_as_complex(values) if self._measures_complex else values)
        return (to_channels(u + 0j) if self._takes_complex else u.real).to(values)

    def _random(self, shape: tuple[int, ...], seed: int) -> Tensor:
        noise = torch.randn(2, *shape, generator=torch.Generator().manual_seed(seed))
        return noise.to(self.response.device)

    def _with(self, given: Any) -> Self:
        """With the user's code, called in the first manner in which it is linear on each image of a batch."""
        crashes, faults = [], []
        for manner in manners_of(given, self.is_complex):
            operator = replace(self, given=given, manner=manner)
            try:
                operator._require_linear()
            except InputError as fault:
                faults.append(fault)
            except Exception as crash:  # the user's code may raise anything
                crashes.append(crash)
            else:
                operator._require_adjoint()
                return replace(operator, response=operator._response())
        if faults:
            raise faults[0]
        cause = first_line(crashes[0])
        batch = tuple(self._as_given(self._random(self.shape, 0)).shape)
        message = f"{KEY} fails on a batch of shape {batch}, and on one image: {cause}"
        raise InputError(message) from crashes[0]

    def _require_linear(self) -> None:
        u = self._random(self.shape, 0)
        x = self(u)
        back = self.adjoint(x)
        require(
            len(x) == len(u) and back.shape == u.shape,
            f"{KEY} must keep the batch on the first axis, and its adjoint must give images: "
            f"{tuple(u.shape)} became {tuple(x.shape)}, and then {tuple(back.shape)}",
        )
        require(
            x.isfinite().all() and back.isfinite().all() and x.any(), f"{KEY} gives NaN, infinity or only 0"
        )
        expected = (x[:1] - 2 * x[1:]).double()
        require(
            (self(u[:1] - 2 * u[1:]) - expected).norm() <= TOLERANCE * expected.norm(),
            f"{KEY} is not linear, or mixes the images of a batch, or adds noise of its own",
        )

    def _require_adjoint(self) -> None:
        u = self._random(self.shape, 0)
        require_adjoint(self, u, self._random(self(u).shape[1:], 1), KEY)

    def _response(self) -> Tensor:
        """The measurements of a fixed image, summed in a few groups."""
        flat = self(self._random(self.shape, 0))[0].flatten()
        return torch.stack([part.sum() for part in flat.tensor_split(min(RESPONSE_LENGTH, len(flat)))])
