"""Speed and memory at a beamline's size, beside algotom and svmbir. Everyone gets all cores."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import svmbir
import torch
from algotom.rec.reconstruction import dfi_reconstruction, fbp_reconstruction
from ct_reference import ROOT
from PIL import Image
from scipy.spatial import KDTree
from timing import best_seconds, show, show_ratio
from torch.nn.functional import avg_pool1d, avg_pool2d, interpolate

from proxlab import reconstruct
from proxlab.data.imaging.ellipses import random_ellipses
from proxlab.ops.radon import Radon, even_angles
from proxlab.ops.radon.filters import filtered_back_projection

CORES = torch.get_num_threads()
DRAWN = 1024
"""The objects' side, in pixels."""
PHOTONS, DARKEST = 2e4, 3.0
"""A ray's count in air, and the largest line integral."""
STACK = {"fbp": 16, "tv": 2, "auto": 1}
"""The slices that the whole command is timed on."""
SVMBIR_SETTINGS = (
    {"sharpness": 0},
    {"sharpness": 2},
    {"sharpness": 1, "snr_db": 35, "p": 1.0, "T": 0.1},  # a prior that is nearly TV
    {"sharpness": 2, "snr_db": 35, "p": 1.0, "T": 0.1},
)
SVMBIR_CACHE = "outputs/svmbir"
"""Its matrix takes half a minute to compute, once, and that is not counted."""


def grains() -> np.ndarray:
    """A rock of 400 grains, a tenth of them pores."""
    rng = np.random.default_rng(0)
    grain = KDTree(rng.uniform(0, DRAWN, (400, 2))).query(np.indices((DRAWN, DRAWN)).T)[1]
    return (rng.uniform(0.4, 1, 400) * (rng.random(400) > 0.1))[grain]


def ellipses() -> np.ndarray:
    return random_ellipses(1, DRAWN, np.random.default_rng(0))[0].numpy()


def walnut() -> np.ndarray:
    return np.asarray(Image.open(ROOT / "data/ct/walnut/walnut.png").convert("F"))


def scanner(size: int, views: int) -> Radon:
    return Radon(size, even_angles(views), size, 1.0, (size - 1) / 2)


def scanned(picture: np.ndarray, size: int, views: int, finer: int) -> tuple[np.ndarray, np.ndarray]:
    """A noisy sinogram of the disc in the picture, made on `finer` pixels than the truth's; and the truth."""
    side = finer * size
    fine = interpolate(torch.tensor(picture).float()[None, None], side, mode="bilinear", antialias=True)[0]
    axis = torch.linspace(-1, 1, side)
    fine *= axis[:, None] ** 2 + axis**2 < 0.9
    x = avg_pool1d(scanner(side, views)(fine), finer)[0].numpy() / finer
    counts = np.random.default_rng(0).poisson(PHOTONS * np.exp(-DARKEST * x / x.max()))
    return np.log(PHOTONS / counts).astype(np.float32), avg_pool2d(fine, finer)[0].numpy() * DARKEST / x.max()


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def psnr(image: np.ndarray, truth: np.ndarray) -> float:
    return float(10 * np.log10(truth.max() ** 2 / np.mean((image - truth) ** 2)))


def command(x: np.ndarray) -> None:
    """Start-up, the search for the axis and writing the files are included."""
    program = Path(sys.executable).with_name("proxlab-reconstruct")
    for solver, slices in STACK.items():
        with tempfile.TemporaryDirectory() as folder:
            np.save(f"{folder}/scan.npy", np.broadcast_to(x, (slices, *x.shape)))
            keys = "sinogram=scan.npy", "layout=sinograms", f"solver={solver}", "out=volume.tif"
            process = subprocess.Popen([program, *keys], cwd=folder, stdout=subprocess.DEVNULL)
            seconds, (_, status, usage) = timed(partial(os.wait4, process.pid, 0))
            assert status == 0
        peak = usage.ru_maxrss * 1024 / 1e9
        show(
            f"the command, {solver}, {slices} slices", f"{seconds:.1f} s, {peak:.2f} GB", "", "3 GB", peak < 3
        )


def one_slice(x: np.ndarray, truth: np.ndarray) -> None:
    views, size = x.shape
    radon = scanner(size, views)
    keys = {"angles": radon.angles.numpy(), "apply_log": False, "ncore": CORES}
    fbp_reconstruction(x[:, :16], 7.5, gpu=False, **keys)  # numba compiles it
    peers = {
        "fbp": timed(partial(fbp_reconstruction, x, radon.center, gpu=False, **keys))[0],
        "dfi": timed(partial(dfi_reconstruction, x, radon.center, **keys))[0],
    }
    quicker = min(peers, key=peers.get)
    bare, whole = best_seconds(
        lambda: filtered_back_projection(scanner(size, views), torch.from_numpy(x)[None]),  # with its set-up
        partial(reconstruct, x, solver="fbp", center=radon.center),
    )
    show_ratio("filtering and back-projection, s", bare, f"algotom {quicker}", peers[quicker], 10)
    show_ratio("reconstruct, fbp, s", whole, f"algotom {quicker}", peers[quicker], 3)
    for solver, most in ("tv", 5), ("ffpn", 3):
        seconds, result = timed(partial(reconstruct, x, solver=solver))
        ratio = seconds / peers["fbp"]
        ours, peer = f"{seconds:.1f}, {psnr(result.image, truth):.1f} dB", f"algotom fbp {peers['fbp']:.3g}"
        met = ratio <= most and result.summary["slices"][0]["converged"]
        show(f"reconstruct, {solver}, s", ours, peer, f"{ratio:.1f} times, at most {most}", met)


def tuned_svmbir(x: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """It gets the time of its quickest settings, and the score of those that suit the truth best."""
    keys = {
        "weight_type": "transmission",
        "num_threads": CORES,
        "svmbir_lib_path": SVMBIR_CACHE,
        "verbose": 0,
    }
    peer = partial(svmbir.recon, x[:, None], even_angles(len(x)).numpy(), **keys)
    times, images = zip(*(timed(partial(peer, **settings)) for settings in SVMBIR_SETTINGS), strict=True)
    return min(times), max(psnr(np.rot90(image[0].T, -1), truth) for image in images)


def few_views(name: str, x: np.ndarray, truth: np.ndarray) -> None:
    quickest, best = tuned_svmbir(x, truth)
    solve = partial(reconstruct, x, solver="tv")
    score = psnr(solve().image, truth)
    show_ratio(f"{name}, tv, s", timed(solve)[0], "svmbir", quickest, 2)
    show(f"{name}, tv, dB", f"{score:.2f}", f"svmbir {best:.2f}", "no lower", score >= best)


if __name__ == "__main__":
    print(f"2048² from 1800 views, on {CORES} cores")
    sinogram, rock = scanned(grains(), 2048, 1800, finer=1)
    command(sinogram)  # first, since a child's peak memory starts at its parent's
    one_slice(sinogram, rock)
    print("512² from 90 views. The rule for tv's weight was fitted on other objects.")
    for draw in grains, ellipses, walnut:
        few_views(draw.__name__, *scanned(draw(), 512, 90, finer=2))
