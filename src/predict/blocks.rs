//! Any table as blocks of whole rows, spread over threads.

use std::ops::Range;

use super::fractional::LeafMixer;
use super::rules::{self, Tile};
use super::sparse;
use super::walk::Block;
use crate::data::Table;
use crate::error::Result;
use crate::job::{Job, Spares};
use crate::memory::{provide, zeroed};
use crate::model::{Aggregate, Leaf, Model, Node, RuleSet};

/// Every tree is fetched into cache once per block, and the block once per tree.
const BLOCK_ROWS: usize = 1 << 17;
const BLOCK_CELLS: usize = 1 << 20;
/// Work that goes a tile at a time gains nothing from longer blocks.
const TILED_BLOCK_ROWS: usize = 1 << 14;
/// The most steps, and trees, between checks for an interruption.
const STEPS_PER_CHECK: usize = 1 << 26;
const TREES_PER_CHECK: usize = 256;

/// Some rows of a table, ready to walk down a model's trees.
pub struct RowBlock<'a> {
    pub range: Range<usize>,
    model: &'a Model,
    table: &'a Table<'a>,
    copies: &'a Spares<Vec<f64>>,
    tiles: &'a Spares<sparse::Tile>,
    pub job: &'a Job<'a>,
}

/// Calls `work` on blocks of rows, each with its part of the result, which has `width` items per
/// row. `tiled` says that `work` copies only a few rows at a time, so blocks need not shrink for a
/// wide table.
pub fn for_each<T: Send + bytemuck::Zeroable>(
    model: &Model,
    table: &Table,
    width: usize,
    tiled: bool,
    job: &Job,
    work: impl Fn(&RowBlock, &mut [T]) -> Result<()> + Sync,
) -> Result<Vec<T>> {
    let (rows, columns) = table.shape();
    model.schema().check(columns)?;
    let mut out = zeroed(rows * width)?;
    if out.is_empty() {
        return Ok(out);
    }
    let held = if let Aggregate::WeightedMedian { weights } = model.aggregate() {
        weights.len()
    } else {
        model.raw_outputs()
    };
    let tiled = tiled || sparse::suits(table);
    let most = match tiled {
        true => (BLOCK_CELLS / held.max(1)).clamp(1, TILED_BLOCK_ROWS),
        false => (BLOCK_CELLS / held.max(columns)).clamp(1, BLOCK_ROWS),
    };
    let steps =
        || model.trees().iter().take(TREES_PER_CHECK).map(|tree| tree.depth() + 1).sum::<usize>();
    let most = if rows > 256 { most.min(STEPS_PER_CHECK.div_ceil(steps() + 1)) } else { most };
    let blocks = rows.div_ceil(most).next_multiple_of(job.threads);
    let size = rows.div_ceil(blocks.max(1)).max(1);
    let (copies, tiles) = (&Spares::default(), &Spares::default());
    job.map_if(
        blocks > 1,
        out.chunks_mut(size * width).zip((0..).step_by(size)),
        |(out, start)| {
            work(
                &RowBlock {
                    range: start..rows.min(start + size),
                    model,
                    table,
                    copies,
                    tiles,
                    job,
                },
                out,
            )
        },
    )?;
    Ok(out)
}

impl<'a> RowBlock<'a> {
    #[inline]
    pub fn value(&self, row: usize, column: usize) -> f64 {
        self.table.get(self.range.start + row, column)
    }

    /// Whether a row might take several branches of a tree.
    pub fn may_route_fractionally(&self) -> bool {
        self.model.may_route_fractionally(|| self.table.has_missing(self.range.clone()))
    }

    /// Like [`Self::walk`], but reports each tree's prediction, which under fractional routing is a
    /// mixture of leaves, and its [training weight](crate::model::Tree::support).
    #[inline]
    pub fn predictions(
        &self,
        wanted: impl Fn(usize, usize) -> bool,
        mut report: impl FnMut(usize, usize, &Leaf, f64),
    ) -> Result<()> {
        let trees = &self.model.trees();
        if !self.may_route_fractionally() {
            return self.walk(wanted, |at, row, node| {
                report(at, row, &trees[at].leaf(node), trees[at].support(trees[at].number(node)))
            });
        }
        let mut mixer = LeafMixer::new(self.model.raw_outputs(), self.job);
        let (table, first) = (self.table, self.range.start);
        for (at, tree) in trees.iter().enumerate() {
            mixer.mix(
                (tree, 0),
                self.range.len(),
                |row| wanted(at, row),
                #[inline(always)]
                move |row, column| table.get(first + row, column),
                |row, leaf, support| report(at, row, leaf, support),
            )?;
        }
        Ok(())
    }

