//! The best splits among the sparse columns.
//!
//! Such a split takes a few rows off a large leaf. So the larger child inherits its parent's sums,
//! less those rows, and only the columns that they touch are scanned again. For the others, a bound
//! on the gain usually shows that they cannot win.

use std::collections::BTreeMap;

use fearless_simd::Simd;

use super::params::Constraints;
use super::scan::{LeafSearch, Offer, Scan, SplitCandidate};
use crate::boost::bins::{CellAddress, Column};
use crate::boost::shard::{
    Cell, ColumnSums, GroupLeaf, Setting, Shards, SparseEntries, TreeGradients,
};
use crate::error::Result;
use crate::impurity::TIE_TOLERANCE;
use crate::lanes::dispatch;
use crate::memory::{provide, zeroed, zeroed_in_huge_pages};

/// A leaf's number among the grower's nodes, and in the shards.
#[derive(Clone, Copy)]
pub struct NodeId {
    pub node: usize,
    pub shard_leaf: usize,
}

/// The leaves that are searched together.
#[derive(Clone, Copy)]
pub enum Family {
    Root(NodeId),
    Children { parent: usize, smaller: NodeId, larger: NodeId },
}

impl Family {
    /// The leaf whose sums come from its rows.
    pub fn summed(self) -> NodeId {
        let (Self::Root(id) | Self::Children { smaller: id, .. }) = self;
        id
    }

    /// That leaf, and then any sibling.
    pub fn members(self) -> impl Iterator<Item = NodeId> {
        let sibling = if let Self::Children { larger, .. } = self { Some(larger) } else { None };
        std::iter::once(self.summed()).chain(sibling)
    }
}

/// A bound on what a column's cuts could gain. Let `G` and `H` be the sums on the side of a cut
/// without the zeros, with L2 included in `H`. Then every cut has `|G - mean H| / √H ≤ excess`, and
/// `H ≤ hessian`.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct GainBound {
    excess: f64,
    mean: f64,
    hessian: f64,
    /// The column's stored values in the leaf when the bound was found. It holds until one leaves.
    count: u32,
}

/// A leaf's sums for one group. The cells are not cumulative, and leave out each column's zeros.
struct Sums {
    cells: Vec<Cell>,
    /// The stored values in each column.
    counts: Vec<u32>,
    bounds: Vec<GainBound>,
    /// The stored values in all columns.
    entries: usize,
}

/// Every group's sums, while a tree grows.
#[derive(Default)]
pub struct SparseSearch {
    groups: Vec<GroupSearch>,
}

#[derive(Default)]
struct GroupSearch {
    /// By node. Only sums with at least one entry for every two cells are kept, so that their
    /// memory is proportional to the table's.
    kept: BTreeMap<usize, Sums>,
    /// Their cells and counts are all zeros.
    spare: Vec<Sums>,
    cumulative: Vec<Cell>,
}

/// A sparse group's columns.
#[derive(Clone, Copy)]
struct Group<'a> {
    columns: &'a [Column],
    /// The index of the first among all columns.
    first: usize,
    constraints: &'a Constraints,
}

