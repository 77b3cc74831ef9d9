"""What became of a scan's series and frames, in the words that the terminal and the report share."""

from typing import Any

SKIPPED = {
    "constant": "constant",
    "zero": "zero",
    "not_finite": "with too many missing values",
    "no_baseline": "without a baseline",
}
EXCLUDED = {"non_steady": "non-steady", "flagged": "flagged", "missing": "missing", "spike": "with a spike"}


def in_words(summary: dict[str, Any]) -> dict[str, str]:
    words = {"series": _series(summary), "frames": _frames(summary), "detections": _detections(summary)}
    if summary["passband"]:
        words["filter"] = _filter(summary["passband"], summary["lam_rule"] == "given")
    if summary["hrf_fit"]:
        words["hrf"] = _fitted_hrf(summary["hrf_fit"])
    if summary["events_note"]:
        words["timings"] = _timings(summary)
    return words


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _series(summary: dict[str, Any]) -> str:
    counts = summary["voxels"]
    words = f"Solved {counts['solved']} of {counts['total']} series"
    if counts["solved"]:
        words += f" at lam={summary['lam']:g}"
    if counts["solved"] and summary["spatial"]:
        words += f", spatial={summary['spatial']:g}"
    if summary["like_noise"]:
        words += f" ({summary['like_noise']} resembled noise, and are shrunk)"
    words += f"; {counts['skipped']} skipped{_causes(counts, SKIPPED)}"
    if "masked_out" in counts:
        words += f"; {counts['masked_out']} masked out"
    return words + "."


def _frames(summary: dict[str, Any]) -> str:
    counts = {cause: len(frames) for cause, frames in summary["excluded_by_cause"].items()}
    words = f"Kept {sum(counts.values())} of {summary['n_frames']} frames out of the fit"
    words += _causes(counts, EXCLUDED)
    if (gaps := summary["gaps"])["values"]:
        words += f", and {counted(gaps['values'], 'missing value')} in {gaps['series']} series"
    return words + "."


def _detections(summary: dict[str, Any]) -> str:
    found = summary["detections"]
    rises, falls = counted(found["rises"], "rise"), counted(found["falls"], "fall")
    return f"Detected {rises} and {falls}, in {found['series']} series."


def _filter(passband: list[float], lam_is_given: bool) -> str:
    lowest, highest = passband
    band = f"{lowest:.2g} to {highest:.2g} Hz" if lowest else f"under {highest:.2g} Hz"
    advice = "Both are kept." if lam_is_given else "Give the unfiltered scan, or set lam= to keep both."
    return (
        f"The scan looks filtered to about {band}, where rapid activity that series do not share cannot be "
        f"told from noise. {advice}"
    )


def _fitted_hrf(fit: dict[str, Any]) -> str:
    if fit["not_used"]:
        return f"Kept the canonical HRF: {fit['not_used']}."
    return (
        f"Fitted an HRF that peaks {abs(fit['delay']):.1f} s {'before' if fit['delay'] < 0 else 'after'} the "
        f"canonical one, is {fit['width']:.2f} times as wide, with an undershoot of {fit['undershoot']:.2f}."
    )


def _timings(summary: dict[str, Any]) -> str:
    note, lag = summary["events_note"], summary["lag"]
    if not summary["events"]:
        return f"Went on without timings: {note}."
    if lag is None:
        return f"Read {note}. There is no lag to give: {summary['lag_note']}."
    return (
        f"Read {note}. The lag is {lag:+.1f} s: the activity of {summary['responsive_series']} responsive "
        f"series comes {'before' if lag < 0 else 'after'} the timings."
    )


def _causes(counts: dict[str, int], names: dict[str, str]) -> str:
    listed = ", ".join(f"{counts[cause]} {name}" for cause, name in names.items() if counts.get(cause))
    return f" ({listed})" if listed else ""
