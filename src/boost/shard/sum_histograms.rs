//! The request that builds leaves' histograms, and hands them over to be searched.
//!
//! A thread that has summed all of a leaf's rows searches the result at once, while it is in cache.
//! If threads divided the rows, a second step adds up their partial sums and searches those. Sums are
//! integers, so the division does not change them.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::Simd;
use serde::{Deserialize, Serialize};

use super::answers::{Histograms, add_to};
use super::cell::{Cell, LeafGradients};
use super::histogram::Sums;
use super::packed::Packing;
use super::pieces::{Piece, SmallPiece, WORK_PER_SEARCHED_CELL, divide, small_leaf_work};
use super::request::{AsShard, Context, MIN_PARALLEL_WORK, Request, count_tasks};
use super::scratch::Histogram;
use super::small_leaf::SmallLeaf;
use super::state::{Shard, TreeGradients};
use crate::boost::bins::Binning;
use crate::error::Result;
use crate::lanes::dispatch;

const SMALL_PIECES_PER_CHECK: usize = 64;

#[derive(Serialize, Deserialize)]
pub struct SumHistograms<'a> {
    pub leaves: Cow<'a, [usize]>,
    pub gradients: TreeGradients,
}

/// Some columns of a leaf's histogram, and of its parent's.
pub struct HistogramPart<'a> {
    /// The leaf's place in the request.
    pub slot: usize,
    pub columns: Range<usize>,
    pub summed: &'a mut [Cell],
    /// Empty if there is none.
    pub parent: &'a mut [Cell],
}

/// Searches a finished part, and adds what it finds to a list.
pub type Search<'a, T> = &'a (dyn Fn(HistogramPart, &mut Vec<T>) + Sync);

/// [Small leaves](SmallLeaf) to search in the same parallel step.
pub struct SmallSearches<'a, T> {
    pub leaves: &'a [usize],
    /// Is given a leaf's place among those, and adds what it finds to a list.
    pub search: &'a (dyn Fn(usize, &mut SmallLeaf, &mut Vec<T>) + Sync),
}

impl<'a> HistogramPart<'a> {
    /// All of each histogram, with any parent's.
    fn of_each(
        histograms: &'a mut Histograms,
        parents: &'a mut [Histogram],
        binning: &Binning,
    ) -> impl Iterator<Item = Self> {
        let (mut parents, dense) = (parents.iter_mut(), binning.dense_columns());
        histograms.0.iter_mut().enumerate().map(move |(slot, summed)| {
            let parent = parents.next().map(|parent| &mut parent[..]).unwrap_or_default();
            Self { slot, columns: 0..dense, summed, parent }
        })
    }

    /// Splits off its first few `columns`.
    fn take(&mut self, columns: usize, binning: &Binning) -> Self {
        let columns = self.columns.start..self.columns.start + columns;
        let cells = ..binning.cells_of(&columns).len();
        self.columns.start = columns.end;
        let summed = self.summed.split_off_mut(cells).unwrap_or_default();
        let parent = self.parent.split_off_mut(cells).unwrap_or_default();
        Self { slot: self.slot, columns, summed, parent }
    }
}

/// A part, and the partial sums of the same cells that it still lacks.
type Unfinished<'a> = (HistogramPart<'a>, Vec<&'a [Cell]>);

impl Request for SumHistograms<'_> {
    type Answer = Histograms;

    fn run(&self, shard: &mut Shard, context: Context) -> Result<Histograms> {
        self.run_all(&mut [shard], context)
    }

    fn apply(&self, _: &mut Shard, _: Context) -> Result<()> {
        Ok(())
    }

    fn run_all(&self, shards: &mut [impl AsShard], context: Context) -> Result<Histograms> {
        let shards = Vec::from_iter(shards.iter().map(|shard| shard.borrow()));
        let small = SmallSearches { leaves: &[], search: &|_, _, _| () };
        Ok(self.sum_and_search::<()>(&shards, &mut [], &|_, _| (), small, context)?.0)
    }
}

