// Reads `picture`, which holds the frames of a batch. Each has its planes, with no padding in their rows, and
// after them its halved copies. The copies are upright and BGR, with a word for each pixel.
// `frames` says where everything is, and `current` which of them this thread reads.
$$ import "stages/sampling.wgsl" as sampling
$$ include "stages/resizing.wgsl"

// The twin of `_header` in gpu/pictures.py.
struct Frame {
    stored: vec2i,  // the size before it is turned upright
    chroma_starts: vec2i,  // the bytes at which U and V begin
    corner: vec2i,  // 0 or 1 on each axis: the stored corner that becomes the top left
    across: vec2i,  // the stored step to the next upright pixel on the right
    down: vec2i,
    start: i32,  // its first word in `picture`, from which the other places count
    deep_start: i32,  // the word at which its 10-bit planes begin, if it has them
    to_bgr: array<vec4f, 3>,
    levels: array<vec4i, {{ MOST_LEVELS }}>,  // the width, the height and the first word of each copy
}

alias Frames = array<Frame, {{ MOST_FRAMES }}>;

var<private> current = 0;

$$ if format == "bgr"
{{ sampling.bgr("picture", "frames[current].start") }}
$$ else
fn byte_at(index: i32) -> f32 {
    return f32(extractBits(picture[frames[current].start + (index >> 2)], u32(index & 3) * 8, 8));
}

// Rounded as OpenCV rounds it. `half` is a pixel of the chroma planes.
fn as_bgr(luma: f32, half: vec2i) -> vec3f {
    let chroma = half.y * ((frames[current].stored.x + 1) >> 1) + half.x;
    let uv = frames[current].chroma_starts + chroma * {{ 2 if format == "nv12" else 1 }};
    let colour = recoloured(frames[current].to_bgr, vec3f(luma, byte_at(uv.x), byte_at(uv.y)));
    return clamp(floor(colour + 0.5), vec3f(0), vec3f(255));
}
$$ endif

// Where an upright pixel lies in a stored picture of this size.
fn stored_at(at: vec2i, extent: vec2i) -> vec2i {
    let corner = frames[current].corner * (extent - 1);
    return corner + at.x * frames[current].across + at.y * frames[current].down;
}

// A pixel of the frame itself.
fn frame_colour(at: vec2i) -> vec3f {
    let stored = stored_at(at, frames[current].stored);
    let index = stored.y * frames[current].stored.x + stored.x;
    return {{ "picture_bgr(index)" if format == "bgr" else "as_bgr(byte_at(index), stored / 2)" }};
}

// The four pixels of one level that lie around a point.
fn colours_at(level: i32, around: Corners) -> mat4x3f {
    let width = frames[current].levels[level].x;
    if level == 0 {
        let x = around.indices % width;
        let y = around.indices / width;
        return mat4x3f(frame_colour(vec2i(x.x, y.x)), frame_colour(vec2i(x.y, y.y)),
            frame_colour(vec2i(x.z, y.z)), frame_colour(vec2i(x.w, y.w)));
    }
    let words = frames[current].start + frames[current].levels[level].z + around.indices;
    return mat4x3f(unpacked(picture[words.x]), unpacked(picture[words.y]),
        unpacked(picture[words.z]), unpacked(picture[words.w]));
}

// One pixel of a level, resized to `extent`.
fn resized(level: i32, at: vec2i, extent: vec2i) -> vec3f {
    let around = resize_corners(at, frames[current].levels[level].xy, extent);
    return resize_mix(colours_at(level, around), around.share);
}
