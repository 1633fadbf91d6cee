// The frame of every compute kernel: bindings, `store`, and an entry point that numbers workgroups.
$$ if half
enable f16;
$$ endif

@group(0) @binding(0) var<storage, read_write> output: array<vec4<{{ layout.scalar }}>>;
$$ for input in inputs
$$ set n = loop.index0

@group(0) @binding({{ n + 1 }}) var<storage> input_{{ n }}: array<vec4<{{ input.scalar }}>>;
fn vector_{{ n }}(position: i32) -> vec4<{{ input.scalar }}> { return input_{{ n }}[position]; }
fn vector_or_zero_{{ n }}(position: i32, inside: bool) -> vec4<{{ input.scalar }}> {
    // Every buffer ends in zeros, and choosing an address is cheaper than choosing four lanes.
    return input_{{ n }}[select(arrayLength(&input_{{ n }}) - 1, u32(position), inside)];
}
fn element_{{ n }}(position: i32, lane: i32) -> {{ input.scalar }} { return input_{{ n }}[position][lane]; }
$$ endfor

$$ include "engine/layer.wgsl"

fn store({% for name in point.indices %}{{ name }}: i32, {% endfor %}{% if anchor %}result: vec4<{{ anchor.scalar }}>{% endif %}) {
$$ if anchor
    anchor_result = result;
$$ endif
    output[{{ layout.position(point.indices) }}] = vec4<{{ layout.scalar }}>({{ result }});
}

{{ kernel }}

// Each row of the grid is one part of the work. To start at part p, the host adds p idle columns.
@compute @workgroup_size({{ threads }})
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let group = (grid.x - {{ groups_per_part }} + id.y) * {{ groups_per_part }} + id.x;
    if id.x < {{ groups_per_part }} && group < {{ groups }} {
        work(group, thread % {{ threads }});
    }
}
