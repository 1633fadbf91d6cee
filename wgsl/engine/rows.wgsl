// A workgroup computes {{ tile.rows }} rows along the packed axis. {{ tile.slices }} threads share each row's vectors. They fold
// them into each statistic in turn, which all of them then hold, and last they store the row.
$$ if tile.slices > 1
var<workgroup> totals: array<array<array<f32, {{ tile.slices }}>, {{ tile.rows }}>, {{ statistics | length }}>;
$$ endif

fn work(group: u32, thread: u32) {
    let own = thread / {{ tile.slices }};
    let row = i32(group * {{ tile.rows }} + own);
    let slice = i32(thread % {{ tile.slices }});
$$ for name, statistic, share in statistics
$$ set number = loop.index0
    {
        {{ share | trim | indent(8) }}
$$ if tile.slices > 1
        totals[{{ number }}][own][slice] = total.x;
        workgroupBarrier();
$$ for first in range(0, tile.slices, 4)
$$ set four
vec4({% for other in range(first, first + 4) %}totals[{{ number }}][own][{{ other }}], {% endfor %})
$$- endset
        total = {{ statistic.fold("total", four) if first else four }};
$$ endfor
        total = {{ statistic.fold.across("total") }};
$$ endif
        {{ name }} = total;
    }
$$ endfor
    if row < {{ rows }} {
        for (var step = slice; step < {{ vectors }}; step += {{ tile.slices }}) {
            store({{ indices | join(", ") }});
        }
    }
}
