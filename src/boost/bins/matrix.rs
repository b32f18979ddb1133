//! Some rows as bins: column-major for partitioning them, and row-major for building histograms.

use std::ops::Range;

use fearless_simd::Simd;

use super::layout::{Binning, Column};
use super::sparse::SparseBins;
use crate::data::Table;
use crate::error::Result;
use crate::job::Job;
use crate::lanes::{LANES, dispatch};
use crate::memory::{collect, prefetch, zeroed, zeroed_in_huge_pages};

/// Rows that are binned at a time.
const TILE: usize = 256;
const CACHE_LINE: usize = 64;

/// The bins of one dense group.
pub enum DenseBins {
    Narrow {
        by_column: Vec<u8>,
        /// Rows are `stride` apart from `start` on, so that none straddles a cache line. At least
        /// a line of padding follows.
        by_row: Vec<u8>,
        start: usize,
        stride: usize,
    },
    /// One column with over 256 bins.
    Wide(Vec<u16>),
}

impl DenseBins {
    fn narrow(rows: usize, columns: usize, stride: usize) -> Result<Self> {
        let by_row: Vec<u8> = zeroed_in_huge_pages(rows * stride + 2 * CACHE_LINE)?;
        let start = by_row.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        Ok(Self::Narrow { by_column: zeroed_in_huge_pages(rows * columns)?, by_row, start, stride })
    }
}

/// The bytes of each row in a narrow group, from one of its bundles on.
#[derive(Clone, Copy)]
pub struct RowBins<'a> {
    bytes: &'a [u8],
    /// In so small a type, it cannot make an offset overflow. That spares a bounds check.
    stride: u8,
}

impl<'a> RowBins<'a> {
    pub fn new(bytes: &'a [u8], stride: usize) -> Self {
        Self { bytes, stride: stride as u8 }
    }

    /// Leaves out each row's first few `bundles`.
    #[inline(always)]
    pub fn skip(self, bundles: usize) -> Self {
        Self { bytes: &self.bytes[bundles..], ..self }
    }

    #[inline(always)]
    pub fn row<const WIDTH: usize>(self, row: u32) -> &'a [u8] {
        let start = row as usize * usize::from(self.stride);
        &self.bytes[start..start + WIDTH]
    }

    #[inline(always)]
    pub fn prefetch(self, row: u32) {
        prefetch(self.bytes.as_ptr().wrapping_add(row as usize * usize::from(self.stride)));
    }
}

/// The bins of one column.
pub enum ColumnBins<'a> {
    Narrow(&'a [u8]),
    Wide(&'a [u16]),
    /// The rows that are not in the bin of zero, with their bins.
    Sparse(&'a [(u32, u16)]),
}

pub struct BinnedMatrix {
    pub rows: usize,
    pub dense: Vec<DenseBins>,
    pub sparse: Vec<SparseBins>,
}

impl BinnedMatrix {
    pub fn new(table: &Table, rows: Range<usize>, binning: &Binning, job: &Job) -> Result<Self> {
        let dense = job.map(&binning.dense_groups, |group| {
            let (columns, bundles) = (&binning.columns[group.columns.clone()], group.bundles.len());
            dispatch!(simd => bin_dense_group(simd, table, rows.clone(), columns, bundles, job))
        })?;
        let sparse = job.map(binning.sparse_columns(), |columns| {
            SparseBins::new(table, rows.clone(), columns)
        })?;
        Ok(Self { rows: rows.len(), dense, sparse })
    }

    /// A copy of some of its rows.
    pub fn select(&self, rows: &[u32], binning: &Binning) -> Result<Self> {
        let index = |&row: &u32| row as usize;
        let dense = self.dense.iter().map(|group| match group {
            DenseBins::Wide(bins) => {
                collect(rows.iter().map(|row| bins[index(row)])).map(DenseBins::Wide)
            }
            DenseBins::Narrow { by_column, by_row, start, stride } => {
                let mut copy =
                    DenseBins::narrow(rows.len(), by_column.len() / self.rows.max(1), *stride)?;
                if let DenseBins::Narrow { by_column: columns, by_row: own, start: first, .. } =
                    &mut copy
                {
                    for (out, row) in own[*first..].chunks_exact_mut(*stride).zip(rows) {
                        out.copy_from_slice(&by_row[start + index(row) * stride..][..*stride]);
                    }
                    for (out, bins) in columns
                        .chunks_mut(rows.len().max(1))
                        .zip(by_column.chunks(self.rows.max(1)))
                    {
                        out.iter_mut().zip(rows).for_each(|(out, row)| *out = bins[index(row)]);
                    }
                }
                Ok(copy)
            }
        });
        let sparse = self.sparse.iter().zip(binning.sparse_columns());
        let sparse =
            sparse.map(|(own, columns)| own.select(rows, columns)).collect::<Result<_>>()?;
        Ok(Self { rows: rows.len(), dense: dense.collect::<Result<_>>()?, sparse })
    }

    pub fn column(&self, binning: &Binning, column: usize) -> ColumnBins<'_> {
        if let Some(group) = binning.sparse_groups.iter().position(|group| group.contains(&column))
        {
            return ColumnBins::Sparse(
                self.sparse[group].column(column - binning.sparse_groups[group].start),
            );
        }
        let group = binning.dense_groups.partition_point(|group| group.columns.end <= column);
        let at = column - binning.dense_groups[group].columns.start;
        match &self.dense[group] {
            DenseBins::Narrow { by_column, .. } => {
                ColumnBins::Narrow(&by_column[at * self.rows..][..self.rows])
            }
            DenseBins::Wide(bins) => ColumnBins::Wide(bins),
        }
    }
}

#[inline(always)]
fn bin_dense_group<S: Simd>(
    simd: S,
    table: &Table,
    rows: Range<usize>,
    columns: &[Column],
    bundles: usize,
    job: &Job,
) -> Result<DenseBins> {
    let (len, stride) = (rows.len(), bundles.next_power_of_two());
    let mut group = if columns[0].is_narrow() {
        DenseBins::narrow(len, columns.len(), stride)?
    } else {
        DenseBins::Wide(zeroed(len)?)
    };
    let (mut tile, mut bins) = ([[0.0; TILE + LANES]; LANES], [0; TILE]);
    let positions: Vec<_> = columns.iter().map(|column| column.position).collect();
    for first in (0..len).step_by(TILE) {
        job.check()?;
        let size = TILE.min(len - first);
        for (at, column) in columns.iter().enumerate() {
            if at % LANES == 0 {
                let start = rows.start + first;
                table.read_tile(
                    &positions[at..positions.len().min(at + LANES)],
                    start..start + size,
                    &mut tile,
                );
            }
            column.bin(simd, &tile[at % LANES][..size.next_multiple_of(LANES)], &mut bins);
            let bins = &bins[..size];
            match &mut group {
                DenseBins::Narrow { by_column, by_row, start, .. } => {
                    let own = &mut by_column[at * len + first..];
                    own.iter_mut().zip(bins).for_each(|(out, &bin)| *out = bin as u8);
                    let rows = by_row[*start + first * stride..].chunks_exact_mut(stride);
                    rows.zip(bins).for_each(|(row, &bin)| {
                        row[column.bundle] += (bin as usize * column.place_value) as u8
                    });
                }
                DenseBins::Wide(own) => {
                    own[first..].iter_mut().zip(bins).for_each(|(out, &bin)| *out = bin as u16)
                }
            }
        }
    }
    Ok(group)
}
