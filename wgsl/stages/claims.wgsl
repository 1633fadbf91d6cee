$$ extends "stages/stage.wgsl"
$$ block stage
// A thread finds how strongly each pose claims one cell: by how near its anchors lie to the cell's ends.
$$ include "stages/figures.wgsl"

fn run(at: vec2i, cell: i32) {
    for (var pose = 0; pose < pose_count(); pose++) {
        var misses = given.stride * given.stride;
        for (var keypoint = 0; keypoint < {{ KEYPOINT_COUNT }}; keypoint++) {
            let anchor = anchor_of(pose, keypoint);
            let miss = ends[cell * {{ KEYPOINT_COUNT }} + keypoint] - anchor.xy;
            misses += anchor.z * dot(miss, miss);
        }
        claims[pose * given.threads.x * given.threads.y + cell] = 1 / misses;
    }
}
$$ endblock
