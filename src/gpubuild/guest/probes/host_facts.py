"""Run as a script by a candidate host, which has no gpubuild. Prints one line of JSON.

`layout` describes the interpreter and is quick. `torch` imports torch and describes that.
"""

import importlib.util
import json
import os
import platform
import site
import sys
import sysconfig

ANSWER_PREFIX = "gpubuild-probe "


def layout() -> "dict[str, object]":
    spec = importlib.util.find_spec("torch")
    site_dirs = {*site.getsitepackages(), site.getusersitepackages()}
    release = sys.implementation.version
    return {
        "python": sys.executable,
        "prefix": sys.prefix,
        "version": list(sys.version_info[:3]),
        "site_dirs": [entry for entry in sys.path if entry in site_dirs],
        "import_path": [entry for entry in sys.path if os.path.isdir(entry)],
        "torch_folder": os.path.dirname(spec.origin) if spec and spec.origin else None,
        "python_headers": sysconfig.get_path("include"),
        "markers": {
            "implementation_name": sys.implementation.name,
            "implementation_version": ".".join(map(str, release[:3])),
            "platform_machine": platform.machine(),
            "platform_python_implementation": platform.python_implementation(),
            "python_full_version": platform.python_version(),
            "python_version": ".".join(platform.python_version_tuple()[:2]),
        },
    }


def torch() -> "dict[str, object]":
    module = importlib.import_module("torch")
    version = getattr(module, "version", None)
    native = getattr(module, "_C", None)
    return {
        "version": str(module.__version__),
        "git_revision": getattr(version, "git_version", None) or "",
        "cuda": str(getattr(version, "cuda", None) or "") or None,
        "hip": str(getattr(version, "hip", None) or "") or None,
        "cxx11_abi": bool(getattr(native, "_GLIBCXX_USE_CXX11_ABI", True)),
        # torch.cuda.get_arch_list() would start the driver, and is empty with no GPU.
        "archs": getattr(native, "_cuda_getArchFlags", str)() or "",
    }


if __name__ == "__main__":
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    answer = {"layout": layout, "torch": torch}[sys.argv[1]]()
    print("\n" + ANSWER_PREFIX + json.dumps(answer))
