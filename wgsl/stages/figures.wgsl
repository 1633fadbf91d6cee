// Reads `figures`, as gpu/drawing.py packs it: the number of poses, then each one's keypoints and anchors.

fn pose_count() -> i32 {
    return i32(figures[0].x);
}

// x and y in source pixels, the score, and the pose's place in the palette.
fn keypoint_of(pose: i32, keypoint: i32) -> vec4f {
    return figures[1 + pose * {{ 2 * KEYPOINT_COUNT }} + keypoint];
}

// x and y in network pixels, and the weight.
fn anchor_of(pose: i32, keypoint: i32) -> vec3f {
    return keypoint_of(pose, {{ KEYPOINT_COUNT }} + keypoint).xyz;
}
