import pytest


@pytest.mark.parametrize(
    ("module", "culprit"),
    [("test_b", "importing test_b.py"), ("conftest", "a plugin or a conftest.py")],
)
def test_what_initialised_cuda_before_a_fork_is_named(project, module, culprit):
    project.write(
        test_a="""
        def test_forks():
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess. To use CUDA...")
        def test_other(): assert False
        """,
        test_c="",
        **{module: "torch.allocate()"},
    )
    project.run(gpus="real")
    forks, other = (failure.text for failure in project.junit.iter("failure"))
    assert f"before any test, by {culprit}," in forks
    assert "before any test" not in other
