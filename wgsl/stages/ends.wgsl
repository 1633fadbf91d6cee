$$ extends "stages/stage.wgsl"
$$ import "stages/sampling.wgsl" as sampling
$$ block stage
// A thread follows the long offsets of keypoint `at.x` from cell `at.y`, to where that keypoint must be.
$$ include "stages/cells.wgsl"
{{ sampling.vectors("long_offsets", KEYPOINT_COUNT, layout) }}

fn run(at: vec2i, index: i32) {
    var point = place(at.y);
    for (var hop = 0; hop < {{ LONG_OFFSET_HOPS }}; hop++) {
        let cell = nearest(point);
        point = place(cell) + long_offsets_vector(cell, at.x);
    }
    ends[index] = point;
}
$$ endblock
