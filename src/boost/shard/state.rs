//! One shard: a run of rows, with one booster's scores, gradients and current leaves.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::cell::{LeafGradients, Quantizer};
use super::partition::LeafRows;
use super::quantiles::RemainingKeys;
use super::row_data::{RowData, Selection};
use crate::boost::bins::Binning;
use crate::boost::objective::Measure;
use crate::error::Result;
use crate::lanes::exp;
use crate::memory::{check_room, collect, zeroed_in_huge_pages};

/// What a tree predicts.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum TreeOutput {
    /// This output. The tree is grown on its gradients.
    Single(usize),
    /// Every output, with a vector in each leaf. The tree is grown on a projection of their
    /// gradients.
    Vector,
}

impl TreeOutput {
    /// Which outputs those are, among so many.
    pub fn range(self, outputs: usize) -> Range<usize> {
        match self {
            Self::Single(output) => output..output + 1,
            Self::Vector => 0..outputs,
        }
    }
}

/// Which gradients a tree is grown on, and how they become integers.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TreeGradients {
    pub output: TreeOutput,
    pub quantizer: Quantizer,
}

/// Every row's numbers for one output, padded to whole vectors.
#[derive(Clone, Default)]
pub struct OutputState {
    pub scores: Vec<f64>,
    /// The gradient and the hessian.
    pub gradients: Vec<[f32; 2]>,
}

/// A copy of a shard's raw scores, output by output.
pub struct Snapshot(Vec<Vec<f64>>);

pub struct Shard {
    pub data: Arc<RowData>,
    /// Those that are [lent](Self::swap_outputs) to another shard are empty.
    pub outputs: Vec<OutputState>,
    /// The gradients and hessians for [`TreeOutput::Vector`].
    pub projected: Vec<[f32; 2]>,
    /// The rows that the current tree is grown on.
    pub sampled: LeafRows,
    /// The other rows. They are sent down the tree once it is finished, to update their scores.
    pub unsampled: Option<LeafRows>,
    /// The state of any quantile search that is under way.
    pub remaining_keys: RemainingKeys,
}

impl Shard {
    /// Every raw score starts at 0.
    pub fn new(data: Arc<RowData>, outputs: usize) -> Result<Self> {
        let (len, mut shard) = (data.target.len(), Self::without_scores(data, outputs)?);
        // A system that overcommits memory refuses only a single request that could never fit.
        check_room::<[f64; 2]>(len.saturating_mul(outputs))?;
        for output in &mut shard.outputs {
            output.scores = zeroed_in_huge_pages(len)?;
            output.gradients = zeroed_in_huge_pages(len)?;
        }
        Ok(shard)
    }

    /// A shard that has to [borrow](Self::swap_outputs) any output that it works on.
    pub fn without_scores(data: Arc<RowData>, outputs: usize) -> Result<Self> {
        let mut sampled = LeafRows::new(data.binned.rows)?;
        sampled.reset(data.binned.rows, |_| true);
        let outputs = collect(std::iter::repeat_n(OutputState::default(), outputs))?;
        let (projected, unsampled, remaining_keys) = Default::default();
        Ok(Self { data, outputs, projected, sampled, unsampled, remaining_keys })
    }

    /// A new shard with scores of its own, of a `selection` of these rows or of all.
    pub fn derive(&self, selection: Option<Selection>, binning: &Binning) -> Result<Self> {
        let data = match selection {
            Some(selection) => Arc::new(self.data.select(selection, binning)?),
            None => self.data.clone(),
        };
        Self::new(data, self.outputs.len())
    }

    pub fn rows(&self) -> usize {
        self.data.binned.rows
    }

    /// Lends some outputs to another shard of the same rows, or takes them back.
    pub fn swap_outputs(&mut self, other: &mut Self, outputs: Range<usize>) {
        self.outputs[outputs.clone()].swap_with_slice(&mut other.outputs[outputs]);
    }

    /// Sets each raw score to `score(row of the whole table, output)`.
    pub fn set_scores(&mut self, score: impl Fn(usize, usize) -> f64) {
        let data = &self.data;
        for (output, OutputState { scores, .. }) in self.outputs.iter_mut().enumerate() {
            let rows = scores[..data.binned.rows].iter_mut().enumerate();
            rows.for_each(|(row, raw)| *raw = score(data.number(row), output));
        }
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        let copies = self.outputs.iter().map(|output| collect(output.scores.iter().copied()));
        copies.collect::<Result<_>>().map(Snapshot)
    }

    /// Sets the raw scores to Σ weight × snapshot, over snapshots of the same rows.
    pub fn set_weighted_sum(&mut self, snapshots: &[&Snapshot], weights: &[f64]) {
        for (output, OutputState { scores, .. }) in self.outputs.iter_mut().enumerate() {
            scores.fill(0.0);
            for (Snapshot(saved), weight) in snapshots.iter().zip(weights) {
                let pairs = scores.iter_mut().zip(&saved[output]);
                pairs.for_each(|(raw, saved)| *raw += weight * saved);
            }
        }
    }

    pub fn leaf_gradients(&self, leaf: usize, tree: TreeGradients) -> LeafGradients<'_> {
        LeafGradients {
            rows: self.sampled.leaf(leaf),
            gradients: match tree.output {
                TreeOutput::Single(output) => &self.outputs[output].gradients,
                TreeOutput::Vector => &self.projected,
            },
            weights: self.data.weights.as_deref(),
            quantizer: tree.quantizer,
        }
    }

    /// A measure of one `row`, which is in a `leaf`.
    #[inline(always)]
    pub fn measure(&self, measure: &Measure, leaf: usize, row: usize) -> f64 {
        let residual = || self.data.target[row] - self.outputs[0].scores[row];
        match *measure {
            Measure::One => 1.0,
            Measure::IsClass(class) => f64::from(self.data.target[row] == class as f64),
            Measure::Target { origin, unit } => self.data.target[row] / unit - origin / unit,
            Measure::Residual => residual(),
            Measure::AbsoluteResidual { unit } => residual().abs() / unit,
            Measure::ClippedResidual { ref centres, unit, limit } => {
                ((residual() - centres[leaf]) / unit).clamp(-limit, limit)
            }
            Measure::Hessian(output) => self.outputs[output].gradients[row][1].into(),
            Measure::Prediction { ln_unit } => exp(self.outputs[0].scores[row] - ln_unit),
            Measure::Margin(class) => self.margin(class, row),
        }
    }

    fn margin(&self, class: usize, row: usize) -> f64 {
        let score = |class: usize| match &self.outputs[..] {
            // Of two classes, the first scores 0.
            [only] => only.scores[row] * class as f64,
            each => each[class].scores[row],
        };
        let others = (0..self.outputs.len().max(2)).filter(|&other| other != class);
        score(class) - others.map(score).fold(f64::MIN, f64::max)
    }
}
