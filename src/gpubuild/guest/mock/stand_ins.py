"""Calls for Python that stands in for a kernel. native/stand_ins.h declares them."""

import ctypes
from typing import Any

from gpubuild.guest.mock.control import library

READ, WRITE = 1, 2


class Place(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_char_p) for name in ("kernel", "location", "program"))


def place(kernel: str, location: str = "", program: str = "") -> Place:
    return Place(*(text.encode(errors="replace") for text in (kernel, location, program)))


def reach(where: Place, addresses: Any, masks: Any, item_bytes: int, uses: int) -> bool:
    """Takes contiguous NumPy arrays of uint64 and bool, and changes them."""
    arrays = (ctypes.c_void_p(array.ctypes.data) for array in (addresses, masks))
    sizes = (ctypes.c_size_t(size) for size in (addresses.size, item_bytes))
    return bool(library().gpubuild_mock_reach(ctypes.byref(where), *arrays, *sizes, uses))


def knows_address(address: int) -> bool:
    return bool(library().gpubuild_mock_knows_address(ctypes.c_uint64(address)))


def grid_limit() -> tuple[int, ...]:
    return tuple(library().gpubuild_mock_grid_limit(axis) for axis in range(3))


def count_launch() -> None:
    library().gpubuild_mock_count_launch()


def report_trap(where: Place, what: str) -> None:
    library().gpubuild_mock_report_trap(ctypes.byref(where), what.encode())


def report_endless_loop(where: Place, what: str) -> None:
    library().gpubuild_mock_report_endless_loop(ctypes.byref(where), what.encode())


def report_bad_launch(where: Place, what: str) -> None:
    library().gpubuild_mock_report_bad_launch(ctypes.byref(where), what.encode())
