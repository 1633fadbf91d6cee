import numpy as np

from vulcam.models.families.posenet.candidates import Candidates
from vulcam.models.families.posenet.selection import select
from vulcam.models.family import Decoding
from vulcam.models.geometry import Affine
from vulcam.pipeline.inference.merging import merge


def figure(left, scores):
    return np.column_stack([np.full(17, left), np.arange(17) * 25, np.broadcast_to(scores, 17)])


def candidates(*figures):
    keypoints = np.array(figures, np.float32)
    return Candidates(keypoints, keypoints[..., 2].argmax(axis=1))


def lefts(*figures, min_score=0.5):
    return select(candidates(*figures), Decoding(min_score=min_score)).keypoints[:, 0, 0].tolist()


def test_the_suppression_radius_is_inclusive():
    assert lefts(figure(120, 0.8), figure(100, 0.9), figure(79, 0.7)) == [100, 79]


def test_a_face_alone_is_kept_and_a_phantom_takes_no_place():
    phantom = figure(100, 0.9)
    phantom[0] = 300, 0, 0.95  # its own nose, on another's limbs
    face = figure(450, [0.9] * 5 + [0.02] * 12)
    assert lefts(figure(100, 0.99), phantom, face) == [100, 450]
    assert lefts(figure(100, 0.99), phantom, face, min_score=0) == [100, 450, 300]


def test_a_failed_candidate_is_dropped():
    broken = figure(300, 0.99)
    broken[9, 0] = np.nan
    assert lefts(broken, figure(100, 0.9)) == [100]


def test_passes_outvote_a_stray_wrist_and_a_mirrored_one_swaps_sides():
    true = figure(100, 0.9)
    stray = true.copy()
    stray[9, 0] = 200
    mirrored = true[[0, *(k + 1 if k % 2 else k - 1 for k in range(1, 17))]] * (-1, 1, 1) + (512, 0, 0)
    found = [select(candidates(each), Decoding("best")) for each in (stray, true, mirrored)]
    found[2] = found[2].moved(Affine.mirroring(513)).with_sides_swapped([True])
    (keypoints,) = merge(found).keypoints
    np.testing.assert_allclose(keypoints, true, atol=0.01)
