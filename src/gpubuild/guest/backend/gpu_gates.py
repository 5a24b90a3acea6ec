"""Telling a setup.py that there is a GPU, so that it builds its CUDA code where there is none.

Only the project's own files are told so. torch itself would go on to call the driver.
"""

import functools
from types import ModuleType, SimpleNamespace
from typing import Any

from gpubuild.guest.backend.observer import Observer
from gpubuild.guest.backend.protocol import Instructions


def open_gates(torch: ModuleType, instructions: Instructions, observer: Observer) -> None:
    cuda = getattr(torch, "cuda", None)
    if cuda is None or instructions.pretend_gpu is None:
        return
    gpu = SimpleNamespace(**instructions.pretend_gpu)
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_capability": (gpu.major, gpu.minor),
        "get_device_name": gpu.name,
        "get_device_properties": gpu,
    }

    def answer_project(function: str, answer: object) -> None:
        original = getattr(cuda, function)

        @functools.wraps(original)
        def gate(*arguments: Any, **options: Any) -> Any:
            return answer if observer.project_is_calling() else original(*arguments, **options)

        setattr(cuda, function, gate)

    for function, answer in answers.items():
        if hasattr(cuda, function):
            answer_project(function, answer)
