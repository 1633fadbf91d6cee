// Four neighbouring pixels of a single-channel filter.
$$ for load, name in loads.items()
let {{ name }} = {{ load }};
$$ endfor
var sum = vec4f();
$$ for weight, lanes in terms
sum += {{ weight }} * vec4({{ lanes | join(", ") }});
$$ endfor
return sum;
