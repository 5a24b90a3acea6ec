import ctypes
from pathlib import Path


def value():
    (library,) = Path(__file__).parent.glob("_native*.so")
    return ctypes.CDLL(str(library)).value()
