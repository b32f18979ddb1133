//! How the work of building and searching histograms is divided among threads.
//!
//! A histogram costs its additions, plus passes over its cells. So tasks do not follow the shards, or
//! those passes would be repeated for every shard and leaf. Instead the leaves' work is laid end to end
//! and cut into even tasks (McNaughton 1959), and most leaves fall whole within one. A cut through a
//! small leaf divides its blocks of columns, and one through a large leaf divides its rows.

use std::ops::Range;

use crate::boost::bins::Binning;

// Work is counted in additions to a histogram.
/// Fetching and quantising a row's gradients.
const WORK_PER_ROW: usize = 3;
const WORK_PER_WRITTEN_CELL: usize = 2;
/// Subtracting a cell, and searching it for both siblings.
pub const WORK_PER_SEARCHED_CELL: usize = 4;
/// Searching a column of a small leaf has a fixed cost, and one for each row.
const WORK_PER_SMALL_COLUMN: usize = 64;
const WORK_PER_SMALL_VALUE: usize = 6;
/// A wide table's small leaves are cut into pieces of about this much.
const WORK_PER_SMALL_PIECE: usize = 1 << 13;

/// Some rows of one leaf, in some blocks of one dense group.
#[derive(Clone)]
pub struct Piece {
    /// The leaf's place in the request.
    pub slot: usize,
    pub group: usize,
    pub blocks: Range<usize>,
    /// A range of the leaf's rows, counted through all shards.
    pub rows: Range<usize>,
    /// Whether those are all of its rows.
    pub is_complete: bool,
    pub task: usize,
    /// Cutting by blocks repeats the work for each row, and cutting by rows that for each cell.
    is_cut_by_rows: bool,
}

impl Piece {
    /// A piece for each dense group of a leaf.
    pub fn whole_leaf(binning: &Binning, slot: usize, rows: usize) -> impl Iterator<Item = Self> {
        binning.dense_groups.iter().enumerate().map(move |(group, own)| {
            let (blocks, is_complete) = (own.blocks.clone(), true);
            let is_cut_by_rows =
                rows * WORK_PER_ROW > WORK_PER_WRITTEN_CELL * binning.cells_of(&own.columns).len();
            Self { slot, group, blocks, rows: 0..rows, is_complete, task: 0, is_cut_by_rows }
        })
    }

    pub fn bundles(&self, binning: &Binning) -> Range<usize> {
        binning.blocks[self.blocks.start].bundles.start
            ..binning.blocks[self.blocks.end - 1].bundles.end
    }

    pub fn columns(&self, binning: &Binning) -> Range<usize> {
        binning.blocks[self.blocks.start].columns.start
            ..binning.blocks[self.blocks.end - 1].columns.end
    }

    /// The rows of a large leaf are usually divided, and its cells are then searched later.
    fn work_on_cells(&self, binning: &Binning) -> usize {
        let searched = if self.is_cut_by_rows { 0 } else { WORK_PER_SEARCHED_CELL };
        binning.cells_of(&self.columns(binning)).len() * (WORK_PER_WRITTEN_CELL + searched)
    }

    pub fn work(&self, binning: &Binning) -> usize {
        self.rows.len() * (self.bundles(binning).len() + WORK_PER_ROW) + self.work_on_cells(binning)
    }

    fn cost_of_cut(&self, binning: &Binning) -> usize {
        if self.is_cut_by_rows {
            self.work_on_cells(binning)
        } else {
            self.rows.len() * WORK_PER_ROW
        }
    }

    /// Takes about `room` of its work off its start, unless either part would not be worth the cut.
    fn cut(&mut self, room: usize, binning: &Binning) -> Option<Self> {
        let (mut head, work, on_cells) =
            (self.clone(), self.work(binning), self.work_on_cells(binning));
        if self.is_cut_by_rows {
            let wanted = room
                .checked_sub(on_cells)
                .filter(|&wanted| wanted.min(work - room) > on_cells / 2)?;
            head.rows.end = self.rows.start + (wanted * self.rows.len()).div_ceil(work - on_cells);
            self.rows.start = head.rows.end;
            (head.is_complete, self.is_complete) = (false, false);
        } else {
            let blocks = (room * self.blocks.len() + work / 2) / work;
            head.blocks.end =
                self.blocks.start + (1..self.blocks.len()).contains(&blocks).then_some(blocks)?;
            self.blocks.start = head.blocks.end;
        }
        Some(head)
    }
}

/// What it costs to build a histogram of so many `rows`, and to search it and its sibling's, in
/// additions.
pub fn histogram_work(binning: &Binning, rows: usize) -> usize {
    let per_row = binning.dense_groups.iter().map(|group| group.bundles.len() + WORK_PER_ROW);
    rows * per_row.sum::<usize>() + binning.cells * (WORK_PER_WRITTEN_CELL + WORK_PER_SEARCHED_CELL)
}

/// What it costs to search a [small leaf](super::small_leaf) of so many `rows` in all dense columns.
pub fn small_leaf_work(binning: &Binning, rows: usize) -> usize {
    binning.dense_columns() * (WORK_PER_SMALL_COLUMN + WORK_PER_SMALL_VALUE * rows)
}

/// Some dense groups of a small leaf.
pub struct SmallPiece {
    /// The leaf's place among the small ones.
    pub slot: usize,
    pub groups: Range<usize>,
}

impl SmallPiece {
    pub fn whole_leaf(binning: &Binning, slot: usize, rows: usize) -> impl Iterator<Item = Self> {
        let groups = binning.dense_groups.len();
        let count = (small_leaf_work(binning, rows) / WORK_PER_SMALL_PIECE).clamp(1, groups);
        (0..count)
            .map(move |at| Self { slot, groups: at * groups / count..(at + 1) * groups / count })
    }
}

/// Gives each of some whole pieces to one of so many `tasks`, cutting those that straddle two.
/// The order is kept.
pub fn divide(whole: Vec<Piece>, binning: &Binning, tasks: usize) -> Vec<Piece> {
    let mut left: usize = whole.iter().map(|piece| piece.work(binning)).sum();
    if tasks == 1 {
        return whole;
    }
    // An even share of the work that is left, with that of the cuts still to come.
    let cut = whole.iter().map(|piece| piece.cost_of_cut(binning)).max().unwrap_or(0);
    let share = |left: usize, task: usize| (left + cut * (tasks - task - 1)) / (tasks - task);
    let (mut pieces, mut task, mut room) =
        (Vec::with_capacity(whole.len() + tasks), 0, share(left, 0));
    for mut piece in whole {
        while task + 1 < tasks && piece.work(binning) > room {
            let work = piece.work(binning);
            match piece.cut(room, binning) {
                Some(head) => {
                    left = left - work + piece.work(binning);
                    pieces.push(Piece { task, ..head });
                }
                None if 2 * room >= work || pieces.last().is_none_or(|last| last.task < task) => {
                    break;
                }
                None => {}
            }
            task += 1;
            room = share(left, task);
        }
        (left, room) = (left - piece.work(binning), room.saturating_sub(piece.work(binning)));
        pieces.push(Piece { task, ..piece });
    }
    pieces
}
