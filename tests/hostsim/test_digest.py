"""Source digests ignore comments and docstrings, and nothing else."""

import pytest

from kinswarm.hostsim import digest as digest_module
from kinswarm.hostsim.digest import compute_source_digest, find_import_closure

SOURCE = '''"""Module."""
class Counter:
    """Class."""
    def add(self, value):
        """Method."""
        return value + 1  # comment
'''


@pytest.fixture
def write_source(tmp_path, monkeypatch):
    monkeypatch.setattr(digest_module, "SOURCE_ROOT", tmp_path)

    def write_file(name, text=""):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    return write_file


@pytest.mark.parametrize(
    ("old", "new", "is_equal"),
    [
        ("# comment", "", True),
        ('"""Module."""', "\n\n", True),
        ("Class.", "Another class.", True),
        ("Method.", "Add 1.", True),
        ("value + 1", "(value+0x1)", True),
        ("value + 1", "value + 2", False),
        ("value + 1", "value + 1.0", False),
        ("def add", "def increment", False),
        ("value + 1", "value +", False),
    ],
)
def test_python_digest_depends_only_on_syntax_tree(write_source, old, new, is_equal):
    original = compute_source_digest([write_source("counter.py", SOURCE)])
    edited = compute_source_digest([write_source("counter.py", SOURCE.replace(old, new))])
    assert (edited == original) == is_equal


def test_cython_digest_includes_directive_comments(write_source):
    original = compute_source_digest([write_source("kernel.pyx", "# cython: cdivision=True")])
    edited = compute_source_digest([write_source("kernel.pyx", "# cython: cdivision=False")])
    assert edited != original


def test_import_closure_follows_every_import_form(write_source):
    root_source = (
        "from kinswarm import __version__\n"
        "from kinswarm.package import (\n    first,\n    second as alias,\n)\n"
        "lazy from kinswarm.package.deferred import name\n"
        "def load():\n    import kinswarm.package.kernel\n"
    )
    expected = {
        write_source("package/root.py", root_source),
        write_source("package/__init__.py"),
        write_source("package/first.py", "from . import root, sibling"),
        write_source("package/second.py", "from .relative import name"),
        write_source("package/kernel.pyx", "from kinswarm.package.header cimport name"),
        write_source("package/header.pxd"),
        *(write_source(f"package/{name}.py") for name in ("deferred", "sibling", "relative")),
    }
    write_source("package/unused.py")
    assert find_import_closure("kinswarm.package.root") == expected


def test_moved_module_or_package_raises():
    with pytest.raises(ModuleNotFoundError, match=r"kinswarm\.tools\.moved"):
        find_import_closure("kinswarm.tools.moved")
    with pytest.raises(FileNotFoundError):
        digest_module.list_package_sources("kinswarm.tools.moved")
