// A matrix product. A workgroup computes a block of {{ tile.block_rows }} rows by {{ tile.block_columns }} vectors of columns.
// Thread (x, y, z) holds {{ tile.rows }} x {{ tile.columns }} vectors of it in registers, summed over slice z of the depth.
// Depth advances {{ tile.block_depth }} vectors a step, {{ tile.depth }} for each slice. A thread's rows and columns come in
// runs of {{ run }}, so that neighbours in f16 can be fetched as one 16-byte load.
$$ set cells = tile.cells
$$ set left_stride = tile.block_rows + run
$$ set left_loads = tile.block_rows * tile.block_depth
$$ set right_loads = tile.block_columns * tile.block_depth * 4

fn left(batch: i32, row: i32, depth: i32) -> vec4<real> { return {{ left }}; }
fn right(batch: i32, depth: i32, column: i32) -> vec4<real> { return {{ right }}; }

fn finish(batch: i32, row: i32, column: i32, sum: vec4<{{ total }}>) {
    if row < {{ product.rows }} && column < {{ product.columns }} {
        store({{ indices | join(", ") }}, vec4f(sum));
    }
}

// Where in the block the thread at `place` of `threads` has its item `index` of `count`.
fn spread(index: u32, count: u32, place: u32, threads: u32) -> u32 {
    let run = min(count, {{ run }});
    return (index / run * threads + place) * run + index % run;
}

$$ if tile.staged
var<workgroup> left_block: array<vec4<real>, {{ left_stride * tile.block_depth }}>;  // [depth][row], padded against bank conflicts
var<workgroup> right_block: array<vec4<real>, {{ right_loads }}>;  // [depth][column]
$$ endif
$$ if tile.z > 1
var<workgroup> exchange: array<vec4<{{ total }}>, {{ tile.exchanged * tile.threads }}>;  // [cell][z][y][x]
$$ endif

$$ macro left_item(load)
(thread + {{ load * tile.threads }})
$$- endmacro
$$ macro right_item(load)
spread({{ load }}u, {{ right_share }}u, thread, {{ tile.threads }}u)
$$- endmacro
$$ macro fetch(declare, start)
$$ for load in range(left_share)
    {{ declare }}next_left_{{ load }} = left(batch, top + i32({{ left_item(load) }} / {{ tile.block_depth }} % {{ tile.block_rows }}), {{ start }} + 4 * i32({{ left_item(load) }} % {{ tile.block_depth }}));
$$ endfor
$$ for load in range(right_share)
    {{ declare }}next_right_{{ load }} = right(batch, {{ start }} + i32({{ right_item(load) }} / {{ tile.block_columns }}), edge + 4 * i32({{ right_item(load) }} % {{ tile.block_columns }}));
$$ endfor
$$ endmacro
fn work(group: u32, thread: u32) {
    let batch = i32(group / {{ blocks_down * blocks_across }});
    let top = i32(group / {{ blocks_across }} % {{ blocks_down }} * {{ tile.block_rows }});
    let edge = i32(group % {{ blocks_across }} * {{ tile.block_columns * 4 }});
    let x = thread % {{ tile.x }};
    let y = thread / {{ tile.x }} % {{ tile.y }};
    let z = thread / {{ tile.x * tile.y }};
$$ for r in range(tile.rows)
    let row_{{ r }} = spread({{ r }}, {{ tile.rows }}, y, {{ tile.y }});
$$ endfor
$$ for c in range(tile.columns)
    let column_{{ c }} = spread({{ c }}, {{ tile.columns }}, x, {{ tile.x }});
$$ endfor
$$ for r, c in cells
    var sum_{{ r }}_{{ c }} = vec4<real>();
    var total_{{ r }}_{{ c }} = vec4<{{ total }}>();
$$ endfor
$$ if tile.staged
{{ fetch("var ", 0) }}
$$ endif

    for (var step = 0; step < {{ steps }}; step++) {
        let start = step * {{ tile.block_depth * 4 }};
$$ if tile.staged
        // Share this step's operands, and fetch the next step's while these are multiplied.
$$ for load in range(left_share)
        if {{ left_item(load) }} < {{ left_loads }} {
            left_block[{{ left_item(load) }} % {{ tile.block_depth }} * {{ left_stride }} + {{ left_item(load) }} / {{ tile.block_depth }}] = next_left_{{ load }};
        }
$$ endfor
$$ for load in range(right_share)
        if {{ right_item(load) }} < {{ right_loads }} {
            right_block[{{ right_item(load) }}] = next_right_{{ load }};
        }
$$ endfor
        workgroupBarrier();
$$ if steps > 1
        if step < {{ steps - 1 }} {
        {{ fetch("", "start + %d" % (tile.block_depth * 4)) | indent(8) }}
        }
$$ endif
$$ endif
$$ for quad in range(tile.depth)
        {
            let depth = z * {{ tile.depth }} + {{ quad }};
$$ for r in range(tile.rows)
$$ if tile.staged
            let a_{{ r }} = left_block[depth * {{ left_stride }} + row_{{ r }}];
$$ else
            let a_{{ r }} = left(batch, top + i32(row_{{ r }}), start + 4 * i32(depth));
$$ endif
$$ endfor
$$ for lane in range(4)
$$ for c in range(tile.columns)
$$ if tile.staged
            let b_{{ lane }}_{{ c }} = right_block[(depth * 4 + {{ lane }}) * {{ tile.block_columns }} + column_{{ c }}];
$$ else
            let b_{{ lane }}_{{ c }} = right(batch, start + 4 * i32(depth) + {{ lane }}, edge + 4 * i32(column_{{ c }}));
$$ endif
$$ endfor
$$ for r, c in cells
            sum_{{ r }}_{{ c }} = fma(vec4(a_{{ r }}[{{ lane }}]), b_{{ lane }}_{{ c }}, sum_{{ r }}_{{ c }});
$$ endfor
$$ endfor
        }
$$ endfor
$$ if flush
        // A long sum in f16 loses digits, so it is made of short ones.
        if u32(step) % {{ flush }} == {{ flush - 1 }} {
$$ for r, c in cells
            total_{{ r }}_{{ c }} += vec4<{{ total }}>(sum_{{ r }}_{{ c }});
            sum_{{ r }}_{{ c }} = vec4<real>();
$$ endfor
        }
$$ endif
$$ if tile.staged and steps > 1
        workgroupBarrier();
$$ endif
    }

$$ for r, c in cells
    total_{{ r }}_{{ c }} {{ "+=" if flush else "=" }} vec4<{{ total }}>(sum_{{ r }}_{{ c }});
$$ endfor
$$ include "engine/matrix_finish.wgsl"

}
