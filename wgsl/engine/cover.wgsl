// One triangle that covers the target. `place` runs from 0 to 1 across it and down it.
struct Covered {
    @builtin(position) texel: vec4f,
    @location(0) place: vec2f,
}

@vertex
fn cover(@builtin(vertex_index) corner: u32) -> Covered {
    let place = vec2f(vec2(corner & 1, corner >> 1)) * 2;
    return Covered(vec4(place.x * 2 - 1, 1 - place.y * 2, 0, 1), place);
}
