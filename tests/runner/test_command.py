"""The command line that all programs share."""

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
    assert (read("runs=c,d", sweep=True), read("other=./c,d", sweep=True)) == ("c,d", "./c,d")
    assert (read("runs=[e]"), read("runs='c,d'"), read("runs=null")) == ("[e]", "c,d", None)
    assert (read("angles=[0,1.5]"), read("lam=1,2", sweep=True)) == ([0, 1.5], [1, 2])


@pytest.mark.parametrize(
    "value", ["0.1,0.8", "1,1.e3", "pgd,apgd", "range(1,4)", "[0,1.5]", "choice(1,2)", "true,false", "{a:1}"]
)
def test_a_file_of_the_same_name_changes_no_value(lab, value):
    alone = read(f"lam={value}", sweep=True)
    (lab.home / value).touch()
    assert read(f"lam={value}", sweep=True) == alone != value


def test_a_file_is_a_path_under_any_key_but_one_file_and_several_at_once_is_refused(lab):
    for name in ("a.npz,b.npz", "a.npz"):
        (lab.home / name).touch()
    assert read("runs=a.npz,b.npz", sweep=True) == read("own=a.npz,b.npz", sweep=True) == "a.npz,b.npz"
    (lab.home / "b.npz").touch()
    with pytest.raises(InputError, match="one file and several"):
        read("runs=a.npz,b.npz", sweep=True)
    assert read("runs='a.npz','b.npz'", sweep=True) == ["a.npz", "b.npz"]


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
