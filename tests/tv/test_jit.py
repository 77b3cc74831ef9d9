import os
import shutil
import subprocess
import sys
from pathlib import Path

import proxlab

PROGRAM = """
import importlib, pathlib, numpy, proxlab
package = pathlib.Path(proxlab.__file__).parent
for file in package.rglob("*.py"):
    for_a_gpu = "cuda" in file.name or "gpu" in file.name
    if "jit(" in file.read_text(encoding="utf-8") and not for_a_gpu:
        importlib.import_module(".".join(file.relative_to(package.parent).with_suffix("").parts))
from proxlab.ops.tv.prox_regions import label  # the kernel that compiles soonest
print(package, label(numpy.array([[0, 1, 0]], numpy.uint8), numpy.arange(1))[0, 2])
"""


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    package = tmp_path / "proxlab"
    shutil.copytree(
        Path(proxlab.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__", "weights")
    )
    # A file in the place of each cache folder stops root too, which permissions would not.
    for folder in {file.parent for file in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    (shared := tmp_path / "tmp").mkdir()
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    environment |= {"HOME": home, "XDG_CACHE_HOME": home, "TMPDIR": shared, "PYTHONPATH": tmp_path}
    ended = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True)
    assert ended.stdout.strip() == f"{package} 1", ended.stderr
    assert not list(shared.rglob("*.nb[ic]"))
