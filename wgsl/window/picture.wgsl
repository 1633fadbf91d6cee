// Draws the finished picture over the viewport. One fragment is one pixel of the window.
// Picture and surface both hold gamma-encoded values in plain unorm formats, so 128 is shown as 128.

@group(0) @binding(0) var picture: texture_2d<f32>;
@group(0) @binding(1) var bilinear: sampler;

struct Corner {
    @builtin(position) position: vec4f,
    @location(0) place: vec2f,
}

// One triangle that covers the viewport. Instance 1 is the mirror image of instance 0.
@vertex
fn corner(@builtin(vertex_index) index: u32, @builtin(instance_index) mirrored: u32) -> Corner {
    let place = vec2f(f32(index & 1u), f32(index >> 1u)) * 2.0;
    let position = vec4f(place.x * 2.0 - 1.0, 1.0 - place.y * 2.0, 0.0, 1.0);
    return Corner(position, vec2f(select(place.x, 1.0 - place.x, mirrored == 1u), place.y));
}

@fragment
fn shade(at: Corner) -> @location(0) vec4f {
    // Four taps spread over the pixel keep thin lines whole in a small window. They coincide when enlarging.
    let texel = 1.0 / vec2f(textureDimensions(picture));
    let reach = max(fwidth(at.place) - texel, vec2f(0.0)) * 0.3;
    let colour = 0.25 * (
        textureSample(picture, bilinear, at.place + reach)
        + textureSample(picture, bilinear, at.place - reach)
        + textureSample(picture, bilinear, at.place + vec2f(reach.x, -reach.y))
        + textureSample(picture, bilinear, at.place - vec2f(reach.x, -reach.y))
    );
    let square = vec2u(at.position.xy) / 16u;
    let chequers = vec3f(select(0.2, 0.27, (square.x + square.y) % 2u == 0u));
    return vec4f(mix(chequers, colour.rgb, colour.a), 1.0);
}
