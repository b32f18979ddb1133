//! Buffers that are used again, so that splitting a leaf allocates no histogram.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use super::cell::Cell;
use super::histogram;
use super::small_leaf::SmallLeaf;
use super::sparse_sums::Compactor;
use crate::boost::bins::Binning;
use crate::error::Result;
use crate::job::{Spares, lock};
use crate::memory::zeroed_in_huge_pages;

type Pool = Arc<Mutex<Vec<Vec<Cell>>>>;

#[derive(Default)]
pub struct Scratch {
    histograms: Pool,
    partial_sums: Pool,
    pub sums: Spares<histogram::Sums>,
    pub small_leaves: Spares<SmallLeaf>,
    pub compactors: Spares<Compactor>,
}

impl Scratch {
    /// A histogram with arbitrary contents.
    pub fn histogram(&self, binning: &Binning) -> Result<Histogram> {
        Histogram::from_pool(&self.histograms, binning.cells)
    }

    /// Room for the cells of any one dense group.
    pub fn partial_sums(&self, binning: &Binning) -> Result<Histogram> {
        let each = binning.dense_groups.iter().map(|group| binning.cells_of(&group.columns).len());
        Histogram::from_pool(&self.partial_sums, each.max().unwrap_or(0))
    }
}

/// A leaf's cells for every dense column. Dropping it returns the buffer to its pool.
pub struct Histogram {
    cells: Vec<Cell>,
    pool: Pool,
}

impl Histogram {
    /// `len` must be the same in every call for one pool.
    fn from_pool(pool: &Pool, len: usize) -> Result<Self> {
        let spare = lock(pool).pop();
        let cells = spare.map_or_else(|| zeroed_in_huge_pages(len), Ok)?;
        Ok(Self { cells, pool: pool.clone() })
    }
}

impl Drop for Histogram {
    fn drop(&mut self) {
        lock(&self.pool).push(std::mem::take(&mut self.cells));
    }
}

impl Deref for Histogram {
    type Target = [Cell];

    fn deref(&self) -> &[Cell] {
        &self.cells
    }
}

impl DerefMut for Histogram {
    fn deref_mut(&mut self) -> &mut [Cell] {
        &mut self.cells
    }
}
