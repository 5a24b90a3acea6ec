"""Run as a script by an image's Python. Makes an empty env, and describes that Python in it."""

import json
import os
import platform
import sys
import venv

FACTS_FILE = "python.json"


def describe(folder: str) -> None:
    facts = {
        "version": platform.python_version(),
        "machine": platform.machine(),
        "libc": platform.libc_ver(),
        "abi_flags": sys.abiflags,
    }
    venv.create(folder, symlinks=True)
    with open(os.path.join(folder, FACTS_FILE), "w") as file:
        json.dump(facts, file)


if __name__ == "__main__":
    describe(sys.argv[1])
