// One fragment draws one texel, from a tensor stretched over the texture.
$$ include "engine/image.wgsl"

$$ include "engine/cover.wgsl"


@group(0) @binding(1) var<storage> tensor: array<{{ scalar }}>;

fn pixel(at: vec2i) -> vec4f {
    var value = vec4f(0, 0, 0, 1);
    for (var channel = 0; channel < min(mapping.sizes.x, 4); channel++) {
        value[channel] = f32(tensor[element(channel, at)]) * mapping.scale[channel] + mapping.bias[channel];
    }
    return select(value, value.rrra, mapping.sizes.x == 1);
}

@fragment
fn main(covered: Covered) -> @location(0) vec4f {
    let centre = covered.place * vec2f(mapping.sizes.zy);
$$ if scalar == "i32"
    // Integers are labels, which must not be blended.
    var colour = pixel(vec2i(centre));
$$ else
    var colour = resample(centre, max(centre / covered.texel.xy, vec2(1)), mapping.sizes.zy);
$$ endif
$$ if srgb
    // The target encodes what it is given, so decode first, and it stores the values themselves.
    let straightened = pow((max(colour.rgb, vec3(0)) + 0.055) / 1.055, vec3(2.4));
    colour = vec4(select(straightened, colour.rgb / 12.92, colour.rgb <= vec3(0.04045)), colour.a);
$$ endif
    return colour;
}
