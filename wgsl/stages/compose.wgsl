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

$$ if paints_shapes
$$ include "stages/painting.wgsl"
$$ elif "people" in maps
$$ include "stages/shapes.wgsl"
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
$$ if paints_shapes
    colour = with_shapes(colour, at);
$$ endif
    canvas[at.y * given.pitch + at.x] = packed(colour.xyz, colour.w);
}
$$ endblock
