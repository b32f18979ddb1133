//! The rows in each leaf of a growing tree, in rising order.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{mask32x16, u8x16, u32x16};
use serde::{Deserialize, Serialize};

use super::binned::{Binned, ColumnBins};
use super::binning::Binning;
use crate::error::Result;
use crate::lanes::dispatch;
use crate::memory::zeroed;

/// A test on bins.
#[derive(Clone, Serialize, Deserialize)]
pub enum Rule {
    /// ColumnBins above this one go right.
    Cut(u32),
    /// The bins that part from the missing values, and the leaf's other bins.
    Subset(Vec<u32>, Vec<u32>),
}

/// The left side stays `leaf`, and the right becomes a new leaf with the next number.
#[derive(Clone, Serialize, Deserialize)]
pub struct Split {
    pub leaf: usize,
    pub column: usize,
    pub rule: Rule,
    pub missing_right: bool,
}

pub struct Lists {
    rows: Vec<u32>,
    spare: Vec<u32>,
    leaves: Vec<Range<usize>>,
    /// Every listed row is under this.
    end: usize,
    /// For each bin, 1 if the split being applied sends it right.
    sides: Vec<u8>,
    /// For each row, 1 if a thin column sends it away from the zeros. All 0 between splits.
    strays: Vec<u8>,
}

impl Lists {
    pub fn new(capacity: usize) -> Result<Self> {
        Ok(Self {
            rows: zeroed(capacity + 1)?,
            spare: zeroed(capacity + 16)?,
            leaves: Vec::new(),
            end: 0,
            sides: Vec::new(),
            strays: zeroed(capacity)?,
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

    /// Makes each leaf the rows from the start of one present leaf to the end of another, which
    /// undoes the splits between them.
    pub fn regroup(&mut self, leaves: &[[usize; 2]]) {
        let span = |&[first, last]: &[usize; 2]| self.leaves[first].start..self.leaves[last].end;
        self.leaves = leaves.iter().map(span).collect();
    }

    pub fn apply(&mut self, split: &Split, binned: &Binned, binning: &Binning) {
        let range = self.leaves[split.leaf].clone();
        let (rows, spare) = (&mut self.rows[range.clone()], &mut self.spare[..]);
        let missing = binning.columns[split.column].missing() as usize;
        self.sides.clear();
        self.sides.resize((missing + 1).max(256), u8::from(split.missing_right));
        match split.rule {
            Rule::Cut(cut) => {
                let (left, right) = self.sides[..missing].split_at_mut(cut as usize + 1);
                left.fill(0);
                right.fill(1);
            }
            Rule::Subset(ref listed, _) => {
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
                partition(simd, rows, spare, |row| sides[usize::from(bin(row))])
            }
            ColumnBins::Wide(bins) => partition(simd, rows, spare, |row| sides[usize::from(bins[row])]),
            ColumnBins::Thin(entries) => {
                let zero = sides[binning.columns[split.column].zero()];
                let strays = &mut self.strays[..];
                for &(row, bin) in entries {
                    strays[row as usize] = sides[usize::from(bin)] ^ zero;
                }
                let lefts = partition(simd, rows, spare, |row| strays[row] ^ zero);
                entries.iter().for_each(|&(row, _)| strays[row as usize] = 0);
                lefts
            }
        });
        self.leaves[split.leaf].end = range.start + lefts;
        self.leaves.push(range.start + lefts..range.end);
    }
}

/// Moves to the end the rows whose `side` is 1. Returns how many stay.
#[inline(always)]
fn partition<S: Simd>(
    simd: S,
    rows: &mut [u32],
    spare: &mut [u32],
    side: impl Fn(usize) -> u8,
) -> usize {
    let (whole, mut rights) = (rows.len() / 16 * 16, 0);
    for at in (0..whole).step_by(16) {
        let own = &rows[at..at + 16];
        let sides = u8x16::from_fn(
            simd,
            #[inline(always)]
            |lane| side(own[lane] as usize),
        );
        let bits = sides.simd_ne(0).to_bitmask();
        let (own, right) = (u32x16::from_slice(simd, own), mask32x16::from_bitmask(simd, bits));
        own.compress(!right).store_slice(&mut rows[at - rights..][..16]);
        own.compress(right).store_slice(&mut spare[rights..][..16]);
        rights += bits.count_ones() as usize;
    }
    for at in whole..rows.len() {
        let row = rows[at];
        (rows[at - rights], spare[rights]) = (row, row);
        rights += usize::from(side(row as usize));
    }
    let lefts = rows.len() - rights;
    rows[lefts..].copy_from_slice(&spare[..rights]);
    lefts
}
