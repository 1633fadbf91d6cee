// A matrix product. A workgroup computes a block of {{ tile.block_rows }} rows by {{ tile.block_columns }} vectors of columns.
// Thread (x, y, z) holds {{ tile.rows }} x {{ tile.columns }} vectors of it in registers, summed over slice z of the depth.
// Depth advances {{ tile.block_depth }} vectors a step, {{ tile.depth }} for each slice.

fn left(batch: i32, row: i32, depth: i32) -> vec4<real> { return {{ left }}; }
fn right(batch: i32, depth: i32, column: i32) -> vec4<real> { return {{ right }}; }

// The depth at which a step begins.
fn depth_at(step: i32) -> i32 {
$$ if tile.turns == 1 and tile.steps_per_run == 1
    return step * {{ tile.block_depth * 4 }};
$$ else
    // A thread finishes one slice before it turns to the next.
    let turn = u32(step) / {{ steps_per_slice }};
    let own = u32(step) % {{ steps_per_slice }};
    let run = own / {{ tile.steps_per_run }} * {{ tile.slices }} + turn;
    return i32(run * {{ tile.run * 4 }} + own % {{ tile.steps_per_run }} * {{ tile.depth * 4 }});
$$ endif
}

fn finish(batch: i32, row: i32, column: i32, sum: vec4<{{ total }}>) {
    if row < {{ product.rows }} && column < {{ product.columns }} {
        store({{ indices | join(", ") }}, vec4f(sum));
    }
}

$$ if tile.staged
// One inner array holds all that a thread reads in a step. It reads them at constant offsets, which
// need no bounds check, and two f16 vectors come in one 16-byte load. Padding avoids bank conflicts.
var<workgroup> lefts: array<array<vec4<real>, {{ left_stride }}>, {{ tile.z * tile.y }}>;  // [z, y][row, depth]
var<workgroup> rights: array<array<vec4<real>, {{ right_stride }}>, {{ tile.z * tile.x }}>;  // [z, x][column, depth]
$$ endif
$$ if tile.z > 1
var<workgroup> exchange: array<array<array<vec4<{{ total }}>, {{ tile.x * tile.y }}>, {{ tile.z }}>, {{ tile.exchanged }}>;  // [cell][z][y, x]
$$ endif

$$ import "engine/sharing.wgsl" as sharing with context
$$ import "engine/matrix_staging.wgsl" as staging with context
fn work(group: u32, thread: u32) {
    let batch = i32(group / {{ blocks_down * blocks_across }});
    let top = i32(group / {{ blocks_across }} % {{ blocks_down }} * {{ tile.block_rows }});
    let edge = i32(group % {{ blocks_across }} * {{ tile.block_columns * 4 }});
$$ if tile.staged
{{ sharing.place() }}
$$ else
    let x = thread % {{ tile.x }};
    let y = thread / {{ tile.x }} % {{ tile.y }};
$$ endif
    let z = thread / {{ tile.x * tile.y }};
    // The thread's rows are neighbours, and its columns are interleaved with other threads'.
    let row = top + i32(y * {{ tile.rows }});
    let column = edge + i32(x * 4);
$$ for r, c in tile.cells
    var total_{{ r }}_{{ c }} = vec4<{{ total }}>();
$$ if tile.turns > 1
    var slices_{{ r }}_{{ c }} = vec4<{{ total }}>();
$$ endif
$$ endfor
$$ if tile.staged
{{ staging.fetch("0") }}
{{ staging.share() }}
$$ endif

    {{ "for (var step = 0; step < %d; step++) {" % steps if steps > 1 else "{ let step = 0;" }}
$$ if tile.staged
$$ if steps > 1
        // Fetch the next step's operands while these are multiplied.
{{ staging.fetch("depth_at(step + 1)") | indent(4, true) }}
$$ endif
        workgroupBarrier();
$$ else
        let start = depth_at(step) + i32(z * {{ tile.run * 4 }});
$$ endif
$$ for depth in range(tile.depth * 4)
$$ set quad = depth // 4
$$ for r in range(tile.rows) if depth % 4 == 0
$$ if tile.staged
        let a_{{ quad }}_{{ r }} = lefts[z * {{ tile.y }} + y][{{ r * tile.depth + quad }}];
$$ else
        let a_{{ quad }}_{{ r }} = left(batch, row + {{ r }}, start + {{ depth }});
$$ endif
$$ endfor
$$ for c in range(tile.columns)
$$ if tile.staged
        let b_{{ depth }}_{{ c }} = rights[z * {{ tile.x }} + x][{{ c * tile.depth * 4 + depth }}];
$$ else
        let b_{{ depth }}_{{ c }} = right(batch, start + {{ depth }}, column + {{ c * tile.x * 4 }});
$$ endif
$$ endfor
$$ for r, c in tile.cells
$$ set sum = "%s_%d_%d" % ("sum" if half else "total", r, c)
$$ if half and depth == 0
        var {{ sum }} = a_0_{{ r }}.x * b_0_{{ c }};
$$ else
        {{ sum }} = fma(a_{{ quad }}_{{ r }}.{{ "xyzw"[depth % 4] * 4 }}, b_{{ depth }}_{{ c }}, {{ sum }});
$$ endif
$$ endfor
$$ endfor
$$ if half
        // Each step has a sum of its own, because one long sum would lose many of f16's digits.
$$ for r, c in tile.cells
        total_{{ r }}_{{ c }} += vec4<{{ total }}>(sum_{{ r }}_{{ c }});
$$ endfor
$$ endif
$$ if tile.staged and steps > 1
        workgroupBarrier();
{{ staging.share() | indent(4, true) }}
$$ endif
$$ if tile.turns > 1
        // This comes last. A branch between a fetch and its use makes each step wait for memory.
        if u32(step + 1) % {{ steps_per_slice }} == 0 {
$$ for r, c in tile.cells
            slices_{{ r }}_{{ c }} += total_{{ r }}_{{ c }};
            total_{{ r }}_{{ c }} = vec4<{{ total }}>();
$$ endfor
        }
$$ endif
    }

$$ if tile.z == 1
$$ for r, c in tile.cells
    finish(batch, row + {{ r }}, column + {{ c * tile.x * 4 }}, {{ "slices" if tile.turns > 1 else "total" }}_{{ r }}_{{ c }});
$$ endfor
$$ else
    // Add up the slices, {{ tile.exchanged }} cells a round. Slice z adds and finishes the round's cell z.
    let place = thread % {{ tile.x * tile.y }};
$$ for round in tile.cells | batch(tile.exchanged)
$$ for r, c in round
    exchange[{{ loop.index0 }}][z][place] = total_{{ r }}_{{ c }};
$$ endfor
    workgroupBarrier();
    if z < {{ round | length }} {
        var sum = exchange[z][0][place];
$$ for slice in range(1, tile.z)
        sum += exchange[z][{{ slice }}][place];
$$ endfor
        let cell = {{ loop.index0 * tile.exchanged }} + z;
        finish(batch, row + i32(cell / {{ tile.columns }}), column + i32(cell % {{ tile.columns }} * {{ tile.x * 4 }}), sum);
    }
$$ if not loop.last
    workgroupBarrier();
$$ endif
$$ endfor
$$ endif
}
