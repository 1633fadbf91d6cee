"""What people expect of `Pipeline` and its results: keywords, kinds of picture, `plot` and class ids."""

import gc
import inspect

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

import vulcam
from tests.support.arrows import arrow_model
from tests.support.clips import CORNERS, corners_of, scene
from tests.support.models import red_model
from tests.support.toys import dot_model, dots
from vulcam.app.run import run
from vulcam.app.settings_file import KEYS
from vulcam.pipeline.effect_table import EFFECTS
from vulcam.pipeline.effects.overlays import OVERLAYS
from vulcam.pipeline.settings import MAPS, SETTINGS


def red_pipeline(**settings):
    return vulcam.Pipeline(red_model(), backend="cpu", size=64, **settings)


def test_effects_and_effect_are_one_setting():
    with red_pipeline(effects=["mask", "blur"]) as pipeline:
        assert pipeline.settings == pipeline.variant(effect=("blur", "mask")).settings
        assert pipeline.variant(effects="mask").settings.effect == ("mask",)
        with pytest.raises(vulcam.UsageError, match="only one"):
            pipeline.update(effect="blur", effects=[])


def test_each_setting_is_a_keyword_and_with_its_help_an_option_and_a_key():
    for method in (vulcam.Pipeline, vulcam.Pipeline.update, vulcam.Pipeline.variant):
        parameters = inspect.signature(method).parameters
        assert {*SETTINGS, "effects"} <= {*parameters} and parameters["max_poses"].annotation is int
    assert next(iter(inspect.signature(vulcam.Pipeline).parameters)) == "model"
    options = {option.name: option.opts[0] for option in run.params}
    internal = {"outputs", "rig", "all_keypoints", "tracks_people", "pictures"}
    assert {*SETTINGS} - {*options} == internal and {*SETTINGS} - {*KEYS} == {*internal, "uncover"}
    assert (options["classes"], options["min_score"]) == ("--class", "--min-score")


def test_each_effect_of_shapes_has_its_function():
    assert {*OVERLAYS, "avatar"} == {
        name for name, effect in EFFECTS.items() if not effect.hides and name not in MAPS
    }


def test_a_path_or_a_pil_image_is_turned_upright_and_keeps_its_colours(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(scene()[..., ::-1])).save(path := tmp_path / "a.png", exif=exif)
    with red_pipeline(effects="none") as pipeline, Image.open(path) as image:
        for picture in (path, str(path), image, image, Image.fromarray(scene()[..., ::-1]).convert("RGBA")):
            assert np.array_equal(pipeline.process(picture).rendered, scene())
        assert image.size == (64, 96)


def test_a_picture_that_cannot_be_read_is_refused(tmp_path):
    cv2.imwrite(
        str(path := tmp_path / "a.png"), np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    )
    path.write_bytes(path.read_bytes()[:5000])
    with red_pipeline() as pipeline, Image.open(path) as image:
        for picture in (path, image, tmp_path / "missing.jpg", tmp_path, Image.new("RGB", (0, 0))):
            with pytest.raises(vulcam.SourceError):
                pipeline.process(picture)


def test_plot_draws_on_the_picture_for_as_long_as_the_caller_has_it(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), picture := scene())
    results = [red_pipeline().process(each) for each in (tmp_path / "a.png", picture)]
    gc.collect()
    for result in results:
        corners = corners_of(result.plot())
        assert np.array_equal(corners[1], CORNERS[1]) and not np.array_equal(corners[0, 0], CORNERS[0, 0])


@pytest.mark.parametrize("pictures", [None, [], ["i420"]])
@pytest.mark.parametrize("effect", ["replace", "transparent"])
def test_plot_never_shows_what_an_effect_hides(effect, pictures):
    with red_pipeline(effects=effect, pictures=pictures) as pipeline:
        result = pipeline.process(picture := scene())
        plotted = result.plot()
    assert plotted.shape == picture.shape and plotted is not result.rendered
    assert (np.abs(corners_of(plotted)[1] - CORNERS[1]).max(axis=-1) > 60).all()
    assert pictures is not None or np.array_equal(corners_of(plotted)[0, 0], CORNERS[0, 0])


@pytest.mark.parametrize(
    ("classes", "labels"),
    [([0], ["cat"]), (2, ["0"]), ("0", ["0"]), (["1", "cat"], ["cat", "dog"]), (np.array([1]), ["dog"])],
)
def test_classes_are_labels_or_ids(classes, labels):
    def decode(outputs, size):
        boxes = [[2, 2, 9, 9]] * 3
        return vulcam.Detections(
            scores=[1, 0.9, 0.8], boxes=boxes, class_ids=[0, 1, 2], labels=["cat", "dog", "0"]
        )

    with vulcam.Pipeline(arrow_model(decode), backend="cpu", classes=classes) as pipeline:
        assert [each.label for each in pipeline.process(scene()).objects] == labels


def test_an_id_that_the_model_lacks_is_refused(data):
    with vulcam.Pipeline(backend="cpu", classes=[0]) as pipeline:
        assert [each.label for each in pipeline.process(data / "photos/portrait.jpg").objects] == ["person"]
        for wrong in (80, "80", -1):
            with pytest.raises(vulcam.UsageError, match="has no class"):
                pipeline.update(classes=[wrong])


def test_to_detections_gives_each_person_their_mask():
    picture = dots((129, 129), [(32, 32), (96, 88)], 7)
    with vulcam.Pipeline(dot_model(), backend="cpu", size=129, outputs=["poses", "people"]) as pipeline:
        result = pipeline.process(picture)
        assert vulcam.to_detections(pipeline.variant(outputs="poses").process(picture)).mask is None
        assert vulcam.to_detections(pipeline.process(picture * 0)).mask.shape == (0, 129, 129)
    places = [pose["nose"][:2].round().astype(int) for pose in result.poses]
    masks = vulcam.to_detections(result).mask
    assert [[mask[y, x] for x, y in places] for mask in masks] == [[True, False], [False, True]]
    assert vulcam.to_detections(result, "objects").mask is None


def test_a_span_in_text_and_the_model_of_an_idle_pipeline_are_refused():
    with vulcam.Pipeline(outputs=[], backend="cpu") as pipeline:
        with pytest.raises(vulcam.UsageError, match="numbers of seconds, not '0:01'"):
            pipeline.stream([], start="0:01")
        with pytest.raises(vulcam.UsageError, match="runs no model"):
            _ = pipeline.model
