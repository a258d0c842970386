"""Serializes a user's function for a worker, with the module state that it reaches.

Pickle stores an importable function as its name, and the worker's import of it lacks whatever the
caller changed. So a payload also holds each reachable variable. The worker assigns those that
differ, and reports those that it cannot assign.
"""

import pickle
import sys
from annotationlib import Format, get_annotations
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from io import BytesIO
from threading import Lock
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

lazy import cloudpickle

from kinswarm.hostsim.errors import KinswarmError
from kinswarm.hostsim.reachable_state import (
    ReachableState,
    digest_variable,
    find_generator_module,
    is_user_module,
    resolve_path,
)

_MAX_VARIABLE_BYTES = 1_000_000  # every task carries the payload; larger values are only verified
_import_lock = Lock()  # a Dask worker may have several threads


class _SerializedVariable(NamedTuple):
    module_name: str
    path: str
    digest: str
    pickled_value: bytes | None  # None if it is too large or cannot be pickled
    is_code: bool  # a function or class, which may be pickled as a name only


_Digests = dict[_SerializedVariable, str | None]  # each variable's digest on the worker


class Payload(NamedTuple):
    pickled_function: bytes
    module_name: str
    variables: tuple[_SerializedVariable, ...]


def serialize_function(
    label: str, function: Callable[..., float], state: ReachableState
) -> Payload:
    """Serialize `function` and its reachable `state`.

    A function that a worker cannot import, such as a notebook's, is pickled by value.
    """
    for reached_function in state.functions:
        _resolve_annotations(reached_function)
    try:
        pickled_function = _pickle_value(function)
    except Exception as error:
        raise KinswarmError(
            f"{label} cannot be sent to a worker process: {error}. Use one worker, or "
            "open such things inside the function."
        ) from None
    variables = tuple(
        _SerializedVariable(module_name, path, digest, _pickle_variable(value), callable(value))
        for module_name, path, value, digest, is_importable in state.variables.values()
        if is_importable  # the others are inside `pickled_function`
    )
    return Payload(pickled_function, getattr(function, "__module__", ""), variables)


def deserialize_function(label: str, payload: Payload) -> Callable[..., float]:
    """Return the function of `payload`, with the caller's module variables assigned."""
    with _import_lock:
        function, modules, _ = _load_function(label, payload)
        sys.modules.update(modules)  # for imports inside `function`, if another payload came since
    return function


def require_assigned_variables(label: str, payload: Payload) -> None:
    """Raise KinswarmError if a variable differs from the caller's and could not be assigned.

    Call the function first. A variable that it writes, such as a cache or lazily loaded data, is
    not an input, and may differ.
    """
    with _import_lock:
        for variable, initial_digest in _load_function(label, payload)[2].items():
            if _get_local_digest(variable, payload) == initial_digest:
                raise KinswarmError(
                    f"{label} uses {variable.module_name}.{variable.path}, which differs between "
                    "this session and a worker's import, and cannot be sent to the worker. If the "
                    "file was edited after its import, restart the session. Otherwise pass the "
                    "value with functools.partial, or use one worker."
                )


def _resolve_annotations(function: FunctionType) -> None:
    """Keep unresolvable annotations as strings, since cloudpickle evaluates annotations."""
    try:
        get_annotations(function)
    except NameError:
        function.__annotations__ = get_annotations(function, format=Format.STRING)


def _pickle_value(value: object) -> bytes:
    """Pickle a global random generator by reference: `np.random.seed` would not seed a copy."""
    pickler = cloudpickle.Pickler(file := BytesIO())
    pickler.persistent_id = find_generator_module
    pickler.dump(value)
    return file.getvalue()


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, module_name: str) -> object:
        return import_module(module_name).random.__self__


def _unpickle_value(pickled_value: bytes) -> Any:
    return _Unpickler(BytesIO(pickled_value)).load()


def _pickle_variable(value: object) -> bytes | None:
    with suppress(Exception):
        pickled_value = _pickle_value(value)
        if len(pickled_value) <= _MAX_VARIABLE_BYTES:
            return pickled_value
    return None


@lru_cache(maxsize=16)
def _load_function(
    label: str, payload: Payload
) -> tuple[Callable[..., float], dict[str, ModuleType], _Digests]:
    """Return the function, the modules that hold its state, and the variables that still differ."""
    unassigned: _Digests = {}
    module_names = {variable.module_name for variable in payload.variables}
    try:
        if not all(_is_equal(variable, payload) for variable in payload.variables):
            # New module objects, so that other cached functions keep their own state.
            for name, module in list(sys.modules.items()):
                if name in module_names or _is_user_source_module(name, module):
                    del sys.modules[name]
            unassigned = _assign_variables(payload)
        function = _unpickle_value(payload.pickled_function)
    except Exception as error:
        raise KinswarmError(
            f"A worker cannot load {label}: {type(error).__name__}: {error}. Install what it "
            "imports on every worker."
        ) from None
    return function, {name: sys.modules[name] for name in module_names}, unassigned


def _is_user_source_module(name: str, module: object) -> bool:
    namespace = getattr(module, "__dict__", {})
    is_source = str(namespace.get("__file__")).endswith(".py")
    return is_source and not name.startswith("__") and is_user_module(namespace)


def _get_local_digest(variable: _SerializedVariable, payload: Payload) -> str | None:
    with suppress(AttributeError, KeyError):  # the caller has added the variable
        return digest_variable(variable.module_name, variable.path, payload.module_name)
    return None


def _is_equal(variable: _SerializedVariable, payload: Payload) -> bool:
    return _get_local_digest(variable, payload) == variable.digest


def _assign_variables(payload: Payload) -> _Digests:
    """Assign the variables that differ, and return those that still differ."""
    differing = [variable for variable in payload.variables if not _is_equal(variable, payload)]
    assigned = set()
    for variable in differing:
        if variable.pickled_value is not None:
            owner_path, _, name = variable.path.rpartition(".")
            with suppress(AttributeError, KeyError, TypeError, ValueError):  # returned below
                owner = resolve_path(import_module(variable.module_name), owner_path)
                setattr(owner, name, _unpickle_value(variable.pickled_value))
                assigned.add(variable)
    return {
        variable: digest
        for variable in differing
        if variable.is_code or variable not in assigned
        if (digest := _get_local_digest(variable, payload)) != variable.digest
    }
