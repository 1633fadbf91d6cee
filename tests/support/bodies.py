"""Bodies that move, made without a solver."""

from types import SimpleNamespace

import numpy as np

from vulcam.pipeline.avatar.animation import AnimationSink
from vulcam.pipeline.rig.body import Body
from vulcam.pipeline.rig.humanoid import BONES, OFFSETS, ROWS

AT_REST = np.tile([0.0, 0, 0, 1], (len(BONES), 1))
TIMES = [number / 30 for number in range(0, 180, 7)]  # at which judges look at the dance


def turned(vectors):
    """Quaternions of rotation vectors in degrees."""
    half = np.radians(np.linalg.norm(vectors, axis=-1, keepdims=True)) / 2
    return np.concatenate([np.radians(vectors) / 2 * np.sinc(half / np.pi), np.cos(half)], axis=-1)


def posed(id=1, position=OFFSETS[0], expressions=None, **degrees):
    """A T-pose, but for the bones that are given a rotation vector."""
    quaternions = AT_REST.copy()
    for bone, vector in degrees.items():
        quaternions[ROWS[bone]] = turned(np.array(vector, float))
    return Body(id, np.array(position, float), quaternions, OFFSETS, expressions or {})


def dancing(seconds, id=1):
    """Every bone swings about all three axes, and the hips travel and spin. Signs are as they fall."""
    random = np.random.default_rng(id)
    vectors = 70 * np.sin(
        random.uniform(1, 3, (len(BONES), 3)) * seconds + random.uniform(0, 7, (len(BONES), 3))
    )
    vectors[0] = 10 * np.sin(seconds), 150 * seconds, 0
    signs = np.random.default_rng(round(abs(seconds) * 1000)).choice([-1, 1], (len(BONES), 1))
    weights = {"happy": (1 + np.sin(seconds)) / 2, "blink": (1 + np.cos(seconds)) / 2, "jawOpen": 0.25}
    position = np.array([np.sin(seconds), 1 + np.sin(3 * seconds) / 9, np.cos(seconds) - id])
    return Body(id, position, turned(vectors) * signs, OFFSETS * 1.1, weights)


def frame(seconds, *bodies):
    """All that the sinks read of a result."""
    return SimpleNamespace(timestamp=seconds, bodies=list(bodies))


def record(path, frames, **options):
    with AnimationSink(path, **options) as sink:
        for each in frames:
            sink.write("clip.mp4", each)
    return path


def record_dance(path):
    return record(path, (frame(7 + number / 30, dancing(number / 30)) for number in range(181)))


def farthest(played, bodies, bones=BONES):
    """Metres between a judge's joints and ours, at worst."""
    found = np.array([[each["joints"][bone] for bone in bones] for each in played])
    ours = np.array([body.joints()[[ROWS[bone] for bone in bones]] for body in bodies])
    assert found.shape == ours.shape
    return np.linalg.norm(found - ours, axis=-1).max()
