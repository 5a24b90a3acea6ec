"""Stand-in toolkits and compilers, for versions that cannot be installed."""

NVCC = """#!/bin/sh
case "$1" in
--version) echo "Cuda compilation tools, release {version}, V{version}.7";;
--dryrun) echo '#$ _HERE_={root}/bin' >&2;;
--list-gpu-arch) printf 'compute_%s\\n' {archs};;
*) echo "$@" >> '{root}/compiled'; exit 1;;
esac
"""
LIBRARY_HEADERS = ("cusparse.h", "cublas_v2.h", "cublasLt.h", "cusolverDn.h")


def script(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    file.chmod(0o755)


def fake_toolkit(root, version, target=".", archs="75 90"):
    script(root / "bin/nvcc", NVCC.format(version=version, root=root, archs=archs))
    for name in ("cuda_runtime.h", *LIBRARY_HEADERS):
        script(root / target / "include" / name, "")
    script(root / target / "lib/libcudart.so", "")
    return root


def fake_gcc(folder, major, suffix=""):
    for name in ("gcc", "g++", "c++"):
        banner = f"{name}{suffix} (GCC) {major}.2.1 20250101 (Red Hat 8.5.0-2)"
        script(folder / f"{name}{suffix}", f"#!/bin/sh\necho '{banner}'\n")
