"""With --use_fast_math, flushing subnormals is much of what there is to compile and to run."""

from gpubuild.mock.ptx.ir.operations import FLOAT_ARITHMETIC
from gpubuild.mock.ptx.ir.routine import Routine
from gpubuild.mock.ptx.symbols import Register


def spare_flushes(routine: Routine) -> None:
    """Find the registers that only get floats which are flushed already, or were halves."""
    flushed, others = set[Register](), set[Register]()
    for operation in routine.operations:
        name, modifiers = operation.name, operation.modifiers
        flushes = name in FLOAT_ARITHMETIC and {"ftz", "f32"} <= set(modifiers)
        widens = name == "cvt" and modifiers[-2:] == ["f32", "f16"]
        (flushed if flushes or widens else others).update(operation.writes)
    routine.never_subnormal = flushed - others