impl SumHistograms<'_> {
    /// The leaves' histograms, and all that a `search` of them finds, in no particular order. It is
    /// also lent the histograms of their `parents`.
    pub(super) fn sum_and_search<T: Send>(
        &self,
        shards: &[&Shard],
        parents: &mut [Histogram],
        search: Search<T>,
        small: SmallSearches<T>,
        context: Context,
    ) -> Result<(Histograms, Vec<T>)> {
        let Context { binning, job, scratch, threads } = context;
        let rows = |leaf: usize| shards.iter().map(|shard| shard.sampled.leaf(leaf).len()).sum();
        let each = self.leaves.iter().enumerate();
        let whole = Vec::from_iter(
            each.flat_map(|(slot, &leaf)| Piece::whole_leaf(binning, slot, rows(leaf))),
        );
        let small_work = small.leaves.iter().map(|&leaf| small_leaf_work(binning, rows(leaf)));
        let work = whole.iter().map(|piece| piece.work(binning)).chain(small_work).sum();
        let count = count_tasks(work, threads);
        let pieces = divide(whole, binning, count);
        let histograms = self.leaves.iter().map(|_| scratch.histogram(binning));
        let mut histograms = Histograms(histograms.collect::<Result<_>>()?);
        let partial = pieces.iter().filter(|piece| piece.rows.start > 0);
        let mut partial: Vec<_> =
            partial.map(|_| scratch.partial_sums(binning)).collect::<Result<_>>()?;

        // The first piece of a leaf's rows goes to its histogram, and any others to partial sums.
        let (mut parts, mut spare) = (Vec::with_capacity(pieces.len()), partial.iter_mut());
        let whole = HistogramPart::of_each(&mut histograms, parents, binning);
        for (pieces, mut rest) in pieces.chunk_by(|a, b| a.slot == b.slot).zip(whole) {
            parts.extend(pieces.iter().map(|piece| {
                let (slot, columns) = (piece.slot, piece.columns(binning));
                let part = match (piece.rows.start > 0).then(|| spare.next()).flatten() {
                    Some(summed) => HistogramPart { slot, columns, summed, parent: &mut [] },
                    None => rest.take(columns.len(), binning),
                };
                (piece, Some(part))
            }));
        }
        let each = small.leaves.iter().enumerate();
        let small_pieces = Vec::from_iter(
            each.flat_map(|(slot, &leaf)| SmallPiece::whole_leaf(binning, slot, rows(leaf))),
        );

        // Task k has a run of the pieces, and every `count`th small piece from k on. Some tasks may be
        // left without a run, and they come first in that deal.
        let mut runs = parts.chunk_by_mut(|a, b| a.0.task == b.0.task);
        let tasks = (0..count).rev().map(|k| (runs.next().unwrap_or_default(), k));
        let tasks =
            Vec::from_iter(tasks.filter(|(run, k)| !run.is_empty() || *k < small_pieces.len()));
        let mut found = job.map_if(count > 1, tasks, |(task, k)| {
            let mut found = Vec::new();
            for (done, piece) in (1..).zip(small_pieces.iter().skip(k).step_by(count)) {
                if done % SMALL_PIECES_PER_CHECK == 0 {
                    job.check()?;
                }
                scratch.small_leaves.with(|own| {
                    let (leaf, groups) = (small.leaves[piece.slot], piece.groups.clone());
                    dispatch!(simd => own.load(simd, shards, leaf, groups, self.gradients, binning))?;
                    (small.search)(piece.slot, own, &mut found);
                    Ok(())
                })?;
            }
            scratch.sums.with(|sums| {
                for (piece, part) in task {
                    if piece.work(binning) >= 2 * MIN_PARALLEL_WORK {
                        job.check()?;
                    }
                    if let Some(HistogramPart { summed: out, .. }) = part {
                        dispatch!(simd => self.sum_piece(simd, piece, shards, binning, sums, out))?;
                    }
                    if let Some(part) = part.take_if(|_| piece.is_complete) {
                        search(part, &mut found);
                    }
                }
                Ok(found)
            })
        })?;

        let mut unfinished: Vec<Unfinished> = Vec::new();
        for (piece, part) in parts.into_iter().filter_map(|(piece, part)| Some((piece, part?))) {
            match unfinished.last_mut().filter(|_| piece.rows.start > 0) {
                Some((_, partial)) => partial.push(part.summed),
                None => unfinished.push((part, Vec::new())),
            }
        }
        found.extend(finish(unfinished, search, context)?);
        Ok((histograms, found.into_iter().flatten().collect()))
    }

    #[inline(always)]
    fn sum_piece<'s, S: Simd>(
        &self,
        simd: S,
        piece: &Piece,
        shards: &[&'s Shard],
        binning: &Binning,
        sums: &mut Sums,
        out: &mut [Cell],
    ) -> Result<()> {
        let bundles = piece.bundles(binning);
        let sizes = &binning.dense_groups[piece.group].bundles[bundles.clone()];
        sums.reserve(sizes)?;
        let gradients =
            |shard: &'s Shard| shard.leaf_gradients(self.leaves[piece.slot], self.gradients);
        let packing =
            shards.first().and_then(|shard| Packing::of(&gradients(shard), piece.rows.len()));
        let mut passed = 0;
        for shard in shards {
            let leaf = gradients(shard);
            let own = |place: usize| place.saturating_sub(passed).min(leaf.rows.len());
            let rows = &leaf.rows[own(piece.rows.start)..own(piece.rows.end)];
            passed += leaf.rows.len();
            if !rows.is_empty() {
                let (leaf, bins) =
                    (LeafGradients { rows, ..leaf }, &shard.data.binned.dense[piece.group]);
                sums.add(simd, &leaf, bins, bundles.clone(), sizes, packing);
            }
        }
        if let Some(packing) = packing {
            sums.flush(simd, sizes, packing);
        }
        let columns = &binning.columns[piece.columns(binning)];
        sums.drain_into(simd, columns, sizes, bundles.start, out);
        Ok(())
    }
}

