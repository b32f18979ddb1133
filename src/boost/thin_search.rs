//! The best split among [thin](super::thin) columns.
//!
//! Such a split peels a few rows off a large leaf. So the larger child takes over its parent's
//! sums, and only the columns that those rows touch are read again. For the others, a bound shows
//! that they cannot win.

use std::collections::BTreeMap;

use fearless_simd::Simd;

use super::Params;
use super::binning::Column;
use super::histogram::{Cell, Grid};
use super::scan::{Candidate, Scan};
use super::shards::{Setting, Shards};
use super::thin_entries::{Entries, Entry};
use crate::error::Result;
use crate::lanes::dispatch;
use crate::memory::{provide, zeroed, zeroed_in_huge_pages};

/// What a column's cuts could gain. With `G` and `H` the sums on the side without the zeros, and L2
/// in `H`, no cut has `|G - mean H| / sqrt(H)` above `excess`, or `H` above `hessian`.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Reach {
    excess: f64,
    mean: f64,
    hessian: f64,
    /// The column's entries in the leaf, when that was found. While they are the same, it holds.
    count: u32,
}

/// A leaf's sums. The cells are not cumulative, and leave out each column's zeros.
struct Sums {
    cells: Vec<Cell>,
    counts: Vec<u32>,
    reaches: Vec<Reach>,
    entries: usize,
}

/// A leaf to search: its node, the shards' number for it, its scan if it may be split, and the
/// columns allowed it.
pub struct Asked<'a> {
    pub node: usize,
    pub slot: usize,
    pub scan: Option<Scan<'a>>,
    pub allowed: Option<&'a [bool]>,
}

/// Every group's sums, while a tree grows.
#[derive(Default)]
pub struct ThinSearch {
    groups: Vec<GroupSearch>,
    /// By group and slot, what workers sent of the latest leaves.
    sent: BTreeMap<[usize; 2], Vec<Entry>>,
}

#[derive(Default)]
struct GroupSearch {
    /// By node, for leaves with so many entries that memory still follows the table's.
    kept: BTreeMap<usize, Sums>,
    /// Their cells and counts are all zeros.
    spare: Vec<Sums>,
    cumulative: Vec<Cell>,
}

/// A group's columns, and the number of the first.
type Group<'a> = (&'a [Column], usize);

impl ThinSearch {
    /// Comes before the search of a root, or of some `families`: each a parent's node, and the
    /// slots of its smaller and larger child. It asks any workers for all that they need in one
    /// call.
    pub fn prepare(
        &mut self,
        shards: &Shards,
        families: impl Iterator<Item = (Option<usize>, [usize; 2])>,
        (output, grid): (usize, Grid),
    ) -> Result<()> {
        self.groups.resize_with(shards.setting.binning.thin.len(), Default::default);
        if self.groups.is_empty() || !shards.are_away() {
            return Ok(());
        }
        let mut wanted = Vec::new();
        for (parent, [smaller, larger]) in families {
            for (at, group) in self.groups.iter().enumerate() {
                let orphaned = parent.is_some_and(|parent| !group.kept.contains_key(&parent));
                wanted.extend([[at, smaller]].into_iter().chain(orphaned.then_some([at, larger])));
            }
        }
        self.sent.clear();
        let lists = shards.thin_entries(&wanted, output, grid)?;
        self.sent.extend(wanted.into_iter().zip(lists));
        Ok(())
    }

    /// Each group's best splits of a root, or of the smaller and the larger child of a `parent`.
    pub fn search(
        &mut self,
        shards: &Shards,
        (output, grid): (usize, Grid),
        parent: Option<usize>,
        leaves: &[Asked],
        params: &Params,
    ) -> Result<Vec<[Option<Candidate>; 2]>> {
        let (Setting { binning, job, .. }, sent) = (shards.setting, &self.sent);
        job.map(self.groups.iter_mut().zip(&binning.thin).enumerate(), |(at, (search, group))| {
            let entries = |slot| match shards.each.first() {
                Some(shard) => shard.thin_entries([at, slot], output, grid),
                None => Entries::Sent(&sent[&[at, slot]], grid),
            };
            let group = (&binning.columns[group.clone()], group.start);
            dispatch!(simd => search.search(simd, group, &entries, (parent, leaves), params))
        })
    }
}

