$$ extends "stages/stage.wgsl"
$$ block stage
// The guided filter's first half. In the window around one pixel of the field, a thread fits the
// probability as dot(colour, slopes) + level, and stores the slopes in xyz and the level in w.

fn run(at: vec2i, index: i32) {
    // Measured from the window's middle, so that squares keep their precision.
    let middle = unpacked(colours[index]);
    var sum = vec4f(0);
    var squares = vec3f(0);  // bb, gg, rr
    var products = vec3f(0);  // bg, gr, rb
    var with_chance = vec3f(0);
    for (var y = -{{ GUIDE_RADIUS }}; y <= {{ GUIDE_RADIUS }}; y++) {
$$ for x in range(-GUIDE_RADIUS, GUIDE_RADIUS + 1)
        {
            let near = index_of(at + vec2i({{ x }}, y), given.threads);
            let colour = unpacked(colours[near]) - middle;
            sum += vec4f(colour, chance[near]);
            squares += colour * colour;
            products += colour * colour.yzx;
            with_chance += colour * chance[near];
        }
$$ endfor
    }
    const COUNT = {{ (2 * GUIDE_RADIUS + 1) ** 2 }};
    let mean = sum / COUNT;
    let v = squares / COUNT - mean.xyz * mean.xyz + {{ GUIDE_EPSILON }};
    let c = products / COUNT - mean.xyz * mean.yzx;
    let p = with_chance / COUNT - mean.xyz * mean.w;
    // Solve the symmetric 3 x 3 system by elimination: first blue, then green.
    let by_blue = c.xz / v.x;
    let green = vec3f(v.y, c.y, p.y) - by_blue.x * vec3f(c.x, c.z, p.x);
    let by_green = green.y / green.x;
    let r = (p.z - by_blue.y * p.x - by_green * green.z) / (v.z - by_blue.y * c.z - by_green * green.y);
    let g = green.z / green.x - by_green * r;
    let slopes = vec3f(p.x / v.x - dot(by_blue, vec2f(g, r)), g, r);
    fits[index] = vec4f(slopes, mean.w - dot(slopes, mean.xyz + middle));
}
$$ endblock
