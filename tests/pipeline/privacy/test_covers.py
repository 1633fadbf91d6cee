"""Covers over time, from made-up heads."""

from types import SimpleNamespace

import numpy as np
import pytest

from vulcam.models.coco import COCO
from vulcam.models.detections import Detections
from vulcam.pipeline.inference.scene import NO_NOTES, FrameTiming, Notes, Scene
from vulcam.pipeline.privacy.covers import covers_in
from vulcam.pipeline.privacy.heads import HEAD, Grade
from vulcam.pipeline.privacy.tracks import HeadTracks, matches, tracks_after
from vulcam.pipeline.tracking.tracked import Tracked

RATE, EXTENT, RADIUS, Y = 30, (1000, 600), 20, 200


def heads_at(places, grade=Grade.CLEAR):
    heads = np.zeros(len(places), HEAD)
    heads["centre"], heads["radius"], heads["grade"], heads["score"] = places, RADIUS, grade, 0.5
    return heads


def at(*xs, grade=Grade.CLEAR):
    return heads_at([x + Y * 1j for x in xs], grade)


def people_at(noses):
    """`noses` has each id's x."""
    keypoints = np.float32([np.full((17, 3), (x, Y, 1)) for x in noses.values()]).reshape(-1, 17, 3)
    return Tracked(
        [*noses], Detections(scores=np.ones(len(noses)), keypoints=keypoints, skeleton=COCO), 0, EXTENT
    )


def covers_of(frames, *, is_stored=True, noses=None):
    """With `noses` for each frame, id 1 is uncovered."""
    scenes, tracks, before = [], HeadTracks(), NO_NOTES
    for number, seen in enumerate(frames):
        timing = FrameTiming(1 / RATE, number == 0, True, number / RATE, is_stored=is_stored)
        expected = tracks.expected(timing.seconds)
        tracks = tracks_after(expected, seen, matches(expected, seen), timing, 10_000 * number)
        scenes.append(
            Scene(SimpleNamespace(extent=EXTENT), timing, before, before := Notes({HeadTracks: tracks}))
        )
    return [
        covers_in(scene, scenes[n + 1 : n + 16] * is_stored, noses and (1, people_at(noses[n])), mirror=False)
        for n, scene in enumerate(scenes)
    ]


def hides(covers, x):
    """Whether the middle half of a head there is covered."""
    gaps = np.hypot(covers.discs[:, 0] - x, covers.discs[:, 1] - Y)
    return bool((gaps + RADIUS / 2 <= covers.discs[:, 2]).any())


def reasons(covers):
    return {doubt.reason for each in covers for doubt in each.doubts}


@pytest.mark.parametrize("speed", [0, 3, -8])
def test_in_a_file_a_cover_goes_with_a_head_before_it_is_found_and_after_it_is_lost(speed):
    xs = 500 + speed * (np.arange(90) - 45)
    covers = covers_of([at(x) if 30 <= n < 60 else at() for n, x in enumerate(xs)])
    assert all(hides(covers[n], xs[n]) for n in range(22, 77))
    assert [len(each.discs) for each in covers] == [0] * 15 + [1] * 62 + [len(covers[77].discs)] + [0] * 12
    assert max(each.discs[:, 2].max(initial=0) for each in covers) < 1.6 * RADIUS
    assert reasons(covers) == {"begins", "ends"}


def test_a_head_that_walks_into_the_picture_and_out_of_it_leaves_no_doubt():
    assert not reasons(covers_of([at(x) if 0 < x < 1000 else at() for x in range(-300, 1400, 12)]))


def test_a_head_that_turns_back_while_it_is_lost_is_covered_from_both_ends():
    xs = 500 - 6 * np.abs(np.arange(60) - 30)
    covers = covers_of([at() if 24 < n < 36 else at(x) for n, x in enumerate(xs)])
    assert all(map(hides, covers, xs))


def pulsing():
    """A still head whose detected radius is noisy, and once 1.8 times too large. It is lost twice."""
    radii = RADIUS * np.random.default_rng(0).uniform(0.9, 1.1, 4 * RATE)
    radii[RATE] = 1.8 * RADIUS
    frames = [at(500) for _ in radii]
    for heads, radius in zip(frames, radii, strict=True):
        heads["radius"] = radius
    frames[RATE + 1] = frames[3 * RATE] = frames[3 * RATE + 1] = at()
    return frames


