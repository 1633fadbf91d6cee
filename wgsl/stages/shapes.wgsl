// Reads `shapes`, as gpu/drawing.py packs it. One buffer holds all of this, since bindings are few:
//   the number of shapes, and how many of the first are covers that are made of cells
//   the colour of each value of the `people` map, a word each
//   two rows of floats for each shape
//     a stroke: its two ends; its radius, its colour, -1
//     a label: its first and last pixel; 0, its colour, the byte of `shapes` at which its ink begins
//   the labels' ink, a byte for each pixel

fn shape_count() -> i32 {
    return i32(shapes[0].x);
}

fn cover_count() -> i32 {
    return i32(shapes[0].y);
}

fn person_colour(label: i32) -> vec3f {
    return unpacked(shapes[1 + label / 4][label % 4]);
}

fn ends_of(shape: i32) -> vec4f {
    return bitcast<vec4f>(shapes[{{ FIRST_SHAPE_ROW }} + 2 * shape]);
}

fn style_of(shape: i32) -> vec4f {
    return bitcast<vec4f>(shapes[{{ FIRST_SHAPE_ROW }} + 2 * shape + 1]);
}

// The left, the top and the side of the square that a cover's cells divide. cpu/covers.py has its twin.
fn square_of(shape: i32) -> vec3i {
    let radius = style_of(shape).x;
    return vec3i(vec2i(floor(ends_of(shape).xy - radius)), i32(2 * radius) + 3);
}

fn ink_at(byte: i32) -> f32 {
    return f32(extractBits(shapes[byte / 16][byte / 4 % 4], u32(byte % 4) * 8, 8)) / 255;
}

// How far inside a shape a point lies. Outside is negative.
fn depth(point: vec2f, shape: i32) -> f32 {
    let ends = ends_of(shape);
    let style = style_of(shape);
    if style.z >= 0 {
        let inside = min(point - ends.xy, ends.zw - point);
        return min(inside.x, inside.y) + 0.5;
    }
    let line = ends.zw - ends.xy;
    let along = saturate(dot(point - ends.xy, line) / max(dot(line, line), 1e-6));
    return style.x - length(point - ends.xy - along * line);
}
