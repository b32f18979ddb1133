//! All the shards of a table, driven by threads. The grower sees rows only through this.

use fearless_simd::dispatch;

use super::Rows;
use super::binning::Binning;
use super::exact::Exact;
use super::histogram::{self, Cell, Grid};
use super::lists::Split;
use super::loss::Scaled;
use super::quantiles::{Candidates, Search};
use super::shard::{Measure, Shard};
use crate::error::Result;
use crate::job::{Job, Spares};
use crate::lanes::LEVEL;
use crate::memory::zeroed;

/// Additions to a histogram below which waking another thread costs more than it saves.
pub const LEAST_SHARED_WORK: usize = 1 << 15;

pub struct Shards<'a> {
    pub each: Vec<Shard>,
    pub rows: usize,
    pub weighted: bool,
    pub binning: &'a Binning,
    pub job: &'a Job<'a>,
    /// The latest histograms of all shards but the first, which writes straight to the grower's.
    pub others: Vec<Vec<Cell>>,
    scratch: Vec<Spares<histogram::Scratch>>,
}

fn merge(parts: Vec<Vec<Exact>>) -> Vec<f64> {
    let sum = |at: usize| parts.iter().fold(Exact::default(), |sum, part| sum + part[at]).value();
    (0..parts[0].len()).map(sum).collect()
}

impl<'a> Shards<'a> {
    /// `starts` are the shards' first rows, rising from 0.
    pub fn new(
        rows: &Rows,
        starts: &[usize],
        outputs: usize,
        binning: &'a Binning,
        job: &'a Job,
    ) -> Result<Self> {
        let len = rows.table.shape().0;
        let ranges = starts.iter().zip(starts[1..].iter().chain([&len])).map(|(&a, &b)| a..b);
        let each = job.map(ranges, |range| Shard::new(rows, range, outputs, binning, job))?;
        let others = starts[1..].iter().map(|_| zeroed(binning.cells)).collect::<Result<_>>()?;
        let scratch = starts.iter().map(|_| Spares::default()).collect();
        Ok(Self {
            each,
            rows: len,
            weighted: rows.weights.is_some(),
            binning,
            job,
            others,
            scratch,
        })
    }

    pub fn map<T: Send>(
        &mut self,
        work: impl Fn(&mut Shard) -> Result<T> + Sync + Send,
    ) -> Result<Vec<T>> {
        self.job.map(&mut self.each, work)
    }

    /// See [`Shard::differentiate`].
    pub fn differentiate(
        &mut self,
        loss: &Scaled,
        given: Option<&[Vec<f64>; 3]>,
    ) -> Result<Vec<f64>> {
        let job = self.job;
        self.map(|shard| shard.differentiate(loss, given, job)).map(merge)
    }

    pub fn leaf_sums(&mut self, measure: Measure) -> Result<Vec<f64>> {
        self.map(|shard| Ok(shard.leaf_sums(measure))).map(merge)
    }

    /// The weighted `quantile` of a measure in each leaf.
    pub fn leaf_quantiles(&mut self, measure: Measure, quantile: f64) -> Result<Vec<f64>> {
        let mut candidates = self.map(|shard| Candidates::new(shard, measure))?;
        let mut search = Search::new(candidates[0].leaves(), quantile);
        while !search.is_done() {
            let tallies = self.job.map(&mut candidates, |candidates| candidates.tally(&search))?;
            search.narrow(tallies);
        }
        Ok(search.values())
    }

    /// Applies a split to a leaf of `rows` rows, if there is one, and then sums a leaf, if asked.
    /// The histogram is `out` plus [`Self::others`].
    pub fn step(
        &mut self,
        split: Option<&Split>,
        rows: usize,
        sum: Option<(usize, usize, Grid)>,
        out: &mut [Cell],
    ) -> Result<()> {
        let (binning, job) = (self.binning, self.job);
        let shared = rows * binning.columns.len() + binning.cells >= LEAST_SHARED_WORK;
        let outs = std::iter::once(out).chain(self.others.iter_mut().map(|cells| &mut cells[..]));
        job.map_if(shared, self.each.iter_mut().zip(outs).zip(&self.scratch), |((shard, out), scratch)| {
            if let Some(split) = split {
                shard.fitted.apply(split, &shard.binned, binning);
            }
            let Some((leaf, output, grid)) = sum else { return Ok(()) };
            let source = shard.source(leaf, output, grid);
            let panels = shard.binned.panels.iter().zip(&binning.panels).zip(binning.parts(out));
            job.map_if(shared, panels, |((panel, group), out)| {
                let panel = (panel, &binning.columns[group.columns.clone()], &group.slots[..]);
                scratch.with(|scratch| dispatch!(*LEVEL, simd => histogram::sum(simd, &source, panel, scratch, out)))
            })
            .map(drop)
        })
        .map(drop)
    }
}
