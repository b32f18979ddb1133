//! The random thresholds of extremely randomised trees (Geurts, Ernst and Wehenkel 2006).

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8};

use super::{ColumnSearch, Found, NodeStatistics};
use crate::data::{KeyRange, Ranked};
use crate::error::Result;
use crate::lanes::LANES;
use crate::random::Random;
use crate::split::BARRED;

impl ColumnSearch {
    /// A threshold drawn uniformly between the least and greatest finite values that were gathered.
    #[inline(always)]
    pub(super) fn random_threshold<S: Simd>(
        &mut self,
        simd: S,
        data: &Ranked,
        stats: &NodeStatistics,
        seed: u64,
    ) -> Result<f64> {
        let mut random = Random::new(seed, self.column as u64);
        let values = &self.values[..stats.sums.len.next_multiple_of(LANES)];
        let ([low, high], missing) = extremes(simd, values);
        let [mut from, mut to] = [low, high];
        if (high - low).is_infinite() {
            let finite = values.iter().copied().filter(|value| value.is_finite());
            [from, to] = [finite.clone().fold(high, f64::min), finite.fold(low, f64::max)];
        }
        let share = random.unit();
        let drawn = from * (1.0 - share) + to * share;
        let drawn = if low <= drawn && drawn < high { drawn } else { low };
        let (threshold, missing_right) = match data.snap(self.column, low, drawn, high) {
            Some(threshold) if low < high => (threshold, random.bits() & 1 == 1),
            _ if missing && low <= high => {
                self.sweep.constraint = None;
                (f64::INFINITY, true)
            }
            _ => return Ok(BARRED),
        };
        for (keys, values) in
            self.keys.as_chunks_mut().0.iter_mut().zip(values.as_chunks::<LANES>().0)
        {
            *keys = values
                .map(|value| u32::from((value > threshold) | (value.is_nan() & missing_right)));
        }
        self.found =
            Found::Threshold { threshold, missing_right: missing.then_some(missing_right) };
        self.sweep(simd, stats, KeyRange { low: 0, high: 1 })
    }
}

/// The least and greatest of whole vectors of values, and whether any is missing.
#[inline(always)]
fn extremes<S: Simd>(simd: S, values: &[f64]) -> ([f64; 2], bool) {
    let mut low = f64x8::splat(simd, f64::INFINITY);
    let (mut high, mut missing) = (-low, mask64x8::splat(simd, false));
    for values in values.as_chunks::<LANES>().0 {
        // Adding zero turns -0 into +0, so that the extremes do not depend on the order of lanes.
        let values = f64x8::load_array(simd, *values) + 0.0;
        low = values.simd_lt(low).select(values, low);
        high = values.simd_gt(high).select(values, high);
        missing |= values.is_nan();
    }
    ([low.reduce_min(), high.reduce_max()], missing.any_true())
}
