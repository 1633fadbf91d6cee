// Folds `element` at every `stride`th step. Rounds are unrolled, so that their loads overlap.
$$ set steps = (count + stride - 1) // stride
$$ set unrolled = steps if steps <= 9 else 8
var total = vec4({{ start }});
for (var round_start = {{ first }}; round_start < {{ count }}; round_start += {{ stride * unrolled }}) {
$$ for turn in range(unrolled)
    {
        let step = round_start + {{ turn * stride }};
        total = select(total, {{ fold("total", element) }}, step < {{ count }});
    }
$$ endfor
}
$$ if across
total = {{ fold.across("total") }};
$$ endif
