"""Guess from syntax alone what each Python expression is for, so that mutations seldom crash."""

import ast
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

_MAX_DEPTH = 60
_REPORTING = {"print", "debug", "info", "warning", "warn", "error", "write", "sleep", "exit"}
_COUNTING = {"range", "arange", "randint", "randrange", "integers", "sample", "seed", "default_rng", "round"}
_SHAPING = {"zeros", "ones", "empty", "eye", "reshape", "rand", "randn", "enumerate", "pop", "permutation"}
_SHAPING_KEYWORDS = {"axis", "dim", "shape", "size", "dtype", "keepdims", "ndmin", "k", "num", "repeat"}
_REAL_FUNCTIONS = {"sqrt", "exp", "log", "log1p", "sin", "cos", "tan", "tanh", "hypot", "abs", "fabs", "float"}
_REAL_RESULTS = _REAL_FUNCTIONS | {"random", "uniform", "gauss", "normal", "norm", "dist", "mean", "std"}
_NUMERIC_USES = ast.Name | ast.Constant | ast.BinOp | ast.UnaryOp | ast.Compare | ast.Return
_ARITHMETIC = ast.Add | ast.Sub | ast.Mult | ast.Div | ast.Pow


class Role(Enum):
    QUANTITY = auto()
    """A number, or an array of them, where a fraction would do."""
    COUNT = auto()
    """Must stay whole."""
    INDEX = auto()
    """An index, a shape or a key: nearly any change breaks it."""
    UNKNOWN = auto()


class Place(NamedTuple):
    node: ast.expr | ast.AugAssign
    parent: ast.AST
    role: Role
    weight: float
    statement: int
    """The line on which its statement starts."""
    names: tuple[str, ...]
    """Variables that hold quantities and are sure to be bound here."""


def is_number(node: ast.AST) -> bool:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        node = node.operand
    return isinstance(node, ast.Constant) and type(node.value) in (int, float)


def places(tree: ast.Module) -> list[Place]:
    """Every expression that can bear on the program's result, in a fixed order."""
    found: list[Place] = []
    _Walk(_Names(tree), found).block(tree.body, (), 1.0)
    return found


def _called(node: ast.Call) -> str:
    return getattr(node.func, "id", None) or getattr(node.func, "attr", "")


def _whole_parts(node: ast.AST) -> Iterator[tuple[ast.AST, Role]]:
    """The children of `node` that have to be whole numbers."""
    match node:
        case ast.Subscript(_, index):
            yield index, Role.INDEX
        case ast.Call(_, arguments, keywords):
            name = _called(node)
            if name in _COUNTING or name in _SHAPING:
                yield from ((each, Role.COUNT if name in _COUNTING else Role.INDEX) for each in arguments)
            yield from ((each, Role.COUNT) for each in arguments[2:] if name == "linspace")
            yield from ((each, Role.INDEX) for each in keywords if each.arg in _SHAPING_KEYWORDS)
        case ast.BinOp(ast.List() | ast.Tuple(), ast.Mult(), count):
            yield count, Role.INDEX
        case ast.BinOp(left, op, right) if not isinstance(op, _ARITHMETIC | ast.MatMult):
            yield from ((left, Role.COUNT), (right, Role.COUNT))
        case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn() | ast.Is() | ast.IsNot()], [right]):
            yield from ((left, Role.INDEX), (right, Role.INDEX))
        case ast.Dict(keys):
            yield from ((key, Role.INDEX) for key in keys if key)


def _terms(node: ast.AST) -> Iterator[ast.AST]:
    """The leaves of a piece of arithmetic."""
    stack = [node]
    while stack:
        match each := stack.pop():
            case ast.BinOp(left, _, right):
                stack += [left, right]
            case ast.UnaryOp(_, only) | ast.keyword(_, only):
                stack.append(only)
            case ast.Tuple() | ast.Slice():
                stack += ast.iter_child_nodes(each)
            case _:
                yield each


def _variables(node: ast.AST) -> list[str]:
    return [term.id for term in _terms(node) if isinstance(term, ast.Name)]


class _Names:
    """What the program does with each name. Scopes are ignored: a name mostly means one thing."""

    def __init__(self, tree: ast.Module) -> None:
        self.whole: dict[str, Role] = {}
        self.real: set[str] = set()
        self.loaded: set[str] = set()
        self.sequences: set[str] = set()
        assignments: list[tuple[str, ast.expr]] = []
        parameters: set[str] = set()
        handled: set[str] = set()  # as an object or a container, or handed to other code
        for node in ast.walk(tree):
            if not isinstance(node, _NUMERIC_USES):
                handled.update(each.id for each in ast.iter_child_nodes(node) if isinstance(each, ast.Name))
            match node:
                case ast.arg(name, annotation):
                    if annotation is None or getattr(annotation, "id", "") in ("float", "int"):
                        parameters.add(name)
                case ast.Name(name, ast.Load()) | ast.Attribute(_, name):
                    self.loaded.add(name)
                    continue
                case ast.Constant() | ast.Load():
                    continue
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    assignments.append((name, value))
                    if isinstance(value, ast.List | ast.ListComp | ast.Set | ast.SetComp | ast.Tuple):
                        self.sequences.add(name)
                case ast.AugAssign(ast.Name(name), _, value):
                    assignments.append((name, value))
                case ast.BinOp(left, ast.Sub() | ast.Mult() | ast.Div() | ast.Pow(), right):
                    self.real.update(each.id for each in (left, right) if isinstance(each, ast.Name))
            for part, role in _whole_parts(node):
                for name in _variables(part):
                    if self.whole.get(name) is not Role.INDEX:
                        self.whole[name] = role
        for name, value in reversed(assignments):
            if name in self.whole:
                for source in _variables(value):
                    self.whole.setdefault(source, self.whole[name])
        self.real |= parameters - handled - {"self", "cls"}
        self.real -= self.sequences
        self.real.update(name for name, value in assignments if self.is_real(value))

    def is_real(self, node: ast.AST) -> bool:
        """Whether the expression is surely a quantity."""
        match node:
            case ast.Constant(float()) | ast.UnaryOp(ast.USub()):
                return True
            case ast.Name(name):
                return name in self.real and name not in self.whole
            case ast.Call():
                return _called(node) in _REAL_RESULTS
            case ast.BinOp(_, op) if isinstance(op, _ARITHMETIC):
                terms = list(_terms(node))
                return not any(map(self._is_collection, terms)) and (
                    not isinstance(op, ast.Add) or any(is_number(each) or self.is_real(each) for each in terms)
                )
        return False

    def _is_collection(self, node: ast.AST) -> bool:
        match node:
            case ast.Constant(str() | bytes()) | ast.JoinedStr() | ast.List() | ast.Set() | ast.ListComp():
                return True
            case ast.Call():
                return _called(node) in ("set", "list", "tuple", "str", "Path", "sorted")
        return isinstance(node, ast.Name) and node.id in self.sequences


