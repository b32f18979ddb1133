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
    /// If these are a selection, how far after `first` each row lies in the whole table.
    origins: Option<Vec<u32>>,
    pub binned: Binned,
    /// These have room for whole vectors of rows.
    pub target: Vec<f64>,
    pub weights: Option<Vec<f64>>,
    /// Raw scores that a shard was told to keep.
    pub kept: Mutex<BTreeMap<usize, Vec<Vec<f64>>>>,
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
            origins: None,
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

    /// A row's number in the whole table.
    #[inline]
    pub fn number(&self, row: usize) -> usize {
        self.first + self.origins.as_ref().map_or(row, |origins| origins[row] as usize)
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
    pub fn select(
        &self,
        selection: &Selection,
        before: &[u64],
        totals: &[u64],
        binning: &Binning,
    ) -> Result<Self> {
        let prints =
            selection.by_contents.then(|| self.binned.fingerprints(binning)).transpose()?;
        let (mut numbers, mut rows) = (before.to_vec(), with_capacity(self.binned.rows)?);
        for (&y, row) in self.target[..self.binned.rows].iter().zip(0..) {
            let class = (y as usize).min(totals.len() - 1);
            let print = prints.as_ref().map(|prints| prints[row as usize]);
            rows.extend(selection.has(class, numbers[class], totals[class], print).then_some(row));
            numbers[class] += 1;
        }
        let pick = |values: &Vec<f64>| padded(rows.len(), |at| values[rows[at] as usize]);
        Ok(Self {
            first: self.first,
            binned: self.binned.select(&rows, binning)?,
            target: pick(&self.target)?,
            weights: self.weights.as_ref().map(pick).transpose()?,
            origins: Some(rows),
            kept: Mutex::default(),
        })
    }
}
