//! The request that builds leaves' histograms, and how its work is divided among threads.
//!
//! A histogram costs its additions, plus a pass over its cells. So tasks do not follow the shards, or
//! that pass would be repeated for every shard and leaf. Instead the leaves' work is laid end to end
//! and cut into even tasks (McNaughton 1959), and most leaves fall whole within one. A cut through a
//! small leaf divides its blocks of columns. One through a large leaf divides its rows, and the
//! partial sums are then added up. They are integers, so the division does not change the result.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::Simd;
use serde::{Deserialize, Serialize};

use super::answers::{Histograms, add_to};
use super::cell::{Cell, LeafGradients};
use super::histogram::Sums;
use super::packed::Packing;
use super::request::{AsShard, Context, MIN_PARALLEL_WORK, Request, count_tasks};
use super::scratch::Histogram;
use super::state::{Shard, TreeGradients};
use crate::boost::bins::Binning;
use crate::error::Result;
use crate::lanes::dispatch;

/// Fetching and quantising a row's gradients costs about as much as this many additions.
const WORK_PER_ROW: usize = 3;
/// And writing a cell of the histogram, this many.
const WORK_PER_CELL: usize = 2;

#[derive(Serialize, Deserialize)]
pub struct SumHistograms<'a> {
    pub leaves: Cow<'a, [usize]>,
    pub gradients: TreeGradients,
}

/// Some rows of one leaf, in some blocks of one dense group.
#[derive(Clone)]
struct Piece {
    /// The leaf's place in the request.
    slot: usize,
    group: usize,
    blocks: Range<usize>,
    /// A range of the leaf's rows, counted through all shards.
    rows: Range<usize>,
    task: usize,
}

impl Piece {
    fn bundles(&self, binning: &Binning) -> Range<usize> {
        binning.blocks[self.blocks.start].bundles.start
            ..binning.blocks[self.blocks.end - 1].bundles.end
    }

    fn cells(&self, binning: &Binning) -> Range<usize> {
        binning.blocks[self.blocks.start].cells.start..binning.blocks[self.blocks.end - 1].cells.end
    }

    fn work_on_cells(&self, binning: &Binning) -> usize {
        self.cells(binning).len() * WORK_PER_CELL
    }

    fn work(&self, binning: &Binning) -> usize {
        self.rows.len() * (self.bundles(binning).len() + WORK_PER_ROW) + self.work_on_cells(binning)
    }

    /// Whether it adds to the cells of the piece before it.
    fn is_partial(&self) -> bool {
        self.rows.start > 0
    }

    /// Cutting by blocks repeats the work for each row, and cutting by rows that for each cell.
    fn is_cut_by_rows(&self, binning: &Binning) -> bool {
        let by_blocks = self.rows.len() * WORK_PER_ROW;
        self.is_partial() || self.blocks.len() == 1 || by_blocks > self.work_on_cells(binning)
    }

    fn cost_of_cut(&self, binning: &Binning) -> usize {
        self.work_on_cells(binning).min(self.rows.len() * WORK_PER_ROW)
    }

    /// Takes about `room` of its work off its start, unless either part would not be worth the cut.
    fn cut(&mut self, room: usize, binning: &Binning) -> Option<Self> {
        let (mut head, work, on_cells) =
            (self.clone(), self.work(binning), self.work_on_cells(binning));
        if self.is_cut_by_rows(binning) {
            let wanted = room
                .checked_sub(on_cells)
                .filter(|&wanted| wanted.min(work - room) > on_cells / 2)?;
            head.rows.end = self.rows.start + (wanted * self.rows.len()).div_ceil(work - on_cells);
            self.rows.start = head.rows.end;
        } else {
            let blocks = (room * self.blocks.len() + work / 2) / work;
            head.blocks.end =
                self.blocks.start + (1..self.blocks.len()).contains(&blocks).then_some(blocks)?;
            self.blocks.start = head.blocks.end;
        }
        Some(head)
    }
}

/// A piece for each dense group of a leaf.
fn whole_leaf(binning: &Binning, slot: usize, rows: usize) -> impl Iterator<Item = Piece> {
    let each = binning.dense_groups.iter().enumerate();
    each.map(move |(group, own)| Piece {
        slot,
        group,
        blocks: own.blocks.clone(),
        rows: 0..rows,
        task: 0,
    })
}

/// The additions that it takes to build a histogram of so many `rows`.
pub fn histogram_work(binning: &Binning, rows: usize) -> usize {
    whole_leaf(binning, 0, rows).map(|piece| piece.work(binning)).sum()
}

/// Gives each of some whole pieces to a task, cutting those that straddle two. The order is kept.
fn divide(whole: Vec<Piece>, binning: &Binning, threads: usize) -> Vec<Piece> {
    let mut left: usize = whole.iter().map(|piece| piece.work(binning)).sum();
    let tasks = count_tasks(left, threads);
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

impl Request for SumHistograms<'_> {
    type Answer = Histograms;

    fn run(&self, shard: &mut Shard, context: Context) -> Result<Histograms> {
        self.sum(&[shard], context)
    }

    fn apply(&self, _: &mut Shard, _: Context) -> Result<()> {
        Ok(())
    }

    fn run_all(&self, shards: &mut [impl AsShard], context: Context) -> Result<Histograms> {
        self.sum(&Vec::from_iter(shards.iter().map(|shard| shard.borrow())), context)
    }
}

