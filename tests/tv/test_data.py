import numpy as np
import pytest
import torch

from proxlab import InputError
from proxlab.data.tv.arrays import Arrays
from proxlab.data.tv.simulated import Simulated

RNG = np.random.default_rng(0)
A, X = RNG.normal(size=(5, 8)), RNG.normal(size=(20, 5))


def test_the_simulation_is_the_papers():
    train, val, test = Simulated(lam=0.1).splits
    problem, clean = test.problem, test.problem.operator(test.truth)
    assert (len(train), len(val), len(test)) == (800, 200, 1000)
    np.testing.assert_allclose(problem.operator.matrix.norm(dim=0), 1)
    np.testing.assert_allclose(problem.mu, 0.1)
    np.testing.assert_allclose(20 * (clean.norm(dim=1) / (problem.x - clean).norm(dim=1)).log10(), 1)
    assert ((test.truth.diff(prepend=torch.zeros(1000, 1)) != 0).sum(1) == 2).all()


def test_the_seed_alone_decides_the_data():
    first, again, other = (Simulated(lam=0.1, n=20, seed=seed).fingerprint() for seed in (0, 0, 1))
    assert first == again != other


def test_rows_are_split_in_order_and_scaled_by_the_training_set(tmp_path):
    x = X * np.repeat([1, 100], 10)[:, None]
    np.savez(tmp_path / "a.npz", a=A, X=x)
    train, val, test = Arrays(path=tmp_path / "a.npz", lam=0.5, lam_scale="dataset", n_train=10).splits
    assert (test.problem.x.numpy() == x[10:]).all()
    assert sorted(torch.cat([train.problem.x, val.problem.x]).tolist()) == sorted(x[:10].tolist())
    np.testing.assert_allclose(test.problem.mu, 0.5 * max(s.problem.lam_max().max() for s in (train, val)))


@pytest.mark.parametrize(
    ("arrays", "options", "cause"),
    [
        ({"A": A}, {}, "no array 'x'"),
        ({"A": A, "x": X.T}, {}, "x has shape"),
        ({"A": A, "x": X, "u": X}, {}, "u has shape"),
        ({"A": A, "x": X * np.nan}, {}, "NaN"),
        ({"A": A, "x": X.astype(object)}, {}, "plain arrays"),
        ({"A": A, "x": X}, {"n_train": 20}, "n_train=20"),
        ({"A": A, "x": X}, {"lam": 0}, "lam=0"),
        ({"A": A, "x": X}, {"lam_scale": "all"}, "lam_scale"),
    ],
)
def test_bad_arrays_are_named(tmp_path, arrays, options, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        Arrays(path=tmp_path / "a.npz", **{"lam": 0.1} | options).load()


def test_a_truncated_file_is_named(tmp_path):
    np.savez(path := tmp_path / "a.npz", A=A, x=X)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match=r"not an \.npz file"):
        Arrays(path=path, lam=0.1).load()
