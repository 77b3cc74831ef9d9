"""Runs the commands of docs/reconstruct.md on the measured scans, and draws docs/scans.jpg from their images.

That picture's lower row is docs/measured.jpg, which the README shows.
Arguments, such as solver=fbp, are added to every command.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
from ct_reference import ROOT
from matplotlib.figure import Figure
from PIL import Image

DOCS = Path(__file__).parents[1] / "docs"
PROGRAM = Path(sys.executable).with_name("proxlab-reconstruct")
SCANS = {
    "dendrite": (0, "Guo et al. 2018; Kazantsev et al. 2017"),
    "savu": (55, "Diamond Light Source"),
    "diad": (11, "Diamond Light Source"),
    "walnut": (0, "Hämäläinen et al. 2015, CC BY 4.0"),
    "helsinki": (0, "Meaney et al. 2022, CC BY 4.0"),
    "tooth": (0, "TomoPy, UChicago Argonne"),
}
"""For each output's name, the slice that is drawn and the data's credit."""


def documented_keys(name: str) -> list[str]:
    page = (DOCS / "reconstruct.md").read_text(encoding="utf-8")
    return re.findall(rf"^proxlab-reconstruct (.*) out={name}\.tif$", page, re.M)[0].split()


figure = Figure((9, 7.2), layout="constrained")
with tempfile.TemporaryDirectory() as folder:
    for axes, (name, (shown, credit)) in zip(figure.subplots(2, 3).flat, SCANS.items(), strict=True):
        out, start = Path(folder, f"{name}.tif"), time.perf_counter()
        command = [PROGRAM, *documented_keys(name), f"out={out}", *sys.argv[1:]]
        subprocess.run(command, check=True, cwd=ROOT / "data/ct")
        solver = json.loads(Path(f"{out}.json").read_text(encoding="utf-8"))["solver"]
        print(f"{name}: {time.perf_counter() - start:.1f} s with {solver}\n", flush=True)

        images = tifffile.imread(out)
        image = images.reshape(-1, *images.shape[-2:])[shown]
        low, high = np.percentile(image, [0.5, 99.8])
        axes.imshow(image, cmap="gray", vmin=low, vmax=high)
        axes.set(xticks=[], yticks=[], title=f"{name}, {len(image)}², {solver}")
        axes.set_xlabel(credit, fontsize="small")
figure.savefig(DOCS / "scans.jpg", dpi=130, pil_kwargs={"quality": 85})
with Image.open(DOCS / "scans.jpg") as whole:
    whole.crop((0, whole.height // 2, *whole.size)).save(DOCS / "measured.jpg", quality=85)
