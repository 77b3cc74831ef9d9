"""What `close_epoch` assumes of Lightning. Run this before raising the bound on Lightning's version."""

import pytest
import torch
from pytorch_lightning import LightningModule, Trainer

from proxlab.data.tv.simulated import Simulated
from proxlab.runner.job import checkpoints
from proxlab.runner.job.clock import Clock
from proxlab.solvers import saved
from proxlab.solvers.tv.exact import Exact

pytestmark = pytest.mark.filterwarnings("ignore")
WHOLE = [(epoch, epoch, index) for epoch in range(3) for index in range(2)]


class Batches:
    def __init__(self, module):
        self.module = module

    def __len__(self):
        return 2

    def __iter__(self):
        return iter([(self.module.current_epoch, index) for index in range(2)])


class Recorder(LightningModule):
    """Notes each step's epoch, the epoch that its batch was drawn for, and the batch's index."""

    def __init__(self):
        super().__init__()
        self.weight, self.steps = torch.nn.Parameter(torch.ones(())), []

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

    def train_dataloader(self):
        return Batches(self)

    def training_step(self, batch):
        self.steps.append((self.current_epoch, *batch))
        return self.weight**2


def fit(path, resume, **limits):
    description = saved.describe(Exact(depth=1), Simulated(lam=0.1, n=4).splits.test.problem)
    trainer = Trainer(
        accelerator="cpu",
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        callbacks=[checkpoints.Resumable(path, description, Clock())],
        plugins=[checkpoints.AtomicIO()],
        **limits,
    )
    trainer.fit(module := Recorder(), ckpt_path=path if resume else None)
    return module.steps


@pytest.mark.parametrize("limits", [{"max_epochs": 3}, {"max_epochs": 3, "max_steps": 6}])
def test_a_resumed_fit_takes_the_remaining_steps_only_with_the_correction(limits, tmp_path, monkeypatch):
    path = tmp_path / "last.ckpt"
    assert fit(path, resume=False, max_epochs=2) == WHOLE[:4]  # it saves after its first epoch
    after_one_epoch = path.read_bytes()
    assert fit(path, resume=True, **limits) == WHOLE[2:]
    path.write_bytes(after_one_epoch)
    monkeypatch.setattr(checkpoints, "close_epoch", lambda loop: None)
    assert fit(path, resume=True, **limits) != WHOLE[2:], "Lightning no longer needs close_epoch"
