//! Dealing rows into slots, of which folds and samples are made.
//!
//! Each class's rows are dealt in turn, a round of slots at a time from a random one. A row's slot
//! follows from its number within its class, and so does not depend on the shards. In a table of
//! [copies](super::copies) it follows from the row's contents.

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
    /// Whether equal rows share a slot.
    #[serde(default)]
    pub by_contents: bool,
}

impl Selection {
    /// Whether it has a class's row of some `number`, out of `total`, or with some fingerprint.
    pub fn has(&self, class: usize, number: u64, total: u64, print: Option<u64>) -> bool {
        let (round, place) = print.map_or((number / self.slots, number), |print| (print, 0));
        let start = Random::new(self.seed ^ (class as u64) << 32, round).bits() >> 1;
        if total == 1 { self.lone } else { self.mask >> ((start + place) % self.slots) & 1 == 1 }
    }
}