impl SumHistograms<'_> {
    fn sum(&self, shards: &[&Shard], context: Context) -> Result<Histograms> {
        let Context { binning, job, scratch, threads } = context;
        let whole = self.leaves.iter().enumerate().flat_map(|(slot, &leaf)| {
            let rows = shards.iter().map(|shard| shard.sampled.leaf(leaf).len()).sum();
            whole_leaf(binning, slot, rows)
        });
        let pieces = divide(whole.collect(), binning, threads);
        let new = || scratch.histogram(binning.cells);
        let mut histograms = Histograms(self.leaves.iter().map(|_| new()).collect::<Result<_>>()?);
        let partial = pieces.iter().filter(|piece| piece.is_partial());
        let mut partial: Vec<_> = partial.map(|_| new()).collect::<Result<_>>()?;

        let mut outputs = with_cells(&pieces, &mut histograms.0, &mut partial, binning);
        let is_divided = pieces.last().is_some_and(|last| last.task > 0);
        job.map_if(is_divided, outputs.chunk_by_mut(|a, b| a.0.task == b.0.task), |task| {
            scratch.sums.with(|sums| {
                task.iter_mut().try_for_each(|(piece, out)| {
                    if piece.work(binning) >= 2 * MIN_PARALLEL_WORK {
                        job.check()?;
                    }
                    dispatch!(simd => self.sum_piece(simd, piece, shards, binning, sums, out))
                })
            })
        })?;
        add_partial_sums(&mut outputs, context)?;
        Ok(histograms)
    }

    #[inline(always)]
    fn sum_piece<S: Simd>(
        &self,
        simd: S,
        piece: &Piece,
        shards: &[&Shard],
        binning: &Binning,
        sums: &mut Sums,
        out: &mut [Cell],
    ) -> Result<()> {
        let bundles = piece.bundles(binning);
        let sizes = &binning.dense_groups[piece.group].bundles[bundles.clone()];
        sums.reserve(sizes)?;
        let (mut passed, mut packing) = (0, None);
        for shard in shards {
            let leaf = shard.leaf_gradients(self.leaves[piece.slot], self.gradients);
            let own = |place: usize| place.saturating_sub(passed).min(leaf.rows.len());
            let rows = &leaf.rows[own(piece.rows.start)..own(piece.rows.end)];
            passed += leaf.rows.len();
            if !rows.is_empty() {
                let bins = &shard.data.binned.dense[piece.group];
                packing = Packing::of(&leaf, piece.rows.len());
                sums.add(
                    simd,
                    &LeafGradients { rows, ..leaf },
                    bins,
                    bundles.clone(),
                    sizes,
                    packing,
                );
            }
        }
        if let Some(packing) = packing {
            sums.settle(simd, sizes, packing);
        }
        let blocks = &binning.blocks[piece.blocks.clone()];
        let columns =
            &binning.columns[blocks[0].columns.start..blocks[blocks.len() - 1].columns.end];
        sums.drain_into(simd, columns, sizes, bundles.start, out);
        Ok(())
    }
}

/// Each piece, with the cells that it writes: in its leaf's histogram, or in a `partial` one.
fn with_cells<'a>(
    pieces: &'a [Piece],
    histograms: &'a mut [Histogram],
    partial: &'a mut [Histogram],
    binning: &Binning,
) -> Vec<(&'a Piece, &'a mut [Cell])> {
    let (mut outputs, mut partial) = (Vec::with_capacity(pieces.len()), partial.iter_mut());
    for (pieces, histogram) in pieces.chunk_by(|a, b| a.slot == b.slot).zip(histograms) {
        let mut rest = &mut histogram[..];
        for piece in pieces {
            let len = piece.cells(binning).len();
            let cells = match piece.is_partial() {
                true => partial.next().map(|own| &mut own[..len]),
                false => rest.split_off_mut(..len),
            };
            outputs.push((piece, cells.expect("pieces cover each histogram in order")));
        }
    }
    outputs
}

/// Adds each partial piece to its leaf's histogram. Threads divide the cells.
fn add_partial_sums(outputs: &mut [(&Piece, &mut [Cell])], context: Context) -> Result<()> {
    let partial = outputs.iter().filter(|(piece, _)| piece.is_partial());
    let work: usize = partial.map(|(_, cells)| cells.len()).sum();
    let count = count_tasks(WORK_PER_CELL * work, context.threads);
    let mut tasks = Vec::new();
    for sharing in outputs.chunk_by_mut(|_, (next, _)| next.is_partial()) {
        if let [(_, sums), terms @ ..] = sharing
            && !terms.is_empty()
        {
            let (size, terms) = (work.div_ceil(count * terms.len()), &*terms);
            tasks.extend(
                sums.chunks_mut(size).enumerate().map(|(at, sums)| (sums, terms, at * size)),
            );
        }
    }
    let added = context.job.map_if(count > 1, tasks, |(sums, terms, start)| {
        terms.iter().for_each(|(_, terms)| add_to(sums, &terms[start..]));
        Ok(())
    });
    added.map(drop)
}
