"""The source files and probe scores of a user's objective, which enter a study's cache key.

Each run of a study imports the objective afresh, as the command that repeats the run does.
"""

import ast
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec, resolve_name
from itertools import accumulate
from pathlib import Path
from threading import RLock
from types import ModuleType

from kinswarm.hostsim.config.island_schema import IslandExperiment
from kinswarm.hostsim.errors import KinswarmError
from kinswarm.hostsim.islands.objective import Objective, Probe
from kinswarm.hostsim.islands.plan import plan_archipelago
from kinswarm.hostsim.reachable_state import (
    LIBRARY_DIRECTORIES,
    capture_state,
    find_changed_variable,
    is_library_path,
    is_user_module,
)

import_lock = RLock()  # a Dask worker may have several threads
_SCRIPT_MODULE_NAME = "<file>"  # the placeholder name of FILE.py, which is run and not imported
_checked_sources: dict[
    str, bytes
] = {}  # by module name: the source when this process last checked it
_reached_modules: dict[str, set[str]] = {}  # by label; they may be in any directory


def read_sources(label: str) -> dict[str, bytes]:
    """Return the source of the objective `label` and its local imports, by module name.

    Imports are followed transitively within the objective's own directory. For an installed
    library, only the named module is read.
    """
    if not (module_source := _find_module_source(label)):
        return {}
    name, file = module_source
    if _is_installed(file):
        return {name: file.read_bytes()}
    package = _get_package_name(name, file)
    root = file.parents[package.count(".") + 1] if package else file.parent
    sources: dict[str, bytes] = {}
    pending = [(name, file)]
    while pending:
        name, file = pending.pop()
        if name not in sources and file.is_file():
            sources[name] = file.read_bytes()
            for imported_name in _list_imported_modules(
                sources[name], _get_package_name(name, file)
            ):
                module_path = root.joinpath(*imported_name.split("."))
                pending += [
                    (imported_name, module_path.with_suffix(".py")),
                    (imported_name, module_path / "__init__.py"),
                ]
    return sources


def unload_objective(label: str) -> dict[str, ModuleType]:
    """Remove the modules of the objective `label` from `sys.modules`, and return them.

    A worker may outlive an edit, hold the state of an earlier run, or have imported modules of the
    same names from another directory.
    """
    if not (module_source := _find_module_source(label)) or _is_installed(module_source[1]):
        return {}
    if (
        module_source[0] == _SCRIPT_MODULE_NAME
    ):  # its directory follows the libraries, as in a standalone run
        _insert_after_libraries(str(module_source[1].parent))
    return _unload_modules({*read_sources(label), *_reached_modules.get(label, ())})


def probe_imported_objectives(experiment: IslandExperiment) -> list[float]:
    """Return the probe scores of freshly imported objectives, or [] if one is irreproducible."""
    with _isolate_imports(experiment):
        probe_lists = [_get_stable_probes(task) for task in _load_objectives(experiment).values()]
    return [probe.score for probes in probe_lists for probe in probes] if all(probe_lists) else []


def require_unmodified_state(experiment: IslandExperiment) -> None:
    """Raise KinswarmError if an objective in this session scores differently from a new import."""
    with import_lock:
        for label in get_objective_labels(experiment):
            sources = {
                name: text
                for name, text in read_sources(label).items()
                if name != _SCRIPT_MODULE_NAME
            }
            if any(_checked_sources.get(name, text) != text for name, text in sources.items()):
                unload_objective(label)  # edited since the last study: so run the new source
            _checked_sources.update(sources)
        for label, session_task in _load_objectives(experiment).items():
            session_state = capture_state(session_task.function)
            probes = _get_stable_probes(session_task)
            with _isolate_imports(experiment):
                task = _load_objectives(experiment)[label]
                variable = find_changed_variable(capture_state(task.function), session_state)
                if task.find_mismatch(probes):
                    name = f"{variable.module_name}.{variable.path}" if variable else "state"
                    raise KinswarmError(
                        f"{label} uses {name}, which differs between this session and a fresh "
                        "import, and returns different scores. Each run of a study imports the "
                        "function afresh. Set a fixed value in the module's file, and restart the "
                        "session or reload the module."
                    )


def get_objective_labels(experiment: IslandExperiment) -> list[str]:
    islands = (experiment.common, *experiment.own.values())
    return sorted({island.problem.function for island in islands} - {""})


@contextmanager
def _isolate_imports(experiment: IslandExperiment) -> Iterator[None]:
    """Import the objectives' modules afresh inside the block, and restore the session's after."""
    labels = get_objective_labels(experiment)
    with import_lock:
        session_modules: dict[str, ModuleType] = {}
        for label in labels:
            session_modules |= unload_objective(label)
        try:
            yield
        finally:
            for label in labels:
                unload_objective(label)
            sys.modules.update(session_modules)


def _load_objectives(experiment: IslandExperiment) -> dict[str, Objective]:
    """Return the objectives by label, and record the modules that each reaches."""
    if not get_objective_labels(experiment):
        return {}
    tasks = (island.task for island in plan_archipelago(experiment).islands)
    objectives = {task.label: task for task in tasks if isinstance(task, Objective)}
    for label, task in objectives.items():
        variables = capture_state(task.function).variables.values()
        _reached_modules.setdefault(label, set()).update(
            variable.module_name for variable in variables if variable.is_importable
        )
    return objectives


def _get_stable_probes(task: Objective) -> list[Probe]:
    probes = task.evaluate_probes()
    return probes if probes == task.evaluate_probes() else []


def _unload_modules(module_names: set[str]) -> dict[str, ModuleType]:
    """Unload the entire packages of `module_names`, since a package references its submodules."""
    package_names = {name.partition(".")[0] for name in module_names} - {"__main__"}
    return {
        name: sys.modules.pop(name)
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in package_names and is_user_module(vars(module))
    }


def _insert_after_libraries(directory: str) -> None:
    path = [entry for entry in sys.path if entry != directory]
    library_indices = [index for index, entry in enumerate(path) if entry in LIBRARY_DIRECTORIES]
    index = 1 + max(library_indices, default=-1)
    if directory not in sys.path[:index]:
        sys.path[:] = [*path[:index], directory, *path[index:]]


def _find_module_source(label: str) -> tuple[str, Path] | None:
    source = label.strip().rpartition(":")[0]
    if source.endswith(".py"):
        return _SCRIPT_MODULE_NAME, Path(source)
    try:
        spec = find_spec(source) if source else None
    except ImportError, ValueError:  # `load_function` reports the cause
        return None
    return (source, Path(spec.origin)) if spec and spec.origin and spec.has_location else None


def _is_installed(file: Path) -> bool:
    return file.is_file() and is_library_path(file)


def _get_package_name(name: str, file: Path) -> str:
    return (
        name if file.stem == "__init__" and name != _SCRIPT_MODULE_NAME else name.rpartition(".")[0]
    )


@lru_cache(maxsize=256)
def _list_imported_modules(source: bytes, package: str) -> list[str]:
    """Return each module that the imports in `source` may load, including parent packages."""
    names = [package, *_iterate_import_names(source, package)]
    return [
        prefix for name in names if name for prefix in accumulate(name.split("."), "{}.{}".format)
    ]


def _iterate_import_names(source: bytes, package: str) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except SyntaxError, ValueError:  # an extension module, or an error that the import reports
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package and package.split(".")):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)
