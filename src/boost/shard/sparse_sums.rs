//! What a leaf's rows add to the sums of a sparse group.
//!
//! A leaf touches few of a sparse group's cells, so its sums are a list of entries, not a
//! histogram. Entries add up, so the lists of several shards merge by concatenation.

use bytemuck::{Pod, Zeroable};
use fearless_simd::Simd;
use serde::{Deserialize, Serialize};

use super::cell::{BLOCK, Cell, Quantizer, make_cells};
use super::state::{Shard, TreeGradients};
use crate::boost::bins::CellAddress;
use crate::error::Result;
use crate::lanes::dispatch;
use crate::memory::{collect, prefetch, provide};

/// One sparse group, within one leaf.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GroupLeaf {
    pub group: usize,
    pub leaf: usize,
}

/// The sum of some rows in one cell.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    address: CellAddress,
    /// A [`Cell`], without its alignment.
    sum: [i64; 2],
}

/// All the entries of a [`GroupLeaf`]. A cell may occur more than once.
#[derive(Clone, Copy)]
pub struct SparseEntries<'a>(Source<'a>);

#[derive(Clone, Copy)]
enum Source<'a> {
    Shards { shards: &'a [Shard], part: GroupLeaf, gradients: TreeGradients },
    List { entries: &'a [Entry], quantizer: Quantizer },
}

impl<'a> SparseEntries<'a> {
    /// An entry for each value that the `shards` store, read in place.
    pub(super) fn of_shards(
        shards: &'a [Shard],
        part: GroupLeaf,
        gradients: TreeGradients,
    ) -> Self {
        Self(Source::Shards { shards, part, gradients })
    }

    pub(super) fn of_list(entries: &'a [Entry], quantizer: Quantizer) -> Self {
        Self(Source::List { entries, quantizer })
    }

    /// Reports each entry's address, sum, and number of rows.
    #[inline(always)]
    pub fn visit<S: Simd>(self, simd: S, mut report: impl FnMut(CellAddress, Cell, u32)) {
        match self.0 {
            Source::Shards { shards, part, gradients } => {
                let mut cells = [Cell::default(); BLOCK];
                for shard in shards {
                    let bins = &shard.data.binned.sparse[part.group];
                    let leaf = shard.leaf_gradients(part.leaf, gradients);
                    for rows in leaf.rows.chunks(BLOCK) {
                        make_cells(simd, &leaf, rows, &mut cells);
                        rows.iter().for_each(|&row| prefetch(bins.row(row).as_ptr()));
                        for (&row, &cell) in rows.iter().zip(&cells) {
                            for &address in bins.row(row) {
                                report(address, cell, 1);
                            }
                        }
                    }
                }
            }
            Source::List { entries, quantizer } => {
                for &Entry { address, sum } in entries {
                    report(address, Cell(sum), quantizer.count(Cell(sum)) as u32);
                }
            }
        }
    }
}

/// Scratch space for adding up the entries that share a cell.
#[derive(Default)]
pub struct Compactor {
    /// For each cell, its position in the list, from 1. All 0 between uses.
    positions: Vec<u32>,
    list: Vec<Entry>,
    /// How much of the list is in use.
    len: usize,
}

impl Compactor {
    /// One entry for each cell that is touched, in a group of so many `cells`.
    pub fn compact(&mut self, entries: SparseEntries, cells: usize) -> Result<Vec<Entry>> {
        self.sum_by_cell(cells, |sums| {
            dispatch!(simd => entries.visit(simd, |address, cell, _| sums.add(address, cell)))
        })
    }

    /// Like [`Self::compact`], for a list.
    pub fn compact_list(&mut self, entries: &[Entry], cells: usize) -> Result<Vec<Entry>> {
        self.sum_by_cell(cells, |sums| {
            entries.iter().for_each(|entry| sums.add(entry.address, Cell(entry.sum)))
        })
    }

    fn sum_by_cell(&mut self, cells: usize, add_all: impl FnOnce(&mut Self)) -> Result<Vec<Entry>> {
        provide(&mut self.positions, cells)?;
        provide(&mut self.list, cells)?;
        add_all(self);
        let list = &self.list[..std::mem::take(&mut self.len)];
        list.iter().for_each(|entry| self.positions[entry.address.cell as usize] = 0);
        collect(list.iter().copied())
    }

    #[inline(always)]
    fn add(&mut self, address: CellAddress, cell: Cell) {
        let position = &mut self.positions[address.cell as usize];
        if *position == 0 {
            self.list[self.len] = Entry { address, sum: [0; 2] };
            self.len += 1;
            *position = self.len as u32;
        }
        let sum = &mut self.list[*position as usize - 1].sum;
        *sum = (Cell(*sum) + cell).0;
    }
}
