$$ extends "stages/stage.wgsl"
$$ import "stages/sampling.wgsl" as sampling
$$ block stage
// A thread finds the strongest channel at one pixel of the matte. Labels themselves are never interpolated.
{{ sampling.grid("scores", "given.channels", layout) }}

fn run(at: vec2i, index: i32) {
    let around = corners(mapped(given.to_grid, vec2f(at)), given.grid);
    var best = -3e38;
    var label = 0;
    for (var channel = 0; channel < given.channels; channel++) {
        let value = {{ sampling.bilinear("scores_at(%, channel)", "around") }};
        if value > best {
            best = value;
            label = channel + given.first;
        }
    }
    labels[index] = u32(label){{ " * kept[index]" if selects }};
}
$$ endblock
