// One thread computes one vector of the output.
fn work(group: u32, thread: u32) {
    let position = i32(group * {{ threads }} + thread);
    if position < {{ vectors }} {
        store({{ arguments | join(", ") }});
    }
}
