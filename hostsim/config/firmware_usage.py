"""Static analysis of which built-in methods and attributes a user's firmware can depend on.

It parses the source and never executes it. If the analysis is inconclusive, it reports a
dependency.
"""

import ast
from functools import lru_cache

_REFLECTION_NAMES = {"getattr", "vars", "eval", "exec", "__dict__", "__getattribute__"}


def may_read_attribute(source: str, attribute: str) -> bool:
    """Return whether `source` can read `attribute`, which is an argument of `Robot.__init__`."""
    module = _parse_source(source)
    if module is None:
        return True
    constructors = (
        method for cls in _find_subclasses(module) for method in _find_methods(cls, "__init__")
    )
    return attribute in _collect_names(module) or any(map(_uses_arguments, constructors))


def may_call_builtin_method(source: str, method_name: str) -> bool:
    """Return False only if `source` overrides `method_name` and never delegates to a base class."""
    module = _parse_source(source)
    if module is None or not (subclasses := _find_subclasses(module)):
        return True
    return not all(_find_methods(cls, method_name) for cls in subclasses) or any(
        isinstance(node, ast.Attribute) and node.attr == method_name for node in ast.walk(module)
    )


@lru_cache(maxsize=32)
def _parse_source(source: str) -> ast.Module | None:
    """Return None if `source` is invalid or uses reflection."""
    try:
        module = ast.parse(source)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None
    return None if _collect_names(module) & _REFLECTION_NAMES else module


def _collect_names(module: ast.Module) -> set[str]:
    return {
        node.id if isinstance(node, ast.Name) else node.attr
        for node in ast.walk(module)
        if isinstance(node, ast.Name | ast.Attribute)
    }


def _find_subclasses(module: ast.Module) -> list[ast.ClassDef]:
    return [node for node in ast.walk(module) if isinstance(node, ast.ClassDef) and node.bases]


def _find_methods(cls: ast.ClassDef, name: str) -> list[ast.FunctionDef]:
    return [node for node in cls.body if isinstance(node, ast.FunctionDef) and node.name == name]


def _uses_arguments(constructor: ast.FunctionDef) -> bool:
    """Return whether `constructor` does more with its arguments than forward `*arguments`."""
    parameters = constructor.args
    if parameters.vararg is None or len(parameters.posonlyargs + parameters.args) > 1:
        return True
    forwarded = {
        argument.value
        for call in ast.walk(constructor)
        if isinstance(call, ast.Call) and getattr(call.func, "attr", None) == "__init__"
        for argument in call.args
        if isinstance(argument, ast.Starred)
    }
    return any(
        isinstance(node, ast.Name) and node.id == parameters.vararg.arg and node not in forwarded
        for node in ast.walk(constructor)
    )
