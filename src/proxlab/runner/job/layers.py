"""When a TV network keeps the plain layers of release 0.1.0, although the default is now adaptive."""

import logging
from typing import Any

from proxlab.files import plain
from proxlab.runner.folder import read_record
from proxlab.runner.spec import Job, deciding
from proxlab.settings import LAYERS, lacks_new_default, without_new_default
from proxlab.solvers.checkpoint import KEY

log = logging.getLogger(__name__)


def keeps_plain_layers(job: Job, model: dict[str, Any]) -> bool:
    """Unless the command says otherwise: for a model with such layers, a user's class, or a run begun so."""
    if job.settings.get(LAYERS) != "adaptive" or LAYERS in job.typed:
        return False
    if job.model:
        if KEY in model:
            return model[KEY]["solver"]["options"].get("layers") != "adaptive"
        return not any(str(name).endswith(".is_trained") for name in model)
    if not str(job.settings.get("solver._target_")).startswith("proxlab."):
        return True
    if began_so := _began_without_the_key(job):
        log.warning("a run has solver.layers=plain, the default of its day: overwrite=true makes it adaptive")
    return began_so


def _began_without_the_key(job: Job) -> bool:
    then = read_record(job.folder).get("identity", {}).get("config", {})
    formerly = without_new_default(plain(job.settings, str), job.typed)
    return lacks_new_default(then) and deciding(then) == deciding(formerly) and not job.config["overwrite"]
