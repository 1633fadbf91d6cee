"""Resume records that earlier releases left."""

import json
import os
import shutil
from pathlib import Path

from vulcam.pipeline.batch.record import ResumeRecord


def lay_out(run, monkeypatch, tmp_path, places):
    """Copy an earlier release's run, with the times of change that git does not keep, in steps of 100 ns."""
    monkeypatch.chdir(shutil.copytree(run, tmp_path / "run"))
    heading, *entries = map(json.loads, Path("record.jsonl").read_text().splitlines())

    def set_time(path, time):
        os.utime(path, ns=(time, time))
        return Path(path).stat().st_mtime_ns

    for entry in entries:
        if entry["files"]:
            folder = places.get("masks", places.get("output"))
            output = Path(folder, Path(entry["input"]).name) if entry["input"] else places["json"]
            entry["oldest"] = entry["newest"] = set_time(output, entry["newest"])
        if entry["input"]:
            entry["version"][1] = set_time(entry["input"], entry["version"][1])
            entry["input"] = os.path.realpath(entry["input"])
    path = ResumeRecord(places).path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in [heading, *entries]))
    return path
