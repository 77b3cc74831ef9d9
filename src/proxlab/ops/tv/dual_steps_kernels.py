"""Compiled `dual_steps` of one image, and their backward pass.

Images are flat. Along an axis with stride s, edge i joins pixels i and i + s, and is 0 where that would
leave the image. The inner loops run over slices, since only then can the compiler use vector instructions.
"""

from numpy import ndarray

from proxlab.ops.jit import jit

CHUNK = 1024
"""Pixels. What a dozen steps need of this many stays in a core's own cache."""

# Nothing here allocates. Counting the references to each slice would take a third of the time.
OPTIONS = {"nogil": True, "error_model": "numpy", "forceinline": True, "_nrt": False}
kernel = jit(**OPTIONS, fastmath={"nsz", "contract"})
summing = jit(**OPTIONS, fastmath={"nsz", "contract", "reassoc"})


@kernel
def run(
    u: ndarray, p: ndarray, bound: float, rule: ndarray, strides: ndarray,
    trail: ndarray, move: ndarray, source: ndarray,
) -> None:  # fmt: skip
    """Write the last Δ to `move` and DᵀΔ to `source`. The earlier ones take turns in the slots of `trail`.

    The steps run down the image together, each a chunk behind the one before, so it is read only once.
    `strides` starts with the number of pixels.
    """
    size, steps, zero, one = len(u), len(rule), u.dtype.type(0), u.dtype.type(1)
    chunk = strides[1] * max(CHUNK // strides[1], 1)
    for front in range(0, size + (steps + 1) * chunk, chunk):
        for k in range(steps + 1):
            start = front - k * chunk
            if start < 0 or start >= size + chunk:
                continue
            now = _move_before(k, steps, p, trail, move)
            if start < size:
                pull, stiffness = (rule[k, 2], rule[k, 3]) if k < steps else (zero, -one)
                _combine(u, pull, now, -stiffness, k > 0, strides, start, min(start + chunk, size), source)
            if start == 0 or k == steps:
                continue
            old, new = _move_before(k - 1, steps, p, trail, move), _move_before(k + 1, steps, p, trail, move)
            keep, momentum = rule[k, 0] if k > 0 else zero, rule[k, 1] if k > 1 else zero
            first, stop = start - chunk, min(start, size)
            for axis in range(len(p)):
                stride = strides[axis + 1]
                edges = slice(first, max(min(stop, size - stride), first))
                _clipped_step(
                    source[first:], source[first + stride :], keep, now[axis, edges], momentum,
                    old[axis, edges], p[axis, edges], bound, new[axis, edges],
                )  # fmt: skip
                _clear_border(new[axis], strides[axis], stride, first, stop)


@jit(inline="always")
def _move_before(k: int, steps: int, p: ndarray, trail: ndarray, move: ndarray) -> ndarray:
    """Δ before step k. Where that is 0, p stands in for it, and must be given no weight."""
    return p if k < 1 else move if k == steps else trail[(k - 1) % len(trail)]


@kernel
def _combine(
    u: ndarray, pull: float, edges: ndarray, weight: float, with_edges: bool, strides: ndarray,
    start: int, stop: int, out: ndarray,
) -> None:  # fmt: skip
    """pull·u + weight·Dᵀ(edges), on the pixels from `start` to `stop`."""
    part, given = out[start:stop], u[start:stop]
    for i in range(len(part)):
        part[i] = pull * given[i]
    for axis in range(len(edges) * with_edges):
        stride = strides[axis + 1]
        inner = min(max(start, stride), stop)  # the pixels before it have no edge that ends at them
        part, leaving = out[start:inner], edges[axis, start:inner]
        for i in range(len(part)):
            part[i] -= weight * leaving[i]
        part, leaving, arriving = out[inner:stop], edges[axis, inner:stop], edges[axis, inner - stride :]
        for i in range(len(part)):
            part[i] += weight * (arriving[i] - leaving[i])


@kernel
def _clipped_step(
    here: ndarray, ahead: ndarray, keep: float, now: ndarray, momentum: float, old: ndarray,
    p: ndarray, bound: float, new: ndarray,
) -> None:  # fmt: skip
    for i in range(len(new)):
        free = keep * now[i] + momentum * old[i] + (ahead[i] - here[i])
        low, high = -bound - p[i], bound - p[i]
        free = free if free > low else low
        new[i] = free if free < high else high


@kernel
def _clear_border(edges: ndarray, period: int, stride: int, start: int, stop: int) -> None:
    """The last `stride` edges of each `period` would leave the image."""
    for end in range((start // period + 1) * period, stop + 1, period):
        for i in range(end - stride, end):
            edges[i] = 0


@summing
def pull_back(
    u: ndarray, p: ndarray, bound: float, rule: ndarray, strides: ndarray, trail: ndarray, move: ndarray,
    grad_move: ndarray, grad_u: ndarray, grad_p: ndarray, grad_rule: ndarray,
    grad_source: ndarray, grad_old: ndarray,
) -> float:  # fmt: skip
    """Add to the gradients, and return that of the bound. `grad_move` is used up, as are the last two: zeros.

    `trail` and `move` are as `run` leaves them when each step has a slot.
    """
    size, steps, zero, one = len(u), len(rule), u.dtype.type(0), u.dtype.type(1)
    grad_bound = zero
    for k in range(steps - 1, -1, -1):
        new, now = _move_before(k + 1, steps, p, trail, move), _move_before(k, steps, p, trail, move)
        old = _move_before(k - 1, steps, p, trail, move)
        for axis in range(len(p)):
            _clear_border(grad_move[axis], strides[axis], strides[axis + 1], 0, size)
            grad_bound += _through_clip(new[axis], p[axis], bound, grad_move[axis], grad_p[axis])
        _combine(u, zero, grad_move, one, True, strides, 0, size, grad_source)
        pull, grad_pull = rule[k, 2], zero
        for i in range(size):
            grad_u[i] += pull * grad_source[i]
            grad_pull += grad_source[i] * u[i]
        grad_rule[k, 2] = grad_pull
        for axis in range(len(p) * (k > 0)):
            ahead = grad_source[strides[axis + 1] :]
            arrays = now[axis], old[axis], grad_move[axis], grad_old[axis]
            keep, momentum, stiffness = _through_step(grad_source, ahead, rule[k], *arrays)
            grad_rule[k, 0] += keep
            grad_rule[k, 1] += momentum * (k > 1)
            grad_rule[k, 3] += stiffness
    return grad_bound


@summing
def _through_clip(new: ndarray, p: ndarray, bound: float, grad: ndarray, grad_p: ndarray) -> float:
    """On a clipped edge, the gradient goes to p and to the bound instead."""
    grad_bound = zero = p.dtype.type(0)
    for i in range(len(p)):
        at_high = grad[i] if new[i] >= bound - p[i] else zero
        at_low = grad[i] - at_high if new[i] <= -bound - p[i] else zero
        grad[i] -= at_high + at_low
        grad_p[i] -= at_high + at_low
        grad_bound += at_high - at_low
    return grad_bound


@summing
def _through_step(
    here: ndarray, ahead: ndarray, rule: ndarray, now: ndarray, old: ndarray, grad: ndarray, grad_old: ndarray
) -> tuple[float, float, float]:
    """Turn the gradient of the new Δ into that of the one before, and give those of three coefficients."""
    keep, momentum, stiffness = rule[0], rule[1], rule[3]
    grad_keep = grad_momentum = grad_stiffness = now.dtype.type(0)
    for i in range(len(ahead)):
        given, slope = grad[i], ahead[i] - here[i]
        grad_keep += given * now[i]
        grad_momentum += given * old[i]
        grad_stiffness -= slope * now[i]
        grad[i] = keep * given + grad_old[i] - stiffness * slope
        grad_old[i] = momentum * given
    return grad_keep, grad_momentum, grad_stiffness
