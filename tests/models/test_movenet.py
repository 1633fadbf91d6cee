import numpy as np

from tests.support.graphs import GraphBuilder
from vulcam import Pipeline, load_model


def test_shares_of_the_input_become_places_counted_from_the_first_pixels_centre():
    graph = GraphBuilder()
    nothing = graph.Mul(graph.ReduceMean(graph.input(1, 192, 192, 3)), 0.0)
    rows = np.tile(np.float32([0.25, 0.5, 0.9]), (1, 1, 17, 1))  # y, x, score
    model = load_model(graph.model(graph.Add(nothing, rows)))
    with Pipeline(model, backend="cpu", quality="plain") as pipeline:
        (pose,) = pipeline.process(np.zeros((192, 192, 3), np.uint8)).poses
    np.testing.assert_allclose(pose.keypoints, [[95.5, 47.5, 0.9]] * 17, atol=1e-3)
