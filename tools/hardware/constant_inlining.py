"""Replaces the firmware's `const` names by their values, and removes what is then unused.

Each function changes the syntax trees in place. Firmware imports must have the form
`from .module import name` or `from . import module`.
"""

import ast
from collections.abc import Collection, Mapping, Set
from typing import Any

from kinswarm.tools.hardware.name_shortening import collect_identifiers


def inline_constants(modules: Mapping[str, ast.Module], preserved_names: Set[str]) -> None:
    """Inline the constants of `modules`, which are in import order.

    A constant in `preserved_names` also keeps its definition.
    """
    constants_by_module: dict[str, dict[str, int]] = {}
    for module_name, module in modules.items():
        values = _find_imported_constants(module, constants_by_module)
        for statement in list(module.body):
            match statement:
                case ast.Assign([ast.Name(name)], ast.Call(ast.Name("const"), [expression])):
                    expression = _Inliner(values).visit(expression)
                    values[name] = eval(ast.unparse(expression), {"__builtins__": {}})
                    statement.value = _create_literal(values[name])
                    if name not in preserved_names:
                        module.body.remove(statement)
        constants_by_module[module_name] = values
        _Inliner(values).visit(module)
        _remove_unused_imports(module, preserved_names)


def remove_unused_functions(modules: Collection[ast.Module], preserved_names: Set[str]) -> None:
    """Remove each module-level function that neither `modules` nor `preserved_names` names."""
    used_names = preserved_names | collect_identifiers(modules, include_definitions=False)
    for module in modules:
        module.body = [
            statement
            for statement in module.body
            if not isinstance(statement, ast.FunctionDef) or statement.name in used_names
        ]


def _find_imported_constants(
    module: ast.Module, constants_by_module: Mapping[str, Mapping[str, int]]
) -> dict[str, int]:
    """Return their values by the expression that names them, `NAME` or `module.NAME`."""
    values: dict[str, int] = {}
    for statement in module.body:
        if isinstance(statement, ast.ImportFrom) and statement.level:
            for alias in statement.names:
                bound_name = alias.asname or alias.name
                constants = constants_by_module.get(statement.module or alias.name, {})
                if not statement.module:
                    values |= {f"{bound_name}.{name}": value for name, value in constants.items()}
                elif alias.name in constants:
                    values[bound_name] = constants[alias.name]
    return values


def _remove_unused_imports(module: ast.Module, preserved_names: Set[str]) -> None:
    used_names = preserved_names | {n.id for n in ast.walk(module) if isinstance(n, ast.Name)}
    for statement in list(module.body):
        if isinstance(statement, ast.ImportFrom) and statement.level:
            statement.names = [a for a in statement.names if (a.asname or a.name) in used_names]
            if not statement.names:
                module.body.remove(statement)


def _create_literal(value: int) -> ast.expr:
    return ast.parse(str(value), mode="eval").body  # a negative value is a unary operation


class _Inliner(ast.NodeTransformer):
    def __init__(self, values: Mapping[str, int]) -> None:
        self._values = values

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.Name(name, ast.Load()) if name in self._values:
                return _create_literal(self._values[name])
            case ast.Attribute(ast.Name(owner), name) if f"{owner}.{name}" in self._values:
                return _create_literal(self._values[f"{owner}.{name}"])
        return self.generic_visit(node)
