//! What shards can be asked to do. Each request is also listed in `protocol.rs`.

use std::borrow::Cow;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use super::answers::{SparseList, SparseLists, TargetSummary};
use super::cell::{self, Cell};
use super::exact_sum::{Accumulator, ExactSum};
use super::partition::{LeafRows, LeafSpan, Split};
use super::quantiles::{ByteWeights, RadixSelect, RemainingKeys};
use super::request::{Context, Request};
use super::sparse_sums::{GroupLeaf, SparseEntries};
use super::state::{Shard, TreeGradients, TreeOutput};
use crate::boost::objective::Measure;
use crate::error::Result;
use crate::lanes::{LANES, dispatch};
use crate::memory::provide;
use crate::random::Random;
use crate::validation::outliers::Extremes;

/// Finds the extreme targets, and counts the rows of each class.
#[derive(Serialize, Deserialize)]
pub struct SummarizeTargets {
    pub classes: usize,
}

impl Request for SummarizeTargets {
    type Answer = TargetSummary;

    fn run(&self, shard: &mut Shard, _: Context) -> Result<TargetSummary> {
        let (targets, mut class_counts) = (shard.data.targets(), vec![0; self.classes]);
        targets.iter().for_each(|&y| class_counts[(y as usize).min(self.classes - 1)] += 1);
        Ok(TargetSummary { extremes: Extremes::of(targets.iter().copied()), class_counts })
    }
}

/// Gives every row these raw scores, one for each output.
#[derive(Serialize, Deserialize)]
pub struct SetConstantScores<'a>(pub Cow<'a, [f64]>);

impl Request for SetConstantScores<'_> {
    type Answer = ();

    fn run(&self, shard: &mut Shard, _: Context) -> Result<()> {
        shard.set_scores(|_, output| self.0[output]);
        Ok(())
    }
}

/// Projects the K gradients onto one, for a tree with vector leaves: `g = Σ signs[k] g[k]`, and
/// `h = Σ h[k]` (Iosipoi and Vakhrushev 2022).
#[derive(Serialize, Deserialize)]
pub struct ProjectGradients {
    pub signs: Vec<f32>,
}

impl Request for ProjectGradients {
    type Answer = ();

    fn run(&self, shard: &mut Shard, _: Context) -> Result<()> {
        provide(&mut shard.projected, shard.data.target.len())?;
        shard.projected.fill([0.0; 2]);
        for (output, sign) in shard.outputs.iter().zip(&self.signs) {
            let pairs = shard.projected.iter_mut().zip(&output.gradients);
            pairs.for_each(|(sum, own)| *sum = [sum[0] + own[0] * sign, sum[1] + own[1]]);
        }
        Ok(())
    }
}

/// Starts a tree. Each row is sampled into its root with the probability `share`.
#[derive(Serialize, Deserialize)]
pub struct SampleRoot {
    pub share: f64,
    pub seed: u64,
}

impl SampleRoot {
    pub const ALL: Self = Self { share: 1.0, seed: 0 };
    pub const NONE: Self = Self { share: 0.0, seed: 0 };
}

impl Request for SampleRoot {
    type Answer = ();

    fn run(&self, shard: &mut Shard, _: Context) -> Result<()> {
        let (data, len) = (&shard.data, shard.rows());
        if self.share >= 1.0 {
            shard.sampled.reset(len, |_| true);
            shard.unsampled.iter_mut().for_each(|rows| rows.reset(0, |_| false));
            return Ok(());
        }
        let unsampled = shard.unsampled.take().map_or_else(|| LeafRows::new(len), Ok)?;
        let unsampled = shard.unsampled.insert(unsampled);
        if self.share <= 0.0 {
            shard.sampled.reset(0, |_| false);
            unsampled.reset(len, |_| true);
            return Ok(());
        }
        let drawn = |row| Random::new(self.seed, data.number(row) as u64).unit() < self.share;
        shard.sampled.reset(len, drawn);
        unsampled.reset(len, |row| !drawn(row));
        Ok(())
    }
}

/// Partitions the sampled rows by some `splits` in turn.
#[derive(Serialize, Deserialize)]
pub struct SplitLeaves<'a> {
    pub splits: Cow<'a, [Split]>,
    /// How many rows the leaves have, in all shards together.
    pub rows: usize,
}

impl Request for SplitLeaves<'_> {
    type Answer = ();

    fn run(&self, shard: &mut Shard, context: Context) -> Result<()> {
        for split in &*self.splits {
            shard.sampled.apply(split, &shard.data.binned, context.binning);
        }
        Ok(())
    }

    fn work(&self, _: usize) -> usize {
        3 * self.rows
    }
}

/// Sums some sparse groups, each within a leaf.
#[derive(Serialize, Deserialize)]
pub struct SumSparse {
    pub parts: Vec<GroupLeaf>,
    pub gradients: TreeGradients,
}

impl Request for SumSparse {
    type Answer = SparseLists;

