$$ extends "stages/stage.wgsl"
$$ import "stages/sampling.wgsl" as sampling
$$ block stage
// A thread finishes one pixel of the matte, as a level from 0 to 255.
// The first row of `controls` holds the mask threshold, the least share that a new mask gets, and the number
// of the guard's boxes. Those follow, in pixels of the matte.

fn run(at: vec2i, index: i32) {
$$ if guided
    let around = corners(mapped(given.to_field, vec2f(at)), given.field);
    let fit = {{ sampling.bilinear("fits[%]", "around") }};
    var value = saturate(dot(fit, vec4f(unpacked(guide[index]), 1)));
$$ else
    var value = chance[index];
$$ endif
$$ if steadies
    let near = corners(mapped(given.to_coarse, vec2f(at)), given.coarse);
    let moved = {{ sampling.bilinear("motion[%].w", "near") }};
    var wanted = value;
$$ if guided
    let change = abs(unpacked(guide[index]) - unpacked(past_guide[index]));
    let largest = max(max(change.x, change.y), change.z);
    let stays = saturate(({{ INERTIA_LEVELS[1] }} - largest) / {{ INERTIA_LEVELS[1] - INERTIA_LEVELS[0] }});
    let weight = value * exp((past[index] - value) * {{ MASK_INERTIA }} * stays);
    wanted = weight / (weight + (1 - value));
    past_guide[index] = guide[index];
$$ endif
    let jumped = (abs(wanted - past[index]) - {{ MASK_JUMP[0] }}) / {{ MASK_JUMP[1] - MASK_JUMP[0] }};
    // Forgetting must be exact, or an earlier stream would show in the last bit.
    value = select(mix(past[index], wanted, clamp(jumped, moved, 1)), value, controls[0].y >= 1);
    past[index] = value;
$$ endif
$$ if guarded
    var is_allowed = false;
    for (var row = 1; row <= i32(controls[0].z); row++) {
        is_allowed |= all(vec2f(at) >= controls[row].xy) && all(vec2f(at) < controls[row].zw);
    }
    value = select(0, value, is_allowed);
$$ endif
$$ if selects
    value *= f32(kept[index]);
$$ endif
    let odds = (1 - controls[0].x) / controls[0].x;
    matte[index] = u32({{ MASK_SCALE }} * odds * value / (1 + (odds - 1) * value) + 0.5);
}
$$ endblock
