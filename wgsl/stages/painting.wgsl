// Paints `shapes` over a pixel, in their order. Only those that `tiles` lists for it are tried.
$$ include "stages/shapes.wgsl"

$$ if cover != "fill"
// How much each of a row of cells counts, at so many pixels into a square of this side.
fn cell_weights(into: i32, side: i32) -> array<f32, {{ COVER_CELLS }}> {
    var weights: array<f32, {{ COVER_CELLS }}>;
    for (var cell = 0; cell < {{ COVER_CELLS }}; cell++) {
$$ if cover == "pixelate"
        weights[cell] = f32(cell == clamp(into * {{ COVER_CELLS }} / side, 0, {{ COVER_CELLS - 1 }}));
$$ else
        let gap = (f32(into) + 0.5) * {{ COVER_CELLS }} / f32(side) - 0.5 - f32(cell);
        weights[cell] = exp(-0.5 * gap * gap / {{ COVER_DEVIATION ** 2 }});
$$ endif
    }
    return weights;
}

fn cover_colour(at: vec2i, shape: i32) -> vec3f {
    let square = square_of(shape);
    var across = cell_weights(at.x - square.x, square.z);
    var down = cell_weights(at.y - square.y, square.z);
    var sum = vec4f(0);
    for (var cell = 0; cell < {{ COVER_CELLS ** 2 }}; cell++) {
        let weight = across[cell % {{ COVER_CELLS }}] * down[cell / {{ COVER_CELLS }}];
        sum += weight * vec4f(unpacked(cells[shape * {{ COVER_CELLS ** 2 }} + cell]), 1);
    }
    return sum.xyz / sum.w;
}
$$ endif

fn with_shape(under: vec4f, at: vec2i, shape: i32) -> vec4f {
    let style = style_of(shape);
    let share = saturate(depth(vec2f(at), shape) + 0.5);
    var colour = unpacked(u32(style.y));
    if style.z >= 0 && share > 0 {
        let ends = vec4i(ends_of(shape));
        colour *= 1 - ink_at(i32(style.z) + (at.y - ends.y) * (ends.z - ends.x + 1) + at.x - ends.x);
    }
$$ if cover != "fill"
    if shape < cover_count() && share > 0 {
        colour = cover_colour(at, shape);
    }
$$ endif
    return mix(under, vec4f(colour, 255), share);
}

fn with_shapes(under: vec4f, at: vec2i) -> vec4f {
    var colour = under;
    let tile = index_of(at / {{ TILE }}, given.tiles);
    for (var word = 0; 32 * word < shape_count(); word++) {
        for (var bits = tiles[word * given.tiles.x * given.tiles.y + tile]; bits != 0; bits &= bits - 1) {
            colour = with_shape(colour, at, 32 * word + i32(firstTrailingBit(bits)));
        }
    }
    return colour;
}
