// Attention. A workgroup takes {{ tile.block_queries }} queries of one head through all keys, {{ tile.block_keys }} a step.
// Thread (x, y) scores {{ 4 * tile.rows }} queries against {{ tile.keys }} of a step's keys, with a query in each lane. It then adds
// all of that step's values into {{ columns }} vectors of features for each query. The softmax is taken on the way:
// terms are relative to the highest logit so far, and the sums are scaled down whenever that rises.

fn query_at(head: i32, query: i32, feature: i32) -> vec4f { return {{ query }}; }
fn key_at(head: i32, key: i32, feature: i32) -> vec4f { return {{ key }}; }
fn value_at(head: i32, key: i32, feature: i32) -> vec4f { return {{ value }}; }

fn logit_at(head: i32, query: i32, key: i32, scores: vec4f) -> vec4f {
    {{ scores }} = scores;
$$ if attention.keys % tile.block_keys
    return select(vec4(from_bits(0xff800000u)), {{ logit }}, key < {{ attention.keys }});
$$ else
    return {{ logit }};
$$ endif
}

fn finish(head: i32, query: i32, feature: i32, result: vec4f) {
    if query < {{ attention.queries }} && feature < {{ attention.mixed.columns }} {
        store({{ indices | join(", ") }}, result);
    }
}

// queries[y][row, feature], weights[y][row, key] and shares[y][row, x] have a query in each lane.
// block[key][vector of features] holds a step's keys, and then its values.
$$ for name, (count, length) in arrays.items()
var<workgroup> {{ name }}: array<array<vec4f, {{ length }}>, {{ count }}>;
$$ endfor

