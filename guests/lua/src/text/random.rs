//! The xoshiro256** generator, seeded and reduced so that a seed gives the same numbers as in the reference.

pub struct Random {
    state: [u64; 4],
}

impl Random {
    pub fn new(first_seed: u64, second_seed: u64) -> Self {
        let mut random = Self { state: [first_seed, 0xFF, second_seed, 0] };
        // Spreads the seed over the state.
        for _ in 0..16 {
            random.next_bits();
        }
        random
    }

    #[inline]
    pub fn next_bits(&mut self) -> u64 {
        let [a, b, c, d] = self.state;
        self.state = [a ^ b ^ d, a ^ b ^ c, a ^ c ^ (b << 17), (b ^ d).rotate_left(45)];
        b.wrapping_mul(5).rotate_left(7).wrapping_mul(9)
    }

    /// Uniform in `0.0..1.0`.
    #[inline]
    pub fn next_float(&mut self) -> f64 {
        (self.next_bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Uniform in `0..=limit`.
    #[inline]
    pub fn up_to(&mut self, limit: u64) -> u64 {
        let mask = u64::MAX.unbounded_shr(limit.leading_zeros());
        loop {
            let candidate = self.next_bits() & mask;
            if candidate <= limit {
                return candidate;
            }
        }
    }
}
