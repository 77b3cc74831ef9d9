"""proxlab-report over 1,000 runs: copies of four real ones, at 10 lams and 25 seeds."""

import json
import shutil
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from programs import measure
from timing import show


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        measure("proxlab", "-m", "solver=pgd,apgd,ista,fista", "logger=none", "out=real", cwd=folder)
        for real, lam, seed in product(list(folder.glob("real/*/result.json")), range(1, 11), range(25)):
            result, copy = (
                json.loads(real.read_text()),
                folder / "outputs" / f"{real.parent.name}-{lam}-{seed}",
            )
            result["config"]["seed"] = seed
            result["config"]["data"] |= {"lam": lam / 10, "seed": seed}
            copy.mkdir(parents=True)
            shutil.copy(real.with_name("curve.csv"), copy)
            (copy / "result.json").write_text(json.dumps(result))
        seconds, _ = measure("proxlab-report", cwd=folder)
    show("report over 1,000 runs, s", f"{seconds:.1f}", "", "target 30", seconds < 30)


if __name__ == "__main__":
    main()
