// The settings of the effects that hide the room. They are uploaded with each frame, by gpu/drawing.py.
struct BlurStyle {
    clear_level: f32,  // of the mask: up to this, a pixel shows nothing of itself
    opaque_level: f32,  // and from this, only itself
    blur_deviation: f32,  // in coarse pixels
    blur_radius: f32,
}
