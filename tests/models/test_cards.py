import logging
import tomllib

import onnx
import pytest

from tests.support.graphs import GraphBuilder
from tests.support.models import POSE_CARD, RED_CARD, pose_network, red_network, save_red_model
from vulcam import ModelError, load_model
from vulcam.models.card import require_card

PLAIN = {"channel_order": "rgb", "mean": 0, "std": 255}


def class_network(*, softmax=False):
    graph = GraphBuilder()
    x = graph.Conv(graph.input(1, 3, 12, 16), graph.random(4, 3, 1, 1))
    return graph.model(graph.Softmax(x, axis=1, name="out") if softmax else graph.Identity(x, name="out"))


def test_an_unknown_model_is_shown_a_card_that_works(tmp_path):
    graph = GraphBuilder()
    mask = graph.Sigmoid(graph.Conv(graph.input(1, 3, 8, 6), graph.random(1, 3, 1, 1)), name='a "mask":0')
    onnx.save(graph.model(mask), tmp_path / "my.onnx")
    with pytest.raises(ModelError, match=r"Save this as my\.toml") as caught:
        require_card(load_model(tmp_path / "my.onnx"))
    (tmp_path / "my.toml").write_text(str(caught.value).partition("\n")[2])
    card = load_model(tmp_path / "my.onnx").card
    assert (card.layout, card.size, card.scores, card.heads) == (
        "nchw",
        (6, 8),
        "probabilities",
        {"person": mask},
    )


def test_a_card_reads_the_same_with_a_bom_and_crlf(tmp_path):
    path = save_red_model(tmp_path)
    clean = load_model(path).card
    path.with_suffix(".toml").write_text(RED_CARD, encoding="utf-8-sig", newline="\r\n")
    assert load_model(path).card == clean


def test_an_empty_card_is_not_passed_over(tmp_path):
    (tmp_path / "other.toml").touch()
    with pytest.raises(ModelError, match="is empty"):
        load_model(save_red_model(tmp_path), card=tmp_path / "other.toml")


def test_options_override_the_card_beside_the_model(tmp_path):
    model = load_model(save_red_model(tmp_path), card=["channel_order=BGR", "mean=[1, 2, 3.5]"])
    assert (model.card.channel_order, model.card.mean, model.card.std) == ("bgr", (1, 2, 3.5), (255,) * 3)
    assert load_model(model, card="std=2").card.mean == (1, 2, 3.5)


def test_options_alone_make_a_card():
    options = ["channel_order=rgb", "mean=0", "std=255", "scores=probabilities", "outputs.person=mask"]
    assert (
        load_model(red_network(), card=options).card
        == load_model(red_network(), card=tomllib.loads(RED_CARD)).card
    )


@pytest.mark.parametrize("key", ["channel_order", "mean", "std", "scores"])
def test_nothing_that_matters_is_guessed(key):
    settings = tomllib.loads(RED_CARD)
    del settings[key]
    with pytest.raises(ModelError, match=f"lacks `{key}`"):
        load_model(red_network(), card=settings)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("version=2", "newer Vulcam"),
        ("means=0", "unknown key 'means'"),
        ("mean=[1, 2]", "list of three"),
        ("mean=nan", "a number"),
        ("std=0", "positive"),
        ("layout=nhwc", "set layout to 'nchw'"),
        ("size=[5, 5]", "8 by 6"),
        ("outputs.person=nothing", "it has 'mask'"),
        ("outputs.face=mask", "any of heatmaps"),
        ("outputs.heatmaps=mask", "needs 17 channels"),
        ("absent.toml", "cannot be read"),
    ],
)
def test_a_wrong_card_says_what_is_right(tmp_path, line, message):
    with pytest.raises(ModelError, match=message):
        load_model(save_red_model(tmp_path, size=(8, 6)), card=line)


def test_a_class_map_names_its_person():
    settings = PLAIN | {"outputs": {"classes": "out"}, "labels": ["wall", "cat", "person", "sofa"]}
    card = load_model(class_network(softmax=True), card=settings).card
    assert (card.person_class, card.scores, card.alignment) == (2, "probabilities", "centres")
    assert (
        load_model(class_network(), card=[settings, "scores=logits", "person_class=cat"]).card.person_class
        == 1
    )
    for wrong, message in (("person_class=4", "no class 4"), ('labels=["person"]', "needs 1 channels")):
        with pytest.raises(ModelError, match=message):
            load_model(class_network(softmax=True), card=[settings, wrong])


@pytest.mark.parametrize(
    "names",
    [
        ["heatmaps", "short_offsets", "displacement_fwd", "displacement_bwd"],
        ["float_heatmaps:0", "float_short_offsets:0", "displacement_fwd:0", "displacement_bwd:0"],
        [f"Net/{name}_2/BiasAdd" for name in ("heatmap", "offset", "displacement_fwd", "displacement_bwd")],
    ],
)
def test_pose_outputs_are_recognised_under_all_their_names(names):
    proto = pose_network(masks=False, stride=8)
    renamed = dict(zip((output.name for output in proto.graph.output), names, strict=True))
    for node in proto.graph.node:
        node.output[0] = renamed.get(node.output[0], node.output[0])
    for output in proto.graph.output:
        output.name = renamed[output.name]
    proto.graph.output.reverse()
    assert load_model(proto).card is None  # known outputs on an unknown network do not tell its normalisation
    card = load_model(proto, card=tomllib.loads(POSE_CARD)).card
    assert card.heads == dict(zip(("heatmaps", "offsets", "forward", "backward"), names, strict=True))
    assert (card.stride, card.alignment) == (8, "corners")


def test_a_converted_bodypix_is_recognised_aloud(data, caplog):
    with caplog.at_level(logging.INFO, "vulcam"):
        card = load_model(data / "onnx/bodypix_050_stride8.onnx").card
    assert (card.stride, card.layout, card.mean, len(card.heads)) == (8, "nhwc", (127.5,) * 3, 7)
    assert "mean 127.5" in caplog.text


def test_a_bodypix_that_normalises_by_itself_is_not_recognised(data):
    proto = load_model(data / "onnx/bodypix_050_stride8.onnx").proto
    proto.graph.node.insert(0, onnx.helper.make_node("Add", ["picture", "picture"], ["input"]))
    proto.graph.input[0].name = "picture"
    assert load_model(proto).card is None
