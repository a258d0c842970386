"""Imports go one way, in Python and in Cython. docs/development.md has the table."""

import re
from graphlib import TopologicalSorter

import pytest
from support.paths import ROOT

ALLOWED_IMPORTS = {
    "firmware": set(),  # on a robot there is no `kinswarm`, so its own imports are relative
    "radio": {"radio"},
    "hostsim": {"firmware", "radio", "hostsim"},
    "tools": {"firmware", "radio", "hostsim", "tools"},
}
FROM_IMPORT = re.compile(
    r"^ *(?:lazy )?from (kinswarm[\w.]*) c?import (\([^)]*\)|.*)", re.MULTILINE
)
PLAIN_IMPORT = re.compile(r"^ *(?:lazy )?c?import (kinswarm\.[\w.]+)", re.MULTILINE)


def find_imports(package):
    """Each file, with each dotted kinswarm name that it imports, less the `kinswarm`."""
    for path in (ROOT / package).rglob("*.p[yx]*"):
        if path.suffix != ".pyc" and path.suffix != ".pyd":
            text = path.read_text(encoding="utf-8")
            names = PLAIN_IMPORT.findall(text)
            for module, imported_names in FROM_IMPORT.findall(text):
                names += [
                    f"{module}.{name}" for name in re.findall(r"\w+", imported_names.split("#")[0])
                ]
            for name in names:
                yield path.relative_to(ROOT).with_suffix(""), tuple(name.split(".")[1:])


@pytest.mark.parametrize("package", ALLOWED_IMPORTS)
def test_package_imports_only_lower_layers(package):
    assert {name[0] for _, name in find_imports(package)} - {"__version__"} == ALLOWED_IMPORTS[
        package
    ]


@pytest.mark.parametrize("package", ["hostsim", "tools"])
def test_subpackages_have_no_import_cycle(package):
    dependencies = {}
    for path, name in find_imports(package):
        if name[0] == package and name[1:2] not in ((), path.parts[1:2]):
            dependencies.setdefault(path.parts[1], set()).add(name[1])
    assert (
        len(list(TopologicalSorter(dependencies).static_order())) > 1
    )  # a cycle raises CycleError


def test_no_module_imports_a_private_name():
    imports = [pair for package in ALLOWED_IMPORTS for pair in find_imports(package)]
    assert [(path, name) for path, name in imports if re.match("_[^_]", name[-1])] == []
