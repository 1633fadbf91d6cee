{# Macros for reading arrays that hold pictures and grids. #}

{# The bilinear mix at the Corners `around`. `sample` is an expression with % for the index. #}
$$ macro bilinear(sample, around)
mix(
$$ for left, right in ["xy", "zw"]
    mix({{ sample.replace("%", around ~ ".indices." ~ left) }},
        {{ sample.replace("%", around ~ ".indices." ~ right) }}, {{ around }}.share.x),
$$ endfor
    {{ around }}.share.y)
$$ endmacro

{# `name`_bgr reads packed BGR pixels, each of which may straddle two words. `start` is their first word. #}
$$ macro bgr(name, start="0")
fn {{ name }}_bgr(index: i32) -> vec3f {
    let word = {{ start }} + ((3 * index) >> 2);
    let shift = u32((3 * index) & 3) * 8;
    // A shift by 32 is undefined, so the second is made in two steps.
    return unpacked(({{ name }}[word] >> shift) | (({{ name }}[word + 1] << (24 - shift)) << 8));
}
$$ endmacro

{# `name`_at reads a network's output, in the model's layout, on a grid of `given.grid` cells.
   `row` is an expression for the row of the batch. #}
$$ macro grid(name, channels, layout, row="0")
fn {{ name }}_at(cell: i32, channel: i32) -> f32 {
    let cells = given.grid.x * given.grid.y;
$$ if layout == "nhwc"
    return f32({{ name }}[({{ row }} * cells + cell) * {{ channels }} + channel]);
$$ else
    return f32({{ name }}[({{ row }} * {{ channels }} + channel) * cells + cell]);
$$ endif
}
$$ endmacro

{# The same for an output whose channels hold every y and then every x. #}
$$ macro vectors(name, count, layout, row)
{{ grid(name, 2 * count, layout, row) }}
fn {{ name }}_vector(cell: i32, channel: i32) -> vec2f {
    return vec2f({{ name }}_at(cell, {{ count }} + channel), {{ name }}_at(cell, channel));
}
$$ endmacro