impl SparseSearch {
    /// Each group's best splits for the members of some `families`.
    pub fn search(
        &mut self,
        shards: &mut Shards,
        families: &[Family],
        searches: &[[Option<LeafSearch>; 2]],
        gradients: TreeGradients,
        constraints: &Constraints,
    ) -> Result<Vec<Offer>> {
        let Setting { binning, job, .. } = shards.setting;
        self.groups.resize_with(binning.sparse_groups.len(), Default::default);
        let needed = families.iter().flat_map(|&family| {
            self.groups.iter().enumerate().flat_map(move |(group, search)| {
                let inherits =
                    matches!(family, Family::Children { parent, .. } if search.kept.contains_key(&parent));
                let leaves = family.members().take(if inherits { 1 } else { 2 });
                leaves.map(move |id| GroupLeaf { group, leaf: id.shard_leaf })
            })
        });
        let (fetched, shards) = (shards.fetch_sparse(needed, gradients)?, &*shards);
        let tasks = self.groups.iter_mut().zip(&binning.sparse_groups).enumerate();
        let offers = job.map(tasks, |(at, (search, range))| {
            let entries = |leaf| shards.sparse_entries(&fetched, GroupLeaf { group: at, leaf });
            let group =
                Group { columns: &binning.columns[range.clone()], first: range.start, constraints };
            let mut offers = Vec::new();
            for (family, (&own, searches)) in families.iter().zip(searches).enumerate() {
                job.check()?;
                let found = dispatch!(simd => search.search(simd, group, &entries, own, searches))?;
                let offer =
                    |(side, split): (_, Option<_>)| Some(Offer { family, side, split: split? });
                offers.extend(found.into_iter().enumerate().filter_map(offer));
            }
            Ok(offers)
        })?;
        Ok(offers.into_iter().flatten().collect())
    }
}

impl GroupSearch {
    #[inline(always)]
    fn search<'a, S: Simd>(
        &mut self,
        simd: S,
        group: Group,
        entries_of: &dyn Fn(usize) -> SparseEntries<'a>,
        family: Family,
        searches: &[Option<LeafSearch>; 2],
    ) -> Result<[Option<SplitCandidate>; 2]> {
        let mut inherited = match family {
            Family::Children { parent, .. } => self.kept.remove(&parent),
            Family::Root(_) => {
                self.kept.values_mut().for_each(Sums::clear);
                self.spare.extend(std::mem::take(&mut self.kept).into_values());
                None
            }
        };
        let mut found = [None, None];
        for (side, id) in family.members().enumerate() {
            let is_larger_child = side == 1;
            let (mut sums, entries) = match inherited.take_if(|_| is_larger_child) {
                Some(sums) => (sums, None),
                None => {
                    let mut sums = self.spare.pop().map_or_else(|| Sums::new(group.columns), Ok)?;
                    let entries = entries_of(id.shard_leaf);
                    sums.bounds.iter_mut().for_each(|bound| bound.count = 0);
                    sums.add(simd, entries, 1);
                    match &mut inherited {
                        Some(parent) if sums.is_sparse() => parent.add(simd, entries, -1),
                        Some(parent) => parent.subtract(&sums),
                        None => {}
                    }
                    (sums, Some(entries))
                }
            };
            if let Some(search) = &searches[side] {
                found[side] = self.scan(simd, group, &mut sums, search)?;
            }
            if 2 * sums.entries >= sums.cells.len() {
                self.kept.insert(id.node, sums);
                continue;
            }
            // Return the sums to zero, in the quicker of two ways.
            match entries.filter(|_| sums.is_sparse()) {
                Some(entries) => sums.add(simd, entries, -1),
                None => sums.clear(),
            }
            self.spare.push(sums);
        }
        Ok(found)
    }

    #[inline(always)]
    fn scan<S: Simd>(
        &mut self,
        simd: S,
        Group { columns, first, constraints }: Group,
        sums: &mut Sums,
        search: &LeafSearch,
    ) -> Result<Option<SplitCandidate>> {
        let mut scan = search.scan.clone();
        let ([gradient, hessian], limits) = (scan.limits.quantizer.sums(scan.total), scan.limits);
        // A cut scores base + excess² × whole / (whole - H), where `whole` is the leaf's hessian
        // with the L2 of both sides.
        let whole = hessian + 2.0 * limits.l2;
        let (mean, base) = (gradient / whole, gradient * gradient / whole * (1.0 + TIE_TOLERANCE));
        let mut needed = scan.score_to_beat() - base;
        for (at, (&count, bound)) in sums.counts.iter().zip(&mut sums.bounds).enumerate() {
            let column = &columns[at];
            if i64::from(count) < limits.min_rows || !search.allows(column) {
                continue;
            }
            if bound.count != count {
                *bound =
                    GainBound::new(&sums.cells[column.cells.clone()], column, &scan, mean, count);
            }
            let excess = bound.excess + (mean - bound.mean).abs() * bound.hessian.sqrt();
            if excess * excess * whole * (1.0 + 1e-9) < needed * (whole - bound.hessian) {
                continue;
            }
            provide(&mut self.cumulative, column.cells.len())?;
            let (own, mut sum) = (&sums.cells[column.cells.clone()], Cell::default());
            let cells = &mut self.cumulative[..own.len()];
            cells
                .iter_mut()
                .zip(own)
                .for_each(|(cell, &own)| (sum, *cell) = (sum + own, sum + own));
            // The rows that the column does not store are in the bin of zero.
            cells[column.zero()..].iter_mut().for_each(|cell| *cell = *cell + (scan.total - sum));
            scan.column(
                simd,
                first + at,
                column,
                ColumnSums { cells, bins: None },
                constraints.direction(column),
            );
            needed = scan.score_to_beat() - base;
        }
        Ok(scan.best)
    }
}

