//! A node's rows as integers.
//!
//! Each row has a *tally*: its weight, above a 1 that counts it if a limit needs rows counted.
//! Real weights and targets are scaled afresh in every node to fill up to 50 bits, so a huge value
//! costs no precision once it has been split off, and no tolerance has the units of the data.

use crate::data::Row;
use crate::error::Result;
use crate::impurity::Impurity;
use crate::lanes::round;
use crate::memory::provide;

/// Sums stay under 2^51, where they convert to floats exactly and cheaply.
const SUM_BITS: u32 = 50;
/// A numeric target shares one integer with a tally of up to this many bits.
const MOST_PACKED_BITS: u32 = 20;
/// Gains that differ by less than this share of their scale are tied, and the first one wins.
const TIE: f64 = 1e-12;

/// What a tree's splits optimise, and what each side must keep.
#[derive(Clone, Copy)]
pub struct Objective<'a> {
    pub impurity: Impurity,
    pub classes: Option<u32>,
    /// By row of the table. They multiply the rows' counts.
    pub weights: Option<&'a [f64]>,
    pub min_rows: usize,
    pub min_weight: f64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Form {
    /// One sum tells the sides apart (of targets, or of one of two classes), and it sits in
    /// `cells` above the tally, so that one addition carries both.
    #[default]
    Packed,
    /// That sum is too long to share an integer, and is in `sums`.
    Wide,
    /// Three or more classes are present, and `classes` has each row's.
    Classes,
}

#[derive(Default)]
pub struct Statistics {
    pub rows: usize,
    /// The node's risk, in the unit of its gains.
    pub risk: f64,
    pub tolerance: f64,
    /// What that unit is worth in weight times impurity.
    pub unit: f64,
    pub(super) form: Form,
    pub(super) entropy: bool,
    pub(super) cells: Vec<i64>,
    pub(super) sums: Vec<i64>,
    pub(super) classes: Vec<u32>,
    /// The weight of each class present, in order of appearance.
    pub(super) totals: Vec<i64>,
    pub(super) weight: i64,
    pub(super) sum: i64,
    pub(super) row_bits: u32,
    pub(super) tally_bits: u32,
    pub(super) min_rows: i64,
    pub(super) min_weight: i64,
    /// For each of the target's classes, one more than its place in `totals`; zero between nodes.
    places: Vec<u32>,
    present: Vec<u32>,
}

fn bits(number: u64) -> u32 {
    u64::BITS - number.leading_zeros()
}

impl Statistics {
    /// Describes a node. Returns false, with the description unfinished, if the node is pure.
    #[inline(always)]
    pub fn summarise(&mut self, rows: &[Row], objective: &Objective) -> Result<bool> {
        if rows.iter().all(|row| row.target == rows[0].target) {
            return Ok(false);
        }
        self.rows = rows.len();
        self.entropy = objective.impurity == Impurity::Entropy;
        provide(&mut self.cells, rows.len())?;
        provide(&mut self.sums, rows.len())?;
        self.tally(rows, objective);
        match objective.classes {
            None => self.centre(rows),
            Some(2) => self.single_out(rows, rows[0].target),
            Some(classes) => self.count_classes(rows, classes as usize)?,
        }
        Ok(true)
    }

    /// Whether a limit on the sides can rule a cut out.
    pub(super) fn is_limited(&self) -> bool {
        self.min_rows > 0 || self.min_weight > 1
    }

    /// A row's weight, in the node's integers.
    #[inline(always)]
    pub(super) fn weight_of(&self, cell: i64) -> i64 {
        (cell & self.tally_mask()) >> self.row_bits
    }

    #[inline(always)]
    pub(super) fn tally_mask(&self) -> i64 {
        if self.form == Form::Packed { (1 << self.tally_bits) - 1 } else { -1 }
    }

    #[inline(always)]
    fn tally(&mut self, rows: &[Row], objective: &Objective) {
        let counted = objective.min_rows > 1;
        self.min_rows = if counted { objective.min_rows as i64 } else { 0 };
        self.row_bits = if counted { bits(rows.len() as u64) } else { 0 };
        let (row_bits, mut total, mut scale) = (self.row_bits, 0, 1.0);
        let mut put = |cell: &mut i64, weight: i64| {
            *cell = weight << row_bits | i64::from(counted);
            total += weight;
        };
        let cells = self.cells.iter_mut().zip(rows);
        match objective.weights {
            None => cells.for_each(|(cell, row)| put(cell, row.count.into())),
            weights => {
                let sum: f64 = rows.iter().map(|row| row.weight(weights)).sum();
                scale = (1u64 << SUM_BITS.min(61 - row_bits)) as f64 / sum;
                cells.for_each(|(cell, row)| put(cell, round(row.weight(weights) * scale).max(1)));
            }
        }
        self.weight = total;
        self.unit = 1.0 / scale;
        self.tally_bits = bits(total as u64) + row_bits;
        self.min_weight = (objective.min_weight * scale * (1.0 - TIE)) as i64 + 1;
    }

