// Reads `picture` upright and as BGR. Its planes lie one after another with no padding in their rows.
$$ import "stages/sampling.wgsl" as sampling

$$ if format in ("nv12", "i420")
fn byte_at(index: i32) -> f32 {
    return f32(extractBits(picture[index >> 2], u32(index & 3) * 8, 8));
}
$$ elif format == "bgr"
{{ sampling.bgr("picture") }}
$$ endif

// The three stored channels of an upright pixel.
fn channels(at: vec2i) -> vec3f {
    let stored = given.origin + at.x * given.across + at.y * given.down;
    let index = stored.y * given.stored.x + stored.x;
$$ if format == "words"
    return unpacked(picture[index]);
$$ elif format == "bgr"
    return picture_bgr(index);
$$ else
    let chroma = (stored.y >> 1) * ((given.stored.x + 1) >> 1) + (stored.x >> 1);
    let uv = given.chroma_starts + chroma * {{ 2 if format == "nv12" else 1 }};
    return vec3f(byte_at(index), byte_at(uv.x), byte_at(uv.y));
$$ endif
}

fn as_bgr(stored: vec3f) -> vec3f {
$$ if format in ("nv12", "i420")
    return clamp(recoloured(given.to_bgr, stored), vec3f(0), vec3f(255));
$$ else
    return stored;
$$ endif
}

$$ if reduces
// How much of the pixel that starts at `start` falls in each of two neighbouring boxes, mixed by `share`.
fn coverage(start: f32, first: f32, side: f32, share: f32) -> f32 {
    let boxes = first + vec2f(0, side);
    let overlap = max(min(boxes + side, vec2f(start + 1)) - max(boxes, vec2f(start)), vec2f(0));
    return mix(overlap.x, overlap.y, share) / side;
}

// A pixel of a smaller copy: bilinear between the boxes that repeated halving leaves, all in one step.
fn reduced(at: vec2i) -> vec3f {
    let point = clamp(mapped(given.to_boxes, vec2f(at)), vec2f(0), vec2f(given.boxes - 1));
    let side = vec2f(given.upright) / vec2f(given.boxes);
    let share = fract(point);
    let first = floor(point) * side;
    let end = min(vec2i(ceil(first + 2 * side - 0.001)), given.upright);
    var sum = vec3f(0);
    for (var y = i32(first.y); y < end.y; y++) {
        var row = vec3f(0);
        for (var x = i32(first.x); x < end.x; x++) {
            row += channels(vec2i(x, y)) * coverage(f32(x), first.x, side.x, share.x);
        }
        sum += row * coverage(f32(y), first.y, side.y, share.y);
    }
    return floor(as_bgr(sum) + 0.5);
}
$$ endif
