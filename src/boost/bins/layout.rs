//! Each column's bins, and where they lie in a histogram.
//!
//! A column's last bin holds its missing values, whether or not training has any. Columns are
//! *dense*, with a bin stored for every row, or *sparse*. Both kinds are stored in groups. A dense
//! group is divided into *blocks*, and a block or a sparse group is the least task for a thread.
//!
//! Dense columns with few bins are *bundled* into one byte, as the digits of a mixed-radix number:
//! `joint bin = Σ bin × place_value`. One addition to the histogram then serves the whole bundle.

use std::ops::Range;

use fearless_simd::Simd;

use super::value_counts::{BinBudget, BinSpec, ValueCounts};
use crate::data::{Edges, Table, nonzero_columns_if_few};
use crate::error::{Error, Result};
use crate::job::{Job, Spares};
use crate::memory::{collect, with_capacity};
use crate::model::Schema;

/// The most bytes in a row of a dense group. They are added to the histogram in one unrolled loop.
pub const MOST_BUNDLES: usize = 32;
/// The most bundles in a block.
const BLOCK_BUNDLES: usize = 4;
/// Columns share a bundle only if the table has this many rows for each of their joint bins.
const ROWS_PER_JOINT_BIN: usize = 128;

/// Each sparse group needs an index of every row, so there are only a few.
const MOST_SPARSE_GROUPS: usize = 4;
const LEAST_COLUMNS_IN_SPARSE_GROUP: usize = 512;

/// From a column's values to its bins.
pub enum BinMapper {
    Numbers(Edges),
    Levels {
        /// The level of each bin.
        levels: Vec<u32>,
        /// The bin of each level, and then that of missing values.
        bins: Vec<u32>,
    },
}

impl BinMapper {
    fn new(bins: BinSpec) -> Result<Self> {
        let (levels, count) = match bins {
            BinSpec::Edges { edges, sparse: true } => {
                return Ok(Self::Numbers(Edges::unindexed(edges)));
            }
            BinSpec::Edges { edges, .. } => return Ok(Self::Numbers(Edges::new(edges))),
            BinSpec::Zeros { sparse } => {
                return Self::new(BinSpec::Edges { edges: Vec::new(), sparse });
            }
            BinSpec::Levels { kept, count } => (kept, count as usize),
        };
        let mut bins = collect(std::iter::repeat_n(levels.len() as u32, count + 1))?;
        levels.iter().zip(0..).for_each(|(&level, bin)| bins[level as usize] = bin);
        Ok(Self::Levels { levels, bins })
    }
}

pub struct Column {
    /// Its position in the table.
    pub position: usize,
    /// Its place among [`Binning::positions`].
    pub rank: usize,
    pub mapper: BinMapper,
    /// Where its bins lie in a histogram or, if it is sparse, in its group's sums.
    pub cells: Range<usize>,
    /// Which byte of its dense group's rows it is in.
    pub bundle: usize,
    /// What a bin of 1 adds to that byte.
    pub place_value: usize,
    /// Whether other columns share that byte.
    pub is_bundled: bool,
    /// `None` if it is dense.
    zero: Option<usize>,
}

impl Column {
    /// The bin of missing values.
    pub fn missing(&self) -> u32 {
        self.cells.len() as u32 - 1
    }

    /// Whether its bins fit in a byte.
    pub fn is_narrow(&self) -> bool {
        self.cells.len() <= 256
    }

    pub fn is_numeric(&self) -> bool {
        matches!(self.mapper, BinMapper::Numbers(_))
    }

    /// The bin that a sparse column does not store.
    pub fn zero(&self) -> usize {
        self.zero.unwrap_or(0)
    }

    /// Between columns with equal gains, the least of these wins. It ignores whether they are
    /// sparse, so that a table gives the same model in any container.
    pub fn precedence(&self) -> (bool, usize) {
        (!self.is_narrow(), self.position)
    }

    /// The bin of one number.
    pub fn bin_of(&self, value: f64) -> usize {
        match &self.mapper {
            BinMapper::Numbers(edges) if !value.is_nan() => {
                edges.values.partition_point(|&edge| edge < value)
            }
            _ => self.missing() as usize,
        }
    }

