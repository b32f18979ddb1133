//! Random streams. Each is named by a seed and a number (a tree's, a node's), so that no draw
//! depends on the order in which threads get to their work.

use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

pub struct Random(SplitMix64);

impl Random {
    #[inline]
    pub fn new(seed: u64, stream: u64) -> Self {
        Self(SplitMix64::seed_from_u64(seed ^ Self::hash(stream)))
    }

    /// Mixes the bits of a number. No two numbers give the same.
    #[inline]
    pub fn hash(number: u64) -> u64 {
        SplitMix64::seed_from_u64(number).next_u64()
    }

    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    #[inline]
    pub fn below(&mut self, limit: usize) -> usize {
        ((u128::from(self.bits()) * limit as u128) >> 64) as usize
    }

    /// Uniform on [0, 1).
    #[inline]
    pub fn unit(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Moves a random choice of `count` items to the front, in random order.
    pub fn shuffle<T>(&mut self, items: &mut [T], count: usize) {
        for at in 0..count {
            items.swap(at, at + self.below(items.len() - at));
        }
    }
}
