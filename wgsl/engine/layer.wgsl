// What compute and fragment shaders share: the fused values of one layer, free of bindings.
// The backend supplies `vector_N`, `vector_or_zero_N` and `element_N` to read the layer's Nth stored input.

alias real = {{ real }};

// The kernel's own results, for the elementwise work after them.
$$ for value, name in held.items()
var<private> {{ name }}: vec4<{{ value.scalar }}>;
$$ endfor

$$ for function in functions
fn {{ function.name }}({% for name in function.parameters %}{{ name }}: i32, {% endfor %}) -> vec4<{{ function.scalar }}> {
    {{ function.body | trim | indent }}
}

$$ endfor
