"""A folder through which workers get their jobs and report back. Files work on a cluster too."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from proxlab.files import write_json
from proxlab.runner.folder import read_json
from proxlab.runner.spec import Job, Outcome


@dataclass(frozen=True)
class Board:
    path: Path

    def post_job(self, index: int, job: Job, share_data: bool) -> None:
        """Workers run the config as it was at launch, whatever happens to the YAML files overnight."""
        (self.path / f"job-{index}.json").write_text(json.dumps([asdict(job), share_data]))

    def job(self, index: int) -> tuple[Job, bool]:
        fields, share_data = json.loads((self.path / f"job-{index}.json").read_text())
        return Job(**fields), share_data

    def post_progress(self, index: int, stage: str, fraction: float) -> None:
        self._post(index, {"stage": stage, "fraction": fraction})

    def post_outcome(self, index: int, outcome: Outcome) -> None:
        self._post(index, {"outcome": asdict(outcome)})

    def state(self, index: int) -> Outcome | tuple[str, float] | None:
        """How the job ended; or its stage and the fraction of that stage done; or None before it starts."""
        state = read_json(self.path / f"state-{index}.json")
        if "outcome" in state:
            return Outcome(**state["outcome"])
        return (state["stage"], state["fraction"]) if state else None

    def _post(self, index: int, state: dict) -> None:
        with suppress(OSError):  # on a full disk the outcome still returns through the launcher
            write_json(self.path / f"state-{index}.json", state)
