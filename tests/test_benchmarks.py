"""Every benchmark runs, at a tiny size, and prints its figures. No speed is judged."""

import os
import re
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from benchmarks import features, jobs
from tests.support.cluster import can_isolate

ROOT = Path(__file__).parents[1]
CPU, AT_ONCE = "--backend cpu", "--seconds 0 --settling 0"
OWN_JOBS = [job for job in jobs.JOBS if job != "ultralytics"]
NUMBER = r"[-+]?\d+(?:\.\d+)?(?:e[-+]\d+)?"


def case(command, *lines, needs=("data",), marks=()):
    """Each of `lines` is a pattern for the start of a printed line, in which # is a finite number.

    DATA in the command is the data's folder, and OUT an empty one. `needs` are fixtures.
    """
    module, *words = command.split()
    name = "-".join([module, *filter(str.isalpha, words[:1] if words[0] != "DATA" else ())])
    return pytest.param(command, lines, needs, id=name, marks=marks)


def row(*cells):
    return " ".join(rf"\| {cell}" for cell in cells)


def feature_row(name):
    """A row that counts what it found must have found something."""
    return row(name, r"#( \([1-9]\)| s)? \|$")


CASES = [
    case(
        "accuracy DATA --model default --model bodypix --quality refined --limit 2",
        row("default", "refined", "default", r"0\.[5-9]\d+ \(#; #\)", r"[1-9], # \(.*\)", "#"),
        row("bodypix", "refined", "default", ".*", r"0\.[5-9]\d+", "#", "#", r"0\.9\d+", "#"),
    ),
    case(
        f"angles DATA {CPU} --end 0.01",
        *(
            row(scene, model, "front", "[1-9]#?", "#, #")
            for scene in ("rendered", "lab")
            for model in ("default", "blazepose")
        ),
    ),
    case(
        f"avatars DATA {CPU} {AT_ONCE} --frames 4",
        ".*: 1 body, 2 hands, 1 face",
        *(
            row(f"{way}.*", "#", "#", "#", "[1-9]")
            for way in ("a tracker", "of which", "a live", "`vulcam run`")
        ),
    ),
    case(
        f"calibration DATA {CPU} --end 3 --limit 1 --scene rendered --scene generated",
        *(
            row(scene, "#°", "# cm", "#%", "#%", "# cm", "#°", "# ms", "# s", "(good|fair|poor)")
            for scene in ("rendered", "rendered, up to .*", "rendered, cam1 and cam2", "generated, 2 .*")
        ),
    ),
    case(
        "calls DATA --limit 1 --end 0.1 --sheets OUT",
        row("empty rooms", "# of 1 show, at worst #%"),
        row("each frame after a person, .*", "# of 1 show"),
        *(
            row(f"{name}: mean IoU .*", r"0\.[5-9]\d+ \(#\)")
            for name in ("portraits", "far portraits", "COCO")
        ),
        row("furniture .*", "#% is room, .* of [1-9]#? arms show"),
        row("one person of several", "#% kept, others add #%, over [1-9]"),
        row("anonymise on COCO", "# of [1-9]#? covered"),
        *(row(clip, "#%", "#%", "#%") for clip in ("signing", "portrait 1", "mean")),
    ),
    case(
        f"capture accuracy DATA {CPU} --end 0.3",
        *(
            rf"rendered/{name}: \d\d\.\d mm"
            for name in ("solo", "pair", "solo, cut", "pair, calibrated from solo")
        ),
        "rendered/solo, cam3 and cam4: # mm, #% known, 1 ids",
    ),
    case(
        f"capture peer DATA {CPU} --end 0.1",
        "lab/solo: # ms a frame",
        "  Vulcam: bones vary by # mm on average, and # at most; # mm, #% known, 2 ids",
    ),
    case("capture scale --end 0.5", "minute 1: # mm, 6 ids, # MB", needs=()),
    case(
        f"capture_live DATA {CPU} {AT_ONCE} --frames 2 --rate 10",
        *(
            f"{way}: # takes a second .* # people and # views; .* median # ms"
            for way in ("in step", "spread")
        ),
    ),
    case(
        f"catalogue rtmpose-s selfie hands face {CPU} --seconds 0",
        *(row(model, r"\w+", "#", "#", "1", "[12]") for model in ("rtmpose-s", "hands", "face")),
        row("selfie", "mask", "#", "#"),
    ),
    case(
        f"covers DATA {CPU} --end 0.05 --clip rendered/solo/cam1 --stills 1 --sheets OUT",
        row("mocap/rendered/solo/cam1.mp4", "2", "# of [1-9]", "2 of 2", "#%", "#"),
    ),
    case(
        "driver 3",
        "3 files: # s of CPU in all, and # ms for each once under way; at most # MB",
        needs=(),
        marks=pytest.mark.skipif(
            not (find_spec("ray") and can_isolate()),
            reason="they need Ray and a network namespace (on Linux, as root)",
        ),
    ),
    case(
        "engine mobilenet-050 --size 33 33 -e vulcam --seconds 0.01",
        row("mobilenet-050", "#", "#", "#?", "#", r"# \(#\) / # \(#\) f\d\d"),
        needs=("gpu",),
    ),
    case(f"features {CPU} --scene small --frames 3 --seconds 0", *map(feature_row, features.ROWS)),
    case(  # Only a GPU compiles sizes of batch.
        "features objects --backend compute --scene small --frames 2 --seconds 0",
        feature_row("stream objects"),
        needs=("data", "gpu"),
    ),
    case(f"files photos {CPU} {AT_ONCE} --limit 1", "1 photos at refined: # ms", "1 photos at best: # ms"),
    case(f"files endurance {CPU} --frames 5", "frame 5: [1-9]# MB, 0 GPU objects"),
    case(
        f"hdr {CPU} --frames 4 --size 64x48 --turns 1",
        *(f"{kind}, CPU ms a frame: # to decode, # to convert" for kind in ("SDR", "HLG")),
        "HLG, first frame with that cache: # s",
        r"stream, frames a second: SDR #, HLG # \(#%\)",
    ),
    case(f"jobs {' '.join(OWN_JOBS)} {CPU} --frames 3 --turns 1", *(f"{job}, .*: # " for job in OWN_JOBS)),
    case(
        f"rig DATA {CPU} --end 0.1 --seconds 0 --camera 1",
        r"True joints: limbs within 0\.\d+ degrees",
        *(f"{way}.*: # ms a person, over [1-9]" for way in ("Several cameras", "One camera")),
        *(row(name, "cam1") for name in ("rendered", "lab")),
        *(row(name, "#") for name in ("rig: limbs", "rig on `blazepose`: hips, cm")),
    ),
    case(
        "scheduling --backend compute --workload mobilenet-050 --size 33 --seconds 0",
        *(f"{whose} time a step: median #, p99 # ms" for whose in ("GPU", "caller's")),
        "ticks: # times",
        needs=("gpu",),
    ),
    case(
        f"startup DATA/photos/pose.jpg {CPU} --turns 1",
        "first result, .*: # s with empty caches, then # s",
        "--help: # s",
    ),
    case(
        f"steadiness rendered/solo/cam1 {CPU} --end 0.2 --sheets OUT",
        *(f"{way} mocap.* ids 1 .* lost # +ids of a person 1  sides wrong #%" for way in ("file", "live")),
    ),
    case(f"streams total {CPU} {AT_ONCE} --streams 2", r"2 streams: # frames/s, 2\.0 poses a frame"),
    case(
        f"streams cameras {CPU} {AT_ONCE} --streams 2 --rate 5 --processes 2",
        r"2 cameras: 1 frames, # dropped, 5\.0 poses a frame; latency # ms",
    ),
    case(
        f"streams live {CPU} {AT_ONCE} --rate 5", "live: # frames, # dropped, 2 poses a frame; latency # ms"
    ),
    case(
        f"tools -t vulcam {AT_ONCE}",
        *(
            rf"{job}: .*\n  vulcam: # \(#\) / # \(#\); {people} people"
            for job, people in (("yolo", 6), ("six-people", 6), ("one-body", 1), ("two-cores", 1))
        ),
    ),
    case(
        "tracking speed crowds --end 0.4 --seconds 0 --seeds 1",
        *(
            f"{title} +# +#"
            for title in ("100 people with 17 keypoints", "i420", "people who cross", "a pan")
        ),
        needs=(),
    ),
    case(f"tracking clip {CPU} --end 0.2", r"the default poses +0\.[5-9]\d+ +#", "yolox-nano's .* +# +#"),
]


