"""The page beside the image, which shows at a glance whether to trust it."""

from typing import Any

import numpy as np

from proxlab.apps.pages import rendered
from proxlab.apps.reconstruct.cleaning import untouched
from proxlab.apps.reconstruct.description import described
from proxlab.apps.reconstruct.pictures import Curve, Picture, symmetric_range
from proxlab.apps.reconstruct.slices import Slices
from proxlab.apps.reconstruct.store import one_by_one
from proxlab.apps.reconstruct.volume import Volume
from proxlab.ops.arrays import evenly

LARGE, SMALL = 768, 384
"""The longest side of a picture, in pixels."""
OTHER_SLICES = 3


def page_of(name: str, volume: Volume, summary: dict[str, Any]) -> str:
    shown, geometry = volume.slices.shown, summary["geometry"]
    search, misfits = geometry["axis_search"], [record["misfit"] for record in summary["slices"]]
    image, residual = Picture.of(volume.image[shown], LARGE), volume.residual
    return rendered(
        "reconstruct/page.html",
        name=name,
        facts=described(summary),
        shown=shown,
        image=image,
        others=_other_slices(volume.image, shown, (image.black, image.white)),
        **_sinograms(volume.slices),
        residual=residual is not None and Picture.of(residual, LARGE, symmetric_range(residual)),
        search=search and Curve.through(search["centers"], search["errors"], geometry["center"]),
        measure=search and search["measure"],
        misfits=len(misfits) > 1 and Curve.through(range(len(misfits)), misfits, shown),
    )


def _other_slices(stack: np.ndarray, shown: int, limits: tuple[float, float]) -> dict[str, Picture]:
    others = np.delete(np.arange(len(stack)), shown)
    planes = {f"Slice {index}": stack[index] for index in evenly(others, OTHER_SLICES)}
    if len(others) > OTHER_SLICES:
        planes["Along the axis"] = np.stack([image[len(image) // 2].copy() for image in one_by_one(stack)])
    return {caption: Picture.of(plane, SMALL, limits) for caption, plane in planes.items()}


def _sinograms(slices: Slices) -> dict[str, Picture | None]:
    views = evenly(np.argsort(slices.scan.angles, kind="stable"), SMALL)
    before, after = untouched(slices.shown_as_read).x[views], slices[slices.shown].x[views]
    removed = before - after
    return {
        "before": Picture.of(before, LARGE),
        "after": Picture.of(after, LARGE),
        "removed": Picture.of(removed, LARGE) if removed.any() else None,
    }
