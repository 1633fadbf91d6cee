$$ extends "stages/stage.wgsl"
$$ block stage
// A thread takes the weighted sum of the window around one pixel. Beyond the edge, the edge repeats.

const TAPS = array({{ taps | join(", ") }});

fn run(at: vec2i, index: i32) {
    var sum = vec4f(0);
    for (var y = 0; y < {{ taps | length }}; y++) {
        let start = at + vec2i(0, y) - {{ taps | length // 2 }};
        var row = vec4f(0);
$$ for tap in taps
        row += {{ tap }} * values[index_of(start + vec2i({{ loop.index0 }}, 0), given.threads)];
$$ endfor
        sum += TAPS[y] * row;
    }
    sums[index] = sum{{ " / sum.w" if normalises }};
}
$$ endblock
