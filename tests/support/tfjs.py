"""TF.js model files for tests: a tiny generated one, and Google's ResNet50 graphs with seeded weights."""

import json
import shutil
from base64 import b64encode
from math import floor, prod

import numpy as np

SHARD_BYTES = 4 * 2**20


def save_tiny_tfjs(path, shards=("group1-shard1of2.bin", "group1-shard2of2.bin")):
    """A one-layer PoseNet of stride 16, quantised to uint16, with its weights cut in mid-value."""
    window = {
        "strides": {"list": {"i": ["1", "16", "16", "1"]}},
        "padding": {"s": b64encode(b"SAME").decode()},
    }
    shape = {"shape": {"dim": [{"size": size} for size in ("1", "-1", "-1", "3")]}}
    nodes, weights = [{"name": "image", "op": "Placeholder", "attr": {"shape": shape}}], []
    for name, channels in (("heatmaps", 17), ("short_offsets", 34)):
        quantisation = {"dtype": "uint16", "min": -1, "scale": 2 / 65535}
        weights.append(
            {
                "name": f"{name}/w",
                "shape": [3, 3, 3, channels],
                "dtype": "float32",
                "quantization": quantisation,
            }
        )
        nodes.append({"name": f"{name}/w", "op": "Const"})
        nodes.append({"name": name, "op": "Conv2D", "input": ["image", f"{name}/w"], "attr": window})
    stream = np.random.default_rng(0).bytes(2 * sum(prod(weight["shape"]) for weight in weights))
    path.parent.mkdir(parents=True, exist_ok=True)
    manifest = [{"paths": shards, "weights": weights}]
    path.write_text(json.dumps({"modelTopology": {"node": nodes}, "weightsManifest": manifest}))
    for shard, piece in zip(shards, (stream[:1001], stream[1001:]), strict=True):
        (path.parent / shard).write_bytes(piece)
    return path


def save_seeded_resnet(graph, folder):
    """Copy a weightless ResNet50 graph, and add the weights that the reference outputs were made with."""
    (group,) = json.loads(graph.read_text())["weightsManifest"]
    generator = np.random.RandomState(0)
    stream = b"".join(
        _seeded_levels(weight, generator).astype(np.uint8).tobytes() for weight in group["weights"]
    )
    for index, shard in enumerate(group["paths"]):
        (folder / shard).write_bytes(stream[index * SHARD_BYTES : (index + 1) * SHARD_BYTES])
    return shutil.copyfile(graph, folder / graph.name)


def _seeded_levels(weight, generator):
    shape, scale = weight["shape"], weight["quantization"]["scale"]
    if weight["dtype"] == "int32":
        return np.repeat([0, 255, 255, 0], 2)
    if not shape:
        return np.zeros(1)
    reach = 0.1
    if len(shape) == 4:
        damping = (64 if shape[2] == 3 else 1) * (4 if "/conv3/" in weight["name"] else 1)
        reach = (6 / prod(shape[:3])) ** 0.5 / damping
    zero = int(np.clip(floor(0.5 - weight["quantization"]["min"] / scale), 0, 255))
    spread = min(int(reach / scale) + 1, zero, 255 - zero)
    return zero + generator.randint(-spread, spread + 1, size=prod(shape), dtype=np.int32)
