{# How the threads of a tile share workgroup memory. #}

{# Of `count` items to move there, thread t takes t, t + threads and so on. Where the last round runs over,
   some items are simply moved twice. #}
$$ macro item(first, count)
{{ "(thread + %d)" % first if first + tile.threads <= count else "((thread + %d) %% %d)" % (first, count) }}
$$- endmacro

{# A thread's x and y. Four neighbours form a square, so that two of them want each vector that is read.
   On an H200, that makes a product in f32 up to a tenth faster. #}
$$ macro place()
$$ set side = 2 if tile.y is even else 1
    let x = thread / {{ side }} % {{ tile.x }};
    let y = thread / {{ side * tile.x }} % {{ tile.y // side }} * {{ side }} + thread % {{ side }};
$$- endmacro