def run(words, **variables):
    command = [sys.executable, "-m", f"benchmarks.{words[0]}", *words[1:]]
    variables |= {"PYTHONUTF8": "1", "OPENBLAS_NUM_THREADS": "1"}  # Its idle threads would spin.
    return subprocess.run(
        command, cwd=ROOT, env=os.environ | variables, capture_output=True, encoding="utf-8", timeout=280
    )


def prints(done, line):
    return re.search("^" + line.replace("#", f"(?:{NUMBER})"), done.stdout, re.MULTILINE)


@pytest.mark.parametrize(("command", "lines", "needs"), CASES)
def test_a_benchmark_prints_its_figures(command, lines, needs, request, tmp_path):
    data = str({name: request.getfixturevalue(name) for name in needs}.get("data", ""))
    places = {"DATA": data, "OUT": str(tmp_path)}
    words = [re.sub("^DATA|^OUT", lambda name: places[name[0]], word) for word in command.split()]
    done = run(words, **{"VULCAM_TEST_DATA": data} if data else {})
    assert done.returncode == 0, done.stderr
    assert not [line for line in lines if not prints(done, line)], done.stdout
    assert not re.search(r"\b(nan|inf)\b", done.stdout), done.stdout
    assert any(tmp_path.iterdir()) == ("OUT" in command)