/// Searches `histograms` that are already built, as [`SumHistograms::sum_and_search`] would.
pub(super) fn search_all<T: Send>(
    histograms: &mut Histograms,
    parents: &mut [Histogram],
    search: Search<T>,
    context: Context,
) -> Result<Vec<T>> {
    let parts = HistogramPart::of_each(histograms, parents, context.binning);
    let found = finish(parts.map(|part| (part, Vec::new())).collect(), search, context)?;
    Ok(found.into_iter().flatten().collect())
}

/// Adds each part's partial sums to it, and searches it. Threads divide the columns.
fn finish<T: Send>(
    mut parts: Vec<Unfinished>,
    search: Search<T>,
    Context { binning, job, threads, .. }: Context,
) -> Result<Vec<Vec<T>>> {
    let work = |part: &HistogramPart, partial: &[_]| {
        part.summed.len() * (WORK_PER_SEARCHED_CELL + partial.len())
    };
    let total = parts.iter().map(|(part, partial)| work(part, partial)).sum();
    let (count, mut tasks) = (count_tasks(total, threads), Vec::new());
    for (part, partial) in &mut parts {
        let (columns, len) = (part.columns.len(), part.summed.len());
        let shares = ((work(part, partial) * count + total / 4) / total).clamp(1, columns);
        for left in (1..=shares).rev() {
            let start = len - part.summed.len();
            tasks.push((part.take(part.columns.len() / left, binning), &*partial, start));
        }
    }
    job.map_if(count > 1, tasks, |(part, partial, start)| {
        partial.iter().for_each(|terms| add_to(part.summed, &terms[start..]));
        let mut found = Vec::new();
        search(part, &mut found);
        Ok(found)
    })
}
