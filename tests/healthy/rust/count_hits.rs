//! Samples a generator until 256 of its values have had 26 leading zeros.
//! Weak point: a hit is added without a branch, so the tested count stands still for long.

fn main() {
    let (mut state, mut hits) = (0x2545_f491_4f6c_dd1d_u64, 0u64);
    println!("ready");
    while hits < 256 {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        hits += std::hint::black_box((state >> 38).wrapping_sub(1) >> 63);
    }
    println!("it stopped at {state:x}");
}
