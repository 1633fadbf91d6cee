$$ extends "stages/stage.wgsl"
$$ block stage
// A thread paints the shapes over one pixel of the canvas. compose.wgsl does that itself, unless covers are
// made of cells, which need the canvas first.
$$ include "stages/painting.wgsl"

fn run(at: vec2i, index: i32) {
    let place = at.y * given.pitch + at.x;
    let colour = with_shapes(255 * unpack4x8unorm(canvas[place]), at);
    canvas[place] = packed(colour.xyz, colour.w);
}
$$ endblock