def test_every_benchmark_and_mode_has_a_case():
    folder, commands = ROOT / "benchmarks", [each.values[0].split() for each in CASES]
    scripts = {path.stem for path in folder.glob("*.py") if "__main__" in path.read_text("utf-8")}
    assert scripts | {path.parent.name for path in folder.glob("*/__main__.py")} == {
        words[0] for words in commands
    }
    for name in scripts - {"capture"} if sys.platform == "win32" else scripts:
        for mode in getattr(import_module(f"benchmarks.{name}"), "MODES", ()):
            assert [name, mode] in [words[:2] for words in commands]


def test_every_other_module_serves_a_benchmark():
    """So a script cannot avoid the table by doing its work as it is imported."""
    texts = {path: path.read_text("utf-8") for path in (ROOT / "benchmarks").rglob("*.py")}
    for path, text in texts.items():
        if not path.stem.startswith("__") and "__main__" not in text:
            use = rf'^ *from benchmarks\S*(\.| import ){path.stem}\b|"{path.name}"'
            assert any(re.search(use, other, re.MULTILINE) for other in texts.values()), path


def test_a_feature_that_fails_keeps_the_other_rows(data, tmp_path):
    (tmp_path / "photos").mkdir()  # There is no close-up.
    (tmp_path / "photos/pose.jpg").write_bytes((data / "photos/pose.jpg").read_bytes())
    words = f"features hands decode {CPU} --scene small --scene medium --frames 2".split()
    done = run(words, VULCAM_TEST_DATA=str(tmp_path))
    assert done.returncode == 1
    assert "portraits" in done.stderr
    assert prints(done, row("stream hands", "failed", "failed"))
    assert prints(done, row("pyav decode", "#", "#"))
