"""The repetition time (TR). A wrong one gives a confident wrong answer, so doubt is an error."""

import math
from typing import Any, NamedTuple

from nibabel import Cifti2Image, GiftiImage
from nibabel.nifti1 import unit_codes

from proxlab.errors import InputError, is_number, require
from proxlab.io import gifti

SHORTEST, LONGEST = 0.02, 12.0
"""The plausible TRs, in seconds."""
ROUNDING = 2e-3
"""The relative error allowed in a TR that was written with few digits."""
UNITS_A_SECOND = {"sec": 1, "unknown": 1, "msec": 1e3, "usec": 1e6}
SPACE_BITS = 0b111
"""Of a NIfTI header's `xyzt_units`. The bits above give the unit of time."""


class Timing(NamedTuple):
    tr: float
    """Seconds from one frame to the next."""
    source: str
    """given, sidecar or header."""
    start: float
    """The time of the first frame, in seconds."""


def timing_of(name: str, image: Any, sidecar: dict[str, Any], tr: Any, key: str = "tr") -> Timing:
    """From `tr`, else the sidecar, else the header of `image` (None for a table or an array).

    A refusal names the scan as `name`, and tells the user to set the option `key`.
    """
    step, offset, unit = _header_timing(image)
    per_second = UNITS_A_SECOND.get(unit, math.inf)  # with any other unit, the header's times become 0
    header_tr = step / per_second
    start = sidecar.get("StartTime", offset / per_second)
    require(is_number(start), f"the sidecar of {name} gives StartTime {start!r}, not a number of seconds")
    if tr is not None:
        require_tr(tr, key)
        return Timing(float(tr), "given", start)

    def doubt(cause: str) -> InputError:
        return InputError(f"{name}: {cause}; give {key}= in seconds")

    if "VolumeTiming" in sidecar:
        raise doubt("its sidecar lists VolumeTiming, so the frames may be unevenly spaced")
    if (stated := sidecar.get("RepetitionTime")) is not None:
        if not _is_plausible(stated):
            raise doubt(f"its sidecar gives an implausible TR of {stated!r} s")
        never_set = step == 1 and unit == "unknown"  # as in a new header
        if _is_plausible(header_tr) and not never_set and not same_tr(header_tr, stated):
            raise doubt(f"its sidecar gives a TR of {stated:g} s but its header {header_tr:g} s")
        return Timing(float(stated), "sidecar", start)
    if unit not in UNITS_A_SECOND:
        raise doubt(f"its header gives the unit of time (xyzt_units) as {unit}")
    if header_tr == 0:
        raise doubt("it records no TR" if image is None else "its header gives a TR of 0")
    if step == 1:
        raise doubt("its header gives a TR of 1, which is the default of many tools, and nothing confirms it")
    if not _is_plausible(header_tr):
        hint = f" (milliseconds would make it {step / 1e3:g} s)" if _is_plausible(step / 1e3) else ""
        raise doubt(f"its header gives an implausible TR of {header_tr:g} s{hint}")
    return Timing(header_tr, "header", start)


def require_tr(tr: Any, key: str) -> None:
    require(_is_plausible(tr), f"{key}={tr} must be in seconds, from {SHORTEST:g} to {LONGEST:g}")


def recorded_tr(image: Any, sidecar: dict[str, Any]) -> float | None:
    """The scan's own TR, where it is beyond doubt."""
    try:
        return timing_of("", image, sidecar, None).tr
    except InputError:
        return None


def same_tr(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=ROUNDING)


def units_of(header: Any) -> tuple[str, str]:
    """The units of space and time. nibabel's `get_xyzt_units` fails on a code that NIfTI does not define."""
    code = int(header["xyzt_units"])
    names: Any = unit_codes.label
    space, time = code & SPACE_BITS, code & ~SPACE_BITS
    return names.get(space, "unknown"), names.get(time, f"the undefined code {time}")


def _header_timing(image: Any) -> tuple[float, float, str]:
    """The time between frames and that of the first frame, as stored, and their unit."""
    if image is None:
        return 0, 0, "sec"
    if isinstance(image, Cifti2Image):
        axis = image.header.get_axis(0)
        return axis.step, axis.start, "sec" if axis.unit == "SECOND" else axis.unit
    if isinstance(image, GiftiImage):
        # GIFTI names no unit. FreeSurfer writes milliseconds and AFNI seconds, and no TR could be both.
        step = gifti.time_step(image)
        return step, 0, "msec" if step > LONGEST else "unknown"
    # Going through text turns the header's float32 into the number that was meant: 0.735, not 0.73500001.
    step, offset = (float(str(value)) for value in (image.header["pixdim"][4], image.header["toffset"][()]))
    return step, offset, units_of(image.header)[1]


def _is_plausible(tr: Any) -> bool:
    return is_number(tr) and SHORTEST <= tr <= LONGEST
