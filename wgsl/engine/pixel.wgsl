// A layer as a render pass. A tensor's vectors lie in row order in a texture {{ width }} texels wide,
// and one fragment computes one vector.
$$ for input in inputs
$$ set n = loop.index0

@group(0) @binding({{ n }}) var input_{{ n }}: texture_2d<{{ input }}>;
fn vector_{{ n }}(position: i32) -> vec4<{{ input }}> {
    return textureLoad(input_{{ n }}, vec2(u32(position) % {{ widths[n] }}, u32(position) / {{ widths[n] }}), 0);
}
fn element_{{ n }}(position: i32, lane: i32) -> {{ input }} { return vector_{{ n }}(position)[lane]; }
$$ endfor

$$ include "engine/layer.wgsl"

// One triangle that covers the target.
@vertex
fn cover(@builtin(vertex_index) corner: u32) -> @builtin(position) vec4f {
    return vec4(vec2f(vec2(corner & 1, corner >> 1)) * 4 - 1, 0, 1);
}

@fragment
fn main(@builtin(position) texel: vec4f) -> @location(0) vec4<{{ scalar }}> {
    let position = i32(texel.y) * {{ width }} + i32(texel.x);
$$ if anchor
    anchor_result = {{ anchor_result }};
$$ endif
    return {{ result }};
}
