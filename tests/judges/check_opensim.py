"""Run by hand, since OpenSim is large. OPENSIM_PYTHON names a Python that has the package opensim."""

import json
import os
import subprocess

import numpy as np
import pytest

from tests.support.takes import person, take
from vulcam.models.coco import COCO
from vulcam.pipeline.room.trc import TrcSink

# The first reader is that of inverse kinematics, and the second that of scaling.
READ = """
import json, sys, opensim
table, data = opensim.TimeSeriesTableVec3(sys.argv[1]), opensim.MarkerData(sys.argv[1])
flat = table.flatten()  # Its matrix is only a view of it.
print(json.dumps({
    "names": list(table.getColumnLabels()),
    "times": list(table.getIndependentColumn()),
    "places": flat.getMatrix().to_numpy().tolist(),
    "units": table.getTableMetaDataAsString("Units"),
    "scaling": [data.getNumFrames(), data.getNumMarkers(), data.getDataRate()],
}))
"""


def test_opensim_reads_the_markers_and_their_gaps(tmp_path):
    gaps = {3: ["nose"], 4: ["right_ankle"], 5: COCO.names}  # the first column, the last, and all
    poses = [person(x=number / 50, knee=180 - number, unknown=gaps.get(number, ())) for number in range(60)]
    with TrcSink(path := tmp_path / "a walk.trc") as sink:
        for number, pose in enumerate(poses):
            sink.write("a", take(number, [pose], time=number / 60))
    said = subprocess.check_output([os.environ["OPENSIM_PYTHON"], "-c", READ, path], text=True, cwd=tmp_path)
    read, expected = json.loads(said.splitlines()[-1]), np.array([pose.y_up() for pose in poses])
    assert (read["names"], read["units"], read["scaling"]) == ([*COCO.names], "m", [60, 17, 60])
    assert read["times"] == pytest.approx(np.arange(60) / 60, abs=1e-6)
    places = np.where(expected[..., 3:] > 0, expected[..., :3], np.nan).reshape(60, -1)
    assert np.array(read["places"]) == pytest.approx(places, abs=1e-4, nan_ok=True)
