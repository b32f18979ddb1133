//! The best splits of sibling leaves among the dense columns. Each column's histogram is subtracted
//! and then scanned for both leaves while it is in cache.
//!
//! Every block of columns is scanned from the leaf's own score, so which split wins a near tie does
//! not depend on how the blocks are divided among threads.

use fearless_simd::Simd;

use super::params::Constraints;
use super::scan::{LeafSearch, Scan, SplitCandidate};
use crate::boost::bins::{Binning, ColumnBlock};
use crate::boost::shard::{Cell, Shards, count_tasks};
use crate::error::Result;
use crate::lanes::dispatch;
use crate::memory::prefetch;

/// Scanning a cell for two leaves costs about as much as this many additions to a histogram.
pub const WORK_PER_SCANNED_CELL: usize = 4;

/// The root, or the two children of a split.
pub struct Siblings<'a> {
    /// The histogram that was built from rows.
    pub summed: &'a [Cell],
    /// The parent's histogram, which becomes the other child's. Empty for the root.
    pub other: &'a mut [Cell],
    pub searches: &'a [Option<LeafSearch<'a>>; 2],
}

/// The best splits of two siblings among some columns.
pub type Offers = [Option<SplitCandidate>; 2];

/// For each pair of siblings, the offers of each block.
pub fn search<'a>(
    shards: &Shards,
    pairs: impl Iterator<Item = Siblings<'a>>,
    constraints: &Constraints,
) -> Result<Vec<Offers>> {
    let (binning, mut scans) = (shards.setting.binning, Vec::new());
    for Siblings { summed, mut other, searches } in pairs {
        for block in &binning.blocks {
            let other = other.split_off_mut(..block.cells.len()).unwrap_or_default();
            let summed = &summed[block.cells.clone()];
            scans.push((block, Siblings { summed, other, searches }));
        }
    }
    let mut offers = Vec::from_iter(scans.iter().map(|_| Offers::default()));
    let work = WORK_PER_SCANNED_CELL * binning.cells * scans.len() / binning.blocks.len();
    let (len, tasks) = (scans.len(), count_tasks(work, shards.threads).min(scans.len()));
    let (mut scans, mut rest) = (&mut scans[..], &mut offers[..]);
    let each = (0..tasks).filter_map(|task| {
        let size = (task + 1) * len / tasks - task * len / tasks;
        scans.split_off_mut(..size).zip(rest.split_off_mut(..size))
    });
    shards.setting.job.map_if(tasks > 1, each, |(scans, offers)| {
        let mut rival_scores = [0.0; 2];
        dispatch!(simd => for ((block, siblings), offers) in scans.iter_mut().zip(offers) {
            if block.cells.start == 0 {
                rival_scores = [0.0; 2];
            }
            *offers = scan_block(simd, binning, block, siblings, rival_scores, constraints);
            for (rival, offer) in rival_scores.iter_mut().zip(offers) {
                *rival = offer.as_ref().map_or(*rival, |offer| offer.score.max(*rival));
            }
        });
        Ok(())
    })?;
    Ok(offers)
}

#[inline(always)]
fn scan_block<S: Simd>(
    simd: S,
    binning: &Binning,
    block: &ColumnBlock,
    Siblings { summed, other, searches }: &mut Siblings,
    rival_scores: [f64; 2],
    constraints: &Constraints,
) -> Offers {
    let start = |side: usize| {
        Some(Scan { rival_score: rival_scores[side], best: None, ..searches[side].as_ref()?.scan })
    };
    let mut scans = [start(0), start(1)];
    for (at, column) in block.columns.clone().zip(&binning.columns[block.columns.clone()]) {
        let cells = column.cells.start - block.cells.start..column.cells.end - block.cells.start;
        let summed = &summed[cells.clone()];
        // The next column arrives from memory while this one is scanned.
        for ahead in (cells.end..cells.end + cells.len()).step_by(4) {
            prefetch(other.as_ptr().wrapping_add(ahead));
            prefetch(summed.as_ptr().wrapping_add(ahead - cells.start));
        }
        let other = other.get_mut(cells).unwrap_or_default();
        other.iter_mut().zip(summed).for_each(|(cell, summed)| *cell = *cell - *summed);
        for ((scan, search), cells) in scans.iter_mut().zip(&**searches).zip([summed, other]) {
            if let (Some(scan), Some(search)) = (scan, search)
                && search.allows(column)
            {
                scan.column(simd, at, column, cells, constraints.direction(column));
            }
        }
    }
    scans.each_mut().map(|scan| scan.as_mut()?.best.take())
}
