"""Adds to a kernel's slice the functions that it may call without naming them."""

import re

from gpubuild.mock.ptx.slicer import slice_kernel

_FUNCTION = re.compile(rb"\.func\s*(?:\([^()]*\)\s*)?([\w$]+)")
_TAKEN_ADDRESSES = re.compile(rb"mov\.[ub]64\s+%\w+,\s*([A-Za-z_$][\w$]*);|= *([^;=]*);")
_ROOT = "$reachable"


def slice_with_call_targets(module: bytes, kernel: str) -> str | None:
    """A pointer may come from another kernel, so any function whose address is taken counts."""
    ptx = slice_kernel(module, kernel)
    if ptx is None or ".callprototype" not in ptx:
        return ptx
    mentions = b" ".join(b"".join(groups) for groups in _TAKEN_ADDRESSES.findall(module))
    targets = set(_FUNCTION.findall(module)) & set(re.findall(rb"[\w$]+", mentions))
    names = b", ".join([kernel.encode(errors="surrogateescape"), *sorted(targets)])
    return slice_kernel(b"%b\n.global .u64 %b[] = {%b};" % (module, _ROOT.encode(), names), _ROOT)
