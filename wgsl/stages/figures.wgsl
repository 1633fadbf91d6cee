// Reads `figures`, as gpu/drawing.py packs it: the number of poses, and then a few rows for each.

fn pose_count() -> i32 {
    return i32(figures[0].x);
}

fn figure_row(pose: i32, row: i32) -> vec4f {
    return figures[1 + pose * {{ 2 + 2 * KEYPOINT_COUNT }} + row];
}

// Left, top, right, bottom, around all that is drawn.
fn box_of(pose: i32) -> vec4f {
    return figure_row(pose, 0);
}

fn colour_of(pose: i32) -> vec3f {
    return figure_row(pose, 1).xyz;
}

// x, y and score, in source pixels.
fn keypoint_of(pose: i32, keypoint: i32) -> vec3f {
    return figure_row(pose, 2 + keypoint).xyz;
}

// x, y and weight, in network pixels.
fn anchor_of(pose: i32, keypoint: i32) -> vec3f {
    return figure_row(pose, {{ 2 + KEYPOINT_COUNT }} + keypoint).xyz;
}
