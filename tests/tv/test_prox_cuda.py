import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from proxlab import prox_tv
from proxlab.ops.tv import prox_device

SIMULATED = """
import numpy as np
from proxlab.ops.tv import prox_cuda
from proxlab.ops.tv import prox_kernels

rng = np.random.default_rng(0)
y = np.vstack([rng.normal(size=(4, 300)), np.sin(np.arange(300) / 50)])
mu, grad_u = np.array([0, 0.1, 1, 99, 3.0]), rng.normal(size=y.shape)
u, grad_y, grad_mu = np.empty_like(y), np.empty_like(y), np.empty(5)
prox_cuda._prox[2, 4](y, mu, u, np.empty((5, 300, 4)))
prox_cuda._pull_back[2, 4](u, mu, grad_u, grad_y, grad_mu)
np.savez({path!r}, y=y, mu=mu, grad_u=grad_u, u=u, grad_y=grad_y, grad_mu=grad_mu)
"""


def prox_and_gradients(y, mu, grad_u):
    u = prox_tv(y.requires_grad_(), mu.requires_grad_())
    return u, *torch.autograd.grad(u, (y, mu), grad_u)


def test_the_kernels_match_the_cpu_in_the_simulator(tmp_path):
    script = SIMULATED.format(path=str(tmp_path / "out.npz"))
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1", "NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    saved = {name: torch.tensor(array) for name, array in np.load(tmp_path / "out.npz").items()}
    expected = prox_and_gradients(saved["y"], saved["mu"], saved["grad_u"])
    torch.testing.assert_close((saved["u"], saved["grad_y"], saved["grad_mu"]), expected)


@pytest.fixture
def with_kernels(monkeypatch):
    """Which kernels prox-TV would choose if numba-cuda were installed and these were its kernels."""

    def choose(forward, backward):
        kernels = SimpleNamespace(forward=forward, backward=backward)
        monkeypatch.setattr(prox_device, "find_spec", lambda name: True)
        monkeypatch.setitem(sys.modules, "proxlab.ops.tv.prox_cuda", kernels)
        return prox_device._tried_kernels.__wrapped__(torch.device("cpu"), torch.float32)

    return choose


def pull_back(u, mu, grad_u):
    return prox_and_gradients(u.clone(), torch.full_like(mu, 1e-9), grad_u)[1:]


def test_kernels_that_pass_their_trial_are_used(with_kernels):
    assert with_kernels(prox_tv, pull_back) is not None


@pytest.mark.parametrize("fault", ["no compiler", "wrong values", "wrong gradients"])
def test_kernels_that_fail_their_trial_leave_the_work_to_the_cpu(with_kernels, fault, caplog):
    def no_compiler(y, mu):
        raise OSError("libnvvm.so: cannot open shared object file")

    forward = {"no compiler": no_compiler, "wrong values": lambda y, mu: y}.get(fault, prox_tv)
    backward = (lambda u, mu, grad_u: (grad_u, mu)) if fault == "wrong gradients" else pull_back
    assert with_kernels(forward, backward) is None
    assert "runs on the CPU" in caplog.text


def test_without_the_cuda_extra_the_work_goes_to_the_cpu(monkeypatch):
    monkeypatch.setattr(prox_device, "find_spec", lambda name: None)
    assert prox_device._tried_kernels.__wrapped__(torch.device("cuda", 0), torch.float32) is None


@pytest.mark.ptx
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_kernels_compile_to_ptx(dtype, monkeypatch):
    from numba import cuda, types

    from proxlab.ops.tv import prox_cuda

    # Compiling a nested function asks the device for its capability, and nothing else.
    device = SimpleNamespace(compute_capability=(8, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
    rows, each = getattr(types, dtype)[:, ::1], types.float64[::1]
    for kernel, signature in [
        (prox_cuda.prox_kernel, (rows, each, rows, types.float64[:, :, ::1])),
        (prox_cuda.pull_back_kernel, (rows, each, rows, rows, each)),
    ]:
        assert ".entry" in cuda.compile_ptx(kernel, signature, cc=(8, 0))[0]


@pytest.mark.gpu
@pytest.mark.filterwarnings("error:.*Grid size")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("k", "stays"), [(8, True), (250, True), (5000, False)])
def test_the_device_matches_the_cpu(dtype, k, stays):
    torch.manual_seed(0)
    inputs = torch.randn(100, k, dtype=dtype), torch.rand(100, dtype=dtype), torch.randn(100, k, dtype=dtype)
    assert (prox_device.cuda_kernels(inputs[0].cuda()) is not None) == stays
    on_device = prox_and_gradients(*(value.cuda() for value in inputs))
    assert all(value.is_cuda for value in on_device)
    torch.testing.assert_close(on_device, prox_and_gradients(*inputs), check_device=False)
