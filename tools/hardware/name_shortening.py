"""Shortens the identifiers that the firmware defines.

Globals, attributes and methods are renamed by spelling: one name has one short name in the whole
bundle, so no type inference is needed. Those short names start with an upper-case letter. Locals
and parameters are renamed in each function, and start with a lower-case letter.
"""

import ast
import builtins
import io
import keyword
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from itertools import count, product
from string import ascii_letters, ascii_lowercase, ascii_uppercase

_BUILTIN_NAMES = frozenset(dir(builtins))
_BUILTIN_TYPES = (int, str, bytes, bytearray, list, dict, set, array, OSError, io.FileIO)
_BUILTIN_ATTRIBUTES = frozenset(name for cls in _BUILTIN_TYPES for name in dir(cls))
_REFLECTION_NAMES = frozenset(
    ("getattr", "setattr", "hasattr", "delattr", "dir", "eval", "exec", "globals", "__dict__")
)
# By node type, the fields that hold an identifier.
_IDENTIFIER_FIELDS: dict[type[ast.AST], tuple[str, ...]] = {
    ast.Name: ("id",),
    ast.arg: ("arg",),
    ast.keyword: ("arg",),
    ast.Attribute: ("attr",),
    ast.alias: ("name", "asname"),
    ast.ExceptHandler: ("name",),
    ast.FunctionDef: ("name",),
    ast.ClassDef: ("name",),
}
_VARIABLE_NODES = (ast.Name, ast.arg, ast.ExceptHandler)

# One occurrence of an identifier: the node, its field, and the identifier.
type _Occurrence = tuple[ast.AST, str, str]


def collect_identifiers(trees: Iterable[ast.AST], include_definitions: bool = True) -> set[str]:
    """Return the identifiers in `trees`, with those of `def` and `class` if requested."""
    return {
        name
        for tree in trees
        for node, _, name in _find_occurrences(tree)
        if include_definitions or not isinstance(node, ast.FunctionDef | ast.ClassDef)
    }


def find_user_names(user_module: ast.Module, modules: Collection[ast.Module]) -> set[str]:
    """Return the names that `user_module` may use. With reflection, that is all of `modules`'."""
    names = collect_identifiers([user_module]) | _collect_strings([user_module])
    return names | collect_identifiers(modules) if names & _REFLECTION_NAMES else names


def shorten_names(modules: Collection[ast.Module], preserved_names: Set[str]) -> dict[str, str]:
    """Rename in place, and return the original of each short global or attribute name.

    Besides `preserved_names`, these stay: builtins, keyword arguments, names that occur as
    strings, and names that may belong to a board's API.
    """
    nodes = [node for module in modules for node in ast.walk(module)]
    keyword_names = {node.arg for node in nodes if isinstance(node, ast.keyword) and node.arg}
    fixed_parameters = keyword_names | set(preserved_names)
    fixed_names = fixed_parameters | _BUILTIN_NAMES | _BUILTIN_ATTRIBUTES
    fixed_names |= _collect_strings(modules)
    fixed_names |= {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    occurrences: list[_Occurrence] = []
    for module in modules:
        fixed_names |= _find_external_names(module)
        local_nodes = _shorten_locals(module, fixed_parameters)
        occurrences += (
            occurrence
            for occurrence in _find_occurrences(module)
            if occurrence[0] not in local_nodes
        )
    defined_names = {name for node, _, name in occurrences if _is_definition(node)} - fixed_names
    renamed = [
        (node, field, name)
        for node, field, name in occurrences
        if name in defined_names and not name.startswith("__")
    ]
    return _rename(renamed, ascii_uppercase, fixed_names | collect_identifiers(modules))


def _find_occurrences(tree: ast.AST) -> Iterator[_Occurrence]:
    for node in ast.walk(tree):
        for field in _IDENTIFIER_FIELDS.get(type(node), ()):
            if name := getattr(node, field):
                yield node, field, name


def _collect_strings(trees: Iterable[ast.AST]) -> set[str]:
    constants = (n.value for tree in trees for n in ast.walk(tree) if isinstance(n, ast.Constant))
    return {value for value in constants if isinstance(value, str)}


def _is_definition(node: ast.AST) -> bool:
    if isinstance(node, ast.Name | ast.Attribute):
        return isinstance(node.ctx, ast.Store)
    return isinstance(node, ast.FunctionDef | ast.ClassDef | ast.arg | ast.ExceptHandler)


def _find_external_names(module: ast.Module) -> set[str]:
    """Return the modules that `module` imports by name, and the names of a board's API in it.

    If it imports a board's module, any object but `self` may be the board's.
    """
    names: set[str] = set()
    external_names: set[str] = set()
    for node in ast.walk(module):
        match node:
            case ast.Import() | ast.ImportFrom(level=0):
                external_names |= collect_identifiers([node])
            case ast.ImportFrom(module=None):
                names |= collect_identifiers([node])
    if external_names - {"array"}:
        names |= {
            node.attr
            for node in ast.walk(module)
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) != "self"
        }
    return names | external_names


def _shorten_locals(module: ast.Module, fixed_parameters: Set[str]) -> set[ast.AST]:
    """Rename the locals and parameters of each function, and return their nodes.

    A local that has the name of a global is left to be renamed with it, so that nested scopes need
    no analysis.
    """
    functions = [
        node
        for statement in module.body
        for node in (statement.body if isinstance(statement, ast.ClassDef) else [statement])
        if isinstance(node, ast.FunctionDef)
    ]
    global_names = set(_BUILTIN_NAMES)
    for statement in module.body:
        is_named = isinstance(statement, ast.FunctionDef | ast.ClassDef)
        global_names |= {vars(statement)["name"]} if is_named else collect_identifiers([statement])
    local_nodes: set[ast.AST] = set()
    for function in functions:
        variables = [
            occurrence
            for occurrence in _find_occurrences(function)
            if isinstance(occurrence[0], _VARIABLE_NODES)
        ]
        parameters = {name for node, _, name in variables if isinstance(node, ast.arg)}
        local_names = {name for node, _, name in variables if _is_definition(node)} - global_names
        local_names -= (parameters & fixed_parameters) - {"self"}
        renamed = [occurrence for occurrence in variables if occurrence[2] in local_names]
        _rename(renamed, ascii_lowercase, {name for _, _, name in variables} - local_names)
        local_nodes.update(node for node, _, _ in renamed)
    return local_nodes


def _rename(
    occurrences: Collection[_Occurrence], initials: str, taken_names: Set[str]
) -> dict[str, str]:
    """Give the most frequent names the shortest ones. Return the original of each short name."""
    counts = Counter(name for _, _, name in occurrences)
    names = sorted(counts, key=lambda name: (-counts[name], name))
    free_names = (name for name in _generate_names(initials) if name not in taken_names)
    short_names: Mapping[str, str] = dict(zip(names, free_names, strict=False))
    for node, field, name in occurrences:
        setattr(node, field, short_names[name])
    return {short_name: name for name, short_name in short_names.items()}


def _generate_names(initials: str) -> Iterator[str]:
    for suffix_length in count():
        names = map("".join, product(initials, *[ascii_letters] * suffix_length))
        yield from (name for name in names if not keyword.iskeyword(name))
