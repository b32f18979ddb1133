//! Each column's bins, and where they lie in a histogram.
//!
//! A column's last bin holds its missing values, whether or not training has any.

use std::ops::Range;

use fearless_simd::Simd;
use serde::{Deserialize, Serialize};

use crate::data::sort::Sorter;
use crate::data::{Edges, MOST_UNPOOLED_LEVELS, Table, bin_edges, count_keys, rank};
use crate::error::{Error, Result};
use crate::job::{Job, Spares};
use crate::memory::{collect, push, with_capacity, zeroed};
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

/// A sparse column is thin if it stores less than one in this many rows.
const ROWS_PER_THIN_VALUE: usize = 16;
/// Each group of thin columns is a task, with an index of every row.
const MOST_THIN_GROUPS: usize = 4;
const LEAST_THIN_GROUP: usize = 512;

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

    fn scale(self, thin: bool) -> Result<Scale> {
        let (levels, count) = match self {
            Self::Edges(edges) if thin => return Ok(Scale::Numbers(Edges::unindexed(edges))),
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
    /// Its bins in a histogram, or if it is thin in its group's sums.
    pub cells: Range<usize>,
    /// A row of a panel has a byte for each slot. Columns with few bins share one, as the digits
    /// of a number, so that one addition serves them all. This is its slot, and its digit's value.
    pub slot: usize,
    pub digit: usize,
    /// If it is thin, the bin of zero.
    zero: Option<usize>,
}

impl Column {
    pub fn missing(&self) -> u32 {
        self.cells.len() as u32 - 1
    }

    pub fn is_narrow(&self) -> bool {
        self.cells.len() <= 256
    }

    pub fn zero(&self) -> usize {
        self.zero.unwrap_or(0)
    }

    /// Of tied columns, the least of these wins, whether or not they are thin.
    pub fn precedence(&self) -> (bool, usize) {
        (!self.is_narrow(), self.position)
    }

    /// The bin of one number.
    pub fn bin_of(&self, value: f64) -> usize {
        match &self.scale {
            Scale::Numbers(edges) if !value.is_nan() => {
                edges.values.partition_point(|&edge| edge < value)
            }
            _ => self.missing() as usize,
        }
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
    /// Those whose bins fit a byte come first, and thin ones last.
    pub columns: Vec<Column>,
    pub panels: Vec<Group>,
    /// Groups of [thin](super::thin) columns.
    pub thin: Vec<Range<usize>>,
    pub cells: usize,
}

impl Binning {
    pub fn new(table: &Table, schema: &Schema, max_bins: usize, job: &Job) -> Result<Self> {
        let rows = table.shape().0;
        let (sampled, sorters) = (sample(0..rows, rows, Some(max_bins))?, Spares::default());
        let bins = job.map(schema.levels.iter().enumerate(), |(column, &levels)| {
            sorters.with(|sorter| {
                let some =
                    levels.is_none().then(|| census(table, column, Some(&sampled), sorter, job));
                // Each of a few values gets a bin, even one too rare for the sample.
                let enough =
                    |(values, _): &(Vec<f64>, _)| values.len() > max_bins || sampled.len() == rows;
                let (values, counts) = match some.transpose()?.filter(enough) {
                    Some(some) => some,
                    None => census(table, column, None, sorter, job)?,
                };
                Ok(Bins::new(levels, &values, &counts, max_bins))
            })
        })?;
        // A leaf's totals are read from the first column's histogram.
        let stored = |column| table.sparse_column(column).map_or(rows, |stored| stored.0.len());
        Self::of(bins, rows, |column| column > 0 && stored(column) * ROWS_PER_THIN_VALUE < rows)
    }

    /// Numeric columns that are `rare` become thin.
    pub fn of(bins: Vec<Bins>, rows: usize, rare: impl Fn(usize) -> bool) -> Result<Self> {
        let mut columns = with_capacity(bins.len())?;
        for (position, bins) in bins.into_iter().enumerate() {
            let thin = matches!(bins, Bins::Edges(_)) && rare(position);
            let scale = bins.scale(thin)?;
            let present = match &scale {
                Scale::Numbers(edges) => edges.values.len() + 1,
                Scale::Levels { levels, .. } => levels.len(),
            };
            let column =
                Column { position, scale, cells: 0..present + 1, slot: 0, digit: 1, zero: None };
            columns.push(Column { zero: thin.then(|| column.bin_of(0.0)), ..column });
        }
        columns.sort_by_key(|column| (column.zero.is_some(), column.precedence()));
        let (dense, len) = (columns.partition_point(|column| column.zero.is_none()), columns.len());
        let size = (len - dense).div_ceil(MOST_THIN_GROUPS).max(LEAST_THIN_GROUP);
        let thin: Vec<_> =
            (dense..len).step_by(size).map(|start| start..len.min(start + size)).collect();
        for group in &thin {
            u32::try_from(lay_out(&mut columns[group.clone()])).map_err(|_| Error::Memory)?;
        }
        let cells = lay_out(&mut columns[..dense]);
        let panels = pack(&mut columns[..dense], (rows / ROWS_PER_JOINT_BIN).min(256));
        Ok(Self { columns, panels, thin, cells })
    }

    /// A histogram's part for each panel.
    pub fn parts<'h, T>(&self, mut cells: &'h mut [T]) -> impl Iterator<Item = &'h mut [T]> {
        self.panels.iter().map(move |Group { columns: panel, .. }| {
            let len = self.columns[panel.end - 1].cells.end - self.columns[panel.start].cells.start;
            cells.split_off_mut(..len).unwrap_or_default()
        })
    }
}

/// Puts columns' cells end to end, and counts them.
fn lay_out(columns: &mut [Column]) -> usize {
    columns.iter_mut().fold(0, |start, column| {
        column.cells = start..start + column.cells.len();
        column.cells.end
    })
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

/// The distinct values in some rising rows, or in all, and how often each occurs.
pub fn census(
    table: &Table,
    column: usize,
    rows: Option<&[usize]>,
    sorter: &mut Sorter,
    job: &Job,
) -> Result<(Vec<f64>, Vec<u32>)> {
    let (rows, mut values) = (rows.filter(|rows| rows.len() < table.shape().0), Vec::new());
    let len = rows.map_or(table.shape().0, <[_]>::len);
    if let Some((stored, own)) = table.sparse_column(column) {
        // One zero, at the end, stands for all that are not stored.
        let is_chosen = |row| rows.is_none_or(|rows| rows.binary_search(&(row as usize)).is_ok());
        let mut chosen = stored.iter().zip(own).filter(|entry| is_chosen(*entry.0));
        chosen.try_for_each(|entry| push(&mut values, *entry.1))?;
        if values.len() < len {
            push(&mut values, 0.0)?;
        }
    } else {
        values = zeroed(len)?;
        table.gather(column, (0..len).map(|at| rows.map_or(at, |rows| rows[at])), &mut values);
    }
    let mut ranks = zeroed(values.len())?;
    let distinct = rank(&values, &mut ranks, sorter, &|| job.check())?;
    let mut counts = count_keys(&ranks, distinct.len() as u32)?;
    ranks.last().iter().for_each(|&&last| counts[last as usize] += (len - ranks.len()) as u32);
    counts.pop();
    Ok((distinct, counts))
}