    fn run(&self, shard: &mut Shard, context: Context) -> Result<SparseLists> {
        let (Context { binning, job, scratch, .. }, shard) =
            (context, std::slice::from_ref(&*shard));
        let list = |&part: &GroupLeaf| {
            let entries = SparseEntries::of_shards(shard, part, self.gradients);
            let cells = binning.sparse_cells(part.group);
            let entries = scratch.compactors.with(|own| own.compact(entries, cells))?;
            Ok(SparseList { entries, has_repeats: false })
        };
        job.map(&self.parts, list).map(SparseLists)
    }

    fn apply(&self, _: &mut Shard, _: Context) -> Result<()> {
        Ok(())
    }
}

/// Makes a leaf of each span. That undoes speculative splits, and renumbers the leaves.
#[derive(Serialize, Deserialize)]
pub struct MergeLeaves(pub Vec<LeafSpan>);

impl Request for MergeLeaves {
    type Answer = ();

    fn run(&self, shard: &mut Shard, _: Context) -> Result<()> {
        shard.sampled.merge_leaves(&self.0);
        Ok(())
    }

    fn work(&self, _: usize) -> usize {
        0
    }
}

/// Finds Σ weight × measure in each leaf.
#[derive(Serialize, Deserialize)]
pub struct SumMeasure<'a>(pub Measure<'a>);

impl Request for SumMeasure<'_> {
    type Answer = Vec<ExactSum>;

    fn run(&self, shard: &mut Shard, _: Context) -> Result<Self::Answer> {
        let sum = |(leaf, rows): (usize, &[u32])| {
            dispatch!(simd => {
                let mut sum = Accumulator::new(simd);
                for rows in rows.chunks(LANES) {
                    let mut terms = [0.0; LANES];
                    for (term, row) in terms.iter_mut().zip(rows.iter().map(|&row| row as usize)) {
                        *term = shard.data.weight(row) * shard.measure(&self.0, leaf, row);
                    }
                    sum.add(1, |_| f64x8::load_array(simd, terms));
                }
                sum.finish()
            })
        };
        Ok(shard.sampled.leaves().enumerate().map(sum).collect())
    }
}

/// Sums the gradients and hessians of a tree's outputs in each leaf, as `[output * leaves + leaf]`.
#[derive(Serialize, Deserialize)]
pub struct SumGradients(pub TreeGradients);

impl Request for SumGradients {
    type Answer = Vec<Cell>;

    fn run(&self, shard: &mut Shard, _: Context) -> Result<Self::Answer> {
        let (leaves, outputs) =
            (shard.sampled.leaves().len(), self.0.output.range(shard.outputs.len()));
        let sum = |at: usize| {
            let output = TreeOutput::Single(outputs.start + at / leaves);
            let leaf = shard.leaf_gradients(at % leaves, TreeGradients { output, ..self.0 });
            dispatch!(simd => cell::total(simd, &leaf))
        };
        Ok((0..outputs.len() * leaves).map(sum).collect())
    }
}

/// One pass of the search for each leaf's quantile of a measure.
#[derive(Serialize, Deserialize)]
pub struct QuantilePass<'a> {
    pub measure: Measure<'a>,
    pub search: RadixSelect,
}

impl Request for QuantilePass<'_> {
    type Answer = ByteWeights;

    fn run(&self, shard: &mut Shard, _: Context) -> Result<ByteWeights> {
        if self.search.is_first_pass() {
            let mut keys = RemainingKeys::default();
            for (leaf, rows) in shard.sampled.leaves().enumerate() {
                keys.push_leaf(rows.iter().map(|&row| {
                    let row = row as usize;
                    (shard.measure(&self.measure, leaf, row), shard.data.weight(row))
                }))?;
            }
            shard.remaining_keys = keys;
        }
        let weights = shard.remaining_keys.byte_weights(&self.search);
        if self.search.is_last_pass() {
            shard.remaining_keys = RemainingKeys::default();
        }
        weights
    }
}

/// Adds a finished tree to the raw scores.
#[derive(Serialize, Deserialize)]
pub struct AddTree<'a> {
    pub output: TreeOutput,
    /// For the unsampled rows. The sampled ones were partitioned as the tree grew.
    pub splits: Cow<'a, [Split]>,
    /// Every leaf's value for the tree's first output, then for the next.
    pub values: Cow<'a, [f64]>,
}

impl Request for AddTree<'_> {
    type Answer = ();

    fn run(&self, shard: &mut Shard, context: Context) -> Result<()> {
        if let Some(unsampled) = &mut shard.unsampled {
            for split in &*self.splits {
                unsampled.apply(split, &shard.data.binned, context.binning);
            }
        }
        let outputs = self.output.range(shard.outputs.len());
        for (output, values) in outputs.zip(self.values.chunks(self.splits.len() + 1)) {
            let scores = &mut shard.outputs[output].scores[..];
            for part in shard.unsampled.iter().chain([&shard.sampled]) {
                for (rows, value) in part.leaves().zip(values) {
                    rows.iter().for_each(|&row| scores[row as usize] += value);
                }
            }
        }
        Ok(())
    }
}
