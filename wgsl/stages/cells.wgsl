$$ extends "stages/stage.wgsl"
$$ block stage
// A thread gives one cell of a cover the mean colour of a grid of the canvas's pixels. x is the cell, and y
// the cover. Where a cover leaves the picture, the outermost pixels stand in.
$$ include "stages/shapes.wgsl"

fn run(at: vec2i, index: i32) {
    if at.y >= cover_count() {
        return;
    }
    let square = square_of(at.y);
    let first = vec2i(at.x % {{ COVER_CELLS }}, at.x / {{ COVER_CELLS }}) * {{ CELL_SAMPLES }};
    var sum = vec3f(0);
    for (var sample = 0; sample < {{ CELL_SAMPLES ** 2 }}; sample++) {
        let step = first + vec2i(sample % {{ CELL_SAMPLES }}, sample / {{ CELL_SAMPLES }});
        let pixel = square.xy + (2 * step + 1) * square.z / {{ 2 * COVER_CELLS * CELL_SAMPLES }};
        let inside = clamp(pixel, vec2i(0), given.source - 1);
        sum += unpacked(canvas[inside.y * given.pitch + inside.x]);
    }
    cells[index] = packed(sum / {{ CELL_SAMPLES ** 2 }}, 255);
}
$$ endblock
