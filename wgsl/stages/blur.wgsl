$$ extends "stages/stage.wgsl"
$$ block stage
// One direction of the room's Gaussian blur. A thread sums the weighted colours along `given.step` from one
// coarse pixel. The second pass, which goes down, divides by the weights.
$$ include "stages/blur_style.wgsl"

fn run(at: vec2i, index: i32) {
    var sum = vec4f(0);
    for (var tap = -i32(style.blur_radius); tap <= i32(style.blur_radius); tap++) {
        let distance = f32(tap) / style.blur_deviation;
        sum += exp(-0.5 * distance * distance) * values[index_of(at + tap * given.step, given.threads)];
    }
    sums[index] = sum / select(1, sum.w, given.step.y == 1);
}
$$ endblock
