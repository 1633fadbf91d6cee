$$ extends "stages/stage.wgsl"
$$ block stage
// A thread finds how much of the new mask to take at one coarse pixel, from how far the colours around
// it have moved from the remembered ones. It stores the colours to remember next in xyz, and that share in w.

fn run(at: vec2i, index: i32) {
    var sum = vec3f(0);
    for (var y = -{{ MOTION_RADIUS }}; y <= {{ MOTION_RADIUS }}; y++) {
        for (var x = -{{ MOTION_RADIUS }}; x <= {{ MOTION_RADIUS }}; x++) {
            let near = index_of(at + vec2i(x, y), given.threads);
            sum += unpacked(coarse[near]) - remembered[near].xyz;
        }
    }
    let change = abs(sum) / {{ (2 * MOTION_RADIUS + 1) ** 2 }};
    let largest = max(max(change.x, change.y), change.z);
    let ramp = (largest - {{ MOTION_LEVELS[0] }}) / {{ MOTION_LEVELS[1] - MOTION_LEVELS[0] }};
    let share = clamp(ramp, controls[0].y, 1);
    let colour = unpacked(coarse[index]);
    motion[index] = vec4f(select(mix(remembered[index].xyz, colour, share), colour, share >= 1), share);
}
$$ endblock
