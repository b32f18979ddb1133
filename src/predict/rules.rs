//! Which rows each rule covers, for 64 rows at a time.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f64x8};

use crate::data::Table;
use crate::error::Result;
use crate::lanes::{LANES, LEVEL, ones};
use crate::memory::zeroed;
use crate::model::{Requirement, Rule, RuleSet};

pub const ROWS: usize = 64;

/// A few rows of the columns that some rules test.
pub struct Tile {
    /// For each of the table's columns, its line here.
    lines: Vec<u32>,
    columns: Vec<usize>,
    values: Vec<[f64; ROWS]>,
    missing: Vec<u64>,
    rows: usize,
}

impl Tile {
    pub fn new(sets: &[RuleSet], width: usize) -> Result<Self> {
        let (mut lines, mut columns) = (zeroed::<u32>(width)?, Vec::new());
        for condition in sets.iter().flat_map(|set| &set.rules).flat_map(|rule| &rule.conditions) {
            let column = condition.column as usize;
            if columns.get(lines[column] as usize) != Some(&column) {
                lines[column] = columns.len() as u32;
                columns.push(column);
            }
        }
        let (values, missing) = (zeroed(columns.len())?, zeroed(columns.len())?);
        Ok(Self { lines, columns, values, missing, rows: 0 })
    }

    pub fn read(&mut self, table: &Table, rows: Range<usize>) {
        self.rows = rows.len();
        if !self.columns.is_empty() {
            table.read_tile(&self.columns, rows, &mut self.values);
        }
        for (values, missing) in self.values.iter().zip(&mut self.missing) {
            *missing = mark(&values[..self.rows], f64::is_nan);
        }
    }

    /// Reports each rule with each row that it covers, in full or in part, and how far it does.
    #[inline]
    pub fn cover<'r>(&self, rules: &'r [Rule], mut report: impl FnMut(&'r Rule, usize, f64)) {
        dispatch!(*LEVEL, simd => for rule in rules {
            for row in ones(self.reached(simd, rule)) {
                let gaps = rule.conditions.iter().filter(|condition| {
                    self.missing[self.lines[condition.column as usize] as usize] >> row & 1 == 1
                });
                report(rule, row, gaps.map(|condition| condition.missing).product());
            }
        });
    }

    #[inline(always)]
    fn reached<S: Simd>(&self, simd: S, rule: &Rule) -> u64 {
        let mut rows = u64::MAX >> (ROWS - self.rows);
        for condition in &rule.conditions {
            let line = self.lines[condition.column as usize] as usize;
            let (values, missing) = (&self.values[line], self.missing[line]);
            let listed = |levels: &[u32]| {
                let found = |&row: &usize| levels.binary_search(&(values[row] as u32)).is_ok();
                ones(rows).filter(found).fold(0, |bits, row| bits | 1 << row)
            };
            let met = match &condition.requirement {
                Requirement::AtMost(threshold) => !above(simd, values, *threshold),
                Requirement::Above(threshold) => above(simd, values, *threshold),
                Requirement::Among(levels) => listed(levels),
                Requirement::Outside(levels) => !listed(levels),
            };
            rows &= if condition.missing > 0.0 { met | missing } else { met & !missing };
            if rows == 0 {
                break;
            }
        }
        rows
    }
}

#[inline(always)]
fn above<S: Simd>(simd: S, values: &[f64; ROWS], threshold: f64) -> u64 {
    let mut bits = 0;
    for (at, values) in values.as_chunks::<LANES>().0.iter().enumerate() {
        bits |= f64x8::load_array(simd, *values).simd_gt(threshold).to_bitmask() << (at * LANES);
    }
    bits
}

fn mark(values: &[f64], holds: impl Fn(f64) -> bool) -> u64 {
    values.iter().rfold(0, |bits, &value| bits << 1 | u64::from(holds(value)))
}
