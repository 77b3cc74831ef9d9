"""A second device, `standin`, that computes on the CPU but is as strict as CUDA.

Its tensors refuse `.numpy()` and refuse to mix with CPU tensors. It counts the operations at which CUDA
makes the host wait, and those that CUDA would round to TF32. torch cannot forget a device, so the tests
call `register` in a process of their own.
"""

from collections import Counter
from functools import partial

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.utils import backend_registration

aten = torch.ops.aten

NAME = "standin"
DEVICE, CPU = f"{NAME}:0", torch.device("cpu")

counts = Counter()
"""Of `operations`, `waits` and `tf32` operations."""

INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
COPYING = {aten.copy_, aten._to_copy, aten._copy_from}
WAITING = {aten._local_scalar_dense, aten.nonzero, aten.equal, aten.bincount, aten.masked_select}
WAITING |= {aten._linalg_check_errors, aten._linalg_eigh, aten._linalg_svd}
PRECISION = {aten.convolution: torch.backends.cudnn.conv}
PRECISION |= dict.fromkeys([aten.mm, aten.bmm, aten.addmm], torch.backends.cuda.matmul)


class OnDevice(Tensor):
    """Claims the device, and keeps its values in the CPU tensor `held`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = {}
        if held.layout == torch.strided:
            layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        tensor = Tensor._make_wrapper_subclass(cls, held.shape, dtype=held.dtype, device=DEVICE, **layout)
        torch._C._set_conj(tensor, held.is_conj())
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return compute(operation, *args, **kwargs or {})

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        Tensor.data.__set__(self, other)
        self.held = other.held

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"can't convert {DEVICE} device type tensor to numpy")
        return aten._to_copy(self.detach(), device=CPU).numpy(force=True)

    def tolist(self):
        return self.detach().cpu().tolist()

    def __reduce_ex__(self, protocol):
        """Saved as what `torch.load(map_location="cpu")` makes of a CUDA tensor."""
        return self.detach().cpu().__reduce_ex__(protocol)

    def __repr__(self):
        return f"OnDevice({self.held})"


def compute(operation, *args, **kwargs):
    if operation.namespace == "proxlab":  # as on CUDA, our own operators get the device's tensors
        return operation._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *args, **kwargs)
    kind, given = operation.overloadpacket, []

    def unwrap(value):
        if isinstance(value, list | tuple):
            return [unwrap(item) for item in value]
        if isinstance(value, Tensor):
            given.append(value)
            return value.held if isinstance(value, OnDevice) else value
        return CPU if isinstance(value, torch.device) else value

    def wrap(value):
        if isinstance(value, list | tuple):
            return type(value)(map(wrap, value))
        if not isinstance(value, Tensor):
            return value
        for tensor in given:  # an operation in place gives back its own argument, perhaps reshaped
            if value is tensor:
                return tensor
            if value is getattr(tensor, "held", None):
                if (value.shape, value.stride()) != (tensor.shape, tensor.stride()):
                    tensor.data = OnDevice(value)
                return tensor
        return value if kwargs.get("device") == CPU else OnDevice(value)

    plain_args, plain_kwargs = unwrap(args), {key: unwrap(value) for key, value in kwargs.items()}
    refuse_mixing(kind, given, kwargs)
    refuse_wrong_gradient(kind, args)
    counts["operations"] += 1
    counts["waits"] += waits(kind, given, args, kwargs)
    if kind in PRECISION and given[0].dtype == torch.float32:
        counts["tf32"] += PRECISION[kind].fp32_precision == "tf32"
    return wrap(operation(*plain_args, **plain_kwargs))


def refuse_mixing(kind, tensors, kwargs):
    """As on CUDA, the CPU may give single numbers, indices into the device's tensors, and copies."""
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"{kind} on {DEVICE} was given a generator of the CPU")
    on_cpu = [tensor for tensor in tensors if tensor.is_cpu and tensor.ndim]
    if kind in INDEXING and not tensors[0].is_cpu:
        on_cpu = [tensor for tensor in on_cpu if tensor.is_floating_point()]
    if on_cpu and kind not in COPYING:
        raise RuntimeError(f"{kind} expected all tensors on the same device, but found {DEVICE} and cpu")


def refuse_wrong_gradient(kind, args):
    """CUDA gets this one wrong, silently: https://github.com/pytorch/pytorch/issues/188344."""
    if kind is aten.avg_pool2d_backward:
        _, images, _, _, padding, *_ = args
        if any(padding) and suggest_memory_format(images) == torch.channels_last:
            raise RuntimeError(f"{kind} on {DEVICE} is wrong with padding and channels last")


def waits(kind, tensors, args, kwargs):
    if kind in COPYING:
        crosses = kwargs.get("device") == CPU or any(tensor.is_cpu for tensor in tensors)
        return crosses and not (kwargs.get("non_blocking") or args[2:] == (True,))
    if kind in INDEXING:  # a mask's count of rows is read back, and indices from the CPU are copied over
        return any(index is not None and (index.dtype == torch.bool or index.is_cpu) for index in args[1])
    return kind in WAITING


class Backend(backend_registration._DummyBackendModule):
    """What torch finds as `torch.standin`."""

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


def register():
    backend = Backend()
    backend_registration._setup_privateuseone_for_python_backend(NAME, backend)
    torch.autograd.set_multithreading_enabled(False)  # a device's own thread cannot hand back Python's errors
    # Operations with no tensor on the device, such as torch.zeros(device=...), arrive through these.
    backend.others, backend.copies = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    backend.others.fallback(compute, "PrivateUse1")
    backend.copies.impl("copy_", partial(compute, aten.copy_.default), "PrivateUse1")
