import pytest

from gpubuild.base.errors import GpubuildError
from gpubuild.mock.profiles import profiles_named


def test_each_name_gives_one_gpu_in_order():
    profiles = profiles_named(["b200", "T4", "t4", "a100", "l40s", "h100"])
    assert [p.capability for p in profiles] == [(10, 0), (7, 5), (7, 5), (8, 0), (8, 9), (9, 0)]


@pytest.mark.parametrize(
    ("names", "complaint"),
    [([], "at least one"), (["h100", "h900"], "'h900'"), (["t4"] * 17, "too many")],
)
def test_bad_names_are_refused_with_the_setting_to_change(names, complaint):
    with pytest.raises(GpubuildError, match=complaint) as raised:
        profiles_named(names)
    assert "mock.gpus" in raised.value.fix
