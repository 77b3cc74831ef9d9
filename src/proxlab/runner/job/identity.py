"""All that a result depends on: config, input data, starting weights, and the code that runs.

A user's own code counts by its source. proxlab's counts by `results_version`, so that an upgrade keeps
the runs that it would repeat exactly. A class whose results change for the same config sets that
attribute to 2, then to 3, and so on; its subclasses follow. Where they change on some problems only, such
as large scans, those problems raise theirs instead.
"""

import ast
import hashlib
import sys
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from hydra.utils import get_object

from proxlab.files import plain
from proxlab.problems.base import Problem
from proxlab.result_file import checksum
from proxlab.runner.spec import Job
from proxlab.targets import LIBRARIES


def identity(job: Job, data_fingerprint: str, problem: Problem) -> dict[str, Any]:
    content: dict[str, Any] = {"the input data": data_fingerprint}
    if problem.results_version > 1:
        content["the way that proxlab solves these data"] = problem.results_version
    if job.model:
        content["the model"] = checksum(job.model)
    for key, name in job.settings.items():
        if key.endswith("._target_"):
            target = get_object(name)
            if versions := results_versions(target):
                content[f"the version of {key.removesuffix('._target_')}"] = versions
            if not key.startswith("data."):  # the data's fingerprint says what their code did
                content |= sources(target.__module__)
    return {"config": plain(job.settings, str), "content": content}


def results_versions(target: Any) -> list[int]:
    """Those of a function, or of a class and its bases. Numbers only, so that a class can be renamed."""
    owners = getattr(target, "__mro__", [target])
    return [owner.results_version for owner in owners if "results_version" in getattr(owner, "__dict__", ())]


def sources(module: str) -> dict[str, str]:
    """Checksums of a user's module and all that it imports, in turn, from its own project."""
    file = Path(sys.modules[module].__file__ or "")
    # The folder from which the module's top package is imported.
    root = file.parents[module.count(".") + (file.name == "__init__.py")]
    installed = any(map(root.is_relative_to, LIBRARIES))
    found: dict[str, str] = {}
    pending, seen = [module], set()
    while pending:
        name = pending.pop()
        package = name.partition(".")[0]
        if name in seen or package == "proxlab" or (installed and package != module.partition(".")[0]):
            continue
        seen.add(name)
        # A name may be a package or a file. `home` is the package that its relative imports start from.
        stem = root.joinpath(*name.split("."))
        for path, home in ((stem / "__init__.py", name), (stem.with_suffix(".py"), name.rpartition(".")[0])):
            if path.is_file():
                found[f"the source of {name}"], imports = read_source(path)
                pending += [resolve_name(imported, home) for imported in imports]
    return found


def read_source(path: Path) -> tuple[str, list[str]]:
    """A file's checksum, and every name in it that may be a module that it imports."""
    source = path.read_bytes()
    imports = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            origin = "." * node.level + (node.module or "")
            imports += [origin, *(origin + "." * bool(node.module) + alias.name for alias in node.names)]
    return hashlib.sha256(source).hexdigest()[:24], imports