    #[inline(always)]
    pub fn bin<S: Simd>(&self, simd: S, values: &[f64], out: &mut [u32]) {
        match &self.mapper {
            BinMapper::Numbers(edges) => edges.place(simd, values, self.missing(), out),
            BinMapper::Levels { bins, .. } => {
                let bin = |value: &f64| bins[value.min((bins.len() - 1) as f64) as usize];
                out.iter_mut().zip(values).for_each(|(out, value)| *out = bin(value));
            }
        }
    }
}

/// Dense columns whose bins are stored side by side: many narrow ones, or a single wide one.
pub struct DenseGroup {
    pub columns: Range<usize>,
    /// The number of joint bins in each bundle.
    pub bundles: Vec<usize>,
    /// A range of [`Binning::blocks`].
    pub blocks: Range<usize>,
}

/// The columns in a few bundles of a dense group. They are summed together.
pub struct ColumnBlock {
    pub columns: Range<usize>,
    pub bundles: Range<usize>,
}

pub struct Binning {
    /// Those whose bins fit a byte come first, and sparse ones last. Within a block or a sparse
    /// group, they are in order of [precedence](Column::precedence).
    pub columns: Vec<Column>,
    /// Their positions in the table, ascending. If most columns are all zeros, those are left out:
    /// see `nonzero_columns_if_few`.
    pub positions: Vec<usize>,
    pub dense_groups: Vec<DenseGroup>,
    pub blocks: Vec<ColumnBlock>,
    /// Ranges of `columns`.
    pub sparse_groups: Vec<Range<usize>>,
    /// The length of a histogram: the bins of all dense columns.
    pub cells: usize,
}

impl Binning {
    pub fn new(table: &Table, schema: &Schema, max_bins: usize, job: &Job) -> Result<Self> {
        let budget = BinBudget { rows: table.shape().0, max_bins };
        let (sample, sorters) = (budget.sample(0..budget.rows), Spares::default());
        let is_empty = |at: usize| {
            schema.levels(at).is_none()
                && table.sparse_column(at).is_some_and(|own| own.0.is_empty())
        };
        let counted = Vec::from_iter((0..schema.width()).filter(|&at| !is_empty(at)));
        let found = job.map(&counted, |&at| {
            budget.choose(at..at + 1, schema, |_, sampled| {
                let rows = sample.as_deref().filter(|_| sampled);
                sorters.with(|sorter| Ok(vec![ValueCounts::count(table, at, rows, sorter, job)?]))
            })
        })?;
        let mut bins = collect((0..schema.width()).map(|at| BinSpec::Zeros { sparse: at > 0 }))?;
        counted.into_iter().zip(found.into_iter().flatten()).for_each(|(at, own)| bins[at] = own);
        Self::of(bins, budget.rows)
    }

    pub fn of(mut bins: Vec<BinSpec>, rows: usize) -> Result<Self> {
        let is_all_zeros = |at: usize| at > 0 && matches!(bins[at], BinSpec::Zeros { .. });
        let positions = match nonzero_columns_if_few(bins.len(), is_all_zeros) {
            Some(in_use) => collect(in_use.into_iter().map(|at| at as usize))?,
            None => collect(0..bins.len())?,
        };
        let mut columns = with_capacity(positions.len())?;
        for (rank, &position) in positions.iter().enumerate() {
            let bins = std::mem::replace(&mut bins[position], BinSpec::Zeros { sparse: true });
            let sparse = matches!(
                bins,
                BinSpec::Edges { sparse: true, .. } | BinSpec::Zeros { sparse: true }
            );
            let mapper = BinMapper::new(bins)?;
            let present = match &mapper {
                BinMapper::Numbers(edges) => edges.values.len() + 1,
                BinMapper::Levels { levels, .. } => levels.len(),
            };
            let column = Column {
                position,
                rank,
                mapper,
                cells: 0..present + 1,
                bundle: 0,
                place_value: 1,
                is_bundled: false,
                zero: None,
            };
            columns.push(Column { zero: sparse.then(|| column.bin_of(0.0)), ..column });
        }
        columns.sort_by_key(|column| (column.zero.is_some(), column.precedence()));
        let (dense, len) = (columns.partition_point(|column| column.zero.is_none()), columns.len());
        let size = (len - dense).div_ceil(MOST_SPARSE_GROUPS).max(LEAST_COLUMNS_IN_SPARSE_GROUP);
        let sparse_groups: Vec<_> =
            (dense..len).step_by(size).map(|start| start..len.min(start + size)).collect();
        for group in &sparse_groups {
            u32::try_from(lay_out(&mut columns[group.clone()])).map_err(|_| Error::Memory)?;
        }
        let mut dense_groups = pack(&mut columns[..dense], (rows / ROWS_PER_JOINT_BIN).min(256));
        for group in &dense_groups {
            let own = &mut columns[group.columns.clone()];
            own.sort_by_key(|column| column.bundle / BLOCK_BUNDLES);
            let mut sharing = [0; MOST_BUNDLES];
            own.iter().for_each(|column| sharing[column.bundle] += 1);
            own.iter_mut().for_each(|column| column.is_bundled = sharing[column.bundle] > 1);
        }
        let cells = lay_out(&mut columns[..dense]);
        let blocks = divide_into_blocks(&columns, &mut dense_groups);
        Ok(Self { columns, positions, dense_groups, blocks, sparse_groups, cells })
    }

