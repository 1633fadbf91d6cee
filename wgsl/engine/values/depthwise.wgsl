// Four channels of a block of outputs. Each pixel goes to every output whose window holds it.
$$ for weight in weights
let weight_{{ loop.index0 }} = {{ weight }};
$$ endfor
$$ for pixel, uses in pixels
$$ set name = "pixel_%d" % loop.index0
let {{ name }} = {{ pixel }};
$$ for row, column, tap in uses
$$ set sum = "sum_%d_%d" % (row, column)
{{ "var " if tap == 0 }}{{ sum }} = fma({{ name }}, weight_{{ tap }}, {{ sum if tap else "vec4f()" }});
$$ endfor
$$ endfor
