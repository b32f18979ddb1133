//! Exact weighted quantiles of every leaf at once, from summaries that merge.
//!
//! A quantile's bits are found a byte at a time: shards tally the weight under each next byte among
//! the values that match so far, and forget the rest.

use serde::{Deserialize, Serialize};

use super::shard::{Measure, Shard};
use crate::data::{ordered, unordered};
use crate::error::Result;
use crate::memory::{collect, zeroed};

const WEIGHT_SCALE: f64 = (1u64 << 34) as f64;

/// For each leaf, the weight under each of 256 bytes.
type Tally = Vec<u64>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Descent {
    quantile: f64,
    /// The bytes found so far.
    found: u32,
    /// For each leaf, those bytes, and the weight to pass among the values that start with them.
    leaves: Vec<(u64, u64)>,
}

impl Descent {
    pub fn new(leaves: usize, quantile: f64) -> Self {
        Self { quantile, found: 0, leaves: vec![(0, 0); leaves] }
    }

    pub fn is_new(&self) -> bool {
        self.found == 0
    }

    pub fn is_done(&self) -> bool {
        self.found == 8
    }

    pub fn narrow(&mut self, tallies: &[Tally]) {
        for (leaf, (prefix, wanted)) in self.leaves.iter_mut().enumerate() {
            let weight =
                |byte: usize| tallies.iter().map(|tally| tally[256 * leaf + byte]).sum::<u64>();
            if self.found == 0 {
                // Just short of the mark, so that rounded weights do not step over a tie.
                let total = (0..256).map(weight).sum::<u64>() as f64;
                *wanted = (total * self.quantile * (1.0 - 1e-10)) as u64;
            }
            let mut byte = 0;
            while byte < 255 && weight(byte) <= *wanted {
                *wanted -= weight(byte);
                byte += 1;
            }
            *prefix = *prefix << 8 | byte as u64;
        }
        self.found += 1;
    }

    /// The least values that have the quantile's weight at or under them. An empty leaf gives 0.
    pub fn values(&self) -> Vec<f64> {
        self.leaves
            .iter()
            .map(|&(key, _)| if key == u64::MAX { 0.0 } else { unordered(key) })
            .collect()
    }
}

/// One shard's keys and weights that may yet be their leaf's quantile.
pub struct Candidates(Vec<Vec<(u64, u64)>>);

impl Candidates {
    pub fn new(shard: &Shard, measure: &Measure) -> Result<Self> {
        let leaves = shard.fitted.leaves().enumerate().map(|(leaf, rows)| {
            collect(rows.iter().map(|&row| {
                let weight = (shard.weight(row as usize) * WEIGHT_SCALE) as i64 as u64;
                (ordered(shard.measure(measure, leaf, row as usize)), weight.max(1))
            }))
        });
        leaves.collect::<Result<_>>().map(Self)
    }

    pub fn tally(&mut self, search: &Descent) -> Result<Tally> {
        let mut tally: Tally = zeroed(256 * self.0.len())?;
        let shift = 56 - 8 * search.found;
        for ((rows, tally), &(prefix, _)) in
            self.0.iter_mut().zip(tally.as_chunks_mut::<256>().0).zip(&search.leaves)
        {
            let mut kept = 0;
            for at in 0..rows.len() {
                rows[kept] = rows[at];
                kept += usize::from(rows[at].0 >> shift >> 8 == prefix);
            }
            rows.truncate(kept);
            rows.iter()
                .for_each(|&(key, weight)| tally[usize::from((key >> shift) as u8)] += weight);
        }
        Ok(tally)
    }
}
