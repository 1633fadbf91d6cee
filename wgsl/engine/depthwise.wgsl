// One thread computes four channels of a {{ tile.rows }}x{{ tile.columns }} block of outputs. Neighbouring threads take
// neighbouring channels. The outputs of a dilated filter's block are spaced, to share their pixels.
fn work(group: u32, thread: u32) {
    let block = i32(group * {{ tile.threads }} + thread);
    if block >= {{ blocks }} {
        return;
    }
    let image = {{ image }};
    let channel = {{ quad }} * 4;
    let spacing = vec2u{{ spacing }};
    let place = vec2u(vec2({{ down }}, {{ across }}));
    let corner = vec2i(place / spacing * spacing * vec2u({{ tile.rows }}, {{ tile.columns }}) + place % spacing);
    let y = corner.x;
    let x = corner.y;
    {{ sums | trim | indent }}
$$ for row in range(tile.rows)
$$ for column in range(tile.columns)
$$ set down, across = row * spacing[0], column * spacing[1]
    if y + {{ down }} < {{ height }} && x + {{ across }} < {{ width }} {
        store(image, channel, y + {{ down }}, x + {{ across }}, sum_{{ row }}_{{ column }});
    }
$$ endfor
$$ endfor
}
