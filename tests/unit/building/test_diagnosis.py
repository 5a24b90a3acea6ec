from pathlib import Path

import pytest

from gpubuild.building.compiler.depfiles import parse_depfile
from gpubuild.building.diagnosis import build_failure, first_error
from gpubuild.process import Finished

BEFORE = "[1/2] c++ -Werror -c error.cpp\na.h:1:2: warning: error prone\nFAILED: a.o\n"
AFTER = "\nninja: build stopped.\nTraceback (most recent call last):\nRuntimeError: Error compiling"


@pytest.mark.parametrize(
    "error",
    [
        "/my repo/a.cpp:3:5: error: 'x' was not declared\n    3 |   x;\n      |   ^",
        "a.cpp:1:10: fatal error: b.h: No such file or directory",
        '/my repo/a.cu(7): error: identifier "x" is undefined\n    x;\n    ^',
        "nvcc fatal   : Unsupported gpu architecture 'compute_70'",
        "ptxas error   : Entry function 'k' uses too much shared data",
        "error[E0425]: cannot find value `x` in this scope\n --> src/lib.rs:2:5",
        "/usr/bin/ld: cannot find -lcudart: No such file or directory",
    ],
)
def test_the_first_compiler_error_is_picked_from_the_noise(error):
    assert first_error(BEFORE + error + AFTER) == error


def test_with_no_compiler_error_the_last_python_error_is_the_cause():
    assert first_error("KeyError: 1\n\nDuring handling\n\nValueError: last\n") == "ValueError: last"


def test_a_killed_compiler_suggests_fewer_jobs():
    output = BEFORE + "c++: fatal error: Killed signal terminated program cc1plus" + AFTER
    assert "GPUBUILD_BUILD_JOBS=4" in build_failure("it", Finished(1, output), Path("log"), 8).fix


def test_depfiles_with_spaces_and_continued_lines():
    text = "a.o: my\\ dir/a.c \\\n b$$.h\nb$$.h:\nc.o: c\\#.h\n"
    assert list(parse_depfile(text)) == ["my dir/a.c", "b$.h", "c#.h"]
