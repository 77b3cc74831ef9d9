"""Makes a compiled kernel a full torch operator: autograd both ways, `torch.func` and `torch.compile`.

`torch.library.custom_op` is not used. It has no forward mode, `torch.func.grad` refuses its operators,
and its first call imports the compiler. The three private names of torch that this takes are all here.
"""

from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.autograd import Function, forward_ad

LIBRARY = torch.library.Library("proxlab", "FRAGMENT")


def is_transformed() -> bool:
    """Whether a transform of `torch.func` is running."""
    return torch._C._are_functorch_transforms_active()


def is_differentiated(*values: Any) -> bool:
    """Whether autograd may be following any tensor among them, backwards or forwards."""
    if is_transformed():  # whose wrappers hide it
        return True
    backwards = torch.is_grad_enabled()
    return any(
        (backwards and value.requires_grad) or forward_ad.unpack_dual(value).tangent is not None
        for value in values
        if isinstance(value, Tensor)
    )


class TorchOperator:
    """An instance of a subclass is registered in `torch.ops.proxlab`, and is called like a function.

    The first axis of every tensor counts independent problems; a later argument may have one entry for all.
    The last argument may be a list of tensors, which `keep`, `backward` and `jvp` see spread out.
    """

    schema: ClassVar[str]

    def compute(self, *arguments: Any) -> Any:
        """The results, as new contiguous tensors on the device of the arguments."""
        raise NotImplementedError

    def allocate(self, *arguments: Any) -> Any:
        """Empty tensors like the results, for tracing."""
        raise NotImplementedError

    def keep(self, ctx: Any, arguments: tuple, results: Any) -> tuple[Tensor, ...]:
        """The tensors that `backward` finds in `ctx.saved_tensors`, and that `jvp` is given."""
        return ()

    def backward(self, ctx: Any, *gradients: Any) -> Any:
        """As in `torch.autograd.Function`. Written with operators, it has derivatives of its own."""
        raise NotImplementedError

    def jvp(self, ctx: Any, kept: list[Tensor], *tangents: Any) -> Any:
        raise NotImplementedError

    def __init__(self) -> None:
        name = LIBRARY.define(self.schema, tags=torch.Tag.pt2_compliant_tag)
        self.op = getattr(torch.ops.proxlab, name).default
        self._list_at = self.schema.count(",", 0, self.schema.find("[]")) if "[]" in self.schema else None
        LIBRARY.impl(name, self.compute, "CompositeExplicitAutograd")
        LIBRARY.impl(name, self.allocate, "Meta")
        # The second key comes before torch.func's transforms, the only place where they accept a Function.
        for key in ("Autograd", "FuncTorchDynamicLayerFrontMode"):
            LIBRARY.impl(name, self._with_derivatives, key)

        def function(**methods: Any) -> Any:
            methods |= {"backward": self.backward, "jvp": self._jvp}
            return type(name, (Function,), {key: staticmethod(method) for key, method in methods.items()})

        # The form that torch.func needs inspects a signature at every call, which training would feel.
        self._plain = function(forward=self._run_and_save)
        self._transformed = function(forward=self._run, setup_context=self._save, vmap=self._vmap)

    def __call__(self, *arguments: Any) -> Any:
        return self.op(*arguments) if torch.compiler.is_compiling() else self._with_derivatives(*arguments)

    def _with_derivatives(self, *arguments: Any) -> Any:
        spread = arguments if self._list_at is None else (*arguments[:-1], *arguments[-1])
        if is_transformed():
            return self._transformed.apply(*spread)
        return self._plain.apply(*spread) if is_differentiated(*spread) else self._run(*spread)

    def _gathered(self, spread: Any) -> Any:
        return spread if self._list_at is None else (*spread[: self._list_at], spread[self._list_at :])

    def _run(self, *spread: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return self.op(*self._gathered(spread))

    def _save(self, ctx: Any, spread: tuple, results: Any) -> None:
        kept = self.keep(ctx, spread, results)
        ctx.save_for_backward(*kept)
        ctx.save_for_forward(*kept)

    def _run_and_save(self, ctx: Any, *spread: Any) -> Any:
        results = self._run(*spread)
        self._save(ctx, spread, results)
        return results

    def _jvp(self, ctx: Any, *tangents: Any) -> Any:
        # torch turns forward mode off here, so that jacfwd(jacfwd(f)) would silently lose terms.
        # It is turned on again, and only the innermost tangents are taken off.
        with forward_ad._set_fwd_grad_enabled(True):
            kept = [forward_ad.unpack_dual(tensor, level=0).primal for tensor in ctx.saved_tensors]
            return self.jvp(ctx, kept, *tangents)

    def _vmap(self, info: Any, dims: tuple, *spread: Any) -> tuple[Any, int]:
        """The mapped axis joins the first, so that one call solves all."""
        values = list(spread)
        tensors = {
            place: value.unsqueeze(0) if dim is None else value.movedim(dim, 0)
            for place, (value, dim) in enumerate(zip(spread, dims, strict=True))
            if isinstance(value, Tensor)
        }
        counts = info.batch_size, tensors[0].shape[1]
        for place, tensor in tensors.items():
            values[place] = tensor.expand(*counts, *tensor.shape[2:]).flatten(0, 1)
        results = self._with_derivatives(*self._gathered(values))
        if isinstance(results, Tensor):
            return results.unflatten(0, counts), 0
        return tuple(result.unflatten(0, counts) for result in results), 0
