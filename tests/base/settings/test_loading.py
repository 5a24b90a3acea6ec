import re

import pytest

from gpubuild.base.errors import GpubuildError
from gpubuild.base.settings.loading import load_settings


def load(folder, table="", **environ):
    (folder / "pyproject.toml").write_text(f"[tool.gpubuild]\n{table}")
    return load_settings(folder, environ)


@pytest.mark.parametrize(
    ("environ", "mode"),
    [
        ({}, "auto"),
        ({"CI": "true"}, "real"),
        ({"CI": "false"}, "auto"),
        ({"SLURM_JOB_ID": "7"}, "real"),
        ({"CI": "1", "GPUBUILD_GPU": "Mock"}, "mock"),
        ({"CI": "1", "GPUBUILD_GPU": ""}, "real"),
    ],
)
def test_the_gpu_mode_is_real_where_a_gpu_is_expected(tmp_path, environ, mode):
    assert load(tmp_path, **environ).gpu == mode


@pytest.mark.parametrize("value", ["t4,a100", " t4, a100,", '["t4", "a100"]'])
def test_a_variable_wins_and_holds_a_list_either_way(tmp_path, value):
    settings = load(tmp_path, 'mock.gpus = ["b200"]', GPUBUILD_MOCK_GPUS=value)
    assert settings.mock_gpus == ("t4", "a100")


def test_commas_inside_a_requirement_do_not_split_it(tmp_path):
    settings = load(tmp_path, GPUBUILD_TEST_REQUIREMENTS="numpy>=1, <3,pkg[a,b],x")
    assert settings.test_requirements == ("numpy>=1, <3", "pkg[a,b]", "x")


def test_build_variables_keep_their_names_and_are_merged(tmp_path):
    table = "[tool.gpubuild.build.env]\nBUILD_OPS = true\nlower_case = 2\nFLAGS = 'a'"
    settings = load(tmp_path, table, GPUBUILD_BUILD_ENV='{ FLAGS = "-a,-b" }')
    assert settings.build_env == {"BUILD_OPS": "1", "lower_case": "2", "FLAGS": "-a,-b"}


def test_the_projects_file_lies_under_the_roots_and_paths_follow_their_file(tmp_path):
    (tmp_path / "sub").mkdir()
    load(tmp_path / "sub", "torch = 'torch'\ngpu = 'real'\nhost = 'env/bin/python'")
    settings = load(tmp_path, "project = 'sub'\ngpu = 'mock'\nCache_Dir = 'cache'")
    assert (settings.torch, settings.gpu) == ("torch", "mock")
    assert settings.host == tmp_path / "sub/env/bin/python"
    assert settings.cache_dir == tmp_path / "cache"


def test_a_file_from_windows_is_read(tmp_path):
    (tmp_path / "pyproject.toml").write_bytes(b"\xef\xbb\xbf[tool.gpubuild]\r\ngpu = 'mock'\r\n")
    assert load_settings(tmp_path, {}).gpu == "mock"


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("mock.gpu = 't4'", "did you mean `mock.gpus`"),
        ("gpu = 'cuda'", "real, mock or auto"),
        ("build.jobs = 0", "1 or more"),
        ("build.env = 'BUILD_OPS'", "a table of variables"),
        ("build.cuda = 'maybe'", "true or false"),
        ("mock.gpus = [['t4']]", "a list of strings"),
        ("project = 'nowhere'", "does not exist"),
        ("gpu = ", "valid TOML"),
    ],
)
def test_a_bad_setting_names_its_fix(tmp_path, table, said):
    with pytest.raises(GpubuildError, match=re.escape(said)):
        load(tmp_path, table)


def test_a_misspelt_variable_is_pointed_out(tmp_path, capsys):
    load(tmp_path, GPUBUILD_GPUS="real")
    assert "did you mean `GPUBUILD_GPU`" in capsys.readouterr().err


def test_a_build_variable_can_extend_its_inherited_value_and_no_other(tmp_path):
    table = "build.env = { PATH = '/opt:$PATH', LDFLAGS = '${LDFLAGS} -rpath,$ORIGIN' }"
    settings = load(tmp_path, table, PATH=r"/b\in", ORIGIN="no")
    assert settings.build_env == {"PATH": r"/opt:/b\in", "LDFLAGS": " -rpath,$ORIGIN"}
