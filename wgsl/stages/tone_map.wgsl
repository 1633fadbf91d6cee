$$ extends "stages/stage.wgsl"
$$ block stage
// Fills each frame's 8-bit planes from its 10-bit ones, which have the same order. The twin of
// pixels/colour_table.py. The grid has a row for each frame, and a thread makes four bytes at a time.
$$ include "stages/picture.wgsl"

// A 10-bit level, counted in nodes of the table.
fn deep_at(index: i32) -> f32 {
    let word = picture[frames[current].start + frames[current].deep_start + (index >> 1)];
    return f32(min(extractBits(word, u32(index & 1) * 16, 16), 1023)) / {{ STEP }};
}

fn luma_at(at: vec2i) -> f32 {
    return deep_at(index_of(at, frames[current].stored));
}

fn node(y: f32, u: f32, v: f32) -> vec3f {
    return unpacked(table[(i32(y) * given.nodes + i32(u)) * given.nodes + i32(v)]);
}

fn mapped_byte(index: i32) -> f32 {
    let stored = frames[current].stored;
    let starts = frames[current].chroma_starts;
    let half = (stored + 1) / 2;
    if index < starts.x {
        let chroma = index_of(vec2i(index % stored.x, index / stored.x) / 2, half);
        let u = round(deep_at(starts.x + chroma));
        let v = round(u * f32(given.nodes) + deep_at(starts.y + chroma)) - u * f32(given.nodes);
        let y = deep_at(index);
        return mix(node(y, u, v).x, node(y + 1, u, v).x, fract(y));
    }
    let is_v = index >= starts.y;
    let chroma = min(index - select(starts.x, starts.y, is_v), half.x * half.y - 1);
    let at = 2 * vec2i(chroma % half.x, chroma / half.x);
    let sum = luma_at(at) + luma_at(at + vec2i(1, 0)) + luma_at(at + vec2i(0, 1)) + luma_at(at + 1);
    let y = round(floor(sum * {{ STEP }} / 4 + 0.5) / {{ STEP }});
    let u = deep_at(starts.x + chroma);
    let v = deep_at(starts.y + chroma);
    let colour = mix(
        mix(node(y, u, v), node(y, u, v + 1), fract(v)),
        mix(node(y, u + 1, v), node(y, u + 1, v + 1), fract(v)),
        fract(u));
    return select(colour.y, colour.z, is_v);
}
$$ endblock

$$ block main
@compute @workgroup_size({{ workgroup[0] }})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    current = i32(id.y);
    let starts = frames[current].chroma_starts;
    for (var word = i32(id.x); 4 * word < 2 * starts.y - starts.x; word += i32(groups.x) * {{ workgroup[0] }}) {
        let first = vec3f(mapped_byte(4 * word), mapped_byte(4 * word + 1), mapped_byte(4 * word + 2));
        picture[frames[current].start + word] = packed(first, mapped_byte(4 * word + 3));
    }
}
$$ endblock
