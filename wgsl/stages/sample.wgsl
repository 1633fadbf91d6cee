$$ extends "stages/stage.wgsl"
$$ block stage
// A thread makes one pixel of a network's input from one region of a frame. The grid holds the batch's regions
// one below the other, and `regions` has three rows for each, as gpu/inference.py packs them:
//   the map from the input to a level of the frame, for x; and that level
//   the same map for y; and the frame's number. Those from `given.first_frame` on are in this buffer.
//   the letterbox: left, top, width, height. A width of 0 is none, and a negative one is mirrored.
//   With none, `left` is the region's `Edge`: 0 clean, 1 repeated, 2 blended.
$$ include "stages/picture.wgsl"

fn colour_at(at: vec2i, region: i32) -> vec3f {
    let level = i32(regions[3 * region].w);
    let letterbox = vec4i(regions[3 * region + 2]);
    if letterbox.z != 0 {
        let content = abs(letterbox.zw);
        let inside = at - letterbox.xy;
        if any(inside < vec2i(0)) || any(inside >= content) {
            return vec3f(given.padding);
        }
        return resized(level, vec2i(select(inside.x, content.x - 1 - inside.x, letterbox.z < 0), inside.y), content);
    }
    let point = vec3f(vec2f(at), 1) * mat2x3f(regions[3 * region].xyz, regions[3 * region + 1].xyz);
    let extent = frames[current].levels[level].xy;
    if letterbox.x == 0 && (any(point < vec2f(-0.5)) || any(point >= vec2f(extent) - 0.5)) {
        return vec3f(given.padding);
    }
    let around = corners(point, extent);
    let x = vec2f(1 - around.share.x, around.share.x);
    let colour = colours_at(level, around) * vec4f(x * (1 - around.share.y), x * around.share.y);
    if letterbox.x == 2 {
        let covered = saturate(min(point + 1, vec2f(extent) - point));
        return round(mix(vec3f(given.padding), colour, covered.x * covered.y));
    }
    return round(colour);
}

fn run(thread: vec2i, index: i32) {
    let row = thread.y / given.size.y;
    current = i32(regions[3 * row + 1].w) - given.first_frame;
    if current < 0 || current >= {{ MOST_FRAMES }} {
        return;
    }
    let at = vec2i(thread.x, thread.y % given.size.y);
    let values = recoloured(given.normalisation, colour_at(at, row));
    let pixels = given.size.x * given.size.y;
    let pixel = at.y * given.size.x + at.x;
$$ for channel in range(3)
$$ if layout == "nhwc"
    tensor[3 * (row * pixels + pixel) + {{ channel }}] = {{ scalar }}(values[{{ channel }}]);
$$ else
    tensor[(3 * row + {{ channel }}) * pixels + pixel] = {{ scalar }}(values[{{ channel }}]);
$$ endif
$$ endfor
}
$$ endblock