class _Walk(NamedTuple):
    names: _Names
    found: list[Place]

    def block(self, body: list[ast.stmt], bound: tuple[str, ...], weight: float) -> None:
        pending = body[::-1]
        while pending:
            statement = pending.pop()
            self.statement(statement, bound, weight)
            otherwise = getattr(statement, "orelse", [])
            if len(otherwise) == 1 and isinstance(otherwise[0], ast.If):  # elif chains can be very long
                pending += otherwise
            else:
                self.block(otherwise, bound, weight)
            if isinstance(statement, ast.Assign):
                bound = self._with(bound, [name for each in statement.targets for name in _variables(each)])

    def _with(self, bound: tuple[str, ...], names: list[str]) -> tuple[str, ...]:
        real = [name for name in names if name in self.names.real and name not in self.names.whole]
        return tuple(dict.fromkeys((*bound, *real)))[-12:]

    def statement(self, node: ast.stmt, bound: tuple[str, ...], weight: float) -> None:
        match node:
            case ast.Assert() | ast.Raise() | ast.Delete() | ast.If(ast.Compare(ast.Name("__name__"))):
                return
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                returns = any(isinstance(each, ast.Return) and each.value for each in ast.walk(node))
                if not returns and node.name not in self.names.loaded and not node.name.startswith("__"):
                    weight *= 0.02  # nothing calls it and it gives nothing back, like a plotting helper
                arguments = [*node.args.posonlyargs, *node.args.args]
                defaults = [
                    *zip(reversed(arguments), reversed(node.args.defaults), strict=False),
                    *zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True),
                ]
                for argument, default in defaults:
                    if default:
                        role = self.names.whole.get(argument.arg, Role.UNKNOWN)
                        self.expression(Place(default, node, role, weight, node.lineno, ()))
                self.block(node.body, self._with((), [argument.arg for argument in arguments]), weight)
                return
        role = Role.UNKNOWN
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
            targets = _variables(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            role = next((self.names.whole[name] for name in targets if name in self.names.whole), role)
        if isinstance(node, ast.AugAssign) and role is Role.UNKNOWN and self.names.is_real(node.value):
            self.found.append(Place(node, node, Role.QUANTITY, weight, node.lineno, bound))
        if isinstance(node, ast.While):
            role = Role.COUNT  # a changed condition tends to loop for ever
        for name in ("value", "test", "iter"):
            if value := getattr(node, name, None):
                self.expression(Place(value, node, role, weight, node.lineno, bound))
        inner = self._with(bound, _variables(node.target)) if isinstance(node, ast.For) else bound
        self.block(getattr(node, "body", []), inner, weight)
        for case in getattr(node, "cases", []):
            self.block(case.body, bound, weight)

    def expression(self, place: Place, depth: int = 0) -> None:
        node, role = place.node, place.role
        if isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Call) and _called(node) in _REPORTING):
            return
        if depth > _MAX_DEPTH or isinstance(getattr(node, "ctx", None), ast.Store):
            return
        if role is Role.UNKNOWN and self.names.is_real(node) and not is_number(node):
            role = Role.QUANTITY
        self.found.append(place._replace(role=role))
        if is_number(node):
            return
        whole = {id(part): its_role for part, its_role in _whole_parts(node)}
        passes_on = isinstance(node, ast.BinOp | ast.UnaryOp) or (
            isinstance(node, ast.Call) and _called(node) in _REAL_FUNCTIONS
        )
        inherited = role if passes_on or role is not Role.QUANTITY else Role.UNKNOWN
        for child in ast.iter_child_nodes(node):
            child_role = whole.get(id(child), inherited)
            if isinstance(child, ast.keyword | ast.comprehension):
                parts = [child.value] if isinstance(child, ast.keyword) else [child.iter, *child.ifs]
            else:
                parts = [child] if isinstance(child, ast.expr) else []
            for part in parts:
                owner = isinstance(node, ast.Subscript | ast.Attribute) or part is getattr(node, "func", None)
                if owner and isinstance(part, ast.Name):
                    continue
                part_role = Role.UNKNOWN if owner and child_role is Role.QUANTITY else child_role
                self.expression(place._replace(node=part, parent=node, role=part_role), depth + 1)
