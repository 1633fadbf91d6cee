// How a tensor is an image, and a resampler for both directions. The includer defines `pixel`.
struct Mapping {
    scale: vec4f,
    bias: vec4f,
    sizes: vec4i,  // channels, height, width
    strides: vec4i,  // the same, in elements
}

// Not a uniform: Mesa's software driver would compile the shader again for every dispatch, and leak it.
@group(0) @binding(0) var<storage> mapping: Mapping;

fn element(channel: i32, at: vec2i) -> i32 {
    return dot(vec3(channel, at.y, at.x), mapping.strides.xyz);
}

// The picture of `size` pixels around `centre`, under a tent of `radius` pixels. A radius of one is
// bilinear sampling, and a wider one keeps a reduction from aliasing.
fn resample(centre: vec2f, radius: vec2f, size: vec2i) -> vec4f {
    let first = max(vec2i(ceil(centre - radius - 0.5)), vec2(0));
    let last = min(vec2i(floor(centre + radius - 0.5)), size - 1);
    var sum = vec4f();
    var total = 0.0;
    for (var y = first.y; y <= last.y; y++) {
        for (var x = first.x; x <= last.x; x++) {
            let tent = 1 - abs(vec2f(vec2(x, y)) + 0.5 - centre) / radius;
            // Rounding must not mix in the neighbours of a pixel that is hit exactly.
            if all(tent > vec2(0.001)) {
                sum += tent.x * tent.y * pixel(vec2(x, y));
                total += tent.x * tent.y;
            }
        }
    }
    return sum / total;
}
