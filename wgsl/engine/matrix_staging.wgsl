{# How a matrix kernel's threads bring a step's operands into workgroup memory. Neighbouring threads
   take neighbouring vectors of global memory. #}
$$ set left_count = tile.block_rows * tile.block_depth
$$ set right_count = tile.block_columns * tile.block_depth * 4

$$ from "engine/sharing.wgsl" import item with context

{# A left item is a row and a vector of depth. #}
$$ macro row(first)
({{ item(first, left_count) }} / {{ tile.block_depth }})
$$- endmacro
$$ macro quad(first)
({{ item(first, left_count) }} % {{ tile.block_depth }})
$$- endmacro

{# A right item is a depth and a vector of columns. Depths go in packs that fill 16 bytes. #}
$$ macro depth(first)
({{ item(first, right_count) }} / {{ pack * tile.block_columns }} * {{ pack }} + thread % {{ pack }})
$$- endmacro
$$ macro column(first)
({{ item(first, right_count) }} / {{ pack }} % {{ tile.block_columns }})
$$- endmacro

{# Where each slice's part of a step lies, in a depth that counts `per_step` for each slice. #}
$$ macro spread(place, per_step)
$$ set gap = per_step * (tile.steps_per_run - 1) if tile.z > 1 else 0
{{ "(%s + %s / %d * %d)" % (place, place, per_step, gap) if gap else place }}
$$- endmacro

$$ macro fetch(start)
$$ for first in range(0, left_count, tile.threads)
    let left_{{ first }} = left(batch, top + i32{{ row(first) }}, {{ start }} + 4 * i32{{ spread(quad(first), tile.depth) }});
$$ endfor
$$ for first in range(0, right_count, tile.threads)
    let right_{{ first }} = right(batch, {{ start }} + i32{{ spread(depth(first), 4 * tile.depth) }}, edge + 4 * i32{{ column(first) }});
$$ endfor
$$- endmacro

$$ macro share()
$$ for first in range(0, left_count, tile.threads)
$$ set r, q = row(first), quad(first)
    lefts[{{ q }} / {{ tile.depth }} * {{ tile.y }} + {{ r }} / {{ tile.rows }}][{{ r }} % {{ tile.rows }} * {{ tile.depth }} + {{ q }} % {{ tile.depth }}] = left_{{ first }};
$$ endfor
$$ for first in range(0, right_count, tile.threads)
$$ set c, d, terms = column(first), depth(first), 4 * tile.depth
    rights[{{ d }} / {{ terms }} * {{ tile.x }} + {{ c }} % {{ tile.x }}][{{ c }} / {{ tile.x }} * {{ terms }} + {{ d }} % {{ terms }}] = right_{{ first }};
$$ endfor
$$- endmacro
