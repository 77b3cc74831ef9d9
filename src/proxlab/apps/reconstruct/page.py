"""The page beside the image, which shows at a glance whether to trust it."""

from typing import Any

import numpy as np

from proxlab.apps.pages import rendered
from proxlab.apps.reconstruct.cleaning import untouched
from proxlab.apps.reconstruct.description import described
from proxlab.apps.reconstruct.pictures import Curve, Picture, symmetric_range
from proxlab.apps.reconstruct.volume import Volume
from proxlab.ops.arrays import evenly

LARGE, SMALL = 768, 384
"""The longest side of a picture, in pixels."""
OTHER_SLICES = 3


def page_of(name: str, volume: Volume, summary: dict[str, Any]) -> str:
    shown, geometry = volume.slices.shown, summary["geometry"]
    search, misfits = geometry["axis_search"], [record["misfit"] for record in summary["slices"]]
    image = Picture.of(volume.image[shown], LARGE)
    return rendered(
        "reconstruct/page.html",
        name=name,
        facts=described(summary),
        shown=shown,
        image=image,
        others=_other_slices(volume.image, shown, (image.black, image.white)),
        **_sinograms(volume),
        search=search and Curve.through(search["centers"], search["errors"], geometry["center"]),
        measure=search and search["measure"],
        misfits=len(misfits) > 1 and Curve.through(range(len(misfits)), misfits, shown),
    )


def _other_slices(stack: np.ndarray, shown: int, limits: tuple[float, float]) -> dict[str, Picture]:
    others = np.delete(np.arange(len(stack)), shown)
    planes = {f"Slice {index}": stack[index] for index in evenly(others, OTHER_SLICES)}
    if len(others) > OTHER_SLICES:
        planes["Along the axis"] = stack[:, stack.shape[1] // 2]
    return {caption: Picture.of(plane, SMALL, limits) for caption, plane in planes.items()}


def _sinograms(volume: Volume) -> dict[str, Picture | None]:
    slices, degrees = volume.slices, volume.slices.scan.angles
    views = evenly(np.argsort(degrees, kind="stable"), SMALL)
    corrected = slices[slices.shown]
    before, after = untouched(slices.scan[slices.shown][views]).x, corrected.x[views]
    removed, residual = before - after, volume.residual(slices.shown)
    residual = residual[evenly(np.argsort(degrees[corrected.usable], kind="stable"), SMALL)]
    return {
        "before": Picture.of(before, LARGE),
        "after": Picture.of(after, LARGE),
        "removed": Picture.of(removed, LARGE) if removed.any() else None,
        "residual": Picture.of(residual, LARGE, symmetric_range(residual)),
    }
