import json
import sys
from pathlib import Path

import pytest

from proxlab.cli.run import main

EXAMPLES = Path(__file__).parents[2] / "examples/imaging"
TINY = ["data.size=16", "data.n_val=2", "data.n_test=2", "logger=none"]


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Runs one tiny job for a user who has the examples and this folder's operators, and gives its result."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(Path(__file__).parent)])
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=":")

    def run(*words, out="run"):
        main(["--config-dir", str(EXAMPLES), *TINY, *" ".join(words).split(), f"out={out}"])
        results = [json.loads(path.read_text()) for path in sorted(Path(out).rglob("result.json"))]
        return results[0] if len(results) == 1 else results

    return run
