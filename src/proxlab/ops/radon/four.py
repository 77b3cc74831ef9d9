"""A multiply-add of four neighbouring values as one SIMD instruction, which numba does not find by itself."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload


def add_four(total: np.ndarray, a: Any, entries: np.ndarray, b: Any, values: Any, c: Any) -> None:
    """`values` is an array or, if c is None, a number. Arrays are flat, contiguous and of one type."""
    total[a : a + 4] += entries[b : b + 4] * (values if c is None else values[c : c + 4])


@overload(add_four, strict=False)
def _compiled(*_: Any) -> Callable:
    call: Any = _instruction  # numba supplies its first argument
    return lambda total, a, entries, b, values, c: call(total, a, entries, b, values, c)


@intrinsic
def _instruction(
    _: Any, total: Any, a: Any, entries: Any, b: Any, values: Any, c: Any
) -> tuple[Any, Callable]:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(total.dtype), 4)
        unaligned = total.dtype.bitwidth // 8

        def address(argument: int) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, given[argument])
            return builder.bitcast(builder.gep(array.data, [given[argument + 1]]), vector.as_pointer())

        if c == types.none:
            one = builder.insert_element(vector(None), given[4], ir.IntType(32)(0))
            factors = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), 4)(None))
        else:
            factors = builder.load(address(4), align=unaligned)
        products = builder.fmul(builder.load(address(2), align=unaligned), factors, flags=["contract"])
        sums = builder.fadd(builder.load(address(0), align=unaligned), products, flags=["contract"])
        builder.store(sums, address(0), align=unaligned)
        return context.get_dummy_value()

    return types.none(total, a, entries, b, values, c), generate
