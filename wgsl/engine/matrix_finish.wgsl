$$ if tile.z == 1
$$ for r, c in tile.cells
    finish(batch, top + i32(row_{{ r }}), edge + 4 * i32(column_{{ c }}), total_{{ r }}_{{ c }});
$$ endfor
$$ else
    // Add up the slices, {{ tile.exchanged }} cells a round. Slice z adds and finishes the round's cell z.
$$ for round in tile.cells | batch(tile.exchanged)
$$ for r, c in round
    exchange[{{ loop.index0 * tile.threads }} + thread] = total_{{ r }}_{{ c }};
$$ endfor
    workgroupBarrier();
    if z < {{ tile.exchanged }} {
        let first = z * {{ tile.threads }} + thread % {{ tile.x * tile.y }};
        var sum = exchange[first];
$$ for slice in range(1, tile.z)
        sum += exchange[first + {{ slice * tile.x * tile.y }}];
$$ endfor
        let cell = {{ loop.index0 * tile.exchanged }} + z;
        let row = spread(cell / {{ tile.columns }}, {{ tile.rows }}, y, {{ tile.y }});
        let column = spread(cell % {{ tile.columns }}, {{ tile.columns }}, x, {{ tile.x }});
        finish(batch, top + i32(row), edge + 4 * i32(column), sum);
    }
$$ if not loop.last
    workgroupBarrier();
$$ endif
$$ endfor
$$ endif
