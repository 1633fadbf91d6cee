// One output from the products of its patch. Vectors hold (row, column). Along each axis, the first
// output is m0 + m1 + m2 and the second m1 - m2 - m3.
let dilation = vec2u{{ sweep.dilations }};
let position = vec2u(vec2({{ position | join(", ") }}));
let corner = vec2i(position / (2 * dilation) * dilation + position % dilation);
let second = vec2i(position / dilation % 2);
let signs = vec2f(1 - 2 * second);
$$ for row in range(3)
$$ set place = "((second.x + %d) * 4 + second.y + %%d)" % row
let row_{{ row }} = {{ product(place % 0) }} + signs.y * ({{ product(place % 1) }} + {{ product(place % 2) }});
$$ endfor
return row_0 + signs.x * (row_1 + row_2);
