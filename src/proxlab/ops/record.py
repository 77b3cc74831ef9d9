"""Frozen dataclasses of tensors and plain values: what operators and problems are made of."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import wraps
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from proxlab.ops.device import send

Key = TypeVar("Key", bound="Record")
Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Record:
    """Its fields define it wholly, so it can be moved, hashed and saved without further code.

    Fields hold tensors, other records, numbers, strings, None or tuples of numbers. Anything
    derived from them (a norm, a factorisation) is a `cached_property`.
    """

    def contents(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def to(self, device: torch.device | str) -> Self:
        """This record on `device`; itself, with its cached properties, if it is there already."""
        moved: dict[str, Any] = {}
        for name, here in self.contents().items():
            if isinstance(here, Tensor | Record):
                there = send(here, device) if isinstance(here, Tensor) else here.to(device)
                if there is not here:
                    moved[name] = there
        return replace(self, **moved) if moved else self

    def equals(self, other: Any) -> bool:
        """Equal to rounding error, so that a record rebuilt on another machine counts as the same."""
        if self is other or type(self) is not type(other):
            return self is other
        ours, theirs = self.contents(), other.contents()
        return ours.keys() == theirs.keys() and all(_close(ours[name], theirs[name]) for name in ours)


def per_record(compute: Callable[[Key], Value]) -> Callable[[Key], Value]:
    """Keeps a result for as long as its record lives. The result must not refer to the record."""
    known: WeakKeyDictionary[Key, Value] = WeakKeyDictionary()

    @wraps(compute)
    def cached(record: Key) -> Value:
        if record not in known:
            known[record] = compute(record)
        return known[record]

    return cached


def _close(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, Record):
        return ours.equals(theirs)
    if isinstance(ours, Tensor):
        if not isinstance(theirs, Tensor) or ours.shape != theirs.shape:
            return False
        return bool((ours - theirs.to(ours)).double().norm() <= 1e-7 * ours.double().norm())
    return bool(ours == theirs)


def fingerprint(*values: Any) -> str:
    """A hash of the content of records, tensors and plain values."""
    digest = hashlib.sha256()
    for value in values:
        if isinstance(value, Record):
            digest.update(fingerprint(type(value).__name__, *value.contents().values()).encode())
        elif isinstance(value, Tensor):
            digest.update(f"{value.dtype}{tuple(value.shape)}".encode())
            digest.update(value.detach().cpu().contiguous().numpy().data)
        else:
            digest.update(f"{value!r};".encode())
    return digest.hexdigest()[:24]
