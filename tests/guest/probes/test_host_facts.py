"""The probe has defaults for torch's private names, so a move of one would otherwise be silent."""

import subprocess


def test_torch_still_tells_its_archs_and_its_abi(cuda_host):
    assert "sm_90" in cuda_host.torch.archs
    ask = "import torch; print(torch._C._GLIBCXX_USE_CXX11_ABI)"
    told = subprocess.check_output([cuda_host.python, "-c", ask], text=True)
    assert told.strip() == str(cuda_host.torch.cxx11_abi)
