"""The command line that all four programs share."""

import pytest
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st

from proxlab.cli import app
from proxlab.cli.quoting import protect
from proxlab.errors import DivergedError, InputError


def read(override, sweep=False):
    [parsed] = OverridesParser.create().parse_overrides([protect(override, ["out", "runs"], sweep)])
    return (
        [getattr(value, "text", value) for value in parsed.sweep_iterator()]
        if parsed.is_sweep_override()
        else parsed.value()
    )


@given(
    st.text(" ,[]{}()=:*?\\'\"$%#é語01e.-/", min_size=1).filter(lambda text: text[0] not in "'\""),
    st.booleans(),
)
def test_any_output_path_arrives_as_typed(path, sweep):
    assert read(f"out={path}", sweep) == path


def test_commas_separate_inputs_only_where_they_are_no_part_of_a_name(lab):
    for name in ("a b", "é", "c,d", "[e]"):
        (lab.home / name).touch()
    assert read("runs=a b,é", sweep=True) == read("runs=[a b, é]") == ["a b", "é"]
    assert [read(f"{key}=c,d", sweep=True) for key in ("runs", "other")] == ["c,d", "c,d"]
    assert (read("runs=[e]"), read("runs='c,d'"), read("runs=null")) == ("[e]", "c,d", None)
    assert (read("angles=[0,1.5]"), read("lam=1,2", sweep=True)) == ([0, 1.5], [1, 2])


@pytest.mark.parametrize(
    ("error", "code", "line"),
    [
        (InputError("two\nlines"), 2, "proxlab: error: two lines"),
        (DivergedError("NaN"), 1, "proxlab: error: NaN"),
        (PermissionError(13, "Denied", "x"), 1, "proxlab: error: [Errno 13] Denied: 'x'"),
        (KeyboardInterrupt(), 130, "proxlab: interrupted"),
    ],
)
def test_what_a_user_can_put_right_ends_in_one_line(lab, error, code, line):
    with pytest.raises(SystemExit) as stop, app.exit_on_error():
        raise error
    assert (stop.value.code, lab.capfd.readouterr().err) == (code, line + "\n")


def test_cfg_prints_the_config_and_runs_nothing(lab):
    assert yaml.safe_load(lab("lam=0.3", "--cfg", "job", "--resolve").out)["data"]["lam"] == 0.3
    for trainer, gpus in {"gpu": 1, "cpu": None}.items():
        shown = lab("hydra/launcher=slurm", f"trainer={trainer}", "--cfg", "hydra", "--resolve").out
        assert yaml.safe_load(shown)["hydra"]["launcher"]["gpus_per_node"] == gpus
    assert not lab.journal()