    /// Gives each row `sum(row, its weight)`, packed beside its tally if `packed`.
    #[inline(always)]
    fn add_sums(&mut self, rows: &[Row], packed: bool, mut sum: impl FnMut(&Row, i64) -> i64) {
        let (row_bits, tally_bits, mut total) = (self.row_bits, self.tally_bits, 0);
        let mut sum = |row, cell: i64| {
            let sum = sum(row, cell >> row_bits);
            total += sum;
            sum
        };
        let cells = self.cells.iter_mut().zip(rows);
        if packed {
            cells.for_each(|(cell, row)| *cell += sum(row, *cell) << tally_bits);
        } else {
            cells.zip(&mut self.sums).for_each(|((cell, row), out)| *out = sum(row, *cell));
        }
        self.form = if packed { Form::Packed } else { Form::Wide };
        self.sum = total;
    }

    /// A numeric target: weighted deviations from the mean.
    #[inline(always)]
    fn centre(&mut self, rows: &[Row]) {
        let (first, weight) = (rows[0].value(), self.weight as f64);
        let (mut sum, mut span) = (0.0, f64::MIN_POSITIVE);
        for (row, cell) in rows.iter().zip(&self.cells) {
            let gap = row.value() - first;
            sum += (cell >> self.row_bits) as f64 * gap;
            span = if gap.abs() > span { gap.abs() } else { span };
        }
        let mean = sum / weight;
        let packed = self.tally_bits <= MOST_PACKED_BITS;
        let sum_bits = if packed { SUM_BITS.min(62 - self.tally_bits) } else { SUM_BITS };
        // No set of deviations adds up to more than the weight times the span.
        let (inverse, scale) = (1.0 / span, (1u64 << sum_bits) as f64 / weight);
        let mut squares = 0.0;
        self.add_sums(rows, packed, |row, weight| {
            let deviation = (row.value() - first - mean) * inverse * scale;
            squares += weight as f64 * deviation * deviation;
            round(weight as f64 * deviation)
        });
        self.risk = squares;
        self.tolerance = TIE * squares;
        self.unit *= (span / scale) * (span / scale);
    }

    /// Two classes: the weight of one of them.
    #[inline(always)]
    fn single_out(&mut self, rows: &[Row], class: u64) {
        let packed = 2 * self.tally_bits - self.row_bits <= 63;
        self.add_sums(rows, packed, |row, weight| weight * i64::from(row.target == class));
        self.assess([self.sum, self.weight - self.sum].into_iter());
        if !self.entropy {
            // The sweep finds the squared error of that class's indicator, which is half of Gini.
            self.risk /= 2.0;
            self.unit *= 2.0;
        }
    }

    #[inline(always)]
    fn count_classes(&mut self, rows: &[Row], classes: usize) -> Result<()> {
        provide(&mut self.classes, rows.len())?;
        provide(&mut self.places, classes)?;
        self.present.clear();
        for (row, class) in rows.iter().zip(&mut self.classes) {
            let place = &mut self.places[row.target as usize];
            if *place == 0 {
                self.present.push(row.target as u32);
                *place = self.present.len() as u32;
            }
            *class = *place - 1;
        }
        self.present.iter().for_each(|&class| self.places[class as usize] = 0);
        if self.present.len() == 2 {
            self.single_out(rows, rows[0].target);
            return Ok(());
        }
        let mut totals = std::mem::take(&mut self.totals);
        totals.clear();
        totals.resize(self.present.len(), 0);
        for (&class, cell) in self.classes.iter().zip(&self.cells[..rows.len()]) {
            totals[class as usize] += cell >> self.row_bits;
        }
        self.form = Form::Classes;
        self.assess(totals.iter().copied());
        self.totals = totals;
        Ok(())
    }

    #[inline(always)]
    fn assess(&mut self, totals: impl Iterator<Item = i64> + Clone) {
        let impurity = if self.entropy { Impurity::Entropy } else { Impurity::Gini };
        self.risk = self.weight as f64 * impurity.of_classes(totals.map(|total| total as f64));
        self.tolerance = TIE * self.weight as f64;
    }
}