impl GainBound {
    #[inline(always)]
    fn new(cells: &[Cell], column: &Column, scan: &Scan, mean: f64, count: u32) -> Self {
        let (limits, (known, missing)) = (scan.limits, cells.split_at(cells.len() - 1));
        // The greatest excess² so far, as a numerator and a denominator, which spares divisions.
        let (mut best, mut most) = ([0.0, 1.0], 0.0f64);
        let mut step = |sum: Cell, cell: &Cell| {
            let [gradient, hessian] = limits.quantizer.sums(sum + *cell);
            let (hessian, enough) =
                (hessian + limits.l2, limits.quantizer.count(sum + *cell) >= limits.min_rows);
            let square = (gradient - mean * hessian) * (gradient - mean * hessian);
            if enough & (square * best[1] > best[0] * hessian) {
                best = [square, hessian];
            }
            most = most.max(hessian);
            sum + *cell
        };
        known[..column.zero()].iter().fold(Cell::default(), &mut step);
        known[column.zero() + 1..].iter().rfold(Cell::default(), &mut step);
        let excess = if limits.quantizer.count(missing[0]) > 0 {
            f64::INFINITY
        } else {
            (best[0] / best[1]).sqrt()
        };
        Self { excess, mean, hessian: most, count }
    }
}

impl Sums {
    fn new(columns: &[Column]) -> Result<Self> {
        let (cells, len) = (columns.last().map_or(0, |last| last.cells.end), columns.len());
        Ok(Self {
            cells: zeroed_in_huge_pages(cells)?,
            counts: zeroed(len)?,
            bounds: zeroed(len)?,
            entries: 0,
        })
    }

    /// Whether its entries are quicker to visit than its cells.
    fn is_sparse(&self) -> bool {
        8 * self.entries < self.cells.len()
    }

    /// Adds some rows, or with a `sign` of -1 takes them away.
    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, entries: SparseEntries, sign: i32) {
        let (cells, counts, mut total) = (&mut self.cells[..], &mut self.counts[..], 0);
        entries.visit(
            simd,
            #[inline(always)]
            |CellAddress { column, cell: at }, sum, rows| {
                let (cell, count) = (&mut cells[at as usize], &mut counts[column as usize]);
                *cell = *cell + Cell([sum.0[0] * i64::from(sign), sum.0[1] * i64::from(sign)]);
                *count = count.wrapping_add_signed(rows as i32 * sign);
                total += rows as isize;
            },
        );
        self.entries = self.entries.wrapping_add_signed(total * sign as isize);
    }

    fn subtract(&mut self, child: &Self) {
        self.cells.iter_mut().zip(&child.cells).for_each(|(cell, &gone)| *cell = *cell - gone);
        self.counts.iter_mut().zip(&child.counts).for_each(|(count, gone)| *count -= gone);
        self.entries -= child.entries;
    }

    fn clear(&mut self) {
        self.cells.fill(Cell::default());
        self.counts.fill(0);
        self.entries = 0;
    }
}
