"""When a TV network keeps the plain layers of release 0.1.0, although the default is now adaptive."""

from proxlab.files import plain
from proxlab.runner.folder import read_record
from proxlab.runner.spec import Job, deciding
from proxlab.settings import LAYERS
from proxlab.solvers import checkpoint


def keeps_plain_layers(job: Job) -> bool:
    """Unless the command says otherwise: for a user's class, a model with such layers, or a run begun so."""
    if job.settings.get(LAYERS) != "adaptive" or LAYERS in job.typed:
        return False
    if job.model:
        stored = checkpoint.read(job.model)
        if checkpoint.KEY in stored:
            return stored[checkpoint.KEY]["solver"]["options"].get("layers") != "adaptive"
        return not any(str(name).endswith(".is_trained") for name in stored)
    return began_without_the_key(job) or not str(job.settings.get("solver._target_")).startswith("proxlab.")


def began_without_the_key(job: Job) -> bool:
    then = read_record(job.folder).get("identity", {}).get("config", {})
    same = deciding(then) == deciding(plain(job.settings, str) | {LAYERS: "plain"})
    return same and LAYERS not in then and not job.config["overwrite"]
