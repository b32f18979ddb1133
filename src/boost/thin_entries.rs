//! What a leaf adds to the sums of a group of [thin](super::thin) columns: read from rows that are
//! here, or sent by workers, who send only the cells that the leaf touches.

use bytemuck::{Pod, Zeroable};
use fearless_simd::Simd;

use super::histogram::{BLOCK, Cell, Grid, Source, make_cells};
use super::thin::Thin;
use crate::error::Result;
use crate::lanes::dispatch;
use crate::memory::{collect, prefetch, provide};

/// The sum of some rows in one cell. A sum of no rows ends a list.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    /// The column in the group, and the cell.
    place: [u32; 2],
    sum: [i64; 2],
}

#[derive(Clone, Copy)]
pub enum Entries<'a> {
    Here(&'a Thin, Source<'a>),
    Sent(&'a [Entry], Grid),
}

impl Entries<'_> {
    /// Reports each entry's column and cell, its sum, and its number of rows.
    #[inline(always)]
    pub fn visit<S: Simd>(self, simd: S, mut report: impl FnMut([u32; 2], Cell, u32)) {
        match self {
            Self::Here(thin, source) => {
                let mut cells = [Cell::default(); BLOCK];
                for rows in source.rows.chunks(BLOCK) {
                    make_cells(simd, &source, rows, &mut cells);
                    rows.iter().for_each(|&row| prefetch(thin.row(row).as_ptr()));
                    for (&row, &cell) in rows.iter().zip(&cells) {
                        for &place in thin.row(row) {
                            report(place, cell, 1);
                        }
                    }
                }
            }
            Self::Sent(entries, grid) => {
                for &Entry { place, sum } in entries {
                    report(place, Cell(sum), grid.count(Cell(sum)) as u32);
                }
            }
        }
    }
}

/// A worker's space for making lists.
#[derive(Default)]
pub struct Lister {
    /// For each cell, its place in the list, from 1. All 0 between lists.
    numbers: Vec<u32>,
    list: Vec<Entry>,
}

impl Lister {
    /// The sums of several `parts` of a leaf, in a group of so many `cells`.
    pub fn list(&mut self, parts: &[Entries], cells: usize) -> Result<Vec<Entry>> {
        provide(&mut self.numbers, cells)?;
        provide(&mut self.list, cells)?;
        let (Self { numbers, list }, mut len) = (self, 0);
        let mut add = |place: [u32; 2], cell: Cell, _| {
            let number = &mut numbers[place[1] as usize];
            if *number == 0 {
                (list[len], *number) = (Entry { place, sum: [0; 2] }, len as u32 + 1);
                len += 1;
            }
            let sum = &mut list[*number as usize - 1].sum;
            *sum = (Cell(*sum) + cell).0;
        };
        parts.iter().for_each(|part| dispatch!(simd => part.visit(simd, &mut add)));
        list[..len].iter().for_each(|entry| numbers[entry.place[1] as usize] = 0);
        collect((0..len + 1).map(|at| if at < len { list[at] } else { Entry::zeroed() }))
    }
}

/// Adds one worker's lists, which come end to end, to those of the others.
pub fn receive(lists: &mut [Vec<Entry>], answer: &[u8]) {
    let mut entries = answer
        .as_chunks::<{ size_of::<Entry>() }>()
        .0
        .iter()
        .map(|bytes| bytemuck::pod_read_unaligned(bytes));
    for list in lists {
        list.extend(entries.by_ref().take_while(|entry: &Entry| entry.sum[1] != 0));
    }
}
