//! The rows in each leaf of a growing tree. A leaf is a range of one array of row numbers, which a
//! split partitions stably.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u8x16;
use serde::{Deserialize, Serialize};

use crate::boost::bins::{BinnedMatrix, Binning, ColumnBins};
use crate::error::Result;
use crate::lanes::dispatch;
use crate::memory::zeroed;

/// The rows whose sides are all looked up before any is moved, so that the two steps' waits overlap.
const TILE: usize = 512;

/// A test on bins.
#[derive(Clone, Serialize, Deserialize)]
pub enum BinTest {
    /// Bins above this one go right.
    Threshold(u32),
    /// The `listed` bins go the opposite way to missing values, and all others go with them. `rest`
    /// has the leaf's other bins, which become the list if missing values change sides.
    Subset { listed: Vec<u32>, rest: Vec<u32> },
}

/// The left side stays `leaf`, and the right becomes a new leaf with the next number.
#[derive(Clone, Serialize, Deserialize)]
pub struct Split {
    pub leaf: usize,
    pub column: usize,
    pub test: BinTest,
    pub missing_right: bool,
}

/// The rows from the start of one leaf to the end of another.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LeafSpan {
    pub first: usize,
    pub last: usize,
}

pub struct LeafRows {
    rows: Vec<u32>,
    spare: Vec<u32>,
    leaves: Vec<Range<usize>>,
    /// Every listed row is under this.
    end: usize,
    /// For each bin, 1 if the split being applied sends it right.
    sides: Vec<u8>,
    /// For each row, 1 if a sparse column sends it the opposite way to zero. All 0 between splits.
    opposite: Vec<u8>,
}

impl LeafRows {
    pub fn new(capacity: usize) -> Result<Self> {
        Ok(Self {
            rows: zeroed(capacity + 1)?,
            spare: zeroed(capacity + 16)?,
            leaves: Vec::new(),
            end: 0,
            sides: Vec::new(),
            opposite: zeroed(capacity)?,
        })
    }

    /// Starts again with one leaf, of the rows under `len` that are `chosen`.
    #[inline]
    pub fn reset(&mut self, len: usize, chosen: impl Fn(usize) -> bool) {
        let (rows, mut count) = (&mut self.rows[..=len], 0);
        for row in 0..len {
            rows[count] = row as u32;
            count += usize::from(chosen(row));
        }
        self.end = len;
        self.leaves.clear();
        self.leaves.push(0..count);
    }

    pub fn leaf(&self, leaf: usize) -> &[u32] {
        &self.rows[self.leaves[leaf].clone()]
    }

    pub fn leaves(&self) -> impl ExactSizeIterator<Item = &[u32]> {
        (0..self.leaves.len()).map(|leaf| self.leaf(leaf))
    }

    /// Makes a leaf of each span, which undoes the splits within it.
    pub fn merge_leaves(&mut self, leaves: &[LeafSpan]) {
        let span =
            |&LeafSpan { first, last }: &LeafSpan| self.leaves[first].start..self.leaves[last].end;
        self.leaves = leaves.iter().map(span).collect();
    }

    pub fn apply(&mut self, split: &Split, binned: &BinnedMatrix, binning: &Binning) {
        let range = self.leaves[split.leaf].clone();
        let (rows, spare) = (&mut self.rows[range.clone()], &mut self.spare[..]);
        let missing = binning.columns[split.column].missing() as usize;
        self.sides.clear();
        self.sides.resize((missing + 1).max(256), u8::from(split.missing_right));
        match split.test {
            BinTest::Threshold(cut) => {
                let (left, right) = self.sides[..missing].split_at_mut(cut as usize + 1);
                left.fill(0);
                right.fill(1);
            }
            BinTest::Subset { ref listed, .. } => {
                listed.iter().for_each(|&bin| self.sides[bin as usize] ^= 1)
            }
        }
        assert!(self.end <= binned.rows);
        let sides = &self.sides[..];
        let lefts = dispatch!(simd => match binned.column(binning, split.column) {
            ColumnBins::Narrow(bins) => {
                let sides = &sides[..256];
                // SAFETY: `reset` lists only rows under `end`, and `partition` only reorders them.
                let bin = |row: usize| unsafe { *bins.get_unchecked(row) };
                match split.test {
                    BinTest::Threshold(cut) if split.missing_right => {
                        partition(simd, rows, spare, bin, cut as u8)
                    }
                    _ => partition(simd, rows, spare, |row| sides[usize::from(bin(row))], 0),
                }
            }
            ColumnBins::Wide(bins) => partition(simd, rows, spare, |row| sides[usize::from(bins[row])], 0),
            ColumnBins::Sparse(entries) => {
                let zero = sides[binning.columns[split.column].zero()];
                let opposite = &mut self.opposite[..];
                for &(row, bin) in entries {
                    opposite[row as usize] = sides[usize::from(bin)] ^ zero;
                }
                let lefts = partition(simd, rows, spare, |row| opposite[row] ^ zero, 0);
                entries.iter().for_each(|&(row, _)| opposite[row as usize] = 0);
                lefts
            }
        });
        self.leaves[split.leaf].end = range.start + lefts;
        self.leaves.push(range.start + lefts..range.end);
    }
}

/// Moves to the end the rows whose `key` is above the `cut`. Returns how many stay.
#[inline(always)]
fn partition<S: Simd>(
    simd: S,
    rows: &mut [u32],
    spare: &mut [u32],
    key: impl Fn(usize) -> u8,
    cut: u8,
) -> usize {
    let (whole, mut rights) = (rows.len() / 16 * 16, 0);
    // Wider vectors than the processor's own are slow to compress.
    let (lanes, mut masks) = (S::u32s::LEN, [0; TILE / 16]);
    for start in (0..whole).step_by(TILE) {
        let end = whole.min(start + TILE);
        for (mask, own) in masks.iter_mut().zip(rows[start..end].as_chunks::<16>().0) {
            let keys = u8x16::from_fn(
                simd,
                #[inline(always)]
                |lane| key(own[lane] as usize),
            );
            *mask = keys.simd_gt(cut).to_bitmask();
        }
        for (mask, first) in masks.iter().zip((start..end).step_by(16)) {
            for lane in (0..16).step_by(lanes) {
                let (at, bits) = (first + lane, mask >> lane & ((1 << lanes) - 1));
                let own = S::u32s::from_slice(simd, &rows[at..at + lanes]);
                let right = S::mask32s::from_bitmask(simd, bits);
                own.compress(!right).store_slice(&mut rows[at - rights..][..lanes]);
                own.compress(right).store_slice(&mut spare[rights..][..lanes]);
                rights += bits.count_ones() as usize;
            }
        }
    }
    for at in whole..rows.len() {
        let row = rows[at];
        (rows[at - rights], spare[rights]) = (row, row);
        rights += usize::from(key(row as usize) > cut);
    }
    let lefts = rows.len() - rights;
    rows[lefts..].copy_from_slice(&spare[..rights]);
    lefts
}
