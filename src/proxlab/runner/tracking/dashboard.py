"""A wandb workspace for proxlab's runs."""

from wandb_workspaces import workspaces
from wandb_workspaces.reports import v2 as panels

from proxlab.runner.tracking.payload import AXES, GROUPING, IMAGES

ON_LOG_AXIS = ("gap", "step_size")


def workspace(entity: str, project: str) -> workspaces.Workspace:
    sections: dict[str, list] = {
        "TV regression": _curves("gap", "error"),
        "Imaging": _curves("psnr", "ssim", "mcc", "step_size"),
        "Pictures": [panels.MediaBrowser(title="truth | estimate", media_keys=[IMAGES])],
        "Training": [
            _training("loss", "loss", "step"),
            _training("loss", "loss", "seconds"),
            _training("log10 of the validation gap", "val_log10_gap", "seconds"),
            _training("validation psnr", "val/psnr", "seconds"),
        ],
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="proxlab",
        sections=[workspaces.Section(name=name, panels=own, is_open=True) for name, own in sections.items()],
        runset_settings=workspaces.RunsetSettings(groupby=[workspaces.Config(key) for key in GROUPING]),
    )


def _curves(*metrics: str) -> list[panels.LinePlot]:
    return [
        panels.LinePlot(
            title=f"{metric} against {AXES[section]}",
            x=f"{section}/{AXES[section]}",
            y=[f"{section}/{metric}"],
            title_x=AXES[section],
            log_x=True,
            log_y=metric in ON_LOG_AXIS,
        )
        for metric in metrics
        for section in ("by_depth", "by_seconds")
    ]


def _training(title: str, metric: str, axis: str) -> panels.LinePlot:
    return panels.LinePlot(
        title=f"{title} against {axis}", x=f"train/{axis}", y=[f"train/{metric}"], title_x=axis
    )
