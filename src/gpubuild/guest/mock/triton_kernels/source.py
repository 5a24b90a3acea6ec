"""Makes a Python function of a `triton.jit` one, giving its syntax the compiler's meaning.

Left to Python, `a and b` would be `b` for any block, and a loop's index would never overflow.
"""

import ast
import builtins
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

from gpubuild.guest.mock.triton_kernels import libdevice
from gpubuild.guest.mock.triton_kernels.builder import USERS_CODE
from gpubuild.guest.mock.triton_kernels.triton_internals import semantic, tl

_RULES = "__gpubuild_rules__"
_PLAIN_STATIC_RANGE = tl.static_range


def as_python(function: Any) -> Callable[..., Any]:
    """For one launch: it sees the globals as they are now."""
    if "_gpubuild_code" not in vars(function) or function._gpubuild_code[0] != function.src:
        function._gpubuild_code = function.src, _compile(function)
    visible = function.get_capture_scope()
    used = (*function.fn.__code__.co_names, *function.fn.__code__.co_freevars)
    scope = {**_BUILTINS, **visible, _RULES: _Rules}
    scope |= {name: libdevice.swapped(visible[name]) for name in used if name in visible}
    if not function.__module__.startswith("triton."):
        scope[USERS_CODE] = True
    defined: dict[str, Any] = {}
    exec(function._gpubuild_code[1], scope, defined)
    (python,) = defined.values()
    python.__defaults__ = function.fn.__defaults__
    return python  # type: ignore[no-any-return]


def _compile(function: Any) -> Any:
    tree = ast.fix_missing_locations(_Rewriter().visit(function.parse()))
    decorators = next(
        index for index, line in enumerate(function.raw_src) if line.lstrip().startswith("def ")
    )
    ast.increment_lineno(tree, function.starting_line_number + decorators - 1)
    return compile(tree, function.fn.__code__.co_filename, "exec", dont_inherit=True)


def _rule(name: str, at: ast.AST, *args: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(_RULES, ast.Load()), name, ast.Load())
    return ast.copy_location(ast.Call(function, list(args), []), at)


def _deferred(value: ast.expr) -> ast.expr:
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), value)


class _Rewriter(ast.NodeTransformer):
    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns, node.args.defaults = None, []
        for argument in node.args.args:
            argument.annotation = None
        return self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        node.value = _rule("assigned", node.value, node.value)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        self.generic_visit(node)
        if node.value and not ast.unparse(node.annotation).endswith("constexpr"):
            node.value = _rule("assigned", node.value, node.value)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        stops_at = ast.Constant(isinstance(node.op, ast.Or))
        return _rule("logical", node, stops_at, *map(_deferred, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _rule("negated", node, node.operand) if isinstance(node.op, ast.Not) else node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ops[0], ast.Is | ast.IsNot):
            node.left = _rule("plain", node, node.left)
            node.comparators = [_rule("plain", node, node.comparators[0])]
        return _rule("plain", node, node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        # A global constexpr on the left would wrap a result that is a tensor.
        self.generic_visit(node)
        return _rule("plain", node, node)

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        self.generic_visit(node)
        call = _rule("asserted", node, node.test, node.msg or ast.Constant(""))
        return ast.copy_location(ast.Expr(call), node)

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        if isinstance(call := node.iter, ast.Call):
            loop = _rule("loop", call, call.func, *call.args)
            assert isinstance(loop, ast.Call)
            node.iter, loop.keywords = loop, call.keywords
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        self.generic_visit(node)
        node.test = _rule("goes_on", node.test, node.test)
        return node


class _Rules:
    @staticmethod
    def plain(value: Any) -> Any:
        return value.value if isinstance(value, tl.constexpr) else value

    @staticmethod
    def assigned(value: Any) -> Any:
        value = _Rules.plain(value)
        if type(value) in (tuple, list):
            return type(value)(map(_Rules.assigned, value))
        return semantic.to_tensor(value) if isinstance(value, int | float) else value

    @staticmethod
    def logical(stops_at: bool, *operands: Callable[[], Any]) -> Any:
        tensors = []
        for operand in operands:
            if isinstance(value := _Rules.plain(operand()), tl.tensor):
                tensors.append(value)
            elif bool(value) == stops_at:
                return value
        combine = semantic.logical_or if stops_at else semantic.logical_and
        return reduce(combine, tensors) if tensors else value

    @staticmethod
    def negated(value: Any) -> Any:
        value = _Rules.plain(value)
        return semantic.not_(value) if isinstance(value, tl.tensor) else not value

    @staticmethod
    def asserted(condition: Any, message: Any) -> None:
        tl.device_assert(condition, message)

    @staticmethod
    def loop(
        kind: Any, arg1: Any, arg2: Any = None, step: Any = None, *_: Any, **__: Any
    ) -> Iterator[Any]:
        start, end = (0, arg1) if arg2 is None else (arg1, arg2)
        bounds = [_Rules.plain(bound) for bound in (start, end, 1 if step is None else step)]
        if kind in (static_range, _PLAIN_STATIC_RANGE):
            yield from range(*bounds)
            return
        types = (semantic.to_tensor(bound).dtype for bound in bounds)
        dtype = reduce(semantic.integer_promote_impl, types)
        for index in range(*bounds):
            yield semantic.scalar_constant(index, dtype)

    @staticmethod
    def goes_on(condition: Any) -> Any:
        semantic.builder.check_time()
        return condition


def static_range() -> None:
    """Takes the place of `tl.static_range`, which the interpreter makes the same as `tl.range`."""


def _extreme(name: str, *values: Any, **options: Any) -> Any:
    values = tuple(map(_Rules.plain, values))
    if not any(isinstance(value, tl.tensor) for value in values):
        return getattr(builtins, name)(*values)
    return reduce(partial(getattr(tl.core, f"{name}imum"), **options), values)


_BUILTINS = {"min": partial(_extreme, "min"), "max": partial(_extreme, "max")}
