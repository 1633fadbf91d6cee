// A weighted sum along one axis. Each vector of the table holds the index and weight of two taps.
var sum = vec4f();
$$ if taps <= 4
$$ for tap in range(taps)
$$ if tap is even
let pairs_{{ tap // 2 }} = {{ pairs(2 * tap) }};
$$ endif
$$ set pair = "pairs_%d.%s" % (tap // 2, "xy" if tap is even else "zw")
sum += {{ pair }}.y * vec4f({{ source("i32(%s.x)" % pair) }});
$$ endfor
$$ else
for (var tap = 0; tap < {{ taps }}; tap++) {
    let pairs = {{ pairs("((tap >> 1) * 4)") }};
    let pair = select(pairs.xy, pairs.zw, (tap & 1) == 1);
    sum += pair.y * vec4f({{ source("i32(pair.x)") }});
}
$$ endif
return vec4<{{ scalar }}>(sum);
