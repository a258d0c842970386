"""Digests of the module variables and class attributes that a user's code can reach.

A function reaches the globals that it names, its closure and its defaults, and through them other
functions, classes and modules. Library code is identified by name and is not traversed. A digest
depends on values only, so it can be compared between processes.
"""

import copyreg
import dis
import gc
import hashlib
import site
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec, resolve_name
from pathlib import Path, PurePath
from types import CodeType, FunctionType, LazyImportType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

LIBRARY_DIRECTORIES = (
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
)

_SCALAR_TYPES = (type(None), bool, int, float, complex)
_FUNCTION_ATTRIBUTES = ("__code__", "__defaults__", "__kwdefaults__")
_REFLECTION_NAMES = {"getattr", "vars", "__dict__"}
_IMMUTABLE_TYPE_FLAG = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE


class Variable(NamedTuple):
    module_name: str
    path: str  # within the module, such as TARGET or Config.target
    value: Any
    digest: str
    is_importable: bool  # whether another process finds it by `module_name` and `path`


class ReachableState(NamedTuple):
    digest: str  # of the root object and of all `variables`
    variables: dict[str, Variable]  # by "module_name.path"
    functions: list[FunctionType]


def capture_state(root: object) -> ReachableState:
    """Digest `root` and every user-defined variable that it reaches.

    The module that defines `root` is traversed even if it is installed as a library.
    """
    traversal = _Traversal(getattr(root, "__module__", ""), root)
    root_digest = traversal.digest_value(root, {})
    variables = traversal.collect_variables()
    digests = sorted((name, variable.digest) for name, variable in variables.items())
    return ReachableState(_hash_repr([root_digest, digests]), variables, list(traversal.functions))


def digest_variable(module_name: str, path: str, root_module_name: str) -> str:
    """Import `module_name`, and return the `Variable.digest` of `path` in this process."""
    module = import_module(module_name)
    return _Traversal(root_module_name).digest_value(resolve_path(module, path), vars(module))


def find_changed_variable(before: ReachableState, after: ReachableState) -> Variable | None:
    """Return a variable that differs, preferring data to a class or function that contains it."""
    old_digests = {name: variable.digest for name, variable in before.variables.items()}
    changed = [new for name, new in after.variables.items() if old_digests.get(name) != new.digest]
    return min(changed, key=lambda variable: callable(variable.value), default=None)


def resolve_path(owner: Any, path: str) -> Any:
    """Return the attribute at the dotted `path`, without binding a class's descriptors."""
    for name in filter(None, path.split(".")):
        owner = vars(owner)[name] if isinstance(owner, type) else getattr(owner, name)
    return owner


def is_user_module(namespace: Mapping[str, Any]) -> bool:
    """Whether `namespace` belongs to none of kinswarm, Python and the installed libraries."""
    name, file = namespace.get("__name__") or "", namespace.get("__file__")
    if name.partition(".")[0] == "kinswarm":
        return False
    if name == "__main__" or "__source__" in namespace:
        return True
    location = file or next(iter(namespace.get("__path__", ())), None)
    return not is_library_path(location) if location else name not in sys.stdlib_module_names


@cache
def is_library_path(path: str | Path) -> bool:
    # A cluster's environment modules add further site-packages directories through PYTHONPATH.
    is_in_site_packages = "site-packages" in Path(path).parts
    return is_in_site_packages or any(map(Path(path).is_relative_to, LIBRARY_DIRECTORIES))


