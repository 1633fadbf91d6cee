"""Runs in Pose2Sim's own environment: matches, triangulates and filters a folder's keypoints.

It has the settings of Pose2Sim's demo for several people, and prints the first two steps' seconds.
"""

import json
import sys
import time
import tomllib
from pathlib import Path

import Pose2Sim
from Pose2Sim.filtering import filter_all
from Pose2Sim.personAssociation import associate_all
from Pose2Sim.triangulation import triangulate_all

config = tomllib.loads(
    Path(Pose2Sim.__file__).with_name("Demo_MultiPerson").joinpath("Config.toml").read_text("utf-8")
)
config["project"] |= {"project_dir": ".", "frame_rate": int(sys.argv[1]), "frame_range": "all"}
config["triangulation"] |= {"make_c3d": False, "undistort_points": True}
config["filtering"] |= {"make_c3d": False, "display_figures": False, "save_filt_plots": False}
Path("Config.toml").touch()  # It finds the project's folder by this.
start = time.process_time()
associate_all(config)
triangulate_all(config)
seconds = time.process_time() - start
filter_all(config)
print(json.dumps({"version": Pose2Sim.__version__, "seconds": seconds}))
