"""Run by hand, since Blender takes 1 GB. BLENDER_PYTHON names a Python that has bpy."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.bodies import TIMES, dancing, farthest, record_dance


@pytest.mark.parametrize("suffix", [".glb", ".bvh"])
def test_blender_puts_every_joint_where_we_do(tmp_path, suffix):
    file, found = record_dance(tmp_path / f"dance{suffix}"), tmp_path / "joints.json"
    script = Path(__file__).with_name("blender.py")
    command = [os.environ["BLENDER_PYTHON"], script, file, json.dumps(TIMES), "--joints", found]
    said = subprocess.check_output(command, text=True, stderr=subprocess.STDOUT)
    assert "zero length" not in said
    metres = farthest(json.loads(found.read_text()), map(dancing, TIMES))
    print(f"{suffix}: {metres * 1000:.2f} mm")
    assert metres < 0.01
