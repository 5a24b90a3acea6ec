from gpubuild.host.installers import source_variables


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
