"""Switching the hooks on, as one of the build's Pythons starts."""

import atexit
import json
import os
import sys
from pathlib import Path

from gpubuild.guest.backend import gpu_gates, setuptools_build
from gpubuild.guest.backend.observer import Observer
from gpubuild.guest.backend.protocol import BUILD_VARIABLE, Instructions, Observed
from gpubuild.guest.imports import after_import


def install() -> None:
    instructions = Instructions(**json.loads(os.environ[BUILD_VARIABLE]))
    observed = Observed()
    observer = Observer(instructions, observed)

    def report() -> None:
        observer.finish()
        try:
            observed.save(Path(instructions.reports))
        except OSError as error:
            # Python ignores an error at exit, and the build would pass with its inputs unknown.
            try:
                print(f"OSError: {error}", file=sys.stderr, flush=True)
            finally:
                os._exit(1)

    atexit.register(report)
    if instructions.pretend_gpu:
        after_import("torch", lambda torch: gpu_gates.open_gates(torch, instructions, observer))
    after_import(
        "setuptools", lambda _: setuptools_build.adapt_setuptools(instructions, observed, observer)
    )
    observer.start()
