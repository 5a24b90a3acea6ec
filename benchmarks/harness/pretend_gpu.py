"""Runs in a baseline's env, and tells a setup.py that there is a GPU, as gpubuild does."""

import os
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


def pretend(torch: ModuleType) -> None:
    arch = re.search(r"(\d+)\.(\d)", os.environ["TORCH_CUDA_ARCH_LIST"])
    answers: dict[str, object] = {"is_available": True, "device_count": 1}
    if arch:
        answers["get_device_capability"] = (int(arch[1]), int(arch[2]))
    for name, answer in answers.items():
        setattr(torch.cuda, name, _for_the_project(getattr(torch.cuda, name), answer))


def _for_the_project(original: Callable[..., Any], answer: object) -> Callable[..., Any]:
    def gate(*arguments: Any, **options: Any) -> Any:
        caller = os.path.abspath(sys._getframe(1).f_globals.get("__file__", "/"))
        return answer if caller.startswith(os.getcwd() + "/") else original(*arguments, **options)

    return gate
