"""All that a result depends on: config, input data, starting weights and the solver's source."""

import ast
import hashlib
import sys
import sysconfig
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from hydra.utils import get_object

from proxlab.bench.folder import checksum
from proxlab.bench.spec import Job, finite

PACKAGE_ROOT = Path(__file__).parents[3]
LIBRARIES = [Path(sysconfig.get_path(kind)) for kind in ("stdlib", "purelib", "platlib")]


def identity(job: Job, data_fingerprint: str) -> dict[str, Any]:
    content: dict[str, str | None] = {"the input data": data_fingerprint}
    if job.model:
        content["the model"] = checksum(job.model)
    for key, target in job.settings.items():
        if key.endswith("._target_") and not key.startswith("data."):
            content |= sources(get_object(target).__module__)
    return {"config": finite(job.settings, str), "content": content}


def sources(module: str) -> dict[str, str]:
    """Checksums of a module and all that it imports, in turn, from proxlab and from its own project."""
    file = Path(sys.modules[module].__file__ or "")
    root = file.parents[module.count(".") + (file.name == "__init__.py")]
    installed = any(map(root.is_relative_to, LIBRARIES))
    found: dict[str, str] = {}
    pending, seen = [module], set()
    while pending:
        name = pending.pop()
        package = name.partition(".")[0]
        if name in seen or (installed and package not in ("proxlab", module.partition(".")[0])):
            continue
        seen.add(name)
        stem = (PACKAGE_ROOT if package == "proxlab" else root).joinpath(*name.split("."))
        for path, home in ((stem / "__init__.py", name), (stem.with_suffix(".py"), name.rpartition(".")[0])):
            if path.is_file():
                found[f"the source of {name}"], imports = read_source(str(path))
                pending += [resolve_name(imported, home) for imported in imports]
    return found


@cache
def read_source(path: str) -> tuple[str, list[str]]:
    """A file's checksum, and every name in it that may be a module that it imports."""
    source = Path(path).read_bytes()
    imports = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            origin = "." * node.level + (node.module or "")
            imports += [origin, *(origin + "." * bool(node.module) + alias.name for alias in node.names)]
    return hashlib.sha256(source).hexdigest()[:24], imports
