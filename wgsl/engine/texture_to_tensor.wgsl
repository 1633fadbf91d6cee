// One thread fills every channel of one pixel of a tensor, from a texture stretched over it.
$$ include "engine/image.wgsl"


@group(0) @binding(1) var<storage, read_write> tensor: array<f32>;
@group(0) @binding(2) var picture: texture_2d<f32>;

fn pixel(at: vec2i) -> vec4f {
    var colour = textureLoad(picture, at, 0);
$$ if srgb
    // The load gave linear light, and networks are trained on gamma-encoded values.
    let curved = 1.055 * pow(colour.rgb, vec3(1 / 2.4)) - 0.055;
    colour = vec4(select(curved, colour.rgb * 12.92, colour.rgb <= vec3(0.0031308)), colour.a);
$$ endif
    return colour.{{ "bgra" if swap else "rgba" }};
}

@compute @workgroup_size({{ side }}, {{ side }})
fn main(@builtin(global_invocation_id) id: vec3u) {
    let at = vec2i(id.xy);
    if any(at >= mapping.sizes.zy) {
        return;
    }
    let size = vec2i(textureDimensions(picture));
    let step = vec2f(size) / vec2f(mapping.sizes.zy);
    let value = resample((vec2f(at) + 0.5) * step, max(step, vec2(1)), size) * mapping.scale + mapping.bias;
    for (var channel = 0; channel < mapping.sizes.x; channel++) {
        tensor[element(channel, at)] = value[channel];
    }
}
