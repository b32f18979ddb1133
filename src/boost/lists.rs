//! The rows in each leaf of a growing tree, in rising order.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u32x16};

use super::binned::{Binned, Bins};
use super::binning::Binning;
use crate::error::Result;
use crate::lanes::LEVEL;
use crate::memory::zeroed;

/// A test on bins.
#[derive(Clone)]
pub enum Rule {
    /// Bins above this one go right.
    Cut(u32),
    /// The bins that part from the missing values, and the leaf's other bins.
    Subset(Vec<u32>, Vec<u32>),
}

/// The left side stays `leaf`, and the right becomes a new leaf with the next number.
#[derive(Clone)]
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
}

impl Lists {
    pub fn new(capacity: usize) -> Result<Self> {
        Ok(Self { rows: zeroed(capacity + 1)?, spare: zeroed(capacity + 16)?, leaves: Vec::new() })
    }

    /// Starts again with one leaf, of the rows under `len` that are `chosen`.
    #[inline]
    pub fn reset(&mut self, len: usize, chosen: impl Fn(usize) -> bool) {
        let (rows, mut count) = (&mut self.rows[..=len], 0);
        for row in 0..len {
            rows[count] = row as u32;
            count += usize::from(chosen(row));
        }
        self.leaves.clear();
        self.leaves.push(0..count);
    }

    pub fn leaf(&self, leaf: usize) -> &[u32] {
        &self.rows[self.leaves[leaf].clone()]
    }

    pub fn leaves(&self) -> impl ExactSizeIterator<Item = &[u32]> {
        (0..self.leaves.len()).map(|leaf| self.leaf(leaf))
    }

    pub fn apply(&mut self, split: &Split, binned: &Binned, binning: &Binning) {
        let range = self.leaves[split.leaf].clone();
        let (rows, spare) = (&mut self.rows[range.clone()], &mut self.spare[..]);
        let missing = binning.columns[split.column].missing();
        let lefts = match binned.column(binning, split.column) {
            Bins::Narrow(bins) => route(rows, spare, bins, split, missing),
            Bins::Wide(bins) => route(rows, spare, bins, split, missing),
        };
        self.leaves[split.leaf].end = range.start + lefts;
        self.leaves.push(range.start + lefts..range.end);
    }
}

fn route<T: Copy + Into<u32>>(
    rows: &mut [u32],
    spare: &mut [u32],
    bins: &[T],
    split: &Split,
    missing: u32,
) -> usize {
    match split.rule {
        Rule::Cut(cut) => {
            let stays = if split.missing_right { cut } else { missing };
            dispatch!(*LEVEL, simd => partition(simd, rows, spare, [cut, stays], |row| bins[row].into()))
        }
        Rule::Subset(ref listed, _) => {
            let mut sides = vec![u8::from(split.missing_right); missing as usize + 1];
            listed.iter().for_each(|&bin| sides[bin as usize] ^= 1);
            let side = |row: usize| sides[bins[row].into() as usize].into();
            dispatch!(*LEVEL, simd => partition(simd, rows, spare, [0, 0], side))
        }
    }
}

/// Moves to the end the rows whose keys are above `cut` and are not `stays`. Returns how many stay.
#[inline(always)]
fn partition<S: Simd>(
    simd: S,
    rows: &mut [u32],
    spare: &mut [u32],
    [cut, stays]: [u32; 2],
    key: impl Fn(usize) -> u32,
) -> usize {
    let (whole, mut rights) = (rows.len() / 16 * 16, 0);
    for at in (0..whole).step_by(16) {
        let own = &rows[at..at + 16];
        let keys = u32x16::from_fn(
            simd,
            #[inline(always)]
            |lane| key(own[lane] as usize),
        );
        let (own, right) = (u32x16::from_slice(simd, own), keys.simd_gt(cut) & keys.simd_ne(stays));
        own.compress(!right).store_slice(&mut rows[at - rights..][..16]);
        own.compress(right).store_slice(&mut spare[rights..][..16]);
        rights += right.to_bitmask().count_ones() as usize;
    }
    for at in whole..rows.len() {
        let (row, key) = (rows[at], key(rows[at] as usize));
        (rows[at - rights], spare[rights]) = (row, row);
        rights += usize::from((key > cut) & (key != stays));
    }
    let lefts = rows.len() - rights;
    rows[lefts..].copy_from_slice(&spare[..rights]);
    lefts
}
