"""A study's cache key covers all the code that computes its results."""

import ast
import inspect
import pkgutil
from importlib import import_module
from pathlib import Path

from support.package_copy import PackageCopy

from kinswarm.hostsim.digest import SOURCE_ROOT, list_firmware_sources
from kinswarm.tools import studies
from kinswarm.tools.executors.code_version import list_simulator_sources
from kinswarm.tools.studies.cache_key import compute_cache_key
from kinswarm.tools.studies.experiment_types import ExperimentType


def find_imported_files(path):
    """Independent of `find_import_closure`, which scans the text with regular expressions."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package_parts = ["kinswarm", *path.relative_to(SOURCE_ROOT).parts]
            parts = package_parts[: -node.level] if getattr(node, "level", 0) else []
            parts += filter(None, (getattr(node, "module", None) or "").split("."))
            for top, *rest in ([*parts, *alias.name.split(".")] for alias in node.names):
                if top == "kinswarm":
                    for length in range(1, len(rest) + 1):
                        stem = SOURCE_ROOT.joinpath(*rest[:length])
                        yield from stem.parent.glob(f"{stem.name}.py")
                        yield from stem.parent.glob(f"{stem.name}.pyx")


def test_key_covers_every_experiment_type_and_its_imports():
    for module in pkgutil.iter_modules(studies.__path__, f"{studies.__name__}."):
        import_module(module.name)
    covered_files = {*list_simulator_sources(), *list_firmware_sources()}
    type_files = {Path(inspect.getfile(cls)) for cls in ExperimentType.__subclasses__()}
    assert len(type_files) >= 2 and type_files <= covered_files
    for path in covered_files:
        if path.suffix == ".py":
            assert set(find_imported_files(path)) <= covered_files, path


def test_key_changes_with_lineage_code_but_not_with_comments_or_commands(tmp_path):
    package = PackageCopy(tmp_path)
    module_name, function_name = compute_cache_key.__module__, compute_cache_key.__name__
    script = f"from {module_name} import {function_name}; print({function_name}(b''))"
    original_key = package.run_python(script).stdout
    package.append_source("tools/cli/__init__.py", "UNUSED = 1\n")
    package.append_source("tools/phylogeny/lineage.py", "# a comment\n")
    assert package.run_python(script).stdout == original_key
    package.append_source("tools/phylogeny/lineage.py", "UNUSED = 1\n")
    edited_key = package.run_python(script).stdout
    assert len(edited_key) == len(original_key) == 17 and edited_key != original_key
