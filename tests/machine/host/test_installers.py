from gpubuild.machine.host.installers import pip_environ, source_variables


def test_only_package_sources_are_kept_and_the_most_specific_wins():
    listing = (
        ":env:.index-url='file:///from/variable'\n"
        "global.index-url='file:///from/global'\n"
        "global.find-links='\\n/one\\n/two'\n"
        "global.timeout='5'\n"
        "install.timeout='9'\n"
        "install.target='/host/site-packages'\n"
        "download.no-index='true'\n"
    )
    assert source_variables(listing) == {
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
