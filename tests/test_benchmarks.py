"""Most benchmarks need a GPU or a peer, so no test runs them. What they import must at least exist."""

import ast
from pathlib import Path
from pkgutil import resolve_name

import pytest

FOLDER = Path(__file__).parent.parent / "benchmarks"


def taken_from_vulcam():
    names = set()
    for path in FOLDER.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] == "vulcam":
                names |= {f"{node.module}.{each.name}" for each in node.names}
    return sorted(names)


def test_all_that_benchmarks_import_from_vulcam_exists():
    names = taken_from_vulcam()
    assert names
    for name in names:
        try:
            resolve_name(name)
        except (ImportError, AttributeError):
            pytest.fail(f"A benchmark imports {name}, which does not exist.")
