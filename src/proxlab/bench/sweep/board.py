"""Where a launch posts its jobs and workers post their progress: files, so that it serves a cluster too."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from proxlab.bench.folder import read_json
from proxlab.bench.spec import Job, Outcome
from proxlab.files import write_json


@dataclass(frozen=True)
class Board:
    path: Path

    def post_job(self, index: int, job: Job, share: bool) -> None:
        """Workers run the config as it was at launch, whatever happens to the YAML files overnight."""
        (self.path / f"job-{index}.json").write_text(json.dumps([asdict(job), share]))

    def job(self, index: int) -> tuple[Job, bool]:
        fields, share = json.loads((self.path / f"job-{index}.json").read_text())
        return Job(**fields), share

    def post_progress(self, index: int, stage: str, share: float) -> None:
        self._post(index, {"stage": stage, "share": share})

    def post_outcome(self, index: int, outcome: Outcome) -> None:
        self._post(index, {"outcome": asdict(outcome)})

    def state(self, index: int) -> Outcome | tuple[str, float] | None:
        """How the job ended; or its stage and the share of that stage done; or None before it starts."""
        state = read_json(self.path / f"state-{index}.json")
        if "outcome" in state:
            return Outcome(**state["outcome"])
        return (state["stage"], state["share"]) if state else None

    def _post(self, index: int, state: dict) -> None:
        with suppress(OSError):  # on a full disk the outcome still returns through the launcher
            write_json(self.path / f"state-{index}.json", state)
