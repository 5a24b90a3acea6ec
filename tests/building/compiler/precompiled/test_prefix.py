import pytest

from gpubuild.building.compiler.precompiled import prefix


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("/* a\n b */\n\n// c\n#include <a.h> // d\r\n # include<b/c>\nint x;", ["a.h", "b/c"]),
        ("#define A\n#include <a>\n", []),
        ('#include <a>\n#include "b"\n#include <c>\n', ["a"]),
        ("#include <a>\n#if 0\n#include <b>\n#endif\n", ["a"]),
        ("// continued \\\n#include <a>\n", []),
        ("/*\n#include <a>\n*/\n#include <b>\n", ["b"]),
        ("/* a */ int x; /* b */\n#include <a>\n", []),
        ("/* a *\\\n/ int x; /* b */\n#include <a>\n", []),
        ("#include HEADER\n", []),
    ],
)
def test_leading_includes(source, names):
    expected = "".join(f"#include <{name}>\n" for name in names)
    assert prefix.leading_includes(source) == expected


@pytest.mark.parametrize(
    ("second", "harmless"),
    [
        (b'# 1 "a.h" 1\n/* a\nlicence */\n// more\n', True),
        (b"#undef A\n#define A 2\n#undef B\n", True),
        (b"#define A 1\n", False),
        (b"#undef A\n", False),
        (b"#define B\n", False),
        (b"int x;\n", False),
        (b"#pragma pack(1)\n", False),
    ],
)
def test_second_inclusion(second, harmless):
    first = b"\n#define A 1\n#undef A\n#define A 2\n#define AB 3\n"
    assert prefix.changes_nothing(first, second) == harmless


@pytest.mark.parametrize(
    ("pragmas", "harmless"),
    [
        (["pack(push, 1)", "pack(2)", "pack(pop)"], True),
        (["GCC push_options", 'GCC target("avx")', "GCC pop_options"], True),
        (["GCC visibility push(default)", "GCC visibility pop"], True),
        (["GCC diagnostic push", 'GCC diagnostic ignored "-Wall"', "omp parallel for"], True),
        (["pack(1)"], False),
        (["GCC visibility push(hidden)"], False),
        (['GCC optimize("O0")'], False),
        (['GCC diagnostic error "-Wall"'], False),
        (["weak symbol"], False),
    ],
)
def test_pragmas(pragmas, harmless):
    text = "".join(f"\n#pragma {pragma}" for pragma in pragmas)
    assert prefix.leaves_no_pragma_in_force(text) == harmless
