import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from proxlab import InputError, load
from proxlab.data.tv.simulated import Simulated
from proxlab.runner.job.trained import SECONDS, seconds_trained
from proxlab.solvers import checkpoint, saved
from proxlab.solvers.tv.pgd import LPGDTaut

PROBLEM = Simulated(lam=0.1, n=10).splits.test.problem


def network():
    solver = LPGDTaut(depth=2)
    solver.setup(PROBLEM)
    return solver


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    """A file, its bytes and the network in it."""
    solver, path = network(), tmp_path_factory.mktemp("checkpoint") / "model.ckpt"
    for weight in solver.parameters():
        weight.data.normal_(std=0.1, generator=torch.Generator().manual_seed(0))
    torch.save(saved.checkpoint_of(solver, PROBLEM) | {SECONDS: 3.0}, path)
    return path, path.read_bytes(), solver


def is_refused_everywhere(path):
    for read in (load, lambda path: saved.restore(network(), path, PROBLEM)):
        with pytest.raises(InputError, match=r"model\.ckpt is damaged"):
            read(path)
    return seconds_trained(path) is None


def changed(content, at, bits):
    return content[:at] + bytes([content[at] ^ bits]) + content[at + 1 :]


@settings(max_examples=100)
@given(data=st.data())
def test_a_changed_byte_is_refused_or_changes_nothing(intact, data):
    path, content, solver = intact
    at = data.draw(st.sampled_from(range(len(content))))
    path.write_bytes(changed(content, at, data.draw(st.integers(1, 255))))
    try:
        model = load(path)
    except InputError:
        assert is_refused_everywhere(path)
    else:
        assert torch.equal(model.solver(PROBLEM), solver(PROBLEM))


def test_each_kind_of_damage_is_refused(intact):
    path, content, solver = intact
    weight = content.index(solver.layers[0].wx.detach().numpy().tobytes())
    attributes = content.rindex(b"model/data/0") - 8  # in the zip's directory, just before the name
    wrong_weight = changed(content, weight, 1)
    for damaged in (b"", content[:-1], wrong_weight, wrong_weight[:-22], changed(content, attributes, 0x10)):
        path.write_bytes(damaged)
        assert is_refused_everywhere(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": checkpoint.FORMAT + 1}, "needs a newer proxlab"),
        ({"format": 0}, "damaged"),
        ({"format": "2"}, "damaged"),
        ({"problem": {}}, "damaged"),
        ({"solver": {"class": "proxlab.solvers.tv.pgd.LPGDTaut", "options": {"speed": 2}}}, "speed"),
        ({"finished": False}, "unfinished"),
    ],
)
def test_a_description_that_cannot_be_followed_is_refused(change, cause, tmp_path):
    content = saved.checkpoint_of(network(), PROBLEM)
    content[checkpoint.KEY] |= change
    torch.save(content, tmp_path / "model.ckpt")
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "model.ckpt")


def test_state_dicts_without_checksums_still_load(intact, tmp_path):
    weights = intact[2].state_dict()
    torch.save(weights, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    with torch.utils.serialization.config.patch({"save.compute_crc32": False}):
        torch.save(weights, tmp_path / "quick.pt")
    for name in ("old.pt", "quick.pt"):
        torch.testing.assert_close(checkpoint.read(tmp_path / name), weights)
