import os

import pytest

from gpubuild.errors import GpubuildError
from gpubuild.host import toolkit as toolkits
from gpubuild.host import toolkit_wheels
from gpubuild.host.model import Host, Torch

NVCC = """#!/bin/sh
case "$1" in
--version) echo "Cuda compilation tools, release {version}, V{version}.7";;
--dryrun) echo '#$ _HERE_={root}/bin' >&2;;
*) echo compute_75; echo compute_90;;
esac
"""


def script(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    file.chmod(0o755)


def fake_toolkit(root, version, headers="include"):
    script(root / "bin/nvcc", NVCC.format(version=version, root=root))
    script(root / headers / "cuda_runtime.h", "")
    return root


@pytest.fixture
def find(tmp_path, monkeypatch):
    monkeypatch.setattr(toolkits, "_SYSTEM_TOOLKITS", ())

    def find(cuda, *on_path, **environ):
        torch = Torch("2.9.0", tmp_path / "site/torch", "", cuda, None, True, "")
        host = Host(tmp_path / "python", "3.11.0", tmp_path / "host", (), {}, torch)
        environ["PATH"] = os.pathsep.join(str(root / "bin") for root in on_path)
        return toolkits.find_toolkit(host, tmp_path / "cache", environ)

    return find


def test_the_toolkit_that_matches_torch_beats_the_first_on_path(find, tmp_path):
    roots = [fake_toolkit(tmp_path / version, version) for version in ("11.8", "12.4", "12.1")]
    toolkit = find("12.1", *roots)
    assert (toolkit.root, toolkit.version, toolkit.architectures) == (roots[2], "12.1.7", (75, 90))


def test_another_minor_version_is_used_with_a_warning(find, tmp_path, capsys):
    assert find("12.1", fake_toolkit(tmp_path / "cuda", "12.4")).version == "12.4.7"
    assert "built for 12.1" in capsys.readouterr().err


def test_a_wrapper_script_leads_to_the_true_root(find, tmp_path):
    root = fake_toolkit(tmp_path / "real", "13.0")
    script(tmp_path / "wrapper/bin/nvcc", f'#!/bin/sh\nexec {root}/bin/nvcc "$@"\n')
    assert find("13.0", tmp_path / "wrapper").root == root


def test_cuda_home_is_never_replaced(find, tmp_path):
    right, wrong = (
        fake_toolkit(tmp_path / "right", "13.0"),
        fake_toolkit(tmp_path / "wrong", "12.4"),
    )
    with pytest.raises(GpubuildError, match=r"nvcc is CUDA 12\.4\.7, but .* built for CUDA 13\.0"):
        find("13.0", right, CUDA_HOME=str(wrong))
    with pytest.raises(GpubuildError, match="holds no working bin/nvcc"):
        find("13.0", right, CUDA_HOME=str(tmp_path))


def test_with_no_match_the_wheels_are_used(find, tmp_path, monkeypatch):
    from_wheels = fake_toolkit(tmp_path / "wheels", "13.0")
    monkeypatch.setattr(toolkit_wheels, "toolkit_from_wheels", lambda *_: from_wheels)
    assert find("13.0", fake_toolkit(tmp_path / "old", "12.4")).root == from_wheels


def test_cuda_12_has_no_nvcc_wheel(find):
    with pytest.raises(GpubuildError, match=r"install a CUDA 12\.8 toolkit"):
        find("12.8")


def test_condas_layout_and_the_hosts_wheels_complete_a_toolkit(find, tmp_path):
    headers = f"targets/{toolkits._target_name()}/include"
    root = fake_toolkit(tmp_path / "conda", "13.0", headers)
    wheel = tmp_path / "site/nvidia/cu13"
    script(wheel / "include/cusparse.h", "")
    script(wheel / "lib/libcublas.so.13", "")
    toolkit = find("13.0", root)
    assert toolkit.include_dirs == (root / headers, wheel / "include")
    assert (toolkit.library_dirs[-1] / "libcublas.so").resolve() == wheel / "lib/libcublas.so.13"
