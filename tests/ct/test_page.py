"""What a reconstruction shows: its page and its lines in the terminal."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

from proxlab import reconstruct
from proxlab.apps.reconstruct import slices
from proxlab.apps.reconstruct.description import described
from proxlab.apps.reconstruct.pictures import Curve
from proxlab.cli.reconstruct import main
from proxlab.errors import InputError

DEGREES = np.arange(30) * 6.0
NAME = "<script>&{{ 7 * 7 }}.npy"


@pytest.fixture(scope="module")
def written(rods, tmp_path_factory):
    """The page and the summary of six slices with a dead column, and how often a slice was cleaned."""
    folder, calls, cleaned = tmp_path_factory.mktemp("page"), [], slices.cleaned
    stack = np.stack([rods().scan(DEGREES, seed=seed) for seed in range(6)])
    stack[:, :, 40] = 0
    np.save(folder / NAME, stack)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slices, "cleaned", lambda *arguments: calls.append(1) or cleaned(*arguments))
        summary = reconstruct(folder / NAME, folder / f"out{NAME}", angles=DEGREES, solver="fbp").summary
    return (folder / f"out{NAME}.html").read_text(), summary, len(calls)


def test_the_page_shows_what_was_corrected(written):
    found = re.findall(r'alt="([^"]*)" src="data:image/png;base64,([^"]*)"', written[0])
    pictures = {name: np.float32(Image.open(io.BytesIO(base64.b64decode(png)))) for name, png in found}
    assert {"Residual", "Along the axis"} < set(pictures) and sum("Slice" in name for name in pictures) == 4
    assert pictures["Before correction"][:, 40].max() < 20 < pictures["After correction"][:, 40].min()
    assert np.flatnonzero(pictures["Removed"].mean(0) < 128).tolist() == [40]
    assert written[0].count("<polyline") == 2 and "dead columns at 40" in written[0]


def test_the_page_needs_no_other_file_and_names_stay_text(written):
    assert not re.search(r'<script|<link|(src|href)="(?!data:)', written[0])
    assert written[0].count("&lt;script&gt;&amp;{{ 7 * 7 }}.npy") == 3  # the title, the heading and the input


def test_each_slice_is_cleaned_once(written):
    assert written[2] == 6


def test_a_long_stack_takes_no_more_lines_and_names_its_bad_slices(written):
    summary = written[1]
    good = summary["slices"][0]
    lines = described(summary | {"slices": [good] * 990 + [good | {"fits": False, "zingers": 2}] * 10})
    assert list(lines) == list(described(summary)) and NAME in lines["sinogram"]
    assert "fits BADLY in slice 990, 991, 992, 993, 994 and 5 more" in lines["fit"]
    assert "zingers: 20" in lines["corrected"] and lines["image"].startswith("1000 slices of 64×64")


def test_a_page_is_not_overwritten_unasked(rods, tmp_path):
    (page := tmp_path / "image.npy.html").write_text("mine")
    with pytest.raises(InputError, match="overwrite=true"):
        reconstruct(rods().scan(DEGREES), tmp_path / "image.npy")
    assert page.read_text() == "mine"


def test_a_curve_skips_what_is_not_finite():
    curve = Curve.through([30, 10, 20, 40], [4, 2, np.inf, None], mark=15)
    assert curve.points == [[0, 0.5], [1, 1]] and curve.mark == 0.25
    assert Curve.through([1, 2], [np.nan, 1], mark=1) is None


@pytest.mark.parametrize("word", ["cone_angle=12", "+geometry=cone", "solver=fdk"])
def test_other_programs_words_for_a_cone_beam_are_refused_by_name(tmp_path, capsys, word):
    with pytest.raises(SystemExit):
        main(["sinogram=scan.npy", f"out={tmp_path / 'image.npy'}", word])
    assert "cone beam" in capsys.readouterr().err.lower()
