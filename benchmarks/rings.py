"""What stripes cost in the image, with proxlab's ring removal and with algotom's.

Given a path, it also draws the picture of docs/corrections.md there.
"""

import sys
import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pydicom
import torch
from algotom.prep import removal
from ct_reference import ROOT
from skimage.data import shepp_logan_phantom
from timing import best_seconds, show
from torch.nn.functional import avg_pool1d, avg_pool2d, interpolate

from proxlab import reconstruct
from proxlab.apps.reconstruct.air import contrast_of
from proxlab.apps.reconstruct.axis import Axis
from proxlab.apps.reconstruct.beam import Beam
from proxlab.apps.reconstruct.cleaning import cleaned, freed_of_rings
from proxlab.apps.reconstruct.field import Field
from proxlab.apps.reconstruct.geometry import Geometry
from proxlab.apps.reconstruct.pictures import grey, usual_range
from proxlab.io.dicom import hounsfield
from proxlab.ops.radon import Radon
from proxlab.solvers.base import last
from proxlab.solvers.ct.fbp import FBP
from proxlab.solvers.imaging.tv import TV, weight_for

DEEPEST = 2.5
"""The largest line integral of every scan."""
FINER = 2
"""Scans are simulated on pixels and bins this much finer than the image's."""
TV_STEPS = 100
DRAWS = 8
"""Of the stripes over each tube."""


def all_stripes(x: np.ndarray, size: int = 21) -> np.ndarray:
    """algotom's combined method divides by the columns' means, so it gets the transmitted share."""
    try:
        return -np.log(removal.remove_all_stripe(np.exp(-x), la_size=2 * size + 9, sm_size=size))
    except ValueError:  # its search for large stripes takes a smooth object for noiseless data
        return removal.remove_stripe_based_sorting(x, size)


ALGOTOM: list[Callable[[np.ndarray], np.ndarray]] = [
    *(partial(removal.remove_stripe_based_sorting, size=size) for size in (3, 5, 11, 21)),
    *(partial(removal.remove_stripe_based_normalization, sigma=sigma) for sigma in (1, 2, 4, 8)),
    *(partial(all_stripes, size=size) for size in (3, 5, 11, 21)),
    *(partial(removal.remove_stripe_based_regularization, alpha=alpha) for alpha in (0.01, 0.1, 1)),
]


def chest() -> np.ndarray:
    with tarfile.open(ROOT / "data/ct/lung_pet_ct_dx/dicom.tar.bz2") as archive:
        files = [member for member in archive if member.isfile()]
        return np.maximum(hounsfield(pydicom.dcmread(archive.extractfile(files[20])))[0] + 1000, 0)


def radii(size: int, x: float = 0, y: float = 0) -> np.ndarray:
    """Each pixel's distance from (x, y), where the image spans -1 to 1."""
    place = (np.arange(size) + 0.5) * 2 / size - 1
    return np.hypot(place[:, None] - x, place - y)


def foam() -> np.ndarray:
    """A cylinder on the axis, full of bubbles."""
    image, random = 1.0 * (radii(512) < 0.85), np.random.default_rng(7)
    for x, y, radius in random.uniform([-0.8, -0.8, 0.02], [0.8, 0.8, 0.1], (300, 3)):
        if image[(distance := radii(512, x, y)) < radius + 0.01].all():
            image[distance < radius] = 0
    return image


def gains(bins: int, seed: int) -> np.ndarray:
    """Off by 1%, and one bin in 25 by 10%."""
    random = np.random.default_rng(seed)
    strong = random.choice([-0.1, 0.1], bins) * (random.permutation(bins) < bins / 25)
    return np.float32(1 + 0.01 * random.standard_normal(bins) + strong)