    pub fn dense_columns(&self) -> usize {
        self.dense_groups.last().map_or(0, |group| group.columns.end)
    }

    /// Where some dense `columns` lie in a histogram. There must be at least one.
    pub fn cells_of(&self, columns: &Range<usize>) -> Range<usize> {
        self.columns[columns.start].cells.start..self.columns[columns.end - 1].cells.end
    }

    /// The cells in a sparse group's sums.
    pub fn sparse_cells(&self, group: usize) -> usize {
        self.columns[self.sparse_groups[group].end - 1].cells.end
    }

    /// Each sparse group's columns.
    pub fn sparse_columns(&self) -> impl Iterator<Item = &[Column]> {
        self.sparse_groups.iter().map(|group| &self.columns[group.clone()])
    }
}

fn divide_into_blocks(columns: &[Column], groups: &mut [DenseGroup]) -> Vec<ColumnBlock> {
    let mut blocks = Vec::new();
    for group in groups {
        let (first_block, mut start) = (blocks.len(), group.columns.start);
        let same_block =
            |a: &Column, b: &Column| a.bundle / BLOCK_BUNDLES == b.bundle / BLOCK_BUNDLES;
        let each = columns[group.columns.clone()].chunk_by(same_block);
        for (own, bundle) in each.zip((0..).step_by(BLOCK_BUNDLES)) {
            blocks.push(ColumnBlock {
                columns: start..start + own.len(),
                bundles: bundle..group.bundles.len().min(bundle + BLOCK_BUNDLES),
            });
            start += own.len();
        }
        group.blocks = first_block..blocks.len();
    }
    blocks
}

/// Puts columns' cells end to end, and counts them.
fn lay_out(columns: &mut [Column]) -> usize {
    columns.iter_mut().fold(0, |start, column| {
        column.cells = start..start + column.cells.len();
        column.cells.end
    })
}

/// Puts each column in the first bundle that would then have at most `most` joint bins.
fn pack(columns: &mut [Column], most: usize) -> Vec<DenseGroup> {
    let mut dense_groups: Vec<DenseGroup> = Vec::new();
    for (at, column) in columns.iter_mut().enumerate() {
        let bins = column.cells.len();
        let bundle = dense_groups.last().filter(|_| column.is_narrow()).and_then(|group| {
            let unused = Some(group.bundles.len()).filter(|&bundle| bundle < MOST_BUNDLES);
            group.bundles.iter().position(|joint| joint * bins <= most).or(unused)
        });
        if bundle.is_none() {
            dense_groups.push(DenseGroup { columns: at..at, bundles: Vec::new(), blocks: 0..0 });
        }
        let last = dense_groups.len() - 1;
        let group = &mut dense_groups[last];
        column.bundle = bundle.unwrap_or(0);
        group.bundles.resize(group.bundles.len().max(column.bundle + 1), 1);
        column.place_value = group.bundles[column.bundle];
        group.bundles[column.bundle] *= bins;
        group.columns.end += 1;
    }
    dense_groups
}
