$$ extends "stages/stage.wgsl"
$$ import "stages/sampling.wgsl" as sampling
$$ block stage
// A thread finishes one pixel of the picture, as a BGRA word on a canvas with padded rows.
$$ include "stages/picture.wgsl"
$$ include "stages/maps.wgsl"
$$ if draws_poses
$$ include "stages/figures.wgsl"
$$ endif

$$ if "skeleton" in effects
fn is_sure(keypoint: vec3f) -> bool {
    return keypoint.z >= {{ SURE_SCORE }};
}

fn bone_distance(point: vec2f, start: vec3f, end: vec3f) -> f32 {
    let bone = end.xy - start.xy;
    let along = saturate(dot(point - start.xy, bone) / max(dot(bone, bone), 1e-6));
    return select(1e9, distance(point, start.xy + along * bone), is_sure(start) && is_sure(end));
}

fn with_skeleton(under: vec4f, point: vec2f, pose: i32) -> vec4f {
    var to_joint = 1e9;
    var to_bone = 1e9;
$$ for keypoint in range(KEYPOINT_COUNT)
    let k{{ keypoint }} = keypoint_of(pose, {{ keypoint }});
    to_joint = min(to_joint, select(1e9, distance(point, k{{ keypoint }}.xy), is_sure(k{{ keypoint }})));
$$ endfor
$$ for start, end in BONES
    to_bone = min(to_bone, bone_distance(point, k{{ start }}, k{{ end }}));
$$ endfor
    let boned = mix(under, vec4f(colour_of(pose), 255), saturate(given.radius + 0.5 - to_bone));
    return mix(boned, vec4f(255), saturate(given.radius * {{ JOINT_SCALE }} + 0.5 - to_joint));
}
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
    colour = vec4f(mix(unpacked(room[index]), colour.xyz, opacity), 255);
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
    for (var pose = pose_count() - 1; pose >= 0; pose--) {
        if all(vec2f(at) >= box_of(pose).xy) && all(vec2f(at) <= box_of(pose).zw) {
            colour = with_skeleton(colour, vec2f(at), pose);
        }
    }
$$ endif
    canvas[at.y * given.pitch + at.x] = packed(colour.xyz, colour.w);
}
$$ endblock
