import pytest

from gpubuild.base.errors import GpubuildError
from gpubuild.machine.host.installers import pip_environ, source_variables


def test_only_package_sources_are_kept_and_the_most_specific_wins():
    configuration = {
        ":env:.index-url": "file:///from/variable",
        "global.index-url": "file:///from/global",
        "global.find-links": "\n/one\n/two",
        "global.timeout": "5",
        "install.timeout": "9",
        "install.target": "/host/site-packages",
        "download.no-index": "true",
    }
    assert source_variables(configuration) == {
        "PIP_INDEX_URL": "file:///from/variable",
        "PIP_FIND_LINKS": "\n/one\n/two",
        "PIP_TIMEOUT": "9",
    }


def test_files_win_in_pips_order_and_an_empty_variable_hides_nothing(tmp_path):
    named, systems = tmp_path / "a.conf", tmp_path / "z" / "pip" / "pip.conf"
    systems.parent.mkdir(parents=True)
    systems.write_text("[global]\nindex-url = file:///public\nretries = 7\n")
    named.write_text("[global]\nindex_url = file:///private\n")
    given = {"XDG_CONFIG_DIRS": str(tmp_path / "z"), "PIP_CONFIG_FILE": str(named)}
    env = pip_environ(given | {"PIP_RETRIES": ""})
    assert (env["PIP_INDEX_URL"], env["PIP_RETRIES"]) == ("file:///private", "7")


def test_a_broken_file_is_named(tmp_path):
    (tmp_path / "pip.conf").write_text("index-url = a")
    with pytest.raises(GpubuildError, match=r"(?s)cannot read its configuration.*pip\.conf"):
        pip_environ({"PIP_CONFIG_FILE": str(tmp_path / "pip.conf")})
