"""One blur of 16×16 images in every form that a user may bring, and some faulty operators."""

from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import LinearOperator


def smear(u):
    return (2 * u + u.roll(1, -1)) / 3


def unsmear(r):
    return (2 * r + r.roll(-1, -1)) / 3


def functions():
    return smear, unsmear


def matrix():
    return sparse.csr_array(smear(torch.eye(256).reshape(256, 16, 16)).reshape(256, 256).T.numpy())


def dense():
    return torch.from_numpy(matrix().toarray())


def torch_sparse():
    return dense().to_sparse()


def linear_operator():
    def on_vector(function):
        return lambda v: function(torch.from_numpy(v.reshape(16, 16))).numpy().ravel()

    return LinearOperator((256, 256), on_vector(smear), on_vector(unsmear), dtype=np.float32)


class Physics(torch.nn.Module):
    """With the interface of deepinv's LinearPhysics."""

    def A(self, u):
        assert u.ndim == 4
        return smear(u)

    def A_adjoint(self, r):
        return unsmear(r)

    def forward(self, u):
        return self.A(u) + torch.randn_like(u)


class InNumpy:
    def __call__(self, u):
        values = u.numpy()
        values += np.roll(values, 1, -1) / 2
        return values * (2 / 3)

    def adjoint(self, r):
        return unsmear(r).double().numpy()


class Fourier:
    def __call__(self, u):
        return torch.fft.fft2(u, norm="ortho")[..., :9, :]

    def adjoint(self, r):
        return torch.fft.ifft2(torch.nn.functional.pad(r, (0, 0, 0, 7)), norm="ortho")


def faulty(kind):
    return {
        "unflipped": (smear, smear),
        "scaled": (smear, lambda r: 1.01 * unsmear(r)),
        "unconjugated": (lambda u: 1j * u, lambda r: 1j * r),
        "affine": (lambda u: smear(u) + 1, unsmear),
        "one image at a time": (lambda u: u.reshape(256), lambda r: r.reshape(16, 16)),
        "no adjoint": smear,
        "wrong size": np.eye(10),
    }[kind]


def leave_a_mark(**options):
    Path("mark").touch()
