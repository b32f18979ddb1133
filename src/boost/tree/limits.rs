//! A tree's penalties and limits, converted to the integers in which its gradients are summed.

use super::params::{SplitSearch, TreeParams};
use crate::boost::shard::{
    Cell, OutputTotals, Quantizer, RESOLUTION, ScaledLoss, ScoredRows, TreeOutput,
};

/// A leaf needs this much hessian, unless every row's is 1. Newton's step is unstable below it.
pub const MIN_HESSIAN: f64 = 1e-3;
/// The usual rule for trusting a chi-squared statistic.
const MIN_EXPECTED_COUNT: f64 = 5.0;

/// A smaller table spends too little of its time on additions to gain from shortened gradients.
const MIN_ROWS_TO_SHORTEN: usize = 10_000;
/// Gradients are shortened only if the mean hessian is at least this share of the largest possible,
/// which leaves it seven bits.
const MIN_MEAN_HESSIAN_TO_SHORTEN: f64 = 1.0 / 64.0;
/// A leaf's value is taken from shortened gradients only if its mean hessian has this many bits.
const MIN_BITS_FOR_LEAF_VALUE: u32 = 8;

#[derive(Clone, Copy)]
pub struct Limits {
    pub quantizer: Quantizer,
    pub l2: f64,
    pub min_rows: i64,
    pub min_hessian: f64,
    pub search: SplitSearch,
    /// [`SplitSearch::level_smoothing`], quantised.
    pub level_smoothing: f64,
    /// The hessian that a subset of a few levels needs, to earn the lower penalty of small subsets.
    pub min_small_subset_hessian: f64,
    /// What one row of a class adds to a sum of gradients, or 0 if the targets are not classes.
    pub gradient_per_event: f64,
    /// The expected gain from splitting off one level, if levels are unrelated to the gradient:
    /// Σ g² / Σ h.
    pub chance_gain: f64,
}

impl Limits {
    /// For a tree on the latest gradients of some training `rows`.
    pub fn new(
        rows: &ScoredRows,
        output: TreeOutput,
        loss: &ScaledLoss,
        params: &TreeParams,
    ) -> Self {
        let constant_hessian = !params.newton || loss.objective.has_constant_hessian();
        let (totals, mut quantizer) = quantize(rows, output, constant_hessian);
        if !constant_hessian && let Some(bounds) = bounds_for_shortening(rows, output, loss, totals)
        {
            quantizer = quantizer.shortened(bounds);
        }
        let Quantizer { gradient_scale, hessian_scale, .. } = quantizer;
        let mean_square = totals.squared_gradient / totals.hessian;
        let smoothing = params.search.level_smoothing * hessian_scale;
        let mut limits = Self {
            quantizer,
            l2: params.l2_regularization * hessian_scale,
            min_rows: params.min_samples_leaf as i64,
            min_hessian: 1.0,
            search: params.search,
            level_smoothing: smoothing,
            min_small_subset_hessian: 1.0,
            gradient_per_event: 0.0,
            chance_gain: mean_square * gradient_scale * gradient_scale / hessian_scale,
        };
        if !constant_hessian {
            limits.l2 = l2_penalty(rows, loss, params) * hessian_scale;
            limits.level_smoothing *= loss.automatic_l2_unit / rows.units.hessian;
            limits.min_small_subset_hessian = MIN_EXPECTED_COUNT * hessian_scale;
            if loss.objective.needs_min_hessian() {
                limits.min_hessian = (MIN_HESSIAN * hessian_scale).max(1.0);
            }
            if loss.objective.classes().is_some() {
                limits.gradient_per_event = gradient_scale;
            }
        }
        // Products of these must stay finite.
        Self {
            l2: limits.l2.min(1e100),
            level_smoothing: limits.level_smoothing.min(1e100),
            ..limits
        }
    }

    /// Whether a leaf's cell has enough bits to give its value.
    pub fn is_precise(&self, cell: Cell) -> bool {
        let (rows, [_, hessian]) = (self.quantizer.count(cell), self.quantizer.sums(cell));
        let least =
            |dropped: u32| rows as f64 * (1u64 << (dropped + MIN_BITS_FOR_LEAF_VALUE)) as f64;
        self.quantizer.dropped_bits.is_none_or(|[_, dropped]| hessian >= least(dropped))
    }

    /// Newton's step for the rows in a cell, -G / (H + l2), held within some bounds.
    pub fn step(&self, cell: Cell, [low, high]: [f64; 2]) -> f64 {
        let [gradient, hessian] = self.quantizer.sums(cell);
        let step = if hessian >= self.min_hessian { -gradient / (hessian + self.l2) } else { 0.0 };
        step.clamp(low, high)
    }
}

/// The largest gradient and hessian of any row, if a tree can be grown on
/// [shortened](Quantizer::shortened) ones. That needs a loss that bounds them, so that there are no
/// outliers, and rows that are not mostly near zero, as they are beside a rare class.
///
/// A region whose probabilities are under 3e-5 still loses its small gradients. That may waste a split
/// there, but leaf values stay right: see [`Limits::is_precise`].
fn bounds_for_shortening(
    rows: &ScoredRows,
    output: TreeOutput,
    loss: &ScaledLoss,
    totals: OutputTotals,
) -> Option<[f64; 2]> {
    let bounds = loss.objective.derivative_bounds(matches!(output, TreeOutput::Vector))?;
    let (count, weighted) = (rows.shards.rows, rows.shards.setting.weighted);
    let has_bits = totals.hessian >= MIN_MEAN_HESSIAN_TO_SHORTEN * bounds[1] * count as f64;
    (count >= MIN_ROWS_TO_SHORTEN && !weighted && has_bits).then_some(bounds)
}

/// The L2 penalty, in the unit of the rows' stored hessians.
pub fn l2_penalty(rows: &ScoredRows, loss: &ScaledLoss, params: &TreeParams) -> f64 {
    let l2 = match params.automatic_l2 {
        true => params.l2_regularization * loss.automatic_l2_unit,
        false => params.l2_regularization / loss.objective.hessian_unit(&loss.scale),
    };
    l2 / rows.units.hessian
}

/// Upper bounds on the totals of a tree's outputs, and a quantizer under which their sums fit.
pub fn quantize(
    rows: &ScoredRows,
    output: TreeOutput,
    constant_hessian: bool,
) -> (OutputTotals, Quantizer) {
    let (count, each) = (rows.shards.rows as f64, &rows.totals[output.range(rows.totals.len())]);
    let rounding = count * RESOLUTION;
    let squared_gradient: f64 = each.iter().map(|own| own.squared_gradient + rounding).sum();
    let hessian = match constant_hessian {
        true => rows.weight,
        false => each.iter().map(|own| own.hessian + rounding).sum(),
    };
    // Σ |g| ≤ √(n Σ g²) by Cauchy and Schwarz. Over a row's classes, Σ |g[k]| ≤ 2 max |g[k]|.
    let gradient_bound = (squared_gradient * count).sqrt() * each.len().min(2) as f64;
    let quantizer = Quantizer::new(rows.shards.rows, gradient_bound, hessian, constant_hessian);
    (OutputTotals { squared_gradient, hessian }, quantizer)
}
