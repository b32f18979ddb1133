//! Each column's bins, and where they lie in a histogram.
//!
//! A column's last bin holds its missing values, whether or not training has any.

use std::ops::Range;

use fearless_simd::Simd;
use serde::{Deserialize, Serialize};

use crate::data::sort::Sorter;
use crate::data::{Edges, MOST_UNPOOLED_LEVELS, Table, bin_edges, count_keys, rank};
use crate::error::Result;
use crate::job::{Job, Spares};
use crate::memory::{collect, zeroed};
use crate::model::Schema;
use crate::random::Random;

/// About this many rows for each bin decide where the edges lie.
const SAMPLE_PER_BIN: usize = 400;
const LEAST_SAMPLE: usize = 100_000;
const MOST_BINS: usize = u16::MAX as usize;
/// A row is added to all of a panel's slots in one go, while later rows are being fetched.
const PANEL_SLOTS: usize = 32;
/// Columns share a slot only if the table has this many rows for each of their joint bins.
const ROWS_PER_JOINT_BIN: usize = 128;

/// A column's bins, in brief.
#[derive(Serialize, Deserialize)]
pub enum Bins {
    Edges(Vec<f64>),
    /// The level of each bin, the commonest first, and the number of levels.
    Levels(Vec<u32>, u32),
}

impl Bins {
    /// From a [`census`]. The rarest of very many levels join the missing values.
    pub fn new(levels: Option<u32>, values: &[f64], counts: &[u32], max_bins: usize) -> Self {
        let Some(count) = levels else {
            return Self::Edges(bin_edges(values, counts, max_bins.min(MOST_BINS)));
        };
        let seen = values.iter().map(|&level| level as u32).zip(counts);
        let least = if count > MOST_UNPOOLED_LEVELS { 2 } else { 1 };
        let mut kept: Vec<_> =
            seen.filter(|&(level, &rows)| level < count && rows >= least).collect();
        kept.sort_by_key(|&(_, rows)| std::cmp::Reverse(rows));
        Self::Levels(kept.iter().take(MOST_BINS).map(|level| level.0).collect(), count)
    }

    fn scale(self) -> Result<Scale> {
        let (levels, count) = match self {
            Self::Edges(edges) => return Ok(Scale::Numbers(Edges::new(edges))),
            Self::Levels(levels, count) => (levels, count as usize),
        };
        let mut bins = collect(std::iter::repeat_n(levels.len() as u32, count + 1))?;
        levels.iter().zip(0..).for_each(|(&level, bin)| bins[level as usize] = bin);
        Ok(Scale::Levels { levels, bins })
    }
}

pub enum Scale {
    Numbers(Edges),
    /// The level of each bin, and the bin of each level and then of missing values.
    Levels {
        levels: Vec<u32>,
        bins: Vec<u32>,
    },
}

pub struct Column {
    /// Its position in the table.
    pub position: usize,
    pub scale: Scale,
    /// Its bins in a histogram.
    pub cells: Range<usize>,
    /// A row of a panel has a byte for each slot. Columns with few bins share one, as the digits
    /// of a number, so that one addition serves them all. This is its slot, and its digit's value.
    pub slot: usize,
    pub digit: usize,
}

impl Column {
    pub fn missing(&self) -> u32 {
        self.cells.len() as u32 - 1
    }

    pub fn is_narrow(&self) -> bool {
        self.cells.len() <= 256
    }

    #[inline(always)]
    pub fn bin<S: Simd>(&self, simd: S, values: &[f64], out: &mut [u32]) {
        match &self.scale {
            Scale::Numbers(edges) => edges.place(simd, values, self.missing(), out),
            Scale::Levels { bins, .. } => {
                let bin = |value: &f64| bins[value.min((bins.len() - 1) as f64) as usize];
                out.iter_mut().zip(values).for_each(|(out, value)| *out = bin(value));
            }
        }
    }
}

/// Columns that are summed and scanned as one task: many narrow ones, or a wide one.
pub struct Group {
    pub columns: Range<usize>,
    /// The joint bins in each slot.
    pub slots: Vec<usize>,
}

pub struct Binning {
    /// Those whose bins fit a byte come first.
    pub columns: Vec<Column>,
    pub panels: Vec<Group>,
    pub cells: usize,
}

