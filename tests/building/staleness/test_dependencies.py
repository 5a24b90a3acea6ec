import ninja
import pytest

from gpubuild.base.errors import GpubuildError
from gpubuild.building.staleness.dependencies import _read_by_ninja


def test_a_ninja_that_cannot_list_the_inputs_is_not_taken_to_have_none(tmp_path):
    source, file = tmp_path / "a.in", tmp_path / "cmake/build.ninja"
    source.touch()
    file.parent.mkdir()
    file.write_text("rule copy\n  command = cp $in $out\nbuild a.out: copy ../a.in\n")
    assert _read_by_ninja(tmp_path, "cmake", (), {"PATH": ninja.BIN_DIR}) == {str(source)}
    file.write_text("include gone.ninja\n")
    with pytest.raises(GpubuildError, match=r"gone\.ninja"):
        _read_by_ninja(tmp_path, "cmake", (), {"PATH": ninja.BIN_DIR})
