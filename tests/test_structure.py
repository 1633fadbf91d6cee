"""The import graph and the public names."""

import ast
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import vulcam

ROOT = Path(__file__).parent.parent
# Each folder may import only from those on later rows.
LAYERS = {"app": 0, "pipeline": 1, "backends": 2, "models": 3, "wgsl": 3}
MODULES = [path.relative_to(ROOT) for folder in LAYERS for path in (ROOT / folder).rglob("*.py")]


def imports(module):
    for node in ast.walk(ast.parse((ROOT / module).read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("folder", LAYERS)
def test_imports_run_one_way(folder):
    allowed = {
        folder,
        "errors",
        "threads",
        "__version__",
        *(name for name in LAYERS if LAYERS[name] > LAYERS[folder]),
    }
    ours = [(module, name) for module in MODULES if module.parts[0] == folder for name in imports(module)]
    assert ours
    assert [(module, name) for module, name in ours if name[0] == "vulcam" and set(name[1:2]) - allowed] == []


def graph_of(folder, depth):
    """Which of a folder's modules, or of its parts at this depth, import which. Every import counts."""
    known = {module.with_suffix("").parts for module in MODULES}
    graph = {}
    for module in (each for each in MODULES if each.parts[0] == folder):
        own = module.with_suffix("").parts[:depth]
        for name in (tuple(name[1:]) for name in imports(module) if name[:2] == ["vulcam", folder]):
            target = next(each for each in (name, name[:-1], (*name[:-1], "__init__")) if each in known)
            graph.setdefault(own, set()).update({target[:depth]} - {own})
    return graph


@pytest.mark.parametrize("depth", [2, None], ids=["folders", "modules"])
def test_the_pipeline_has_no_import_cycle(depth):
    assert len(list(TopologicalSorter(graph_of("pipeline", depth)).static_order())) > 10


def test_no_two_classes_share_a_name():
    nodes = (node for module in MODULES for node in ast.walk(ast.parse((ROOT / module).read_bytes())))
    counts = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_one_file_imports_wgpus_insides():
    def is_private(name):
        return name[0] == "wgpu" and any(part.startswith("_") for part in name)

    assert {module.as_posix() for module in MODULES if any(map(is_private, imports(module)))} == {
        "backends/device/native.py"
    }


def test_the_public_names():
    errors = {name for name in vars(vulcam.errors) if name.endswith("Error")}
    others = {
        "Body",
        "Rig",
        "Job",
        "Model",
        "Pipeline",
        "Pose",
        "RepetitionCounter",
        "to_dataframe",
        "to_detections",
        "to_keypoints",
        "Result",
        "Worker",
        "compare_results",
        "load_model",
        "load_results",
    }
    others |= {"DetectedObject", "Detections", "GpuTensor", "Skeleton", "TextureInput", "save_results"}
    assert set(vulcam.__all__) == errors | others
    assert all(issubclass(getattr(vulcam, name), vulcam.VulcamError) for name in errors)
    assert all(getattr(vulcam, name).__doc__ for name in others)


def test_arrays_need_neither_pyav_nor_a_window():
    code = (
        "import sys, vulcam; from tests.support.models import red_model; import numpy as np;"
        "vulcam.Pipeline(red_model(), backend='cpu', size=64).process(np.zeros((8, 8, 3), np.uint8));"
        "print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split())
    assert "vulcam.pipeline.pipeline" in loaded
    assert not loaded & {"av", "click", "glfw", "imgui_bundle", "rendercanvas"}
