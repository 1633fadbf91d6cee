"""People's edges under the effects that hide the room, and the two settings of their look."""

import cv2
import numpy as np
import pytest

from tests.support.models import red_model
from tests.support.toys import GREEN, room, with_person
from vulcam import Pipeline, UsageError
from vulcam.app.settings_file import read_settings
from vulcam.pipeline.gpu.kernel import ShaderCache

MODEL = red_model()


def disc_on_cyan(size=(1100, 300)):
    """A red person whose wavy outline is too fine for the matte, and their share of each pixel."""
    y, x = np.mgrid[: size[1], : size[0]] - np.array([150, 550])[:, None, None]
    alpha = ((100 + 3 * np.sin(110 * np.arctan2(y, x)) - np.hypot(x, y)) / 2 + 0.5).clip(0, 1)[..., None]
    return (alpha * (0, 0, 255) + (1 - alpha) * (255, 255, 0)).astype(np.uint8), alpha[..., 0]


def test_the_edge_follows_detail_at_the_sources_size_and_has_no_rim(backend):
    picture, alpha = disc_on_cyan()
    errors, rims = {}, {}
    with Pipeline(MODEL, backend=backend, size=256, background="black") as pipeline:
        for quality in ("plain", "refined"):
            pipeline.update(quality=quality)
            result = pipeline.process(picture)
            errors[quality] = ((result.mask >= 128) != (alpha > 0.4)).sum()
            rims[quality] = result.rendered[..., 0].sum()
            assert not result.rendered[result.mask < 128].any()
    assert errors["refined"] < errors["plain"] / 3
    assert rims["refined"] < rims["plain"] / 3


@pytest.mark.parametrize("effect", ["blur", "replace", "transparent"])
def test_the_backends_agree_on_a_mirrored_picture(gpu, effect):
    settings = {"size": 256, "effect": effect, "mirror": True, "blur_strength": 2.7, "feather": 0.9}
    picture, results = disc_on_cyan()[0][:, 300:], []
    picture[:, 600:, 1] = 0  # A room of one colour would look the same either way round.
    for backend in ("cpu", "compute"):
        with Pipeline(MODEL, backend=backend, precision="f32", **settings) as pipeline:
            results.append(pipeline.process(picture))
    # At so sharp an edge, one level of rounding in the matte becomes eight.
    for name in ("mask", "rendered"):
        assert (cv2.absdiff(*(getattr(each, name) for each in results)) > 16).mean() < 0.001


def test_strength_and_feather_change_the_picture_and_compile_nothing(backend, monkeypatch):
    picture = cv2.GaussianBlur(with_person(room()), (0, 0), 2)
    with Pipeline(MODEL, backend=backend, size=160, effect="blur") as pipeline:
        pipeline.process(picture)
        monkeypatch.setattr(ShaderCache, "steps", None)
        details = []
        for strength in (0.25, 1, 4):
            pipeline.update(blur_strength=strength)
            details.append(pipeline.process(picture).rendered[:20, :, 0].std())
        assert details[0] > 1.2 * details[1] > 1.44 * details[2]
    monkeypatch.undo()
    with Pipeline(MODEL, backend=backend, size=160, effect="transparent") as pipeline:
        pipeline.process(picture)
        monkeypatch.setattr(ShaderCache, "steps", None)
        soft = []
        for feather in (0, 0.4, 1):
            pipeline.update(feather=feather)
            result = pipeline.process(picture)
            soft.append((result.rendered[..., 3] % 255 > 0).sum())
            assert not result.rendered[result.mask < 128].any()
        assert 0 == soft[0] < soft[1] < soft[2]


def test_a_pixel_under_128_shows_only_the_background(backend):
    picture = cv2.resize(np.random.default_rng(0).integers(0, 256, (20, 60, 3), np.uint8), (900, 300))
    with Pipeline(MODEL, backend=backend, size=160, effect="replace", feather=1) as pipeline:
        result = pipeline.process(picture)
    assert 0.2 < (result.mask < 128).mean() < 0.8
    assert (result.rendered[result.mask < 128] == GREEN).all()


@pytest.mark.parametrize(
    "setting",
    [{"blur_strength": 0}, {"blur_strength": None}, {"feather": 2}, {"feather": float("nan")}],
    ids=str,
)
def test_values_out_of_range_are_refused(setting):
    with pytest.raises(UsageError, match="must be a number from"):
        Pipeline(MODEL, backend="cpu", **setting)


def test_a_settings_file_holds_them(tmp_path):
    (tmp_path / "a.toml").write_text('blur-strength = 2\nfeather = 0.5\neffect = "anonymize"')
    assert read_settings(tmp_path / "a.toml") == {"blur_strength": 2, "feather": 0.5, "effect": ["anonymize"]}
