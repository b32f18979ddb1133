//! Dealing rows into slots, of which folds and samples are made.
//!
//! Each class's rows are dealt in turn, a round of slots at a time from a random one. A row's slot
//! follows from its number within its class, and so does not depend on the shards.

use serde::{Deserialize, Serialize};

use crate::random::Random;

/// Some of a table's rows.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Selection {
    pub slots: u64,
    /// A bit for each slot that is in it.
    pub mask: u64,
    /// Whether it has the row of a class that has only one.
    pub lone: bool,
    pub seed: u64,
}

impl Selection {
    /// Whether it has a class's row of some `number`, out of `total`.
    pub fn has(&self, class: usize, number: u64, total: u64) -> bool {
        let start = Random::new(self.seed ^ (class as u64) << 32, number / self.slots).bits() >> 1;
        if total == 1 { self.lone } else { self.mask >> ((start + number) % self.slots) & 1 == 1 }
    }

    /// How many it has of each class's `first` rows.
    pub fn count(&self, first: &[u64], totals: &[u64]) -> usize {
        let own = |(class, (&first, &total)): (usize, (&u64, &u64))| {
            let whole = if total == 1 { 0 } else { first / self.slots };
            let rest = (whole * self.slots..first).filter(|&number| self.has(class, number, total));
            whole as usize * self.mask.count_ones() as usize + rest.count()
        };
        first.iter().zip(totals).enumerate().map(own).sum()
    }
}
