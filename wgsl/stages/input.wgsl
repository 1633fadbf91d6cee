$$ extends "stages/stage.wgsl"
$$ block stage
// A thread makes one pixel of the network's input: resized, perhaps flipped, letterboxed and normalised.
$$ include "stages/picture.wgsl"

fn run(at: vec2i, index: i32) {
    let inside = at - given.margin;
    var colour = vec3f(0);
    if all(inside >= vec2i(0)) && all(inside < given.content) {
        colour = reduced(vec2i(mapped(given.flip, vec2f(inside))));
    }
    let values = recoloured(given.normalisation, colour);
$$ for channel in range(3)
$$ if layout == "nhwc"
    tensor[3 * index + {{ channel }}] = {{ scalar }}(values[{{ channel }}]);
$$ else
    tensor[{{ channel }} * given.threads.x * given.threads.y + index] = {{ scalar }}(values[{{ channel }}]);
$$ endif
$$ endfor
}
$$ endblock