@pytest.mark.parametrize("is_stored", [True, False])
def test_a_cover_holds_every_detection_and_shrinks_slowly_and_in_a_file_grows_slowly(is_stored):
    frames = pulsing()
    sizes = np.array([each.discs[:, 2].max() for each in covers_of(frames, is_stored=is_stored)])
    assert all(size >= heads["radius"].max(initial=0) for size, heads in zip(sizes, frames, strict=True))
    steps = sizes[1:] / sizes[:-1]
    assert steps.min() > 0.95 and steps.max() < (1.05 if is_stored else 2)
    assert sizes[-RATE // 2 :].max() < 1.15 * RADIUS


def test_a_cover_does_not_grow_with_its_neighbours():
    frames = [np.concatenate([heads, at(800)]) for heads in pulsing()]
    assert {radius for each in covers_of(frames) for x, _, radius in each.discs if x == 800} == {RADIUS}


def test_a_camera_covers_nothing_backwards():
    covers = covers_of([at()] * 5 + [at(500)], is_stored=False)
    assert [len(each.discs) for each in covers] == [0] * 5 + [1]


def test_a_faint_box_that_never_becomes_a_person_gets_no_lasting_cover():
    frames = [at(500, grade=Grade.FAINT) if n % 12 < 3 else at() for n in range(60)]
    stored, live = covers_of(frames), covers_of(frames, is_stored=False)
    assert not any(len(each.discs) for each in stored) and reasons(stored) == {"dropped"}
    assert [n for n, each in enumerate(live) if len(each.discs)] == [0, 1, 2, 12, 13, 14]


def test_a_faint_box_in_a_shot_of_one_frame_is_covered_as_in_a_picture():
    assert hides(covers_of([at(500, grade=Grade.FAINT)])[0], 500)


def test_a_faint_box_is_covered_before_and_after_it_is_a_person():
    faint = [at(500, grade=Grade.FAINT)]
    assert all(hides(each, 500) for each in covers_of(faint * 14 + [at(500)] + faint * 60))


def test_a_likely_head_is_covered_for_as_long_as_it_is_seen_and_no_longer():
    covers = covers_of([at()] * 5 + [at(500, grade=Grade.LIKELY)] * 60 + [at()] * 5)
    assert [len(each.discs) for each in covers] == [0] * 5 + [1] * 60 + [0] * 5
    assert reasons(covers) == {"weak"}


def test_a_faint_box_beside_a_lost_head_does_not_take_its_cover():
    covers = covers_of([at(500)] * 10 + [at(522, grade=Grade.FAINT)] * 10, is_stored=False)
    assert all(hides(each, 500) for each in covers)


def test_every_lost_cover_of_a_crowd_is_held_and_every_found_one_followed():
    places = (np.mgrid[:40, :25].reshape(2, -1).T * 100) @ (1, 1j)
    discs = covers_of([heads_at(places), heads_at(places[::2] + 3)], is_stored=False)[1].discs
    assert {*(discs[:, :2] @ (1, 1j))} == {*(places[::2] + 3), *places[1::2]}


def crossing(swaps):
    """The covers of two who cross in frame 40, and the places of the one who begins as id 1 and the other."""
    first, second = 300 + 5 * np.arange(80), 700 - 5 * np.arange(80)
    pairs = list(zip(first, second, strict=True))
    frames = [at(*pair) if abs(pair[0] - pair[1]) > RADIUS else at(pair[1]) for pair in pairs]
    noses = [
        dict(zip((2, 1) if swaps and n > 40 else (1, 2), pair, strict=True)) for n, pair in enumerate(pairs)
    ]
    return covers_of(frames, noses=noses), first, second


def test_one_head_is_left_bare_but_not_while_it_crosses_another():
    covers, first, second = crossing(swaps=False)
    assert all(map(hides, covers, second))
    bare = [n for n in range(80) if not hides(covers[n], first[n])]
    assert {*range(35), *range(55, 80)} <= {*bare} and not {*range(38, 50)} & {*bare}


def test_an_id_that_passes_to_somebody_else_bares_nobody():
    covers, first, second = crossing(swaps=True)
    assert all(map(hides, covers, second)) and all(map(hides, covers[40:], first[40:]))


@pytest.mark.parametrize(
    ("seen", "noses"),
    [
        (at(500), {2: 500}),
        (at(500), {1: 500, 2: 510}),
        (at(500, 515), {1: 495}),
        (at(500, grade=Grade.LIKELY), {1: 500}),
    ],
    ids=["another's", "two people in it", "a face beside it", "not clear"],
)
def test_a_head_in_doubt_stays_covered(seen, noses):
    assert all(hides(each, 500) for each in covers_of([seen] * 20, noses=[noses] * 20))
