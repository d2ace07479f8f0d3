"""Hashes of code, so that what other code made never passes for current. Comments and docstrings do not count."""

import ast
import dataclasses
import dis
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from textwrap import dedent
from types import CodeType, FunctionType
from typing import Any

from savqa.files import digest

PACKAGE = Path(__file__).parent
LIBRARIES = (str(PACKAGE), *(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")))
IMPORTED = {path: path.read_bytes() for path in PACKAGE.rglob("*.py")}


def package_code(*modules: str) -> str:
    """A hash of some of savqa's modules, and of all those that they import."""
    found: dict[str, list[str]] = {}
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        stem = PACKAGE.joinpath(*name.split(".")[1:])
        path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
        if name not in found and name.startswith("savqa.") and path in IMPORTED:
            # After an edit, a running process may have either version, so both count.
            versions = [_module(text) for text in (IMPORTED[path], path.read_bytes())]
            found[name] = [code for code, _ in versions]
            waiting += versions[-1][1]
    return digest(found)


@cache
def _module(text: bytes) -> tuple[str, list[str]]:
    """Its hash, and the names that it imports."""
    tree = ast.parse(text)
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    names = [name for node in nodes for item in node.names for name in (node.module, f"{node.module}.{item.name}")]
    return digest(_bare(tree)), [name for name in names if name]


def _bare(tree: ast.AST) -> str:
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            node.body = node.body[1:]
    return ast.unparse(tree)


def own_code(part: Any) -> dict[str, str]:
    """A hash of a user's function or class, and one of each value, attribute and helper that it reaches, by name."""
    home, seen, found = part.__module__.partition(".")[0], dict[int, Any](), dict[str, list[Any]]()

    def is_own(module: str | None) -> bool:
        file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
        if (module or "").partition(".")[0] == home:
            return home not in ("savqa", "torch")
        return module not in sys.builtin_module_names and not file.startswith(LIBRARIES)

    def note(name: str, value: Any) -> None:
        described = describe(value)
        found.setdefault(name, []).append(described)

    def describe(value: Any) -> Any:
        if value is None or isinstance(value, bool | int | float | complex | str):
            return repr(value)
        if isinstance(value, bytes):
            return sha256(value).hexdigest()
        if inspect.ismodule(value) or inspect.isbuiltin(value):
            return value.__name__
        if inspect.isclass(value) or inspect.isfunction(value):
            if is_own(value.__module__) and id(value) not in seen:
                seen[id(value)] = value
                for name, reached in _members(value) if inspect.isclass(value) else _reached(value, is_own):
                    note(name, reached)
            return value.__name__
        if type(value) in (list, tuple):
            return [describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(digest(describe(item)) for item in value)
        if id(value) in seen:
            return "again"
        seen[id(value)] = value
        return describe(_state(value))

    note(part.__name__, part)
    return {name: digest(sorted(map(digest, values))) for name, values in found.items()}


def _members(kind: type) -> Iterator[tuple[str, Any]]:
    yield kind.__name__, kind.__bases__
    for name, value in vars(kind).items():
        hidden = _is_generated(name, value) if inspect.isfunction(value) else name.startswith(("__", "_abc"))
        if not hidden:
            yield f"{kind.__name__}.{name}", value
    if dataclasses.is_dataclass(kind):
        for field in dataclasses.fields(kind):
            yield f"{kind.__name__}.{field.name}", field.default_factory if callable(field.default_factory) else None


def _is_generated(name: str, function: FunctionType) -> bool:
    """Whether Python wrote this method. Such a one differs between its versions, and can hold line numbers."""
    written = getattr(inspect.unwrap(function), "__code__", function.__code__).co_qualname
    return name in ("__annotate_func__", "__replace__") or written.startswith("__create_fn__")


def _reached(function: FunctionType, is_own: Any) -> Iterator[tuple[str, Any]]:
    """A function's code, and the values of its defaults, its closure and the globals that it reads."""
    codes = [function.__code__]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    text: Any = [(code.co_code, code.co_names, [repr(x) for x in code.co_consts if x not in codes]) for code in codes]
    if function.__name__ != "<lambda>":  # Its line may hold others.
        with suppress(OSError, SyntaxError):  # Source outlasts a new Python, but a prompt keeps none.
            text = _bare(ast.parse(dedent(inspect.getsource(function.__code__))))
    yield function.__name__, [text, function.__defaults__, function.__kwdefaults__]
    read = {step.argval for code in codes for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    values = {name: function.__globals__[name] for name in sorted(read) if name in function.__globals__}
    for name, value in (values | _imported(function, codes) | dict(inspect.getclosurevars(function).nonlocals)).items():
        yield name, value
        if inspect.ismodule(value) and is_own(value.__name__):
            used = sorted({word for code in codes for word in code.co_names} & vars(value).keys())
            yield from ((f"{name}.{word}", getattr(value, word)) for word in used)


def _imported(function: FunctionType, codes: list[CodeType]) -> dict[str, Any]:
    """The modules that a function imports as it runs, but for installed libraries."""
    found = {}
    for steps in ([*dis.get_instructions(code)] for code in codes):
        for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                spec = None if level.argval else find_spec(step.argval.partition(".")[0])
                if level.argval or (spec and not str(spec.origin).startswith(LIBRARIES)):
                    with suppress(ImportError):  # The function may do without it.
                        given = function.__globals__, None, names.argval or ["__name__"], level.argval
                        module = __import__(step.argval, *given)
                        found[module.__name__] = module
                        found |= {name: getattr(module, name, None) for name in names.argval or ()}
    return found


def _state(value: Any) -> Any:
    """What makes any other object what it is."""
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, property):
        return value.fget
    if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):  # `score` runs without torch.
        return value.detach().cpu().double().numpy()
    if wrapped := getattr(value, "__wrapped__", None) or getattr(value, "func", None):
        return wrapped, getattr(value, "args", ()), getattr(value, "keywords", {})
    with suppress(TypeError, ValueError, RuntimeError):  # An open file or a lock has no state to tell.
        reduced = value.__reduce_ex__(2)
        return reduced if isinstance(reduced, str) else [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]
    return type(value)
