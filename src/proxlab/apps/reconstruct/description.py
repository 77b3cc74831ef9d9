"""A summary in words, for the terminal and the page. Its length does not grow with the number of slices."""

from statistics import median
from typing import Any

from proxlab.errors import first_few

Records = list[dict[str, Any]]

SETTINGS = ("model", "weight", "window", "cutoff")
COUNTED = {"repaired_values": "unusable values", "zingers": "zingers"}
LISTED = {"dead_columns": "dead columns", "blocked_views": "blocked views"}
SIZED = {
    "ring_offset": "rings (offsets of {:.2g})",
    "ring_gain": "rings (gains of {:.1%})",
    "air_level": "air level {:.2g}",
    "air_tilt": "air tilt {:.2g}",
    "air_curve": "air curve {:.2g}",
}
MOST_NAMED = 5


def described(summary: dict[str, Any]) -> dict[str, str]:
    """A label and a line for each topic."""
    geometry, records = summary["geometry"], summary["slices"]
    size, count = geometry["size"], f"{len(records)} slices of " * (len(records) > 1)
    wider = "; the object is wider, so a smooth background may be off" * geometry["wider_than_image"]
    return {
        **summary["files"],
        "input": _input(summary),
        "beam": _beam(geometry),
        "views": _angles(geometry),
        "detector": f"{geometry['bins']} bins across the image's {geometry['detector']}",
        "axis": f"at bin {geometry['center']:.2f} ({geometry['center_from']})",
        "corrected": _corrections(records),
        "image": f"{count}{size}×{size}, {summary['units']}{wider}",
        "solver": _solver(summary),
        "fit": _fit(records),
    }


def _input(summary: dict[str, Any]) -> str:
    geometry = summary["geometry"]
    first, end = geometry["rows"]
    parts = {
        summary["input"].replace("_", " "): True,
        f"layout {geometry['layout']}": True,
        "horizontal axis": geometry["tilt_axis"] == "horizontal",
        f"rows {first}:{end}": end > 1,
        f"binned by {geometry['bin']}": geometry["bin"] > 1,
    }
    return ", ".join(text for text, applies in parts.items() if applies)


def _beam(geometry: dict[str, Any]) -> str:
    if geometry["beam"] == "parallel":
        return "parallel"
    lengths = (
        "source to axis {source_distance:g}, source to detector {detector_distance:g}, bins of {bin_size:g}"
    )
    return f"fan, {lengths.format(**geometry)}"


def _angles(geometry: dict[str, Any]) -> str:
    angles, dropped = geometry["angles"], geometry["dropped_views"]
    text = f"{len(angles)} from {min(angles):g}° to {max(angles):g}° ({geometry['angles_from']})"
    text += ", negated because the scan turns the other way" * geometry["reversed"]
    return f"{text}, without views {first_few(dropped, MOST_NAMED)}" if dropped else text


def _solver(summary: dict[str, Any]) -> str:
    parts = [summary["solver"], *(f"{key} {summary[key]}" for key in SETTINGS if summary[key] is not None)]
    if (summary["noise_factor"] or 1) > 1:
        parts.append(f"noise taken {summary['noise_factor']:g} times for what lies outside")
    if summary["negative"] and summary["solver"] != "fbp":
        parts.append("negative values allowed")
    if adaptation := summary["adaptation"]:
        helped = f"adapted, which gains {adaptation['gain_db']:.2f} dB on held-out views"
        parts.append(helped if adaptation["steps"] else "unchanged, as adapting did not help")
    text = ", ".join(parts)
    if summary["choice"]:
        text += f": {summary['choice']['reason']}"
    if fell_back := [index for index, record in enumerate(summary["slices"]) if record.get("solver") == "tv"]:
        text += f"; tv in slice {first_few(fell_back, MOST_NAMED)}, where the model did not converge"
    return text


def _corrections(records: Records) -> str:
    """Sizes are the median of the slices that needed the correction, and counts are totals."""
    parts = []
    for key, wording in SIZED.items():
        if sizes := [record[key] for record in records if record[key]]:
            parts.append(wording.format(median(sizes)) + _share(len(sizes), records))
    for key, name in COUNTED.items():
        if total := sum(record[key] for record in records):
            parts.append(f"{name}: {total}")
    for key, name in LISTED.items():
        if found := sorted({index for record in records for index in record[key]}):
            parts.append(f"{name} at {first_few(found, MOST_NAMED)}")
    return "; ".join(parts) or "nothing"


def _fit(records: Records) -> str:
    misfit, noise = (median(record[key] for record in records) for key in ("misfit", "noise"))
    parts = [f"misfit {misfit:.3g}, noise {noise:.3g}" + " (medians)" * (len(records) > 1)]
    for key, warning in {"fits": "fits BADLY", "converged": "NOT converged"}.items():
        if failed := [index for index, record in enumerate(records) if record[key] is False]:
            parts.append(f"{warning} in slice {first_few(failed, MOST_NAMED)}")
    if all(record["converged"] for record in records):
        parts.append("converged")
    return "; ".join(parts)


def _share(count: int, records: Records) -> str:
    return f" in {count} of {len(records)} slices" if count < len(records) else ""
