"""Covers that are pixelated or blurred."""

import cv2
import numpy as np
import pytest

from tests.support.toys import dot_model, dots
from vulcam import Pipeline
from vulcam.pipeline.privacy.anonymising import HeadFinder
from vulcam.pipeline.privacy.covers import Covers

SIZE = 203, 149
STYLES = ("pixelate", "blur")


@pytest.fixture
def drawn(catalogue, monkeypatch):
    """Draws covers of these discs, with no network run."""

    def draw(picture, discs, backend="cpu", effect="anonymise", **settings):
        covers = Covers(np.float32(discs).reshape(-1, 3), ())
        monkeypatch.setattr("vulcam.pipeline.rendering.covers_in", lambda *_: covers)
        monkeypatch.setattr(HeadFinder, "find_all", lambda *_: (each for each in ()))
        with Pipeline(backend=backend, effect=effect, outputs=[], **settings) as pipeline:
            return pipeline.process(picture).rendered

    return draw


def blotches(seed=0):
    return cv2.resize(np.random.default_rng(seed).integers(0, 256, (11, 13, 3), np.uint8), SIZE)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("radius", [9, 70])
def test_a_cover_of_any_size_holds_no_more_than_sixteen_colours_can_say(drawn, style, radius):
    """Over many pictures, its pixels span 16 dimensions, and the rest is rounding."""
    x, y = np.meshgrid(*map(np.arange, SIZE))
    inside, random = np.hypot(x - 100, y - 74) <= radius, np.random.default_rng(0)
    coarse = [random.integers(0, 256, (8, 8, 3), np.uint8) for _ in range(8)]
    pictures = [np.zeros((*SIZE[::-1], 3), np.uint8) for _ in coarse]
    for picture, cells in zip(pictures, coarse, strict=True):
        square = picture[74 - radius : 74 + radius, 100 - radius : 100 + radius]
        square[:] = cv2.resize(cells, square.shape[:2], interpolation=cv2.INTER_NEAREST)
    rows = np.hstack([drawn(each, [100, 74, radius], cover=style)[inside] for each in pictures]).astype(float)
    spreads = np.linalg.svd(rows, compute_uv=False) / np.sqrt(len(rows))
    assert spreads[8] > 2 and spreads[16] < 0.5


@pytest.mark.parametrize("style", STYLES)
def test_the_gpu_agrees_also_at_the_edges_and_with_no_cover(gpu, drawn, style):
    picture = blotches()
    for discs in ([], [[60.3, 70.6, 7.2], [-90, 20, 12], [200, 3.5, 31], [90.5, 80, 44.4]], [101, 74, 130]):
        expected, actual = (drawn(picture, discs, backend, cover=style) for backend in ("cpu", "compute"))
        assert cv2.absdiff(expected, actual).max() <= 2
        assert (expected != picture).any() == bool(discs)


def test_the_gpu_agrees_under_other_effects(gpu, drawn):
    picture = dots((65, 65), [(16, 16), (48, 40)], 6)
    settings = {"model": dot_model(), "size": 65, "effect": ["people", "anonymise"], "mirror": True}
    cpu, compute = (
        drawn(picture, [30, 30, 25], each, cover="blur", **settings) for each in ("cpu", "compute")
    )
    assert (cv2.absdiff(cpu, compute) > 8).mean() < 0.003
    assert (cv2.absdiff(cpu, drawn(picture, [], **settings)) > 8).mean() > 0.03


@pytest.mark.parametrize("style", STYLES)
def test_a_cover_shows_nothing_of_a_room_that_is_hidden(drawn, style):
    rendered = drawn(blotches(), [100, 74, 60], effect=["anonymise", "replace"], cover=style)
    assert (rendered == (0, 255, 0)).all()
