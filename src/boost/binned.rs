//! Some rows as bins: by column for splitting them, and by row for summing them.

use std::ops::Range;

use fearless_simd::Simd;

use super::binning::{Binning, Column};
use super::thin::{self, Thin};
use crate::data::Table;
use crate::error::Result;
use crate::job::Job;
use crate::lanes::{LANES, dispatch};
use crate::memory::{collect, zeroed, zeroed_in_huge_pages};

const TILE: usize = 256;
const LINE: usize = 64;

pub enum Panel {
    Narrow {
        by_column: Vec<u8>,
        /// Rows are `stride` apart from `start` on, so that none straddles a cache line.
        by_row: Vec<u8>,
        start: usize,
        stride: usize,
    },
    Wide(Vec<u16>),
}

impl Panel {
    fn narrow(rows: usize, columns: usize, stride: usize) -> Result<Self> {
        let by_row: Vec<u8> = zeroed_in_huge_pages(rows * stride + LINE)?;
        let start = by_row.as_ptr().addr().wrapping_neg() % LINE;
        Ok(Self::Narrow { by_column: zeroed_in_huge_pages(rows * columns)?, by_row, start, stride })
    }
}

pub enum ColumnBins<'a> {
    Narrow(&'a [u8]),
    Wide(&'a [u16]),
    /// The rows that are not in the bin of zero, with their bins.
    Thin(&'a [(u32, u16)]),
}

pub struct Binned {
    pub rows: usize,
    pub panels: Vec<Panel>,
    pub thin: Vec<Thin>,
}

impl Binned {
    pub fn new(table: &Table, rows: Range<usize>, binning: &Binning, job: &Job) -> Result<Self> {
        let panels = job.map(&binning.panels, |panel| {
            let (columns, slots) = (&binning.columns[panel.columns.clone()], panel.slots.len());
            dispatch!(simd => bin_panel(simd, table, rows.clone(), columns, slots, job))
        })?;
        let thin =
            job.map(thin::groups(binning), |columns| Thin::new(table, rows.clone(), columns))?;
        Ok(Self { rows: rows.len(), panels, thin })
    }

    /// A copy of some of its rows.
    pub fn select(&self, rows: &[u32], binning: &Binning) -> Result<Self> {
        let pick = |&row: &u32| row as usize;
        let panels = self.panels.iter().map(|panel| match panel {
            Panel::Wide(bins) => collect(rows.iter().map(|row| bins[pick(row)])).map(Panel::Wide),
            Panel::Narrow { by_column, by_row, start, stride } => {
                let mut copy =
                    Panel::narrow(rows.len(), by_column.len() / self.rows.max(1), *stride)?;
                if let Panel::Narrow { by_column: columns, by_row: own, start: first, .. } =
                    &mut copy
                {
                    for (out, row) in own[*first..].chunks_exact_mut(*stride).zip(rows) {
                        out.copy_from_slice(&by_row[start + pick(row) * stride..][..*stride]);
                    }
                    for (out, bins) in columns
                        .chunks_mut(rows.len().max(1))
                        .zip(by_column.chunks(self.rows.max(1)))
                    {
                        out.iter_mut().zip(rows).for_each(|(out, row)| *out = bins[pick(row)]);
                    }
                }
                Ok(copy)
            }
        });
        let thin = self.thin.iter().zip(thin::groups(binning));
        let thin = thin.map(|(own, columns)| own.select(rows, columns)).collect::<Result<_>>()?;
        Ok(Self { rows: rows.len(), panels: panels.collect::<Result<_>>()?, thin })
    }

    pub fn column(&self, binning: &Binning, column: usize) -> ColumnBins<'_> {
        if let Some(group) = binning.thin.iter().position(|group| group.contains(&column)) {
            return ColumnBins::Thin(self.thin[group].column(column - binning.thin[group].start));
        }
        let panel = binning.panels.partition_point(|panel| panel.columns.end <= column);
        let at = column - binning.panels[panel].columns.start;
        match &self.panels[panel] {
            Panel::Narrow { by_column, .. } => {
                ColumnBins::Narrow(&by_column[at * self.rows..][..self.rows])
            }
            Panel::Wide(bins) => ColumnBins::Wide(bins),
        }
    }
}

#[inline(always)]
fn bin_panel<S: Simd>(
    simd: S,
    table: &Table,
    rows: Range<usize>,
    columns: &[Column],
    slots: usize,
    job: &Job,
) -> Result<Panel> {
    let (len, stride) = (rows.len(), slots.next_power_of_two());
    let mut panel = if columns[0].is_narrow() {
        Panel::narrow(len, columns.len(), stride)?
    } else {
        Panel::Wide(zeroed(len)?)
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
            match &mut panel {
                Panel::Narrow { by_column, by_row, start, .. } => {
                    let own = &mut by_column[at * len + first..];
                    own.iter_mut().zip(bins).for_each(|(out, &bin)| *out = bin as u8);
                    let rows = by_row[*start + first * stride..].chunks_exact_mut(stride);
                    rows.zip(bins).for_each(|(row, &bin)| {
                        row[column.slot] += (bin as usize * column.digit) as u8
                    });
                }
                Panel::Wide(own) => {
                    own[first..].iter_mut().zip(bins).for_each(|(out, &bin)| *out = bin as u16)
                }
            }
        }
    }
    Ok(panel)
}
