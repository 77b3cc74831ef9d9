"""A user's own linear operator as one of ours: on real batches, differentiable, and checked."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from proxlab import targets
from proxlab.errors import InputError, require
from proxlab.ops.linear import Operator, Product, largest_eigenvalue
from proxlab.ops.own_forms import is_operator_class, maps_of
from proxlab.ops.sampling import from_channels, to_channels

KEY = "data.operator"
TOLERANCE = 1e-3
"""For the checks, which run in float32. An adjoint that is only nearly right fails by more."""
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

    @classmethod
    def checked(cls, node: dict[str, Any], shape: tuple[int, ...], is_complex: bool) -> "OwnOperator":
        given = targets.build(KEY, node, is_operator_class)
        operator = cls(json.dumps(node, sort_keys=True), shape, is_complex, torch.zeros(0), given)
        return replace(operator, response=operator._verified())

    def contents(self) -> dict[str, Any]:
        return {name: value for name, value in super().contents().items() if name != "given"}

    def __getstate__(self) -> dict[str, Any]:
        return self.contents() | {"given": self.given}

    def bound(self, given: Any = None) -> Self:
        """A saved operator with its code: the one given, or else its class if the user has imported that."""
        if given is None:
            try:
                given = targets.build(KEY, json.loads(self.node), is_operator_class)
            except InputError as error:
                raise InputError(f"{error}, or pass the operator as load(path, operator=...)") from error
        operator = replace(self, given=given)
        require(
            self.equals(replace(operator, response=operator._verified())),
            "the model was trained for another operator",
        )
        return operator

    def equals(self, other: Any) -> bool:
        """By what it does, not by its name."""
        if not isinstance(other, OwnOperator) or self.response.shape != other.response.shape:
            return False
        apart = (self.response - other.response.to(self.response)).norm()
        return self.shape == other.shape and bool(apart <= TOLERANCE * self.response.norm())

    def __call__(self, u: Tensor) -> Tensor:
        return Product.apply(u, self._multiply, False)

    def adjoint(self, r: Tensor) -> Tensor:
        return Product.apply(r, self._multiply, True)

    @cached_property
    def squared_norm(self) -> float:
        start = self._random(self.shape, 1)[:1]
        return NORM_MARGIN * largest_eigenvalue(lambda u: self.adjoint(self(u)), start, NORM_STEPS)

    @cached_property
    def _maps(self) -> tuple[Any, Any]:
        return maps_of(self.given, self._as_given(torch.zeros(1, *self.shape)).shape[1:])

    @cached_property
    def _measured(self) -> Tensor:
        """A blank image's measurements, as the user's code gives them."""
        return torch.as_tensor(self._maps[0](self._as_given(self._random(self.shape, 0)[:1] * 0)))

    def _as_given(self, u: Tensor) -> Tensor:
        return from_channels(u) if self.is_complex else u

    def _multiply(self, values: Tensor, transposed: bool) -> Tensor:
        forward, adjoint = self._maps
        values = values.clone()  # the user's code may work in place
        if not transposed:
            x = torch.as_tensor(forward(self._as_given(values))).resolve_conj()
            return (torch.view_as_real(x) if x.is_complex() else x).to(values)
        r = torch.view_as_complex(values.contiguous()) if self._measured.is_complex() else values
        u = torch.as_tensor(adjoint(r))
        return (to_channels(u + 0j) if self.is_complex else u.real).to(values)

    def _random(self, shape: tuple[int, ...], seed: int) -> Tensor:
        noise = torch.randn(2, *shape, generator=torch.Generator().manual_seed(seed))
        return noise.to(self.response.device)

    def _verified(self) -> Tensor:
        """Some measurements of a fixed image; or a refusal, unless A is linear and Aᵀ its adjoint."""
        u = self._random(self.shape, 0)
        try:
            x = self(u)
            r = self._random(x.shape[1:], 1)
            back, mixed, normal = self.adjoint(r), self(u[:1] - 2 * u[1:]), self.adjoint(x)
        except InputError:
            raise
        except Exception as error:  # the user's code may raise anything
            cause = f"{type(error).__name__}: {error}".partition("\n")[0]
            batch = tuple(self._as_given(u).shape)
            raise InputError(f"{KEY} fails on a batch of shape {batch}: {cause}") from error
        require(
            len(x) == len(u) and back.shape == u.shape,
            f"{KEY} must keep the batch on the first axis, and its adjoint must give images: "
            f"{tuple(u.shape)} became {tuple(x.shape)}, and then {tuple(back.shape)}",
        )
        require(
            x.isfinite().all() and back.isfinite().all() and x.any(), f"{KEY} gives NaN, infinity or only 0"
        )
        require(
            (mixed - x[:1] + 2 * x[1:]).norm() <= TOLERANCE * x.norm(),
            f"{KEY} is not linear, or mixes the images of a batch, or adds noise of its own",
        )
        # Random vectors are nearly orthogonal, so their product is compared with its own small size.
        # The second pair, with r = Au, is the one that shows a wrong factor.
        for measured, pulled, size in (
            (r, back, x.norm() * r.square().mean().sqrt()),
            (x, normal, x.norm() ** 2),
        ):
            there, here = (x.double() * measured).sum(), (u.double() * pulled).sum()
            require(
                (there - here).abs() <= TOLERANCE * size,
                f"the adjoint of {KEY} is wrong: ⟨Au, r⟩ is {there:.6g}, but ⟨u, Aᵀr⟩ is {here:.6g}",
            )
        flat = x[0].flatten()
        return torch.stack([part.sum() for part in flat.tensor_split(min(RESPONSE_LENGTH, len(flat)))])
