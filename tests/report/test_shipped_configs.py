"""The report knows every solver and data set in conf/, and every score."""

from itertools import combinations

import pytest
from hydra.utils import get_object
from made_runs import CURVE, result, runs_of

from proxlab import presets
from proxlab.problems.tv2d import ImageRegression
from proxlab.report.colours import COLOURS, distance
from proxlab.report.figures import bold, images
from proxlab.report.names import NAMES
from proxlab.report.scores import SCORES
from proxlab.result_file import HIGHER_IS_BETTER

SOLVERS, DATA = (
    {name: get_object(presets.read(f"{group}/{name}")["_target_"]) for name in presets.names(group)}
    for group in ("solver", "data")
)


def test_every_solver_has_a_colour_and_a_name_of_its_own():
    assert NAMES.keys() == COLOURS.keys() == SOLVERS.keys()
    assert len(set(NAMES.values())) == len(SOLVERS)


@pytest.mark.parametrize("problem", sorted({data.poses for data in DATA.values()}, key=str))
def test_solvers_of_one_problem_differ_in_colour(problem):
    rivals = [name for name, solver in SOLVERS.items() if issubclass(problem, solver.serves)]
    assert len(rivals) > 1
    assert not [pair for pair in combinations(rivals, 2) if distance(*map(COLOURS.get, pair)) < 0.3]


def test_every_score_is_ranked_and_has_a_label():
    assert SCORES.keys() == HIGHER_IS_BETTER.keys() - {"objective"}  # which the gap stands for


def test_the_figures_that_go_by_name_know_all_their_data_sets():
    assert set(bold.DATA) == {name for name, data in DATA.items() if ".fmri." in data.__module__}
    assert set(images.DATA) == {name for name, data in DATA.items() if data.poses is ImageRegression}


def test_a_solver_beside_a_shipped_model_keeps_its_bare_name():
    runs = runs_of((result("tv"), CURVE), (result("ffpn_htc", model="htc"), CURVE))
    assert [run.label for run in runs] == ["tv", "ffpn_htc, model=htc"]
