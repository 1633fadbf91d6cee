// One of the 16 places of a transformed patch. Vectors hold (row, column). Along each axis, the
// four places are d0 - d2, d1 + d2, d2 - d1 and d1 - d3.
let place = vec2({{ place }} >> 2, {{ place }} & 3);
let dilation = vec2u{{ sweep.dilations }};
let position = vec2u(vec2({{ position | join(", ") }}));
let corner = vec2i(position / dilation * 2 * dilation + position % dilation) - vec2{{ sweep.pads }};
let first = corner + vec2i(dilation) * select(place, vec2(1), place == vec2(3));
let second = corner + vec2i(dilation) * select(select(vec2(2), vec2(1), place == vec2(2)), vec2(3), place == vec2(3));
let signs = select(vec2(-1.0), vec2(1.0), place == vec2(1));
let top = {{ source("first.x", "first.y") }} + signs.y * {{ source("first.x", "second.y") }};
let bottom = {{ source("second.x", "first.y") }} + signs.y * {{ source("second.x", "second.y") }};
return top + signs.x * bottom;
