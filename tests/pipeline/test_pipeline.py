import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.garbage import live_objects
from tests.support.models import red_model
from tests.support.toys import dot_model, dots, room, with_person
from vulcam import Pipeline, SourceError, UnsupportedModelError, UsageError
from vulcam.backends.engine.runner import GpuRunner
from vulcam.pipeline.gpu import pictures

MODEL = red_model(size=(64, 48))
A, B = with_person(room(), 10), with_person(room(), 100)


def test_process_keeps_no_history_and_results_stay_valid(backend):
    with Pipeline(MODEL, backend=backend, effect=["blur"]) as pipeline:
        first = pipeline.process(A)
        kept = first.rendered.copy()
        second, third = pipeline.process(B), pipeline.process(A)
    assert np.array_equal(first.rendered, kept)
    assert np.array_equal(third.rendered, kept)
    assert np.array_equal(third.mask, first.mask)
    assert (first.mask[60, 30], second.mask[60, 30]) == (pytest.approx(255, abs=9), pytest.approx(0, abs=9))


def test_threads_and_streams_do_not_disturb_each_other(backend):
    frames = [with_person(room(seed=seed), 10 + seed) for seed in range(5)]

    with Pipeline(MODEL, backend=backend) as pipeline:

        def masks(_):
            return [(result.mask, pipeline.process(B).mask)[0] for result in pipeline.stream(frames)]

        alone = [result.mask for result in pipeline.stream(frames)]
        with ThreadPoolExecutor(3) as threads:
            for together in threads.map(masks, range(3)):
                assert np.array_equal(together, alone)


def test_only_what_is_asked_for_is_returned(backend):
    with Pipeline(dot_model(), backend=backend, size=65, outputs=["parts"]) as pipeline:
        result = pipeline.process(dots((65, 65), [(32, 32)], 3))
    assert result.parts.any()
    assert (result.poses, result.mask, result.people, result.rendered) == ([], None, None, None)


def test_the_threshold_lands_on_128(backend):
    ramp = np.broadcast_to(np.arange(256, dtype=np.uint8)[:, None], (4, 256, 3))
    with Pipeline(red_model(), backend=backend, size=256, quality="plain") as pipeline:
        for level in range(2, 255, 5):
            pipeline.update(mask_threshold=level / 255)
            mask = pipeline.process(ramp).mask[0]
            assert mask[level] == 128
            assert np.array_equal(mask >= 128, np.arange(256) >= level)
            assert (mask[0], mask[-1]) == (0, 255)


def test_settings_change_in_mid_stream_and_ids_survive(backend):
    picture = dots((65, 65), [(32, 32)], 3)
    with Pipeline(dot_model(), backend=backend, size=65) as pipeline:
        results = pipeline.stream(iter([picture] * 2))
        before = next(results)
        pipeline.update(effect=["skeleton"], smooth=False)
        with pytest.raises(UsageError, match="cannot change its backend"):
            pipeline.update(backend="pixel", effect=[])
        after = next(results)
    assert before.rendered is None
    assert after.rendered is not None
    assert [pose.id for pose in before.poses] == [pose.id for pose in after.poses] == [1]
    json.dumps([after.poses[0].id, after.poses[0].score, after.width, after.timestamp])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"outputs": ["poses"]}, "gives no poses"),
        ({"effect": ["skeleton"]}, "which skeleton needs"),
        ({"effect": ["sparkle"]}, "no effect 'sparkle'"),
        ({"colour": "red"}, "no setting 'colour'"),
        ({"size": "9x9"}, "size must be"),
        ({"min_score": float("nan")}, "min_score"),
        ({"mask_threshold": 1}, "mask_threshold"),
        ({"max_poses": 0}, "max_poses"),
        ({"quality": "high"}, "plain, refined, best"),
    ],
)
def test_wrong_settings_are_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        Pipeline(MODEL, backend="cpu", **settings)


@pytest.mark.parametrize(
    "picture",
    [None, "photo.jpg", A[..., 0], A[:0], A.astype(np.float32), np.broadcast_to(A[0, 0], (9000, 9000, 3))],
    ids=["none", "path", "grey", "empty", "float", "huge"],
)
def test_wrong_pictures_are_refused(picture):
    with Pipeline(MODEL, backend="cpu") as pipeline, pytest.raises(SourceError):
        pipeline.process(picture)


def test_a_closed_pipeline_says_so():
    with Pipeline(MODEL, backend="cpu") as pipeline:
        pipeline.process(A)
    with pytest.raises(UsageError, match="closed"):
        pipeline.process(A)


def test_gpu_objects_stay_flat_through_size_changes_and_abandoned_streams(gpu, monkeypatch):
    monkeypatch.setattr(pictures, "_MOST_STAGES", 12)
    monkeypatch.setattr(pictures, "_MOST_IDLE_BYTES", 0)

    def exercise(widths):
        for width in widths:
            frames = [room((width, 40))] * 5
            assert len(list(pipeline.stream(iter(frames)))) == 5
            for _ in range(3):
                next(pipeline.stream(iter(frames)))
        counts, staging = live_objects(gpu), pipeline._programs._gpu_memory.store.staging
        # The pool holds as many as were ever in flight at once, which depends on the threads' timing.
        idle = len(staging.writable._idle) + len(staging.readable._idle)
        assert idle < 20  # after 200 frames or more
        counts["Buffer"] -= idle
        return {kind: counts[kind] for kind in ("Buffer", "BindGroup", "Texture", "ComputePipeline")}

    with Pipeline(MODEL, backend="compute", effect=["blur"]) as pipeline:
        assert exercise(range(40, 50)) == exercise([*range(20, 40), *range(40, 50)])


def test_the_choice_follows_a_network_that_falls_back_at_its_first_frame(gpu, monkeypatch):
    def refuse(runner, shapes):
        raise UnsupportedModelError("not at this size")

    with Pipeline(red_model(), adapter=0, size=33) as pipeline:
        assert pipeline.choice.backend == "compute"
        monkeypatch.setattr(GpuRunner, "program", refuse)
        assert pipeline.process(np.full((8, 8, 3), 255, np.uint8)).mask.min() >= 128
        assert pipeline.choice.backend == "cpu"
