//! Any table as blocks of whole rows, spread over threads.

use std::ops::Range;

use super::walk::Block;
use crate::data::Table;
use crate::error::Result;
use crate::job::{Job, Spares};
use crate::memory::{provide, zeroed};
use crate::model::{Combine, Model, Node};

/// Every tree is fetched into cache once per block, and the block once per tree.
const BLOCK_ROWS: usize = 16_384;
const BLOCK_CELLS: usize = 1 << 19;
/// The most steps, and trees, between checks for an interruption.
const STEPS_PER_CHECK: usize = 1 << 26;
const TREES_PER_CHECK: usize = 256;

/// Some rows of a table, ready to walk down a model's trees.
pub struct Rows<'a> {
    pub range: Range<usize>,
    model: &'a Model,
    table: &'a Table<'a>,
    copies: &'a Spares<Vec<f64>>,
    job: &'a Job<'a>,
}

/// Hands out blocks of rows, each with its part of the result, which has `width` items per row.
/// Work that is `tiled` keeps to small blocks by itself.
pub fn for_each<T: Send + bytemuck::Zeroable>(
    model: &Model,
    table: &Table,
    width: usize,
    tiled: bool,
    job: &Job,
    work: impl Fn(&Rows, &mut [T]) -> Result<()> + Sync,
) -> Result<Vec<T>> {
    let (rows, columns) = table.shape();
    model.schema.check(columns)?;
    let mut out = zeroed(rows * width)?;
    let held = if let Combine::Median { weights } = &model.combine {
        weights.len()
    } else {
        model.outputs()
    };
    let most = (BLOCK_CELLS / held.max(if tiled { 1 } else { columns })).clamp(1, BLOCK_ROWS);
    let steps =
        || model.trees.iter().take(TREES_PER_CHECK).map(|tree| tree.depth() + 1).sum::<usize>();
    let most = if rows > 256 { most.min(STEPS_PER_CHECK.div_ceil(steps())) } else { most };
    let blocks = rows.div_ceil(most).next_multiple_of(job.threads);
    let size = rows.div_ceil(blocks.max(1)).max(1);
    let copies = &Spares::default();
    job.map_if(
        blocks > 1,
        out.chunks_mut(size * width).zip((0..).step_by(size)),
        |(out, start)| {
            work(&Rows { range: start..rows.min(start + size), model, table, copies, job }, out)
        },
    )?;
    Ok(out)
}

impl<'a> Rows<'a> {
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

    fn walk_block<T: Copy + Into<f64>>(
        &self,
        block: &Block<T>,
        wanted: impl Fn(usize, usize) -> bool,
        mut report: impl FnMut(usize, usize, &'a Node),
    ) -> Result<()> {
        let groups = self.model.trees.chunks(TREES_PER_CHECK);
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
