"""A wandb workspace for proxlab's runs."""

from wandb_workspaces import workspaces
from wandb_workspaces.reports import v2 as panels

from proxlab.runner.tracking.payload import AXES, IMAGES

GROUPING = ("data", "solver", "lam", "split")


def workspace(entity: str, project: str) -> workspaces.Workspace:
    sections: dict[str, list] = {
        "TV regression": [_curve("by_depth", "gap"), _curve("by_seconds", "gap")],
        "CT": [
            _curve("by_depth", "psnr", log_y=False),
            _curve("by_seconds", "psnr", log_y=False),
            _curve("by_depth", "step_size"),
            panels.MediaBrowser(title="truth | estimate", media_keys=[IMAGES]),
        ],
        "Training": [
            panels.LinePlot(title=f"loss against {axis}", x=f"train/{axis}", y=["train/loss"], title_x=axis)
            for axis in ("step", "seconds")
        ],
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="proxlab",
        sections=[workspaces.Section(name=name, panels=own, is_open=True) for name, own in sections.items()],
        runset_settings=workspaces.RunsetSettings(groupby=[workspaces.Config(key) for key in GROUPING]),
    )


def _curve(section: str, metric: str, log_y: bool = True) -> panels.LinePlot:
    axis = AXES[section]
    return panels.LinePlot(
        title=f"{metric} against {axis}",
        x=f"{section}/{axis}",
        y=[f"{section}/{metric}"],
        title_x=axis,
        log_x=True,
        log_y=log_y,
    )
