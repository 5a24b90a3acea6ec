import pytest

from gpubuild.mock.ptx.errors import Malformed
from gpubuild.mock.ptx.parser import parse
from gpubuild.mock.ptx.slicer import slice_kernel

MODULE = b"""\
.version 9.0
.func  (.param .b32 result) helper
(
    .param .b32 x
)
;
.global .align 1 .b8 $str[2] = {97};
.global .align 1 .b8 $str$1[2] = {98};
.global .attribute(.managed) .align 8 .u64 names[1] = {generic($str)};
.extern .shared .align 16 .b8 dynamic[];
.visible .entry add_more()
{
    .loc 1 1 1
    mov.u64 %rd1, $str$1;
}
.visible .entry add(
    .param .u64 out
)
.maxntid 128, 1, 1
{
    .loc 2 7 1
    // A brace in a comment: }
    {neg.f16 %rs1, %rs2;
}
    call.uni (retval0), helper, (param0);
    ret;
}
.func  (.param .b32 result) helper(.param .b32 x)
{
    .loc 3 1 1, function_name $L__info_string0, inlined_at 4 2 2
    ld.global.u64 %rd1, [names];
}
    .file 1 "other.cu"
    .file 2 "add.cu"
    .file 3 "inner.cuh"
    .file 4 "outer.cuh"
    .section .debug_str { .b8 95,90 }
"""


def test_takes_what_the_kernel_reaches_and_nothing_else():
    module = parse(slice_kernel(MODULE, "add"))
    assert module.functions.keys() == {"add", "helper"}
    assert module.functions["helper"].body is not None
    assert module.functions["add"].body.statements[-1].opcode == "ret"
    assert module.variables.keys() == {"names", "$str"}
    assert module.files == {2: "add.cu", 3: "inner.cuh", 4: "outer.cuh"}


def test_other_kernels_do_not_affect_the_slice():
    edited = MODULE.replace(b"mov.u64 %rd1, $str$1;", b"trap;")
    assert slice_kernel(edited, "add") == slice_kernel(MODULE, "add")


@pytest.mark.parametrize("name", ["ad", "add_", ""])
def test_only_a_whole_name_matches(name):
    assert slice_kernel(MODULE, name) is None


@pytest.mark.parametrize("end", [b".maxntid", b"call.uni"])
def test_module_that_is_cut_short(end):
    with pytest.raises(Malformed, match="ends in the middle"):
        slice_kernel(MODULE[: MODULE.index(end)], "add")