class Scene:
    def __init__(
        self,
        image: np.ndarray,
        bins: int,
        views: int,
        photons: float,
        arc: float = 180,
        source: float | None = None,
        wider: float = 1,
    ) -> None:
        """`source` is a fan's distance in bins, and `wider` the object's width over the detector's."""
        size = 2 * round(bins * wider / 2)
        fine = torch.tensor(image, dtype=torch.float32)[None, None]
        fine = interpolate(fine, FINER * size, mode="bilinear", antialias=True)[0]
        fine *= torch.from_numpy(radii(FINER * size) < 1)
        degrees = (np.arange(views) + 0.5) * arc / views
        angles, middle = torch.from_numpy(np.radians(degrees)), (FINER * bins - 1) / 2
        radon = Radon(FINER * size, angles, FINER * bins, 1.0, middle, source and FINER * source)
        exact = avg_pool1d(radon(fine), FINER)[0].numpy() / FINER
        scale, kept = DEEPEST / exact.max(), slice((size - bins) // 2, (size + bins) // 2)
        self.truth = scale * avg_pool2d(fine, FINER)[0].numpy()[kept, kept]
        random = np.random.default_rng(views)
        self.x = np.float32(-np.log(random.poisson(photons * np.exp(-scale * exact)) / photons))
        self.gains = gains(bins, seed=views + 1)
        self.degrees, self.axis, self.usable = degrees, (bins - 1) / 2, np.ones(views, bool)
        beam = Beam(source, source, 1.0) if source else Beam()
        self.geometry = Geometry(beam, degrees, Axis(self.axis, "given"), is_reversed=False)

    def corrected(self, x: np.ndarray, rings: bool = True) -> np.ndarray:
        piece = cleaned(x, self.degrees, self.axis, contrast_of(x))
        return (freed_of_rings(piece, self.degrees, self.axis) if rings else piece).x

    def images(self, sinograms: list[np.ndarray], solver: str = "fbp") -> np.ndarray:
        """As `reconstruct` solves them, without its checks. `tv` takes the first one's weight for all."""
        x = torch.from_numpy(np.float32(sinograms))
        field = Field(x[:1], self.usable, self.geometry, None, "width", None, iterative=solver == "tv")
        problem = field.problem(x, self.usable)
        chosen = TV(depth=TV_STEPS, weight=weight_for(problem[:1])) if solver == "tv" else FBP()
        return field.cropped(last(chosen.iterates(problem))).numpy()

    def psnr(self, images: np.ndarray) -> np.ndarray:
        errors = (images - self.truth)[:, radii(len(self.truth)) < 1]
        return 20 * np.log10(self.truth.max() / np.sqrt(np.mean(errors**2, 1)))

    def best_algotom(self, x: np.ndarray) -> np.ndarray:
        """The removal whose image is closest to that without stripes, which no user could know."""
        results = [remove(x.copy()) for remove in ALGOTOM]
        clean, *images = self.images([self.x, *results])
        return results[np.argmin([np.std(image - clean) for image in images])]


def scenes() -> Iterator[tuple[str, Scene]]:
    body, head = chest(), shepp_logan_phantom()
    yield "chest 128², 30 views, 1e4 photons", Scene(body, 128, 30, 1e4)
    yield "chest 256², 180 views, 1e4", Scene(body, 256, 180, 1e4)
    yield "chest 256², 180 views, 1e5", Scene(body, 256, 180, 1e5)
    yield "chest, fan, full turn, 2e4", Scene(body, 256, 180, 2e4, arc=360, source=500)
    yield "chest, 120° arc, 2e4", Scene(body, 256, 120, 2e4, arc=120)
    yield "chest, 1.5 times as wide, 2e4", Scene(body, 256, 180, 2e4, wider=1.5)
    yield "Shepp-Logan 256², 45 views, 2e4", Scene(head, 256, 45, 2e4)
    yield "foam 256², 180 views, 2e4", Scene(foam(), 256, 180, 2e4)


def costs(name: str, scene: Scene, striped: np.ndarray) -> None:
    left = scene.corrected(striped, rings=False)
    sinograms = [scene.x, scene.corrected(scene.x), scene.corrected(striped), left, scene.best_algotom(left)]
    for solver in "fbp", "tv":
        scores = scene.psnr(scene.images(sinograms, solver))
        harm, ours, kept, theirs = scores[0] - scores[1:]
        show(f"{name}, {solver}, clean", f"{harm:.2f} dB", "", "under 0.1 dB", harm < 0.1)
        peers = f"left in {kept:.2f}, algotom {theirs:.2f}"
        show(f"{name}, {solver}", f"{ours:.2f} of {scores[0]:.1f} dB", peers, "under 1 dB", ours < 1)


def tube(radius: float, contrast: float, bins: int = 256, wall: float = 3) -> None:
    """A tube on the axis, inside a disc whose value is 1."""

    def past_wall(size: int) -> np.ndarray:
        return np.abs(radii(size) * bins / 2 - radius) - wall / 2

    image = (radii(4 * bins, 0.03, 0.02) < 0.9) + contrast * (past_wall(4 * bins) < 0)
    scene, past = Scene(image, bins, 180, 2e4), past_wall(bins)

    def contrasts(sinograms: list[np.ndarray]) -> np.ndarray:
        images = scene.images(sinograms)
        return images[:, past < 0].mean(1) - images[:, (past > 2) & (past < 6)].mean(1)

    whole = contrasts([scene.x])[0]
    striped = [scene.x - np.log(gains(bins, seed)) for seed in range(DRAWS)]
    for name, scans in {"clean": [scene.x], "striped": striped}.items():
        ours, peer = (
            contrasts(list(map(remove, scans))) / whole for remove in (scene.corrected, all_stripes)
        )
        case, kept = f"tube of radius {radius}, contrast {contrast}, {name}", ours.mean()
        peers = f"algotom's default {peer.mean():.0%}"
        show(case, f"{kept:.0%}, least {ours.min():.0%}", peers, "90% kept", kept >= 0.9)


def picture(path: Path) -> None:
    """The middle of the dendrite without and with ring removal, on one grey scale."""
    scan = ROOT / "data/ct/dendrite/RealDataDend.mat"
    images = [reconstruct(scan, solver="fbp", rings=rings).image[270:990, 270:990] for rings in (False, True)]
    halved = avg_pool2d(torch.from_numpy(np.hstack(images))[None], 2)[0].numpy()
    grey(halved, usual_range(halved)).quantize(32).save(path)


def seconds() -> None:
    scene = Scene(shepp_logan_phantom(), 2048, 1800, 1e4)
    x = scene.x - np.log(scene.gains)
    ours, peer = best_seconds(partial(scene.corrected, x), partial(all_stripes, x), rounds=1)
    show(
        "every correction, 2048 bins, 1800 views", f"{ours:.2f} s", f"algotom {peer:.2f}", "0.5 s", ours < 0.5
    )


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    for name, scene in scenes():
        costs(name, scene, scene.x - np.log(scene.gains))
    scene = Scene(chest(), 256, 180, 1e4)
    costs("chest, gains on line integrals", scene, scene.x * scene.gains)
    for radius, contrast in (12.3, 1), (50.5, 0.1), (50.5, 0.3), (50.5, 1), (100.2, 5):
        tube(radius, contrast)
    seconds()
    if len(sys.argv) > 1:
        picture(Path(sys.argv[1]))
