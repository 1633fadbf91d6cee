"""Run by hand, since aniposelib is large. ANIPOSE_PYTHON names a Python that has it."""

import json
import os
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from tests.support.walks import ring
from vulcam.pipeline.cameras.files import read_cameras, write_cameras

POINTS = np.random.default_rng(0).uniform((-1, -1, 0), (1, 1, 2), (20, 3))
READ = """
import json, sys, numpy, aniposelib.cameras
group = aniposelib.cameras.CameraGroup.load("ours.toml")
group.dump("theirs.toml")
print(json.dumps([group.get_names(), group.project(numpy.array(json.loads(sys.argv[1]))).tolist()]))
"""


def test_aniposelib_projects_as_we_do_and_we_read_what_it_writes(tmp_path):
    cameras = ring(*range(0, 360, 30))
    cameras[1] = replace(cameras[1], distortions=[-0.2, 0.05, 0.001, -0.002, 0.01])
    cameras[2] = replace(cameras[2], distortions=[0.1, -0.02, 0, 0], fisheye=True)
    write_cameras(tmp_path / "ours.toml", cameras, metadata={"height": 1.8})
    command = [os.environ["ANIPOSE_PYTHON"], "-c", READ, json.dumps(POINTS.tolist())]
    names, pixels = json.loads(subprocess.check_output(command, text=True, cwd=tmp_path).splitlines()[-1])
    assert names == [camera.name for camera in cameras]
    for ours in (cameras, read_cameras(tmp_path / "theirs.toml")):
        assert np.array([each.project(POINTS) for each in ours]) == pytest.approx(np.array(pixels), abs=0.01)