impl Binning {
    pub fn new(table: &Table, schema: &Schema, max_bins: usize, job: &Job) -> Result<Self> {
        let rows = table.shape().0;
        let (sampled, sorters) = (sample(0..rows, rows, Some(max_bins))?, Spares::default());
        let bins = job.map(schema.levels.iter().enumerate(), |(column, &levels)| {
            sorters.with(|sorter| {
                let some = levels
                    .is_none()
                    .then(|| census(table, column, sampled.iter().copied(), sorter, job));
                // Each of a few values gets a bin, even one too rare for the sample.
                let enough =
                    |(values, _): &(Vec<f64>, _)| values.len() > max_bins || sampled.len() == rows;
                let (values, counts) = match some.transpose()?.filter(enough) {
                    Some(some) => some,
                    None => census(table, column, 0..rows, sorter, job)?,
                };
                Ok(Bins::new(levels, &values, &counts, max_bins))
            })
        })?;
        Self::of(bins, rows)
    }

    pub fn of(bins: Vec<Bins>, rows: usize) -> Result<Self> {
        let scales = bins.into_iter().map(Bins::scale).collect::<Result<Vec<_>>>()?;
        let mut columns = collect(scales.into_iter().enumerate().map(|(position, scale)| {
            let present = match &scale {
                Scale::Numbers(edges) => edges.values.len() + 1,
                Scale::Levels { levels, .. } => levels.len(),
            };
            Column { position, scale, cells: 0..present + 1, slot: 0, digit: 1 }
        }))?;
        columns.sort_by_key(|column| !column.is_narrow());
        let mut cells = 0;
        for column in &mut columns {
            column.cells = cells..cells + column.cells.len();
            cells = column.cells.end;
        }
        let panels = pack(&mut columns, (rows / ROWS_PER_JOINT_BIN).min(256));
        Ok(Self { columns, panels, cells })
    }

    /// A histogram's part for each panel.
    pub fn parts<'h, T>(&self, mut cells: &'h mut [T]) -> impl Iterator<Item = &'h mut [T]> {
        self.panels.iter().map(move |Group { columns: panel, .. }| {
            let len = self.columns[panel.end - 1].cells.end - self.columns[panel.start].cells.start;
            cells.split_off_mut(..len).unwrap_or_default()
        })
    }
}

/// Puts each column in the first slot that has room, with up to `most` joint bins.
fn pack(columns: &mut [Column], most: usize) -> Vec<Group> {
    let mut panels: Vec<Group> = Vec::new();
    for (at, column) in columns.iter_mut().enumerate() {
        let bins = column.cells.len();
        let slot = panels.last().filter(|_| column.is_narrow()).and_then(|panel| {
            let unused = Some(panel.slots.len()).filter(|&slot| slot < PANEL_SLOTS);
            panel.slots.iter().position(|joint| joint * bins <= most).or(unused)
        });
        if slot.is_none() {
            panels.push(Group { columns: at..at, slots: Vec::new() });
        }
        let last = panels.len() - 1;
        let panel = &mut panels[last];
        column.slot = slot.unwrap_or(0);
        panel.slots.resize(panel.slots.len().max(column.slot + 1), 1);
        column.digit = panel.slots[column.slot];
        panel.slots[column.slot] *= bins;
        panel.columns.end += 1;
    }
    panels
}

/// The places in a `range` of a table's `total` rows of those that decide its bin edges, or with
/// no `max_bins` all. They are chosen by number alone, so it does not matter who holds them.
pub fn sample(range: Range<usize>, total: usize, max_bins: Option<usize>) -> Result<Vec<usize>> {
    let wanted = max_bins.map_or(total, |bins| (SAMPLE_PER_BIN * bins).max(LEAST_SAMPLE));
    let drawn = |at: &usize| Random::new(0, (range.start + at) as u64).below(total) < wanted;
    if total > 2 * wanted {
        Ok((0..range.len()).filter(drawn).collect())
    } else {
        collect(0..range.len())
    }
}

/// The distinct values in some rows, and how often each occurs.
pub fn census(
    table: &Table,
    column: usize,
    rows: impl ExactSizeIterator<Item = usize>,
    sorter: &mut Sorter,
    job: &Job,
) -> Result<(Vec<f64>, Vec<u32>)> {
    let (mut values, mut ranks) = (zeroed(rows.len())?, zeroed(rows.len())?);
    table.gather(column, rows, &mut values);
    let distinct = rank(&values, &mut ranks, sorter, &|| job.check())?;
    let mut counts = count_keys(&ranks, distinct.len() as u32)?;
    counts.pop();
    Ok((distinct, counts))
}
