"""These fail when pip moves or changes its parser."""

import pytest

from gpubuild.machine.requirements.pip_internals import BadLine, Line, joined, parsed


def test_pip_joins_lines_and_names_each_option():
    text = ["# Why.", "a==1 \\", "  --hash sha256:11 -Cb=c  # Why.", "-rd -ce -f g --pre", "-e h"]
    places = [("--requirement", "d"), ("--constraint", "e"), ("--find-links", "g")]
    assert list(parsed(joined(text))) == [
        Line(2, "a==1", [("--hash", "sha256:11"), ("--config-settings", "b=c")]),
        Line(4, "", [*places, ("--pre", "")]),
        Line(5, "", [("--editable", "h")]),
    ]


@pytest.mark.parametrize("option", ["--target", "--prefix", "--root", "--python"])
def test_pip_takes_no_option_that_redirects_an_install(option, capsys):
    with pytest.raises(BadLine, match=option):
        list(parsed([(1, f"{option} /host")]))
    assert not capsys.readouterr().err
