// Four channels at the place that the grid gives. A pixel outside the source weighs nothing.
$$ for coordinate in coordinates
$$ set n, size = loop.index0, sizes[loop.index0]
$$ set place = "(%s + 1) / 2 * %d" % (coordinate, size - 1) if aligns_corners else "((%s + 1) * %d - 1) / 2" % (coordinate, size)
let place_{{ n }} = clamp({{ place }}, {{ "0.0, %d.0" % (size - 1) if repeats_border else "-1.0, %d.0" % size }});
// The two nearest pixels along this axis. Only the first counts where there is no interpolation.
let wanted_{{ n }} = {{ "floor" if is_linear else "round" }}(place_{{ n }}) + vec2(0.0, 1.0);
let pixels_{{ n }} = clamp(wanted_{{ n }}, vec2(0.0), vec2({{ size - 1 }}.0));
let weights_{{ n }} = select(vec2(0.0), {{ "1 - abs(place_%d - wanted_%d)" % (n, n) if is_linear else "vec2(1.0)" }}, pixels_{{ n }} == wanted_{{ n }});
$$ endfor
var sum = vec4f();
$$ for corner, pixel in corners
sum += vec4f({{ pixel }}){% for side in corner %} * weights_{{ loop.index0 }}.{{ side }}{% endfor %};
$$ endfor
return vec4<{{ scalar }}>(sum);
