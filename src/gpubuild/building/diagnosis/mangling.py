"""C++ symbols' names."""

import ctypes
import re
from functools import cache
from typing import Any

_RUNTIMES = ("libstdc++.so.6", "libc++abi.so.1")
_LONG_STRING = "std::basic_string<char,std::char_traits<char>,std::allocator<char>>"
_NEW_ABI = re.compile(r"__cxx11::|\[abi:cxx11]")
_OPERATOR = re.compile(r"\boperator(\(\)|[^\w\s(]+| [^(]+)")


def demangled(symbol: str) -> str:
    """`symbol` itself if it is C's, or if this machine has no C++ runtime."""
    if not symbol.startswith("_Z") or (runtime := _runtime()) is None:
        return symbol
    text = runtime["__cxa_demangle"]
    text.restype = ctypes.c_void_p
    address = text(symbol.encode(), None, None, None)
    if not address:
        return symbol
    name = ctypes.string_at(address).decode(errors="replace")
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return name


@cache
def _runtime() -> Any:
    for name in _RUNTIMES:
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    return None


def qualified_name(signature: str) -> str:
    """`at::Tensor::item` from `long at::Tensor::item<long>() const`."""
    text = _OPERATOR.sub("operator", _NEW_ABI.sub("", signature))
    removed = 1
    while removed:
        text, removed = re.subn(r"<[^<>]*>", "", text)
    return text.partition("(")[0].strip().rpartition(" ")[2]


def might_name(symbol: str, qualified: str) -> bool:
    """A test on the mangled symbol, to spare demangling all of a large library's."""
    parts = (part.lstrip("~") for part in qualified.split("::") if part not in ("std", "operator"))
    return symbol == qualified or all(f"{len(part)}{part}" in symbol for part in parts)


def has_new_abi(signature: str) -> bool:
    return bool(_NEW_ABI.search(signature))


def differ_only_in_abi(one: str, other: str) -> bool:
    def neutral(signature: str) -> str:
        return _NEW_ABI.sub("", signature).replace(" ", "").replace(_LONG_STRING, "std::string")

    return has_new_abi(one) != has_new_abi(other) and neutral(one) == neutral(other)