class _Traversal:
    def __init__(self, root_module_name: str, root: object = None) -> None:
        self.functions: dict[FunctionType, None] = {}
        self._root_module_name, self._root = root_module_name, root
        self._modules: dict[ModuleType, None] = {}
        self._used_names: set[str] = set()  # each global and attribute name in `functions`
        self._pending: deque[tuple[str, str, Any, Mapping[str, Any], bool]] = deque()
        self._queued: set[tuple[int, str]] = set()
        self._memo: dict[int, tuple[object, str]] = {}  # holding the object keeps its id unique
        self._directory = ""

    def collect_variables(self) -> dict[str, Variable]:
        variables: dict[str, Variable] = {}
        while self._pending or self._queue_module_attributes():
            module_name, path, value, namespace, is_importable = self._pending.popleft()
            name = f"{module_name}.{path}"
            while name in variables:  # a class or module that was defined twice
                name += "'"
            digest = self.digest_value(value, namespace)
            variables[name] = Variable(module_name, path, value, digest, is_importable)
        return variables

    def digest_value(self, value: object, namespace: Mapping[str, Any]) -> str:
        """Digest `value`, which the module with the globals `namespace` holds."""
        file = Path(namespace.get("__file__") or "")
        self._memo, self._directory = {}, str(file.parent) if file.is_absolute() else ""
        try:
            return _hash_repr(self._encode(value))
        except RecursionError:
            return type(value).__qualname__

    def _queue_module_attributes(self) -> bool:
        for module in list(self._modules):
            names = vars(module).keys()
            is_reflective = bool(self._used_names & _REFLECTION_NAMES)
            for name in sorted(names if is_reflective else names & self._used_names):
                self._queue_global(vars(module), name)
        return bool(self._pending)

    def _queue_global(self, namespace: dict[str, Any], name: str) -> None:
        if name in namespace and not _is_dunder(name) and self._mark_queued(namespace, name):
            if isinstance(namespace[name], LazyImportType):
                with suppress(Exception):  # the user's code raises it again, with its line
                    namespace[name] = namespace[name].resolve()
            entry = namespace.get("__name__", ""), name, namespace[name]
            self._pending.append((*entry, namespace, _is_imported(namespace)))

    def _mark_queued(self, owner: object, name: str) -> bool:
        is_new = (id(owner), name) not in self._queued
        self._queued.add((id(owner), name))
        return is_new

    def _is_traversed(self, namespace: Mapping[str, Any]) -> bool:
        name = namespace.get("__name__") or ""
        is_builtin = name.partition(".")[0] in ("kinswarm", *sys.stdlib_module_names)
        return (name == self._root_module_name and not is_builtin) or is_user_module(namespace)

    def _encode(self, value: Any) -> str:
        if type(value) in _SCALAR_TYPES:
            return hex(value) if type(value) is int else repr(value)
        if type(value) is str or isinstance(value, PurePath):
            # A path derived from `__file__` is the same wherever the project is.
            return repr(str(value).removeprefix(self._directory))
        if type(value) in (bytes, bytearray):
            return hashlib.sha256(value).hexdigest()
        if id(value) not in self._memo:
            self._memo[id(value)] = value, "cycle"
            self._memo[id(value)] = value, _hash_repr(self._encode_object(value))
        return self._memo[id(value)][1]

    def _encode_object(self, value: Any) -> object:
        if type(value) in (list, tuple):
            return [type(value).__name__, *map(self._encode, value)]
        if type(value) in (dict, MappingProxyType):
            return [(self._encode(key), self._encode(item)) for key, item in value.items()]
        if isinstance(value, set | frozenset):
            return sorted(map(self._encode, value))
        if isinstance(value, ModuleType):
            if self._is_traversed(vars(value)):
                self._modules[value] = None
            return value.__name__
        if module_name := find_generator_module(value):
            return module_name
        if isinstance(value, CodeType):
            parts = value.co_code, value.co_consts, value.co_names, value.co_varnames
            return self._encode(parts)
        if isinstance(value, FunctionType):
            return self._encode_function(value)
        if isinstance(value, type):
            return self._encode_class(value)
        if isinstance(value, property):
            return self._encode((value.fget, value.fset))
        if isinstance(value, staticmethod | classmethod):
            return self._encode(value.__func__)
        return self._encode((type(value), _reduce_object(value)))

    def _encode_function(self, function: FunctionType) -> object:
        namespace, closure = function.__globals__, []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # an empty cell
                closure.append(cell.cell_contents)
        if not self._is_traversed(namespace):  # it may be a library's wrapper of a user's function
            registry = vars(function).get("registry")  # of functools.singledispatch
            if isinstance(registry, MappingProxyType):
                closure += registry.values()
            wrapped = [item for item in closure if isinstance(item, FunctionType)]
            return function.__qualname__, self._encode(wrapped)
        if function not in self.functions:
            self.functions[function] = None
            self._queue_references(function.__code__, namespace)
        attributes = {name: getattr(function, name) for name in _FUNCTION_ATTRIBUTES}
        attributes |= vars(function)
        return self._encode_definition(function, attributes, namespace), self._encode(closure)

    def _encode_class(self, cls: type) -> object:
        module = sys.modules.get(cls.__module__)
        namespace = vars(module) if module else {"__name__": cls.__module__}
        is_traversed = cls is self._root or self._is_traversed(namespace)
        if cls.__flags__ & _IMMUTABLE_TYPE_FLAG or not is_traversed:
            return cls.__module__, cls.__qualname__
        attributes = {
            name: value
            for name, value in vars(cls).items()
            if name not in ("__annotate_func__", "_abc_impl")
            if not _is_dunder(name) or isinstance(value, FunctionType)
        }
        return self._encode_definition(cls, attributes, namespace), self._encode(cls.__bases__)

    def _encode_definition(
        self, owner: type | FunctionType, attributes: dict[str, Any], namespace: Mapping[str, Any]
    ) -> object:
        """The `attributes` of an importable `owner` are variables, and so not in its own digest."""
        module_name, is_importable = namespace.get("__name__", ""), False
        if _is_imported(namespace):
            with suppress(AttributeError, KeyError):
                is_importable = resolve_path(sys.modules[module_name], owner.__qualname__) is owner
        if (is_importable or isinstance(owner, type)) and self._mark_queued(owner, ""):
            self._pending += (
                (module_name, f"{owner.__qualname__}.{name}", value, namespace, is_importable)
                for name, value in attributes.items()
            )
        contents = sorted(attributes) if is_importable else self._encode(attributes)
        return module_name, owner.__qualname__, contents

    def _queue_references(self, function_code: CodeType, namespace: dict[str, Any]) -> None:
        package_name = namespace.get("__package__")
        for code in _iterate_code_objects(function_code):
            self._used_names.update(code.co_names)
            for name in list(namespace) if "globals" in code.co_names else code.co_names:
                self._queue_global(namespace, name)
            for module_name in _find_imports(code):
                with suppress(Exception):  # the user's code raises it again, with its line
                    self._import_user_module(resolve_name(module_name, package_name))

    def _import_user_module(self, module_name: str) -> None:
        package_name = module_name.partition(".")[0]
        spec = find_spec(package_name)
        location = spec and next(iter(spec.submodule_search_locations or ()), spec.origin)
        if is_user_module({"__name__": package_name, "__file__": location}) and (
            package_name not in sys.stdlib_module_names
        ):
            self._modules[import_module(package_name)] = None
            self._modules[import_module(module_name)] = None


