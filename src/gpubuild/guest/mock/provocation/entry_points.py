"""Finds where Python calls into the project's libraries: their functions and their operators."""

import ctypes
import functools
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType
from typing import Any

from gpubuild.guest.mock import control, torch_internals
from gpubuild.guest.mock.provocation import devices, views

__tracebackhide__ = True  # For pytest.

# The types that pybind11, PyO3, nanobind and Cython give them.
_FUNCTIONS = ("builtin_function_or_method", "nb_func", "cython_function_or_method")
_METHODS = ("instancemethod", "nb_method")
# An env may lie in the worktree, and so may a checkout of torch.
_INSTALLED = re.compile(r"(^|/)(site-packages|dist-packages|lib-dynload|torch)/")

_native_classes: set[type] = set()


def wrap(project_paths: Sequence[str], worktree: str) -> None:
    project = _Project(project_paths, worktree)
    create, execute = ExtensionFileLoader.create_module, ExtensionFileLoader.exec_module
    open_library = ctypes.CDLL.__init__

    def create_module(loader: ExtensionFileLoader, spec: ModuleSpec) -> ModuleType:
        with project.loading(loader.path):
            return create(loader, spec)

    def exec_module(loader: ExtensionFileLoader, module: ModuleType) -> None:
        with project.loading(loader.path):
            execute(loader, module)
        if project.owns(loader.path):
            _wrap_module(module)

    def open_and_watch(library: ctypes.CDLL, name: Any, *args: Any, **kwargs: Any) -> None:
        with project.loading(name):
            open_library(library, name, *args, **kwargs)
        if project.owns(name):
            _wrap_foreign_functions(library._FuncPtr)

    _replace(ExtensionFileLoader, create_module=create_module, exec_module=exec_module)
    _replace(ctypes.CDLL, __init__=open_and_watch)
    for module in list(sys.modules.values()):
        loader = getattr(module, "__dict__", {}).get("__loader__")
        if isinstance(loader, ExtensionFileLoader) and project.owns(loader.path):
            _wrap_module(module)
    # `load(build_directory=...)` can put a library anywhere.
    torch_internals.before_jit_imports(lambda file: project.adopt(os.path.realpath(file)))
    # torch.compile should treat a wrapper as it does the native function: as opaque.
    torch_internals.hide_from_dynamo(__package__)


class _Project:
    def __init__(self, paths: Sequence[str], worktree: str) -> None:
        self._paths = tuple(f"{path}/" for path in paths)
        self._worktree = f"{os.path.realpath(worktree)}/"
        self._operators: set[str] = set()

    def owns(self, file: Any) -> bool:
        """What was built for it, and any other library among its sources, as from a Makefile."""
        if not isinstance(file, str | bytes | os.PathLike) or not os.path.isfile(file):
            return False
        path = os.path.realpath(os.fsdecode(file))
        if path.startswith(self._worktree) and not _INSTALLED.search(path[len(self._worktree) :]):
            self.adopt(path)
        return f"{path}/".startswith(self._paths)

    def adopt(self, path: str) -> None:
        if not f"{path}/".startswith(self._paths):
            self._paths += (f"{path}/",)
            control.add_project_library(path)

    @contextmanager
    def loading(self, file: Any) -> Iterator[None]:
        """The operators that one of its libraries declares or implements are the project's."""
        if not self.owns(file):
            yield
            return
        before = torch_internals.operator_registrations()
        yield
        new = torch_internals.operator_registrations() - before
        added = {name for name, _ in new if not name.startswith("aten::")}
        if added and not self._operators:
            for kind, attribute in torch_internals.operator_classes().items():
                self._wrap_operators(kind, attribute)
        self._operators |= {name.partition(".")[0] for name in added}

    def _wrap_operators(self, kind: Any, attribute: str) -> None:
        plain = kind.__call__

        def call(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
            name = getattr(operator, attribute).partition(".")[0]
            if name not in self._operators:
                return plain(operator, *args, **kwargs)
            return _call(name, functools.partial(plain, operator), args, kwargs)

        kind.__call__ = call


def _call(
    name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    with views.given([*args, *kwargs.values()]):
        return devices.call(name, function, args, kwargs)


def _wrap_foreign_functions(kind: Any) -> None:
    """ctypes makes a class for each library's functions."""
    plain = kind.__call__

    def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        name = getattr(function, "__name__", "a C function")
        return _call(name, functools.partial(plain, function), args, kwargs)

    kind.__call__ = call


class _Function:
    """Like a native function, and unlike a Python one, it does not bind when a class holds it."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._name, self._function = name, function
        functools.update_wrapper(self, function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _call(self._name, self._function, args, kwargs)

    def __reduce__(self) -> str | tuple[Any, ...]:
        is_global = "::" not in self._name
        return self._function.__name__ if is_global else self._function.__reduce__()

    def __repr__(self) -> str:
        return repr(self._function)


class _Method:
    """Python subclasses get the native method: pybind11 would take a wrapper for an override."""

    def __init__(self, name: str, method: Any) -> None:
        self._name, self._method = name, method

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        bound = self._method.__get__(instance, owner)
        if instance is None or type(instance) not in _native_classes:
            return bound
        return _Function(self._name, bound)


def _wrap_module(module: ModuleType) -> None:
    for name, value in list(vars(module).items()):
        if type(value).__name__ in _FUNCTIONS and not name.startswith("__"):
            setattr(module, name, _Function(name, value))
        elif isinstance(value, ModuleType) and value.__name__.startswith(f"{module.__name__}."):
            _wrap_module(value)
        elif isinstance(value, type) and value.__module__ == module.__name__:
            _wrap_methods(value)


def _wrap_methods(kind: type) -> None:
    _native_classes.add(kind)
    for name, value in list(vars(kind).items()):
        if name.startswith(("__", "_pybind11")) and name not in ("__init__", "__call__"):
            continue
        if type(value).__name__ in _METHODS:
            setattr(kind, name, _Method(f"{kind.__name__}::{name}", value))
        elif isinstance(value, staticmethod):
            function = _Function(f"{kind.__name__}::{name}", value.__func__)
            _set_if_mutable(kind, name, staticmethod(function))


def _set_if_mutable(kind: type, name: str, value: object) -> None:
    with suppress(TypeError):  # Types written in plain C or in Rust may be immutable.
        setattr(kind, name, value)


def _replace(kind: type, **methods: Callable[..., Any]) -> None:
    for name, method in methods.items():
        setattr(kind, name, method)
