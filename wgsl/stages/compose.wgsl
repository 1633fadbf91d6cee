$$ extends "stages/stage.wgsl"
$$ import "stages/sampling.wgsl" as sampling
$$ block stage
// A thread finishes one pixel of the picture, as a BGRA word on a canvas with padded rows.
$$ include "stages/picture.wgsl"
$$ include "stages/maps.wgsl"
$$ if draws_poses
$$ include "stages/figures.wgsl"

fn colour_of(pose: i32) -> vec3f {
    return given.palette[i32(keypoint_of(pose, 0).w)].xyz;
}
$$ endif
$$ if "skeleton" in effects
$$ include "stages/skeleton.wgsl"
$$ endif
$$ if backdrop == "replace"
{{ sampling.bgr("room") }}
$$ endif

fn tinted(under: vec4f, colour: vec3f, share: f32) -> vec4f {
    return vec4f(mix(under.xyz, colour, {{ TINT_OPACITY }} * share), under.w);
}

fn run(at: vec2i, index: i32) {
    var colour = vec4f(as_bgr(channels(at)), 255);
$$ if backdrop or "mask" in effects
    let opacity = saturate((mask_at(at) - {{ OPAQUE_LEVELS[0] }}) / {{ OPAQUE_LEVELS[1] - OPAQUE_LEVELS[0] }});
$$ endif
$$ if backdrop == "transparent"
    // The room is erased too, or it would be there for anyone who drops the alpha channel.
    colour = select(vec4f(0), vec4f(colour.xyz, 255 * opacity), opacity > 0);
$$ elif backdrop == "replace"
    colour = vec4f(mix(room_bgr(index), colour.xyz, opacity), 255);
$$ elif backdrop == "blur"
    let around = corners(mapped(given.to_coarse, vec2f(at)), given.coarse);
    colour = vec4f(mix({{ sampling.bilinear("room[%].xyz", "around") }}, colour.xyz, opacity), 255);
$$ endif
$$ for name in effects if name in maps
$$ if name == "mask"
    colour = tinted(colour, given.palette[1].xyz, opacity);
$$ else
    let {{ name }}_label = i32({{ name }}_at(at));
    if {{ name }}_label > 0 {
$$ if name == "people"
        colour = tinted(colour, colour_of(people_label - 1), 1);
$$ else
        colour = tinted(colour, given.palette[{{ name }}_label % {{ PALETTE | length }}].xyz, 1);
$$ endif
    }
$$ endif
$$ endfor
$$ if "skeleton" in effects
    let poses = tiles[index_of(at / {{ TILE }}, given.tiles)];
    for (var pose = poses.y; pose >= poses.x; pose--) {
        let inside = saturate(depths(vec2f(at), pose) + 0.5);
        colour = mix(mix(colour, vec4f(colour_of(pose), 255), inside.x), vec4f(255), inside.y);
    }
$$ endif
    canvas[at.y * given.pitch + at.x] = packed(colour.xyz, colour.w);
}
$$ endblock
