$$ extends "stages/stage.wgsl"
$$ block stage
// A thread makes four bytes of a result, laid out exactly as its NumPy array is.
$$ include "stages/maps.wgsl"

fn pixel_of(index: i32, width: i32) -> vec2i {
    return vec2i(index % width, index / width);
}

$$ if not maps
fn word_at(at: vec2i) -> u32 {
    let inside = min(at, given.source - 1);
    return canvas[inside.y * given.pitch + inside.x];
}
$$ endif

$$ if form != "rendered"
fn byte_at(index: i32) -> u32 {
$$ if maps
    return u32({{ form }}_at(pixel_of(index, given.source.x)));
$$ else
    // All of Y, then U and V, each the mean of four pixels.
    let half = (given.source + 1) / 2;
    let quarter = half.x * half.y;
    if index < 4 * quarter {
        return u32(recoloured(given.to_yuv, unpacked(word_at(pixel_of(index, 2 * half.x)))).x + 0.5);
    }
    let at = 2 * pixel_of(index % quarter, half.x);
    let sum = unpacked(word_at(at)) + unpacked(word_at(at + vec2i(1, 0)))
        + unpacked(word_at(at + vec2i(0, 1))) + unpacked(word_at(at + 1));
    let yuv = recoloured(given.to_yuv, sum / 4);
    return u32(select(yuv.z, yuv.y, index < 5 * quarter) + 0.5);
$$ endif
}
$$ endif

fn packed_word(first: i32) -> u32 {
$$ if form != "rendered"
    return byte_at(first) | (byte_at(first + 1) << 8) | (byte_at(first + 2) << 16) | (byte_at(first + 3) << 24);
$$ elif depth == 4
    return word_at(pixel_of(first / 4, given.source.x));
$$ else
    // The rest of one pixel's three bytes, then the start of the next pixel's.
    let at = pixel_of(first / 3, given.source.x);
    let next = select(at + vec2i(1, 0), vec2i(0, at.y + 1), at.x + 1 == given.source.x);
    let used = u32(first % 3) * 8;
    return ((word_at(at) & 0xffffff) >> used) | (word_at(next) << (24 - used));
$$ endif
}

fn run(at: vec2i, index: i32) {
    if index < i32(arrayLength(&bytes)) {
        bytes[index] = packed_word(4 * index);
    }
}
$$ endblock
