$$ extends "stages/stage.wgsl"
$$ import "stages/sampling.wgsl" as sampling
$$ block stage
// A thread finishes one pixel of the picture, as a BGRA word on a canvas with padded rows.
$$ include "stages/picture.wgsl"
$$ include "stages/maps.wgsl"
$$ if backdrop
$$ include "stages/blur_style.wgsl"
$$ endif
$$ if backdrop == "replace"
{{ sampling.bgr("room") }}
$$ endif

fn tinted(under: vec4f, colour: vec3f, share: f32) -> vec4f {
    return vec4f(mix(under.xyz, colour, {{ TINT_OPACITY }} * share), under.w);
}

$$ if has_shapes
$$ include "stages/shapes.wgsl"

fn with_shape(under: vec4f, at: vec2i, shape: i32) -> vec4f {
    let style = style_of(shape);
    let share = saturate(depth(vec2f(at), shape) + 0.5);
    var colour = unpacked(u32(style.y));
    if style.z >= 0 && share > 0 {
        let ends = vec4i(ends_of(shape));
        colour *= 1 - ink_at(i32(style.z) + (at.y - ends.y) * (ends.z - ends.x + 1) + at.x - ends.x);
    }
    return mix(under, vec4f(colour, 255), share);
}
$$ endif

fn run(at: vec2i, index: i32) {
    var colour = vec4f(frame_colour(unmirrored(at)), 255);
$$ if backdrop
    let opacity = saturate((mask_at(at) - style.clear_level) / (style.opaque_level - style.clear_level));
$$ if is_fine
    if opacity > 0 {
        colour = vec4f(unpacked(mask[index_of(unmirrored(at), given.source)]), 255);
    }
$$ endif
$$ endif
$$ if backdrop == "transparent"
    // The room is erased too, or it would be there for anyone who drops the alpha channel.
    colour = select(vec4f(0), vec4f(colour.xyz, 255 * opacity), opacity > 0);
$$ elif backdrop == "replace"
    colour = vec4f(mix(room_bgr(index), colour.xyz, opacity), 255);
$$ elif backdrop == "blur"
    let around = corners(mapped(given.to_coarse, vec2f(unmirrored(at))), given.coarse);
    colour = vec4f(mix({{ sampling.bilinear("room[%].xyz", "around") }}, colour.xyz, opacity), 255);
$$ endif
$$ for name in effects if name in maps
$$ if name == "mask"
    let inside = saturate((mask_at(at) - {{ OPAQUE_LEVELS[0] }}) / {{ OPAQUE_LEVELS[1] - OPAQUE_LEVELS[0] }});
    colour = tinted(colour, given.palette[1].xyz, inside);
$$ else
    let {{ name }}_label = i32({{ name }}_at(at));
    if {{ name }}_label > 0 {
$$ if name == "people"
        colour = tinted(colour, person_colour(people_label), 1);
$$ else
        colour = tinted(colour, given.palette[{{ name }}_label % {{ colour_count }}].xyz, 1);
$$ endif
    }
$$ endif
$$ endfor
$$ if has_shapes
    let tile = index_of(at / {{ TILE }}, given.tiles);
    for (var word = 0; 32 * word < shape_count(); word++) {
        for (var bits = tiles[word * given.tiles.x * given.tiles.y + tile]; bits != 0; bits &= bits - 1) {
            colour = with_shape(colour, at, 32 * word + i32(firstTrailingBit(bits)));
        }
    }
$$ endif
    canvas[at.y * given.pitch + at.x] = packed(colour.xyz, colour.w);
}
$$ endblock
