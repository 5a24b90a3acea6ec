"""These fail when pyproject_hooks changes what gpubuild relies on."""

import pytest
from pyproject_hooks import BuildBackendHookCaller

from gpubuild.building.backends import pyproject_hooks_internals


def hooks_of(folder, code):
    (folder / "own_backend.py").write_text(code)
    return BuildBackendHookCaller(str(folder), "own_backend", ["."])


@pytest.mark.parametrize(("hook", "has_it"), [("build_editable", True), ("build_wheel", False)])
def test_a_backend_can_be_asked_for_its_editable_hook(tmp_path, hook, has_it):
    hooks = hooks_of(tmp_path, f"def {hook}(): ...")
    assert pyproject_hooks_internals.has_build_editable(hooks) is has_it


def test_a_backend_that_exits_early_is_told_from_another_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError) as no_answer:
        hooks_of(tmp_path, "raise SystemExit").get_requires_for_build_wheel()
    with pytest.raises(FileNotFoundError) as other:
        (tmp_path / "build.log").read_text()
    assert pyproject_hooks_internals.is_missing_answer(no_answer.value)
    assert not pyproject_hooks_internals.is_missing_answer(other.value)
