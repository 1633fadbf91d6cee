{# How a matrix kernel's threads bring a step's operands into workgroup memory. Neighbouring threads
   take neighbouring vectors of global memory. A step has `count` of them, and thread t takes items
   t, t + threads and so on; where the last round runs over, some items are simply moved twice. #}
$$ set left_count = tile.block_rows * tile.block_depth
$$ set right_count = tile.block_columns * tile.block_depth * 4

$$ macro item(first, count)
{{ "(thread + %d)" % first if first + tile.threads <= count else "((thread + %d) %% %d)" % (first, count) }}
$$- endmacro

{# A left item is a row and a vector of depth. #}
$$ macro row(first)
({{ item(first, left_count) }} / {{ tile.block_depth }})
$$- endmacro
$$ macro quad(first)
({{ item(first, left_count) }} % {{ tile.block_depth }})
$$- endmacro

{# A right item is a depth and a vector of columns. Depths go in runs that fill 16 bytes. #}
$$ macro depth(first)
({{ item(first, right_count) }} / {{ run * tile.block_columns }} * {{ run }} + thread % {{ run }})
$$- endmacro
$$ macro column(first)
({{ item(first, right_count) }} / {{ run }} % {{ tile.block_columns }})
$$- endmacro

$$ macro fetch(start)
$$ for first in range(0, left_count, tile.threads)
    let left_{{ first }} = left(batch, top + i32{{ row(first) }}, {{ start }} + 4 * i32{{ quad(first) }});
$$ endfor
$$ for first in range(0, right_count, tile.threads)
    let right_{{ first }} = right(batch, {{ start }} + i32{{ depth(first) }}, edge + 4 * i32{{ column(first) }});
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
