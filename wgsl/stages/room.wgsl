$$ extends "stages/stage.wgsl"
$$ block stage
// A thread weighs one coarse pixel for the blur: not at all where the matte, read as `picture`, has a person.
$$ include "stages/picture.wgsl"

fn run(at: vec2i, index: i32) {
    let clear = max(1 - reduced(at).x / {{ BLUR_CLEAR_LEVEL }}, 0);
    weighted[index] = vec4f(unpacked(coarse[index]), 1) * (clear * clear + {{ BLUR_LEAST_WEIGHT }});
}
$$ endblock
