import base64
import re

import cv2
import numpy as np

from vulcam.pipeline.pixels.planes import to_i420
from vulcam.pipeline.result import Doubt, Result
from vulcam.pipeline.sinks.review import MOST_MOMENTS, ReviewSink


def review_of(path, doubts, source="clip.mp4", rate=10):
    """The page and its moments. `doubts` are by frame, and each frame is blue in proportion to its number."""
    with ReviewSink(path) as sink:
        for index in range(max(doubts, default=0) + 2):
            i420 = to_i420(np.full((75, 101, 3), (10 * index % 250, 40, 90), np.uint8))
            listed = tuple(Doubt(*each[:2], 10, 10, 4, each[2]) for each in doubts.get(index, ()))
            sink.write(source, Result(index, 60 + index / rate, 101, 75, i420=i420, doubts=listed))
    page = path.read_text(encoding="utf-8")
    found = re.findall(r'base64,([^"]+)">\s*<figcaption><b>(.*?)</b>, frame (\d+)', page)
    decoded = [cv2.imdecode(np.frombuffer(base64.b64decode(each[0]), np.uint8), 1) for each in found]
    return page, [
        (time, int(frame), picture) for (_, time, frame), picture in zip(found, decoded, strict=True)
    ]


def test_each_doubt_is_listed_once_with_its_time_and_the_finished_picture(tmp_path):
    doubts = {n: [("weak", 1, 0.3)] for n in range(2, 9)} | {12: [("begins", 2, 1)], 20: [("ends", 2, 1)]}
    _, moments = review_of(tmp_path / "a.html", doubts)
    assert [each[:2] for each in moments] == [("0:00.20", 2), ("0:01.10", 11), ("0:02.00", 20)]
    for _, frame, picture in moments:
        assert np.abs(picture[50, 70] - np.array([10 * frame, 40, 90])).max() <= 4


def test_of_doubts_that_come_together_the_weightiest_is_shown(tmp_path):
    doubts = {2: [("weak", 1, 0.3)], 3: [("begins", 2, 1)], 4: [("ends", 3, 0.9)], 5: [("ends", 4, 1.1)]}
    assert [each[1] for each in review_of(tmp_path / "a.html", doubts)[1]] == [5]


def test_a_long_file_keeps_the_moments_that_matter_most_and_says_so(tmp_path):
    doubts = {n: [("ends" if n % 2 else "weak", n, 0.5)] for n in range(2 * MOST_MOMENTS)}
    page, moments = review_of(tmp_path / "a.html", doubts, rate=1)
    assert [each[1] for each in moments] == [*range(1, 2 * MOST_MOMENTS, 2)]
    assert f"{2 * MOST_MOMENTS} moments" in page


def test_a_name_stays_text_and_its_folder_is_left_out(tmp_path):
    page, moments = review_of(tmp_path / "a.html", {}, "private/<script>{0}\udcff.mp4")
    assert not moments and "Nothing was in doubt" in page
    assert "&lt;script&gt;{0}" in page and "<script>" not in page and "private" not in page
