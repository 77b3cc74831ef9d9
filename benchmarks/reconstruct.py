"""proxlab-reconstruct on real scans, start-up included."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import torch
from ct_reference import ROOT, reference
from timing import show

from proxlab import reconstruct
from proxlab.problems.imaging import psnr

TOOTH = ROOT / "data/ct/tooth/tooth.h5"


def seconds_for(*keys: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [Path(sys.executable).with_name("proxlab-reconstruct"), *keys], check=True, capture_output=True
    )
    return time.perf_counter() - start


def tooth(folder: Path) -> None:
    for solver in "tv", "auto":
        seconds = seconds_for(
            f"sinogram={TOOTH}", f"solver={solver}", f"out={folder / f'tooth_{solver}.npy'}"
        )
        show(f"tooth, 2 × 640², 181 views, {solver}", f"{seconds:.1f} s", "", "60 s", seconds < 60)
    with h5py.File(TOOTH) as file:
        data, flat, dark, angles = (
            file[f"exchange/{name}"][()] for name in ("data", "data_white", "data_dark", "theta")
        )
    keys = {"flat": flat, "dark": dark, "angles": angles[::6], "layout": "projections"}
    sparse = [reconstruct(data[::6], solver=solver, **keys).image for solver in (None, "fbp")]
    for name, full in {
        "tv": np.load(folder / "tooth_tv.npy"),
        "fbp": reconstruct(TOOTH, solver="fbp").image,
    }.items():
        ours, peer = (np.linalg.norm(image - full) / np.linalg.norm(full) for image in sparse)
        show(
            f"every sixth view, error to full {name}", f"{ours:.3f}", f"fbp {peer:.3f}", "lower", ours < peer
        )


def chest(folder: Path) -> None:
    test = reference("chest")[0]
    for rows in slice(1), slice(None):
        np.save(folder / "chest.npy", test.problem.x[rows])
        for key in "solver=tv", "solver=auto", "model=chest":
            out = [f"out={folder / 'image.npy'}", "overwrite=true"]
            seconds = seconds_for(f"sinogram={folder / 'chest.npy'}", "detector=diagonal", key, *out)
            score = psnr(torch.from_numpy(np.load(folder / "image.npy")), test.truth[rows]).mean()
            print(f"chest, {len(test[rows])} × 128², {key}: {seconds:.1f} s, {score:.2f} dB")


def lodopab(folder: Path) -> None:
    pair = np.load(ROOT / "data/ct/lodopab_pair/sample.npz")
    np.save(folder / "lodopab.npy", pair["observation"])
    for solver in "fbp", "tv", "auto":
        keys = [
            "detector=diagonal",
            f"pixel_size={0.26 / 362}",
            f"solver={solver}",
            f"out={folder / solver}.npy",
        ]
        seconds = seconds_for(f"sinogram={folder / 'lodopab.npy'}", *keys)
        score = psnr(
            torch.from_numpy(np.load(folder / f"{solver}.npy"))[None],
            torch.from_numpy(pair["ground_truth"])[None],
        )
        print(f"LoDoPaB, 362², 1000 views, {solver}: {seconds:.1f} s, {score.item():.2f} dB")


with tempfile.TemporaryDirectory() as scratch:
    for case in tooth, chest, lodopab:
        case(Path(scratch))
