// One row times four columns, by one thread.
var sum = vec4f();
for (var depth = 0; depth < {{ depth }}; depth += 4) {
    let left = vec4f({{ left }});
$$ for lane in "xyzw"
    sum += left.{{ lane }} * vec4f({{ right("(depth + %d)" % loop.index0) }});
$$ endfor
}
return {{ "vec4(sum[%s])" % lane if lane else "sum" }};
