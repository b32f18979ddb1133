//! The trait behind which every loss sits (Friedman 2001).
//!
//! Gradients are summed in fixed point, so a loss works on targets divided by a *unit* that it
//! takes from the data. Its gradients are then near 1, whatever the targets are measured in.

use fearless_simd::Simd;
use serde::{Deserialize, Serialize};

use super::block::RowBlock;
use super::summaries::Summaries;
use crate::error::Result;
use crate::lanes::ln;
use crate::model::Link;

/// The most that one tree adds under a log link. Newton's step overshoots exponentially beyond it.
const MAX_LOG_STEP: f64 = 3.0;
/// The longest step in log-odds, before the learning rate. Newton's step in a leaf with a rare
/// class can be in the thousands, and the fit would never recover.
const MAX_LOG_ODDS_STEP: f64 = 50.0;

/// The numbers that a loss has taken from the training rows.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Scale {
    pub unit: f64,
    pub ln_unit: f64,
    /// This round's [`Objective::threshold`], for gradients.
    pub threshold: f64,
    /// The first round's, for the loss itself, so that rounds can be compared.
    pub first_threshold: f64,
}

impl Scale {
    pub fn new(unit: f64) -> Self {
        Self { unit, ln_unit: ln(unit), threshold: 0.0, first_threshold: 0.0 }
    }
}

/// The best constant model.
pub struct Start {
    /// A raw score for each output.
    pub scores: Vec<f64>,
    pub unit: f64,
}

/// The training rows' weighted gradients `g` and hessians `h`, at the starting scores.
pub struct RootStatistics {
    /// Σ g² / Σ h, which for a generalised linear model estimates the dispersion.
    pub dispersion: f64,
    /// Σ h / Σ weight
    pub mean_hessian: f64,
}

/// The targets that a loss accepts. Unless it takes any, they may not all be zero.
#[derive(Clone, Copy)]
pub enum TargetDomain {
    Any,
    NonNegative,
    Positive,
}

/// A loss. Only [`Self::start`] and [`Self::evaluate`] are required. The defaults suit one output
/// with the identity link, whose leaves take Newton's step.
pub trait Objective {
    /// The constant scores that minimise the loss, and the unit to measure targets in.
    fn start(&self, rows: &mut dyn Summaries) -> Result<Start>;

    /// Writes the terms of a block of rows, in units. Mark it `#[inline(always)]`, so that it is
    /// compiled for the instruction set of `simd`.
    fn evaluate<S: Simd>(&self, simd: S, scale: &Scale, block: &mut RowBlock<S>)
    where
        Self: Sized;

    /// With several outputs, [`Self::evaluate`] writes only the loss. This then writes the gradient
    /// and hessian of each output in turn.
    #[inline(always)]
    fn differentiate_output<S: Simd>(&self, _output: usize, _block: &mut RowBlock<S>)
    where
        Self: Sized,
    {
    }

    fn link(&self) -> Link {
        Link::Identity
    }

    /// The raw scores of each row, and so the trees in each round.
    fn outputs(&self) -> usize {
        1
    }

    /// The number of classes, if the targets are classes.
    fn classes(&self) -> Option<usize> {
        None
    }

    fn target_domain(&self) -> TargetDomain {
        TargetDomain::Any
    }

    /// Whether every row's hessian is 1.
    fn has_constant_hessian(&self) -> bool {
        false
    }

    /// Powers of two that no row's gradient and hessian exceed in size, if the loss has such. They are
    /// for one output, or `summed` over all. Large tables then get quicker histograms.
    fn derivative_bounds(&self, _summed: bool) -> Option<[f64; 2]> {
        None
    }

    /// Whether a leaf needs a minimum hessian, because Newton's step is unstable below it.
    fn needs_min_hessian(&self) -> bool {
        true
    }

    /// A parameter of the loss that follows the residuals, and is estimated again in each round.
    fn threshold(&self, _rows: &mut dyn Summaries, _scale: &Scale) -> Result<f64> {
        Ok(0.0)
    }

    /// The best step in each of the leaves with these `weights`, in raw scores. `None` asks for
    /// Newton's step, -G / (H + l2).
    fn leaf_values(
        &self,
        _rows: &mut dyn Summaries,
        _scale: &Scale,
        _weights: &[f64],
    ) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }

    /// A factor on Newton's step.
    fn step_factor(&self) -> f64 {
        1.0
    }

    /// The most that one tree may add to a raw score.
    fn max_step(&self, learning_rate: f64) -> f64 {
        match self.link() {
            Link::Identity => f64::INFINITY,
            Link::Exp => MAX_LOG_STEP,
            Link::Logistic | Link::Softmax | Link::Samme => MAX_LOG_ODDS_STEP * learning_rate,
        }
    }

    /// The raw score that a step of 1 in units stands for.
    fn step_unit(&self, scale: &Scale) -> f64 {
        if self.link() == Link::Identity { scale.unit } else { 1.0 }
    }

    /// The true hessian that a hessian of 1 from [`Self::evaluate`] stands for.
    fn hessian_unit(&self, _scale: &Scale) -> f64 {
        1.0
    }

    /// Converts a loss from [`Self::evaluate`] back to the targets' own units.
    fn unscale(&self, loss: f64, scale: &Scale) -> f64 {
        loss * self.step_unit(scale) * self.hessian_unit(scale)
    }

    /// The hessian that an automatic L2 penalty of 1 adds. It must not depend on the targets'
    /// units.
    fn automatic_l2_unit(&self, _root: &RootStatistics) -> f64 {
        1.0
    }

    /// If outliers beyond the `inlier_range` of targets would swamp this loss, the `s` with which to
    /// compare models by `ln(1 + loss / s)` instead: see [`crate::validation::outliers`].
    fn tempering_scale(&self, _scale: &Scale, _tame_range: [f64; 2]) -> Option<f64> {
        None
    }

    /// Whether a tuned model is shifted so that its mean prediction is the mean target. That needs
    /// a log link, and the mean target as the unit.
    fn preserves_mean(&self) -> bool {
        false
    }
}