{# Thread t moves items t, t + threads and so on. Where the last round runs over, some are moved twice. #}
$$ macro item(first, count)
{{ "(thread + %d)" % first if first + tile.threads <= count else "((thread + %d) %% %d)" % (first, count) }}
$$- endmacro
$$ macro fetch(kind, vectors, start)
$$ for first in range(0, tile.block_keys * vectors, tile.threads)
$$ set place = item(first, tile.block_keys * vectors)
    let {{ kind }}_{{ first }} = {{ kind }}_at(head, {{ start }} + i32({{ place }} / {{ vectors }}), 4 * i32({{ place }} % {{ vectors }}));
$$ endfor
$$- endmacro
$$ macro share(kind, vectors)
$$ for first in range(0, tile.block_keys * vectors, tile.threads)
$$ set place = item(first, tile.block_keys * vectors)
    block[{{ place }} / {{ vectors }}][{{ place }} % {{ vectors }}] = {{ kind }}_{{ first }};
$$ endfor
$$- endmacro

$$ set rows, keys = range(tile.rows), range(tile.keys)
fn work(group: u32, thread: u32) {
    let head = i32(group / {{ blocks }});
    let top = i32(group % {{ blocks }} * {{ tile.block_queries }});
    let x = thread / 2 % {{ tile.x }};
    let y = thread / {{ 2 * tile.x }} * 2 + thread % 2;
    let query = top + i32(y * {{ 4 * tile.rows }});
$$ for first in range(0, tile.y * tile.rows * depth, tile.threads)
    {
        let place = {{ item(first, tile.y * tile.rows * depth) }};
        let row = top + 4 * i32(place / {{ depth }});
        let feature = 4 * i32(place % {{ depth }});
        let four = transpose(mat4x4({% for lane in range(4) %}query_at(head, row + {{ lane }}, feature), {% endfor %}));
$$ for lane in range(4)
        queries[place / {{ tile.rows * depth }}][place % {{ tile.rows * depth }} * 4 + {{ lane }}] = four[{{ lane }}];
$$ endfor
    }
$$ endfor
{{ fetch("key", depth, "0") }}
{{ share("key", depth) }}
$$ for r in rows
    var peak_{{ r }} = vec4(from_bits(0xff7fffffu));  // finite, so that a hidden key's term is 0 and not NaN
    var total_{{ r }} = vec4f();
$$ for lane in "xyzw"
$$ for c in range(columns)
    var sum_{{ r }}{{ lane }}_{{ c }} = vec4f();
$$ endfor
$$ endfor
$$ endfor

    for (var start = 0; start < {{ attention.keys }}; start += {{ tile.block_keys }}) {
{{ fetch("value", width, "start") | indent(4, true) }}
        workgroupBarrier();
$$ for feature in range(4 * depth)
$$ for k in keys if feature % 4 == 0
        let k_{{ feature // 4 }}_{{ k }} = block[x + {{ k * tile.x }}][{{ feature // 4 }}];
$$ endfor
$$ for r in rows
        let q_{{ feature }}_{{ r }} = queries[y][{{ r * 4 * depth + feature }}];
$$ for k in keys
$$ set score = "score_%d_%d" % (r, k)
        {{ "var " if feature == 0 }}{{ score }} = fma(q_{{ feature }}_{{ r }}, k_{{ feature // 4 }}_{{ k }}.{{ "xyzw"[feature % 4] * 4 }}, {{ score if feature else "vec4f()" }});
$$ endfor
$$ endfor
$$ endfor
$$ for r in rows
        var highest_{{ r }} = peak_{{ r }};
$$ for k in keys
        let logit_{{ r }}_{{ k }} = logit_at(head, query + {{ 4 * r }}, start + i32(x) + {{ k * tile.x }}, score_{{ r }}_{{ k }});
        highest_{{ r }} = max(highest_{{ r }}, logit_{{ r }}_{{ k }});
$$ endfor
        shares[y][{{ r * tile.x }} + x] = highest_{{ r }};
$$ endfor
        workgroupBarrier();

{{ share("value", width) | indent(4, true) }}
{{ fetch("key", depth, "start + %d" % tile.block_keys) | indent(4, true) }}
$$ for r in rows
$$ for other in range(tile.x)
        highest_{{ r }} = max(highest_{{ r }}, shares[y][{{ r * tile.x + other }}]);
$$ endfor
        let fall_{{ r }} = exp(peak_{{ r }} - highest_{{ r }});
        peak_{{ r }} = highest_{{ r }};
        total_{{ r }} *= fall_{{ r }};
$$ for k in keys
        let term_{{ r }}_{{ k }} = exp(logit_{{ r }}_{{ k }} - peak_{{ r }});
        total_{{ r }} += term_{{ r }}_{{ k }};
        weights[y][{{ r * tile.block_keys + k * tile.x }} + x] = term_{{ r }}_{{ k }};
$$ endfor
$$ for lane in "xyzw"
$$ for c in range(columns)
        sum_{{ r }}{{ lane }}_{{ c }} *= fall_{{ r }}.{{ lane }};
$$ endfor
$$ endfor
$$ endfor
        workgroupBarrier();

$$ for key in range(tile.block_keys)
$$ for c in range(columns)
        let v_{{ key }}_{{ c }} = block[{{ key }}][x + {{ c * tile.x }}];
$$ endfor
$$ for r in rows
        let w_{{ key }}_{{ r }} = weights[y][{{ r * tile.block_keys + key }}];
$$ for lane in "xyzw"
$$ for c in range(columns)
        sum_{{ r }}{{ lane }}_{{ c }} = fma(w_{{ key }}_{{ r }}.{{ lane * 4 }}, v_{{ key }}_{{ c }}, sum_{{ r }}{{ lane }}_{{ c }});
$$ endfor
$$ endfor
$$ endfor
$$ endfor
        workgroupBarrier();
{{ share("key", depth) | indent(4, true) }}
    }

$$ for r in rows
    shares[y][{{ r * tile.x }} + x] = total_{{ r }};
$$ endfor
    workgroupBarrier();
$$ for r in rows
    let whole_{{ r }} = {% for other in range(tile.x) %}{{ " + " if other }}shares[y][{{ r * tile.x + other }}]{% endfor %};
$$ for lane in "xyzw"
$$ set row = 4 * r + loop.index0
$$ for c in range(columns)
    finish(head, query + {{ row }}, 4 * i32(x + {{ c * tile.x }}), sum_{{ r }}{{ lane }}_{{ c }} / whole_{{ r }}.{{ lane }});
$$ endfor
$$ endfor
$$ endfor
}
