//! A run of rows as bins, with their targets and weights.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::Rows;
use super::binned::Binned;
use super::binning::Binning;
use super::folds::Selection;
use crate::error::Result;
use crate::job::Job;
use crate::lanes::LANES;
use crate::learner::Target;
use crate::memory::{collect, with_capacity};

/// A shard's targets in brief.
#[derive(Serialize, Deserialize)]
pub struct Survey {
    pub first: usize,
    pub low: f64,
    pub high: f64,
    /// The rows in each class. Values are all one.
    pub classes: Vec<u64>,
}

/// Rows, which several shards may score in their own ways.
pub struct Stored {
    /// The first row's number in the whole table.
    pub first: usize,
    pub binned: Binned,
    /// These have room for whole vectors of rows.
    pub target: Vec<f64>,
    pub weights: Option<Vec<f64>>,
    /// Raw scores that a shard was told to keep.
    pub kept: Mutex<BTreeMap<usize, Vec<f64>>>,
}

/// `len` values, and the last again up to a whole vector.
fn padded(len: usize, value: impl Fn(usize) -> f64) -> Result<Vec<f64>> {
    collect((0..len.next_multiple_of(LANES)).map(|at| value(at.min(len - 1))))
}

impl Stored {
    /// A `range` of some rows, which start at row `first` of the whole table.
    pub fn new(
        rows: &Rows,
        range: Range<usize>,
        first: usize,
        binning: &Binning,
        job: &Job,
    ) -> Result<Self> {
        let (len, start) = (range.len(), range.start);
        Ok(Self {
            first: first + start,
            binned: Binned::new(rows.table, range, binning, job)?,
            target: padded(len, |row| match rows.target {
                Target::Classes(labels) => labels[start + row].into(),
                Target::Values(values) => values[start + row],
            })?,
            weights: rows
                .weights
                .map(|weights| padded(len, |row| weights[start + row]))
                .transpose()?,
            kept: Mutex::default(),
        })
    }

    pub fn survey(&self, classes: usize) -> Survey {
        let mut survey =
            Survey { first: self.first, low: f64::MAX, high: f64::MIN, classes: vec![0; classes] };
        for &y in &self.target[..self.binned.rows] {
            (survey.low, survey.high) = (survey.low.min(y), survey.high.max(y));
            survey.classes[(y as usize).min(classes - 1)] += 1;
        }
        survey
    }

    /// Its rows that are in a selection. `before` of each class's `totals` lie in earlier shards.
    pub fn select(&self, selection: &Selection, before: &[u64], totals: &[u64]) -> Result<Self> {
        let (mut numbers, mut rows) = (before.to_vec(), with_capacity(self.binned.rows)?);
        for (&y, row) in self.target[..self.binned.rows].iter().zip(0..) {
            let class = (y as usize).min(totals.len() - 1);
            rows.extend(selection.has(class, numbers[class], totals[class]).then_some(row));
            numbers[class] += 1;
        }
        let pick = |values: &Vec<f64>| padded(rows.len(), |at| values[rows[at] as usize]);
        Ok(Self {
            first: selection.count(before, totals),
            binned: self.binned.select(&rows)?,
            target: pick(&self.target)?,
            weights: self.weights.as_ref().map(pick).transpose()?,
            kept: Mutex::default(),
        })
    }
}
