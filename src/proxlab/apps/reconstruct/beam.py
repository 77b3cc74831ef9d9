"""The beam's shape and the scan's lengths, from the keys or else from the file."""

from dataclasses import dataclass

from proxlab.errors import is_number, require, require_choice

FAN_KEYS = "source_distance=, detector_distance= and bin_size="
DISTANCES = ("source_distance", "detector_distance")
NO_CONE = "cone beams are not supported"


@dataclass(frozen=True)
class Beam:
    """The lengths share one unit, and both distances are from the source. A parallel beam has neither."""

    source_distance: float | None = None
    detector_distance: float | None = None
    bin_size: float | None = None
    """Of the file's bins."""
    bin: int = 1
    """How many of the file's bins make one of the scan's."""

    @property
    def bin_at_axis(self) -> float | None:
        """The width of one of the scan's bins, where its rays pass the axis."""
        if self.bin_size is None:
            return None
        return self.bin * self.bin_size * (self.source_distance or 1) / (self.detector_distance or 1)

    @property
    def source(self) -> float | None:
        """The source's distance from the axis in those widths, or None for a parallel beam."""
        return self.source_distance / self.bin_at_axis if self.source_distance and self.bin_at_axis else None

    def in_file(self, center: float) -> float:
        """A place on the scan's detector, in the file's bins."""
        return merged_place(center, 1 / self.bin)

    def in_scan(self, center: float) -> float:
        return merged_place(center, self.bin)


def merged_place(place: float, factor: float) -> float:
    """A place on the detector, counted in bins that are `factor` times as wide."""
    return place if factor == 1 else (place + 0.5) / factor - 0.5


def require_beam_options(kind: str | None, typed: dict[str, float | None]) -> None:
    require(
        kind != "cone",
        f"{NO_CONE}. The detector's middle row is a fan beam: choose it with rows=, and give {FAN_KEYS}",
    )
    if kind is not None:
        require_choice("beam", kind, ("parallel", "fan"))
    require(
        kind != "parallel" or all(typed[key] is None for key in DISTANCES),
        "source_distance= and detector_distance= are for a fan, not beam=parallel",
    )


def require_positive(values: dict[str, float | None]) -> None:
    for key, value in values.items():
        require(
            value is None or (is_number(value) and 1e-12 <= value <= 1e12),
            f"{key}={value} must be a positive number",
        )


def beam_of(
    kind: str | None, typed: dict[str, float | None], stated: dict[str, float], bins: int, bin: int
) -> Beam:
    """What was `typed` overrides what the file has `stated`. `bins` is the scan's, after binning."""
    lengths = stated | {key: float(value) for key, value in typed.items() if value is not None}
    parallel = Beam(bin_size=lengths.get("bin_size"), bin=bin)
    missing = [f"{key}=" for key in (*DISTANCES, "bin_size") if key not in lengths]
    asks_for_fan = kind == "fan" or any(typed[key] is not None for key in DISTANCES)
    if kind == "parallel" or (missing and not asks_for_fan):
        return parallel
    require(not missing, f"a fan beam also needs {' and '.join(missing)}, in the same unit")
    fan = Beam(**lengths, bin=bin)
    # A beamline's file may state a source so far away that no point falls a bin from its parallel place.
    if not asks_for_fan and (bins / 2) ** 2 < 2 * (fan.source or 0):
        return parallel
    require(
        lengths["detector_distance"] >= lengths["source_distance"],
        f"detector_distance={fan.detector_distance:g} is less than source_distance={fan.source_distance:g}: "
        "it is measured from the source, not from the axis",
    )
    return fan
