//! Buffers that are used again, so that splitting a leaf allocates no histogram.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use super::cell::Cell;
use super::histogram;
use super::sparse_sums::Compactor;
use crate::error::Result;
use crate::job::{Spares, lock};
use crate::memory::zeroed_in_huge_pages;

type Pool = Arc<Mutex<Vec<Vec<Cell>>>>;

#[derive(Default)]
pub struct Scratch {
    histograms: Pool,
    pub sums: Spares<histogram::Sums>,
    pub compactors: Spares<Compactor>,
}

impl Scratch {
    /// A histogram with arbitrary contents. `len` must be the same in every call.
    pub fn histogram(&self, len: usize) -> Result<Histogram> {
        let spare = lock(&self.histograms).pop();
        let cells = spare.map_or_else(|| zeroed_in_huge_pages(len), Ok)?;
        Ok(Histogram { cells, pool: self.histograms.clone() })
    }
}

/// A leaf's cells for every dense column. Dropping it returns the buffer to its pool.
pub struct Histogram {
    cells: Vec<Cell>,
    pool: Pool,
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
