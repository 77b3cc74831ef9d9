"""Series from a folder of 4-D NIfTI scans, or from a BIDS or fMRIPrep tree."""

from collections.abc import Iterator
from pathlib import Path

from proxlab.data.fmri.scan_data import ScanData
from proxlab.data.fmri.scans import FoundScan
from proxlab.io import bids
from proxlab.io.scans import files_under, find_scans, plain_mask


class Bold(ScanData):
    def find(self) -> Iterator[FoundScan]:
        niftis = [file for file in files_under(self.root) if bids.NIFTI.match(file.name)]
        for scan in find_scans(niftis, self.root):
            file = Path(str(scan.file))
            mask = bids.mask_of(file) or plain_mask(file, self.root)
            yield FoundScan(**vars(scan), mask=mask, sidecar=bids.sidecar_of(file))
