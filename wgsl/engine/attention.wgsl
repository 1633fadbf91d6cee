// Attention. A workgroup takes {{ tile.block_queries }} queries of one head through all keys, {{ tile.block_keys }} a step.
// Thread (x, y) scores four queries against {{ tile.keys }} of a step's keys, with a query in each lane. It then adds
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

// queries[y][feature], weights[y][key] and shares[y][x] have a query in each lane.
// block[key][vector of features] holds a step's keys, and then its values.
$$ for name, (count, length) in arrays.items()
var<workgroup> {{ name }}: array<array<vec4f, {{ length }}>, {{ count }}>;
$$ endfor

$$ import "engine/sharing.wgsl" as sharing with context
$$ macro fetch(kind, vectors, start)
$$ for first in range(0, tile.block_keys * vectors, tile.threads)
$$ set item = sharing.item(first, tile.block_keys * vectors)
    let {{ kind }}_{{ first }} = {{ kind }}_at(head, {{ start }} + i32({{ item }} / {{ vectors }}), 4 * i32({{ item }} % {{ vectors }}));
$$ endfor
$$- endmacro
$$ macro share(kind, vectors)
$$ for first in range(0, tile.block_keys * vectors, tile.threads)
$$ set item = sharing.item(first, tile.block_keys * vectors)
    block[{{ item }} / {{ vectors }}][{{ item }} % {{ vectors }}] = {{ kind }}_{{ first }};
$$ endfor
$$- endmacro

fn work(group: u32, thread: u32) {
    let head = i32(group / {{ blocks }});
    let top = i32(group % {{ blocks }} * {{ tile.block_queries }});
{{ sharing.place() }}
    let query = top + i32(4 * y);
$$ for first in range(0, tile.y * depth, tile.threads)
    {
        let item = {{ sharing.item(first, tile.y * depth) }};
        let row = item / {{ depth }};
        let feature = item % {{ depth }} * 4;
        let four = transpose(mat4x4(
$$ for lane in range(4)
            query_at(head, top + i32(4 * row) + {{ lane }}, i32(feature)),
$$ endfor
        ));
$$ for lane in range(4)
        queries[row][feature + {{ lane }}] = four[{{ lane }}];
$$ endfor
    }
$$ endfor
{{ fetch("key", depth, "0") }}
{{ share("key", depth) }}
    var peak = vec4(from_bits(0xff7fffffu));  // finite, so that a hidden key's term is 0 and not NaN
    var total = vec4f();
$$ for lane, c in cells
    var sum_{{ lane }}_{{ c }} = vec4f();
$$ endfor

    for (var start = 0; start < {{ attention.keys }}; start += {{ tile.block_keys }}) {
{{ fetch("value", width, "start") | indent(4, true) }}
        workgroupBarrier();
$$ for feature in range(4 * depth)
        let q_{{ feature }} = queries[y][{{ feature }}];
$$ for k in range(tile.keys)
$$ set key = "k_%d_%d" % (feature // 4, k)
$$ if feature % 4 == 0
        let {{ key }} = block[x + {{ k * tile.x }}][{{ feature // 4 }}];
$$ endif
        {{ "var " if feature == 0 }}score_{{ k }} = fma(q_{{ feature }}, {{ key }}.{{ "xyzw"[feature % 4] * 4 }}, {{ "score_%d" % k if feature else "vec4f()" }});
$$ endfor
$$ endfor
        var highest = peak;
$$ for k in range(tile.keys)
        let logit_{{ k }} = logit_at(head, query, start + i32(x) + {{ k * tile.x }}, score_{{ k }});
        highest = max(highest, logit_{{ k }});
$$ endfor
        shares[y][x] = highest;
        workgroupBarrier();

{{ share("value", width) | indent(4, true) }}
{{ fetch("key", depth, "start + %d" % tile.block_keys) | indent(4, true) }}
$$ for other in range(tile.x)
        highest = max(highest, shares[y][{{ other }}]);
$$ endfor
        let fall = exp(peak - highest);
        peak = highest;
        total *= fall;
$$ for lane, c in cells
        sum_{{ lane }}_{{ c }} *= fall.{{ lane }};
$$ endfor
$$ for k in range(tile.keys)
        let term_{{ k }} = exp(logit_{{ k }} - peak);
        total += term_{{ k }};
        weights[y][x + {{ k * tile.x }}] = term_{{ k }};
$$ endfor
        workgroupBarrier();

$$ for key in range(tile.block_keys)
        let w_{{ key }} = weights[y][{{ key }}];
$$ for lane, c in cells
$$ if lane == "x"
        let v_{{ key }}_{{ c }} = block[{{ key }}][x + {{ c * tile.x }}];
$$ endif
        sum_{{ lane }}_{{ c }} = fma(w_{{ key }}.{{ lane * 4 }}, v_{{ key }}_{{ c }}, sum_{{ lane }}_{{ c }});
$$ endfor
$$ endfor
        workgroupBarrier();
{{ share("key", depth) | indent(4, true) }}
    }

    shares[y][x] = total;
    workgroupBarrier();
    total = shares[y][0];
$$ for other in range(1, tile.x)
    total += shares[y][{{ other }}];
$$ endfor
$$ for lane, c in cells
    finish(head, query + {{ "xyzw".index(lane) }}, 4 * i32(x + {{ c * tile.x }}), sum_{{ lane }}_{{ c }} / total.{{ lane }});
$$ endfor
}
