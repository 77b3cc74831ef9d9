"""`proxlab.deconvolve_study`: every scan of a study in turn, from files to a BIDS derivative."""

import gc
import inspect
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from proxlab.apps.deconvolve.deconvolve import deconvolve, require_options
from proxlab.apps.deconvolve.destination import RESULTS, SERIES
from proxlab.apps.deconvolve.study.derivative import Derivative, ScanDestination
from proxlab.apps.deconvolve.study.inputs import choose_scans, files_read, own_files
from proxlab.apps.deconvolve.study.provenance import changes, provenance_of
from proxlab.apps.deconvolve.study.table import Problem, write_overview
from proxlab.apps.deconvolve.words import FILE_KEYS, is_word
from proxlab.errors import InputError, first_line, require
from proxlab.io import bids
from proxlab.io.brain_images import file_of
from proxlab.io.people import natural_order
from proxlab.io.scans import Candidate, kept, name_of
from proxlab.io.timing import require_tr


class ChangedError(InputError):
    """A scan has results from other inputs or options, or from another version."""


def deconvolve_study(
    bold: str | Path,
    out: str | Path,
    *,
    subject: Any = None,
    session: Any = None,
    task: Any = None,
    run: Any = None,
    space: Any = None,
    overwrite: bool | str = False,
    progress: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Deconvolve each scan that has no results in `out` yet, and return the table of scans.

    A scan that fails raises nothing: its `status` is `failed` or `changed`, and `reason` says why.

    bold: a folder, such as fMRIPrep's, or a pattern with `*` and `**`.
    subject, session, task, run, space: a label or a list of labels.
    overwrite: True replaces all results, and `changed` those from other inputs, options or versions.
    options: those of `deconvolve`, with files for the mask, atlas, events and HRF. Each scan's own
        confounds are used, unless `confounds` is `none`.
    """
    is_choice = isinstance(overwrite, bool) or overwrite == "changed"
    require(is_choice, f"overwrite={overwrite} must be true, false or changed")
    options, out = _checked(options), Path(out).expanduser()
    filters = {"subject": subject, "session": session, "task": task, "run": run, "space": space}
    root, scans = choose_scans(os.path.expanduser(bold), out, filters, options["atlas"])  # noqa: PTH111
    chosen = sorted(kept(scans), key=lambda scan: natural_order(scan.file))
    require(
        not isinstance(options["confounds"], Path) or len({scan.acquisition for scan in chosen}) == 1,
        "a table of confounds belongs to one scan: in a study, confounds= is auto or none",
    )
    given = [value for value in options.values() if isinstance(value, Path)]
    study = Study(root, Derivative(out, given, overwrite is True), options, overwrite, progress)
    taken: dict[ScanDestination, str] = {}
    problems: list[Problem] = []
    try:
        for number, scan in enumerate(chosen, 1):
            name = name_of(scan, root)
            destination = study.derivative.destination(root / name, root, options["atlas"])
            first = taken.setdefault(destination, name)
            try:
                require(first == name, f"its results would have the names of those of {first}")
                outcome, stream = study.bring_up_to_date(scan, destination), sys.stdout
            except Exception as error:  # even a fault of ours must not cost the other scans
                status, reason = _explained(error)
                problems.append((scan, destination if first == name else None, status, reason))
                outcome, stream = f"{status}: {reason}", sys.stderr
            if progress:
                print(f"[{number}/{len(chosen)}] {name}: {outcome}", file=stream, flush=True)
    finally:
        table = write_overview(study.derivative, root, scans, problems)
    return table


@dataclass(frozen=True)
class Study:
    root: Path
    derivative: Derivative
    options: dict[str, Any]
    overwrite: bool | str
    progress: bool

    def bring_up_to_date(self, scan: Candidate, destination: ScanDestination) -> str:
        """The provenance is the first file to take its name, so it also marks an unfinished scan as ours."""
        name = name_of(scan, self.root)
        file = self.root / name
        options = self.options | own_files(file, self.root, self.options)
        sources = files_read(file, options)
        earlier = _record_at(destination)
        record = {"file": name, "labels": scan.labels} | provenance_of(sources, options, earlier)
        changed = changes(earlier, record)
        whole = not changed and all((destination.folder / output).is_file() for output in earlier["outputs"])
        if whole and self.overwrite is not True:
            return "done before"
        if earlier and changed and not self.overwrite:
            raise ChangedError(
                f"its results were made differently ({', '.join(changed)}); overwrite=changed replaces them"
            )
        replace = self.overwrite is True or bool(earlier)  # `changed` spares files that are not ours
        destination.earlier_results(sources.values(), replace)
        gc.collect(1)  # the last report's figures refer to each other, and would pile up
        options["events"] = self.options["events"]  # `auto` goes on without a table that is of no use
        result = deconvolve(file, **options, progress=self.progress and sys.stderr.isatty())

        if result.summary["events_file"] is None:
            sources.pop("events", None)
        layout, metadata = result.layout, self.derivative.metadata(sources, result.summary)
        endings = {name: layout.series_ending if name in SERIES else layout.map_ending for name in RESULTS}
        notes = {
            destination.sidecar(name, ending): {"Description": RESULTS[name]} | metadata
            for name, ending in endings.items()
        }
        results = (destination.result(name, ending) for name, ending in endings.items())
        record["outputs"] = [
            output.name for output in (*results, *notes, destination.report, destination.summary)
        ]
        result.write(destination, replace, notes | {destination.provenance: record})
        return "done"


def _record_at(destination: ScanDestination) -> dict[str, Any]:
    """Empty if there is none, or if it is damaged: the results then count as someone else's."""
    try:
        return bids.read_json(destination.provenance)
    except InputError:
        return {}


def _checked(options: dict[str, Any]) -> dict[str, Any]:
    """With every default, and with files as paths. What would fail for each scan is refused here, once."""
    arguments = inspect.signature(deconvolve).bind(None, **options)
    arguments.apply_defaults()
    options = {key: value for key, value in arguments.kwargs.items() if key != "progress"}
    require_options(**options)
    needs_events = is_word("hrf", options["hrf"]) and options["events"] is None
    require(not needs_events, "hrf=fit needs task timings: give events=auto")
    pools_regions = options["atlas"] is not None and options["spatial"] not in (None, "auto", 0)
    require(not pools_regions, f"spatial={options['spatial']} needs voxels, but atlas= gives regions")
    no_table = is_word("confounds", options["confounds"]) and options["confounds"] == "none"
    require(
        not no_table or options["confound_columns"] is None, "confound_columns= contradicts confounds=none"
    )
    if options["tr"] is not None:
        require_tr(options["tr"], "tr")
    for key in FILE_KEYS:
        if options[key] is not None and not is_word(key, options[key]):
            file = file_of(options[key]) if isinstance(options[key], str | Path) else None
            if file is None:
                raise InputError(f"in a study, {key} must be a file, not {type(options[key]).__name__}")
            options[key] = bids.whole_path(file.expanduser())
            require(options[key].is_file(), f"the file {file} does not exist")
    return options


def _explained(error: Exception) -> tuple[str, str]:
    """A status, and one line."""
    reason = " ".join(str(error).splitlines()) if isinstance(error, InputError) else first_line(error)
    return "changed" if isinstance(error, ChangedError) else "failed", reason