impl GroupSearch {
    #[inline(always)]
    fn search<'a, S: Simd>(
        &mut self,
        simd: S,
        group @ (columns, _): Group,
        entries: &dyn Fn(usize) -> Entries<'a>,
        (parent, leaves): (Option<usize>, &[Asked]),
        params: &Params,
    ) -> Result<[Option<Candidate>; 2]> {
        if parent.is_none() {
            self.kept.values_mut().for_each(Sums::clear);
            self.spare.extend(std::mem::take(&mut self.kept).into_values());
        }
        let mut inherited = parent.and_then(|parent| self.kept.remove(&parent));
        let mut found = [None, None];
        for (at, leaf) in leaves.iter().enumerate() {
            let (mut sums, own) = match inherited.take_if(|_| at == 1) {
                Some(sums) => (sums, None),
                None => {
                    let mut sums = self.spare.pop().map_or_else(|| Sums::new(columns), Ok)?;
                    let own = entries(leaf.slot);
                    sums.reaches.iter_mut().for_each(|reach| reach.count = 0);
                    sums.add(simd, own, 1);
                    match &mut inherited {
                        Some(parent) if sums.is_sparse() => parent.add(simd, own, -1),
                        Some(parent) => parent.subtract(&sums),
                        None => {}
                    }
                    (sums, Some(own))
                }
            };
            found[at] = self.scan(simd, group, &mut sums, leaf, params)?;
            if 2 * sums.entries >= sums.cells.len() {
                self.kept.insert(leaf.node, sums);
                continue;
            }
            match own.filter(|_| sums.is_sparse()) {
                Some(own) => sums.add(simd, own, -1),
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
        (columns, first): Group,
        sums: &mut Sums,
        leaf: &Asked,
        params: &Params,
    ) -> Result<Option<Candidate>> {
        let Some(mut scan) = leaf.scan.clone() else { return Ok(None) };
        let ([gradient, hessian], limits) = (scan.limits.grid.sums(scan.total), scan.limits);
        // With L2 in each side's hessian, a cut scores `base`, and its excess squared times the
        // whole hessian over that of the side with the zeros.
        let whole = hessian + 2.0 * limits.l2;
        let (mean, base) = (gradient / whole, gradient * gradient / whole * (1.0 + 1e-12));
        let mut needed = scan.floor() - base;
        for (at, (&count, reach)) in sums.counts.iter().zip(&mut sums.reaches).enumerate() {
            let column = &columns[at];
            if i64::from(count) < limits.min_rows
                || leaf.allowed.is_some_and(|own| !own[column.rank])
            {
                continue;
            }
            if reach.count != count {
                *reach = Reach::new(&sums.cells[column.cells.clone()], column, &scan, mean, count);
            }
            let excess = reach.excess + (mean - reach.mean).abs() * reach.hessian.sqrt();
            if excess * excess * whole * (1.0 + 1e-9) < needed * (whole - reach.hessian) {
                continue;
            }
            provide(&mut self.cumulative, column.cells.len())?;
            let (own, mut sum) = (&sums.cells[column.cells.clone()], Cell::default());
            let cells = &mut self.cumulative[..own.len()];
            cells
                .iter_mut()
                .zip(own)
                .for_each(|(cell, &own)| (sum, *cell) = (sum + own, sum + own));
            cells[column.zero()..].iter_mut().for_each(|cell| *cell = *cell + (scan.total - sum));
            scan.column(simd, (first + at, column), cells, params.direction(column.position));
            needed = scan.floor() - base;
        }
        Ok(scan.best)
    }
}

impl Reach {
    #[inline(always)]
    fn new(cells: &[Cell], column: &Column, scan: &Scan, mean: f64, count: u32) -> Self {
        let (limits, (known, missing)) = (scan.limits, cells.split_at(cells.len() - 1));
        // The best ratio so far, as a square and a hessian, which needs no division.
        let (mut best, mut most) = ([0.0, 1.0], 0.0f64);
        let mut step = |sum: Cell, cell: &Cell| {
            let [gradient, hessian] = limits.grid.sums(sum + *cell);
            let (hessian, enough) =
                (hessian + limits.l2, limits.grid.count(sum + *cell) >= limits.min_rows);
            let square = (gradient - mean * hessian) * (gradient - mean * hessian);
            if enough & (square * best[1] > best[0] * hessian) {
                best = [square, hessian];
            }
            most = most.max(hessian);
            sum + *cell
        };
        known[..column.zero()].iter().fold(Cell::default(), &mut step);
        known[column.zero() + 1..].iter().rfold(Cell::default(), &mut step);
        let excess = if limits.grid.count(missing[0]) > 0 {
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
            reaches: zeroed(len)?,
            entries: 0,
        })
    }

    /// Whether its entries are quicker to visit than its cells.
    fn is_sparse(&self) -> bool {
        8 * self.entries < self.cells.len()
    }

    /// Adds some rows, or with a `sign` of -1 takes them away.
    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, entries: Entries, sign: i32) {
        let (cells, counts, mut total) = (&mut self.cells[..], &mut self.counts[..], 0);
        entries.visit(
            simd,
            #[inline(always)]
            |[column, at], sum, rows| {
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
