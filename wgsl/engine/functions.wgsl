// Arithmetic that elementwise expressions may call.

// WGSL refuses infinity and NaN in a constant expression, and a call is not one.
fn from_bits(bits: u32) -> f32 {
    return bitcast<f32>(bits);
}
