"""Run as a script on the host's Python, as pip-tools resolves for the Python that it runs on.

The first argument is a folder of links to gpubuild's own pip-tools and what that imports.
"""

import importlib
import os
import runpy
import sys

if __name__ == "__main__":
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [sys.argv.pop(1), *(p for p in sys.path if os.path.realpath(p) != here)]
    sys.pycache_prefix = None  # Nothing is written, and the tools' bytecode is beside them.
    os.dup2(1, 2)  # pip tells of a conflict on both, and their order matters.
    if sys.version_info < (3, 11):  # A gpubuild on a newer Python has no tomli to lend.
        sys.modules["tomli"] = importlib.import_module("pip._vendor.tomli")
    runpy.run_module("piptools", run_name="__main__")
