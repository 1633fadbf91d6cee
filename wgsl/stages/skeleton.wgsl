// The shape of a drawn pose: bones between its sure keypoints, and a joint on each.

fn squared_distance(point: vec2f, start: vec4f, end: vec4f) -> f32 {
    let bone = end.xy - start.xy;
    let along = saturate(dot(point - start.xy, bone) / max(dot(bone, bone), 1e-6));
    let away = point - start.xy - along * bone;
    return select(1e18, dot(away, away), min(start.z, end.z) >= {{ SURE_SCORE }});
}

// How far inside the nearest bone, and the nearest joint, a point lies. Outside is negative.
fn depths(point: vec2f, pose: i32) -> vec2f {
    var nearest = vec2f(1e18);
$$ for keypoint in range(KEYPOINT_COUNT)
$$ set k = "k" ~ keypoint
    let {{ k }} = keypoint_of(pose, {{ keypoint }});
    if {{ k }}.z >= {{ SURE_SCORE }} {
        nearest.y = min(nearest.y, dot(point - {{ k }}.xy, point - {{ k }}.xy));
    }
$$ endfor
$$ for start, end in BONES
    nearest.x = min(nearest.x, squared_distance(point, k{{ start }}, k{{ end }}));
$$ endfor
    return given.radius * vec2f(1, {{ JOINT_SCALE }}) - sqrt(nearest);
}
