"""These fail when torch moves what the checks read, which would silence those checks."""

from gpubuild.building.checks.torch_internals import archs_known_to, standard_needed_by


def test_the_archs_that_torch_knows(cuda_host):
    assert {"8.0", "9.0a"} <= set(archs_known_to(cuda_host.torch.folder))


def test_the_standard_that_torch_needs(cuda_host):
    assert standard_needed_by(cuda_host.torch.folder) >= 17
