"""Arithmetic on the bytes or halves of a word, as in `__vabsdiffs4`. Operands have no selectors."""

from gpubuild.mock.ptx.table import row

_OPERATIONS = {
    "vadd": "x + y",
    "vsub": "x - y",
    "vavrg": "(x + y + (x + y >= 0)) >> 1",
    "vabsdiff": "x < y ? y - x : x - y",
    "vmin": "x < y ? x : y",
    "vmax": "x > y ? x : y",
}
_TESTS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_RESULTS = {"": "kWrapped", "sat": "kSaturated", "add": "kSummed"}
_SOURCES = "A=u32|s32 B=u32|s32"


def _by_fields(pattern: str, count: int, result: str, limits: str, value: str) -> None:
    function = f"by_fields<{32 // count}, Fields::{_RESULTS[result]}, {limits}>"
    operation = "[](s32 x, s32 y) {{ return " + value + "; }}"
    row(f"{pattern} {result}", "u32 A B u32", f"{function}({{a}}, {{b}}, {{c}}, {operation})")


for count in (2, 4):
    for result in _RESULTS:
        for opcode, value in _OPERATIONS.items():
            _by_fields(f"{opcode}{count} D=u32|s32 {_SOURCES}", count, result, "{D}", value)
    for result in ("", "add"):
        for test, sign in _TESTS.items():
            _by_fields(f"vset{count} {_SOURCES} {test}", count, result, "u32", f"x {sign} y")