def find_generator_module(value: object) -> str | None:
    """Return the library whose global random generator `value` is, since that is library state."""
    for module_name in ("random", "numpy.random"):
        if (module := sys.modules.get(module_name)) and module.random.__self__ is value:
            return module_name
    return None


def _reduce_object(value: Any) -> object:
    """Return the pickle reduction of `value`, plus any wrapped function if that is a name."""
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:  # a lock, an open file or a generator has no comparable state
        return None
    if isinstance(reduced, str):
        # A ufunc from np.frompyfunc exposes its function to the garbage collector only.
        functions = [item for item in gc.get_referents(value) if isinstance(item, FunctionType)]
        return reduced, getattr(value, "__wrapped__", functions)
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _iterate_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_code_objects(constant)


def _find_imports(code: CodeType) -> Iterator[str]:
    """Yield the modules that `code` may import, relative names with their leading dots."""
    if dis.opmap["IMPORT_NAME"] not in code.co_code[::2]:
        return
    instructions = [item for item in dis.get_instructions(code) if item.opname != "EXTENDED_ARG"]
    for index, instruction in enumerate(instructions):
        if instruction.opname == "IMPORT_NAME":
            level, names = (item.argval for item in instructions[index - 2 : index])
            yield (module_name := "." * level + instruction.argval)
            prefix = module_name + "." * bool(instruction.argval)
            yield from (prefix + name for name in (names if isinstance(names, tuple) else ()))


def _is_imported(namespace: Mapping[str, Any]) -> bool:
    """Whether importing the `__name__` of `namespace` yields that module in any process."""
    module = sys.modules.get(namespace.get("__name__", ""))
    is_current = getattr(module, "__dict__", None) is namespace
    return is_current and namespace["__name__"] != "__main__" and bool(namespace.get("__spec__"))


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _hash_repr(description: object) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()
