$$ extends "stages/stage.wgsl"
$$ block stage
// Makes one halved copy of each frame from the one before it. The grid has a row for each frame. A thread
// makes one pixel, or several where the row is shorter than the copy.
$$ include "stages/picture.wgsl"

fn halved(at: vec2i) -> vec3f {
    if given.level > 1 {
        return resized(given.level - 1, at, frames[current].levels[given.level].xy);
    }
    // The first is halved as it is stored, where chroma is at half the size already.
    let extent = (frames[current].stored + 1) / 2;
    let half = stored_at(at, extent);
    let around = resize_corners(half, frames[current].stored, extent);
$$ set read = "picture_bgr(around.indices.%)" if format == "bgr" else "vec3f(byte_at(around.indices.%))"
    let colours = mat4x3f({% for corner in "xyzw" %}{{ read.replace("%", corner) }}, {% endfor %});
    let mixed = resize_mix(colours, around.share);
    return {{ "mixed" if format == "bgr" else "as_bgr(mixed.x, half)" }};
}
$$ endblock

$$ block main
@compute @workgroup_size({{ workgroup[0] }})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    current = i32(id.y);
    let level = frames[current].levels[given.level];
    let first = frames[current].start + level.z;
    for (var pixel = i32(id.x); pixel < level.x * level.y; pixel += i32(groups.x) * {{ workgroup[0] }}) {
        picture[first + pixel] = packed(halved(vec2i(pixel % level.x, pixel / level.x)), 255);
    }
}
$$ endblock
