"""The axial CT slices of a DICOM file in Hounsfield units, whether it is classic or Enhanced CT."""

import re
from typing import Any

import numpy as np
from pydicom import Dataset, uid

from proxlab.errors import require
from proxlab.io import dicom_jpeg

dicom_jpeg.register()

CT_CLASSES = (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage)
RENDERED = re.compile(
    r"(?<![A-Z])(MIP|MIN.?IP|MAX.?IP|MAXIMUM|MINIMUM|PJN|PROJECTION|VRT|VOLREN|SCREEN.?(SAVE|SHOT)|PROT)(?![A-Z])"
)
"""What makers write in ImageType for a projection, a rendering, a screen save or a protocol page."""
LEAST_AXIAL = 0.8
"""The cosine of a slice's tilt. A gantry tilts by up to 30°, whose cosine is 0.87."""
RENDERINGS, CAPTURES = "projections and screen saves", "reports and other captures"
NOT_AXIAL = "images that are not axial"


def is_dicom(start: bytes) -> bool:
    """From a file's first 132 bytes."""
    return start[128:132] == b"DICM"


def is_ct(scan: Dataset) -> bool:
    """A grey image from a CT scanner, and not a scout."""
    # Of a compressed file that was cut short, pydicom keeps the file's header alone.
    require(len(scan) or scan.file_meta.get("MediaStorageSOPClassUID") not in CT_CLASSES, "it is truncated")
    grey = scan.get("SamplesPerPixel") == 1
    return scan.get("Modality") == "CT" and grey and "LOCALIZER" not in scan.get("ImageType", [])


def is_capture(scan: Dataset) -> bool:
    """Not stored as a CT image. So are dose reports, but also slices that were converted from elsewhere."""
    return scan.get("SOPClassUID", uid.CTImageStorage) not in CT_CLASSES


def why_no_slice(scan: Dataset) -> str:
    """What kind of image this is, in the plural, if it is not axial slices of attenuation."""
    kind = f"{scan.get('ImageType')} {scan.get('VolumeBasedCalculationTechnique')}".upper()
    named_mip = re.search(r"(?<![A-Z])(MIP|MINIP)(?![A-Z])", str(scan.get("SeriesDescription")).upper())
    if RENDERED.search(kind) or named_mip:
        return RENDERINGS
    rescale = _of_frame(scan, 0, "PixelValueTransformationSequence")
    plane = _of_frame(scan, 0, "PlaneOrientationSequence").get("ImageOrientationPatient")
    if is_capture(scan) and not (plane and "RescaleIntercept" in rescale):
        return CAPTURES
    if plane and abs(np.cross(plane[:3], plane[3:])[2]) < LEAST_AXIAL:
        return NOT_AXIAL
    if str(rescale.get("RescaleType") or "HU").upper() not in ("HU", "US"):  # US is "unspecified"
        return "maps that are not in Hounsfield units"
    return ""


def hounsfield(scan: Dataset) -> list[np.ndarray]:
    """One (rows, columns) array a frame."""
    frames = []
    for number, stored in enumerate(scan.pixel_array.reshape(-1, scan.Rows, scan.Columns)):
        rescale = _of_frame(scan, number, "PixelValueTransformationSequence")
        require(
            "RescaleIntercept" in rescale, "it has no RescaleIntercept, so its Hounsfield units are unknown"
        )
        frames.append(stored * float(rescale.RescaleSlope) + float(rescale.RescaleIntercept))
    return frames


def _of_frame(scan: Dataset, number: int, group: str) -> Any:
    """Where a frame's tags stand: Enhanced CT has groups of them, for each frame or shared by all."""
    own = scan.get("PerFrameFunctionalGroupsSequence", [])[number : number + 1]
    for groups in (*own, *scan.get("SharedFunctionalGroupsSequence", [])):
        if groups.get(group):
            return groups.get(group)[0]
    return scan