    /// Calls `work` on each tile of 64 rows, read for testing rules, with its range in this block.
    pub fn tiles(&self, sets: &[RuleSet], mut work: impl FnMut(&Tile, Range<usize>)) -> Result<()> {
        let (mut tile, first) = (Tile::new(sets, self.table.shape().1)?, self.range.start);
        for start in self.range.clone().step_by(rules::ROWS) {
            self.job.check()?;
            let end = self.range.end.min(start + rules::ROWS);
            tile.read(self.table, start..end);
            work(&tile, start - first..end - first);
        }
        Ok(())
    }

    /// Reports `(tree, row within the block, leaf)` for the pairs that are `wanted`.
    pub fn walk(
        &self,
        wanted: impl Fn(usize, usize) -> bool,
        report: impl FnMut(usize, usize, &'a Node),
    ) -> Result<()> {
        let (start, columns) = (self.range.start, self.table.shape().1);
        let cells = start * columns..self.range.end * columns;
        if let Table::Single(matrix) = self.table
            && let Some(values) = matrix.as_slice()
        {
            return self.walk_block(&Block::new(&values[cells], columns), wanted, report);
        }
        if let Table::Double(matrix) = self.table
            && let Some(values) = matrix.as_slice()
        {
            return self.walk_block(&Block::new(&values[cells], columns), wanted, report);
        }
        if sparse::suits(self.table) {
            return self.walk_sparse(wanted, report);
        }
        self.copies.with(|copy| {
            provide(copy, cells.len())?;
            let copy = &mut copy[..cells.len()];
            if let Table::Sparse(sparse) = self.table {
                // The copy is all zeros between blocks, so the cost follows the stored values.
                let at = |row, column| (row - start) * columns + column;
                sparse.entries(self.range.clone(), |row, column, v| copy[at(row, column)] = v);
                self.walk_block(&Block::unscanned(copy, columns), wanted, report)?;
                sparse.entries(self.range.clone(), |row, column, _| copy[at(row, column)] = 0.0);
                return Ok(());
            }
            for (tile, start) in copy.chunks_mut(128 * columns).zip((start..).step_by(128)) {
                for column in 0..columns {
                    let cells = tile.chunks_exact_mut(columns).map(|row| &mut row[column]);
                    self.table.read_column(column, start, cells);
                }
            }
            self.walk_block(&Block::new(copy, columns), wanted, report)
        })
    }

    fn walk_sparse(
        &self,
        wanted: impl Fn(usize, usize) -> bool,
        mut report: impl FnMut(usize, usize, &'a Node),
    ) -> Result<()> {
        for start in self.range.clone().step_by(sparse::ROWS) {
            let (rows, first) =
                (start..self.range.end.min(start + sparse::ROWS), start - self.range.start);
            let walk = |tile: &mut sparse::Tile| {
                for (at, tree) in self.model.trees().iter().enumerate() {
                    if at % TREES_PER_CHECK == 0 {
                        self.job.check()?;
                    }
                    let set = (0..rows.len())
                        .fold(0, |set, row| set | u64::from(wanted(at, first + row)) << row);
                    let value = |row, column| self.value(first + row, column);
                    tile.walk(tree, set, value, |row, leaf| report(at, first + row, leaf));
                }
                Ok(())
            };
            self.tiles.with(|tile| tile.with(self.table, rows.clone(), walk))?;
        }
        Ok(())
    }

    fn walk_block<T: Copy + Into<f64>>(
        &self,
        block: &Block<T>,
        wanted: impl Fn(usize, usize) -> bool,
        mut report: impl FnMut(usize, usize, &'a Node),
    ) -> Result<()> {
        let groups = self.model.trees().chunks(TREES_PER_CHECK);
        for (trees, first) in groups.zip((0..).step_by(TREES_PER_CHECK)) {
            if first > 0 {
                self.job.check()?;
            }
            let wanted = |tree, row| wanted(first + tree, row);
            block.walk(trees, wanted, |tree, row, leaf| report(first + tree, row, leaf));
        }
        Ok(())
    }
}
