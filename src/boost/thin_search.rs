//! The best split among [thin](super::thin) columns.
//!
//! Such a split peels a few rows off a large leaf. So the larger child takes over its parent's
//! sums, and only the columns that those rows touch are read again. For the others, a bound shows
//! that they cannot win.

use std::collections::BTreeMap;

use fearless_simd::{Simd, dispatch};

use super::Params;
use super::binning::Column;
use super::histogram::{BLOCK, Cell, Source, make_cells};
use super::scan::{Candidate, Scan};
use super::thin::Thin;
use crate::error::Result;
use crate::lanes::LEVEL;
use crate::memory::{prefetch, provide, zeroed, zeroed_in_huge_pages};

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

/// A leaf to search: its node, its rows, its scan if it may be split, and the columns allowed it.
pub struct Asked<'a> {
    pub node: usize,
    pub source: Source<'a>,
    pub scan: Option<Scan<'a>>,
    pub allowed: Option<&'a [bool]>,
}

/// One group's sums, while a tree grows.
#[derive(Default)]
pub struct ThinSearch {
    /// By node, for leaves with so many entries that memory still follows the table's.
    kept: BTreeMap<usize, Sums>,
    /// Their cells and counts are all zeros.
    spare: Vec<Sums>,
    cumulative: Vec<Cell>,
}

/// A group's entries, its columns, and the number of the first.
pub type Group<'a> = (&'a Thin, &'a [Column], usize);

impl ThinSearch {
    /// Searches a root, or the smaller and then the larger child of a `parent`.
    pub fn search(
        &mut self,
        group: Group,
        parent: Option<usize>,
        leaves: &[Asked],
        params: &Params,
    ) -> Result<[Option<Candidate>; 2]> {
        dispatch!(*LEVEL, simd => self.search_with(simd, group, parent, leaves, params))
    }

    #[inline(always)]
    fn search_with<S: Simd>(
        &mut self,
        simd: S,
        group @ (thin, columns, _): Group,
        parent: Option<usize>,
        leaves: &[Asked],
        params: &Params,
    ) -> Result<[Option<Candidate>; 2]> {
        if parent.is_none() {
            self.kept.values_mut().for_each(Sums::clear);
            self.spare.extend(std::mem::take(&mut self.kept).into_values());
        }
        let mut inherited = parent.and_then(|parent| self.kept.remove(&parent));
        let mut found = [None, None];
        for (at, leaf) in leaves.iter().enumerate() {
            let mut sums = match inherited.take_if(|_| at == 1) {
                Some(sums) => sums,
                None => {
                    let mut sums = self.spare.pop().map_or_else(|| Sums::new(columns), Ok)?;
                    sums.reaches.iter_mut().for_each(|reach| reach.count = 0);
                    sums.add(simd, thin, &leaf.source, 1);
                    match &mut inherited {
                        Some(parent) if sums.is_sparse() => {
                            parent.add(simd, thin, &leaf.source, -1)
                        }
                        Some(parent) => parent.subtract(&sums),
                        None => {}
                    }
                    sums
                }
            };
            found[at] = self.scan(simd, group, &mut sums, leaf, params)?;
            if 2 * sums.entries >= sums.cells.len() {
                self.kept.insert(leaf.node, sums);
                continue;
            }
            match sums.is_sparse() {
                true => sums.add(simd, thin, &leaf.source, -1),
                false => sums.clear(),
            }
            self.spare.push(sums);
        }
        Ok(found)
    }

    #[inline(always)]
    fn scan<S: Simd>(
        &mut self,
        simd: S,
        (_, columns, first): Group,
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
                || leaf.allowed.is_some_and(|own| !own[column.position])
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
    fn add<S: Simd>(&mut self, simd: S, thin: &Thin, source: &Source, sign: i32) {
        let (mut own, cells, counts) =
            ([Cell::default(); BLOCK], &mut self.cells[..], &mut self.counts[..]);
        for rows in source.rows.chunks(BLOCK) {
            make_cells(simd, source, rows, &mut own);
            rows.iter().for_each(|&row| prefetch(thin.row(row).as_ptr()));
            for (&row, cell) in rows.iter().zip(&own) {
                let (cell, entries) =
                    (Cell(cell.0.map(|part| part * i64::from(sign))), thin.row(row));
                for &[column, at] in entries {
                    cells[at as usize] = cells[at as usize] + cell;
                    counts[column as usize] = counts[column as usize].wrapping_add_signed(sign);
                }
                self.entries =
                    self.entries.wrapping_add_signed(entries.len() as isize * sign as isize);
            }
        }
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
