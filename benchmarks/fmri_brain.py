"""`proxlab-deconvolve` on a whole brain, from a gzipped file to gzipped files: time and peak memory.

Arguments: the number of voxels (200000) and of frames (490).
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel
import numpy as np
from fmri_signals import bold, stimulus
from isal import igzip
from programs import measure
from timing import show

TR, GRID = 0.735, (88, 88, 64)
TARGETS = {"spatial=0": 30, "spatial=auto": 300}
"""Seconds, for the default size."""


def write_scan(path: Path, n_voxels: int, n_frames: int) -> None:
    """An ellipsoid of `n_voxels` on UK Biobank's grid, a third of them responsive, and zero outside."""
    random = np.random.default_rng(0)
    radius = sum(np.square(axis) for axis in np.ix_(*(np.linspace(-1, 1, side) for side in GRID)))
    brain = np.sort(np.argsort(radius, axis=None, kind="stable")[:n_voxels])
    scan = np.zeros((*GRID, n_frames), np.float32)
    activity = stimulus("blocks", n_frames, TR, random)
    for voxels in np.array_split(brain, 40):
        snr = random.uniform(-4, 2, len(voxels)).clip(0)
        scan.reshape(-1, n_frames)[voxels] = 10_000 + 100 * bold(activity, TR, snr, random)
    image = nibabel.Nifti1Image(scan, np.diag([2.4, 2.4, 2.4, 1]))
    image.header.set_zooms((2.4, 2.4, 2.4, TR))
    with igzip.open(path, "wb", compresslevel=1) as file:
        image.to_stream(file)
    nibabel.Nifti1Image((scan[..., 0] != 0).astype(np.uint8), image.affine).to_filename(
        path.with_name("mask.nii")
    )


def main(n_voxels: int = 200_000, n_frames: int = 490) -> None:
    size = n_voxels * n_frames * 4 / 1e9
    with TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1) as pool:  # or this process's peak memory would count as the program's
            pool.submit(write_scan, Path(folder, "scan.nii.gz"), n_voxels, n_frames).result()
        for option, target in TARGETS.items():
            files = "bold=scan.nii.gz", "mask=mask.nii", "out=out", "overwrite=true"
            seconds, peak = measure("proxlab-deconvolve", *files, option, cwd=folder)
            case, allowed, room = f"{n_voxels}×{n_frames}, {option}", target * size / 0.392, 1.25 * size + 1
            show(f"{case}, s", f"{seconds:.0f}", "", f"target {allowed:.0f}", seconds <= allowed)
            show(f"{case}, GB", f"{peak:.2f}", f"series {size:.2f}", f"target {room:.2f}", peak <= room)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
