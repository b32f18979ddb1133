//! Telling whether a table's rows were copied, as oversampling and careless joins do.
//!
//! A copy in another fold makes memorising look like learning. But rows also recur by chance, and
//! then new rows will too, so what they teach is real. Copies are rows that agree in more numbers
//! than chance could arrange, and in their targets as well.

use std::collections::BTreeMap;

use super::binning::{Binning, Scale};
use super::stored::Stored;
use crate::error::Result;
use crate::lanes::log2;

/// About this many rows are looked at. They are chosen by their contents, so copies come together.
const SAMPLE: usize = 1 << 16;
/// Fewer repeats than this share of the rows do no harm.
const LEAST_REPEATS: f64 = 0.05;
/// Repeats may differ in their targets this often, as a share of how often any two rows do.
const MOST_CONFLICTS: f64 = 0.05;
/// With fewer different rows, no fold could spare any.
const LEAST_DISTINCT: usize = 50;
/// The numeric columns must have room for two to this power times the rows that differ.
const SPARE_BITS: f64 = 4.0;

/// A fingerprint, the bits of a target, and how many rows have both.
pub type Sighting = (u64, u64, usize);

/// One fingerprint in this many is in the sample of a table.
pub fn stride(rows: usize) -> usize {
    rows.div_ceil(SAMPLE)
}

/// A shard's part of the sample.
pub fn sightings(stored: &Stored, binning: &Binning, stride: usize) -> Result<Vec<Sighting>> {
    let mut counts = BTreeMap::new();
    for (&print, target) in stored.binned.fingerprints(binning)?.iter().zip(&stored.target) {
        if print <= u64::MAX / stride as u64 {
            *counts.entry((print, target.to_bits())).or_insert(0) += 1;
        }
    }
    Ok(counts.into_iter().map(|((print, target), count)| (print, target, count)).collect())
}

/// The most different rows that a table can have, and still repeat them only by copying.
pub fn room(binning: &Binning) -> f64 {
    let numeric = binning.columns.iter().filter(|column| matches!(column.scale, Scale::Numbers(_)));
    // Flags may spell out one category between them.
    let bins = numeric.map(|column| column.missing()).filter(|&bins| bins > 2);
    2f64.powi((bins.map(|bins| log2(bins.into())).sum::<f64>() - SPARE_BITS) as i32)
}

/// Judges every shard's sightings.
pub fn are_copies(mut all: Vec<Sighting>, stride: usize, room: f64) -> bool {
    all.sort_unstable();
    let count = |run: &[Sighting]| run.iter().map(|sighting| sighting.2).sum::<usize>();
    let commonest = |run: &[Sighting]| run.chunk_by(|a, b| a.1 == b.1).map(count).max();
    let groups = all.chunk_by(|a, b| a.0 == b.0);
    let (rows, distinct) = (count(&all), groups.clone().count());
    let conflicts = rows - groups.filter_map(commonest).sum::<usize>();
    all.sort_unstable_by_key(|sighting| sighting.1);
    let variety = 1.0 - commonest(&all).unwrap_or(0) as f64 / rows as f64;
    let repeats = (rows - distinct) as f64;
    repeats >= LEAST_REPEATS * rows as f64
        && conflicts as f64 <= MOST_CONFLICTS * variety * repeats
        && (LEAST_DISTINCT as f64..=room).contains(&((distinct * stride) as f64))
}
