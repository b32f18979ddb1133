//! Cross-entropy: `-ln p[y]`, with the gradient `p[k] - [y = k]` and the hessian `p[k] (1 - p[k])`.
//!
//! Two classes have one raw score, the log-odds of the second. Otherwise each class has its own,
//! and `p` is their softmax.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use super::block::RowBlock;
use super::interface::{Objective, Scale, Start};
use super::quick_math::{exp_of_negative, ln_1p_of_fraction};
use super::summaries::{Measure, Summaries};
use crate::error::Result;
use crate::lanes::{ln, ln_lanes};
use crate::model::Link;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LogLoss {
    classes: usize,
}

impl LogLoss {
    fn is_binary(&self) -> bool {
        self.classes == 2
    }
}

impl Objective for LogLoss {
    fn start(&self, rows: &mut dyn Summaries) -> Result<Start> {
        let ln_prior = |class| rows.mean(Measure::IsClass(class)).map(|share| ln(share.max(1e-15)));
        let priors = (0..self.classes).map(ln_prior).collect::<Result<Vec<_>>>()?;
        let scores = if self.is_binary() { vec![priors[1] - priors[0]] } else { priors };
        Ok(Start { scores, unit: 1.0 })
    }

    #[inline(always)]
    fn evaluate<S: Simd>(&self, simd: S, _scale: &Scale, block: &mut RowBlock<S>) {
        if self.is_binary() {
            return logistic(block);
        }
        let inputs = block.targets.iter().zip(block.scores.chunks_exact_mut(self.classes));
        for ((&y, scores), out) in inputs.zip(&mut *block.terms) {
            out.loss = softmax(simd, y, scores);
        }
    }

    #[inline(always)]
    fn differentiate_output<S: Simd>(&self, output: usize, block: &mut RowBlock<S>) {
        if self.is_binary() {
            return;
        }
        for (at, (y, out)) in block.targets.iter().zip(&mut *block.terms).enumerate() {
            let probability = block.scores[at * self.classes + output];
            out.gradient = y.simd_eq(output as f64).select(probability - 1.0, probability);
            out.hessian = probability * (1.0 - probability);
        }
    }

    fn link(&self) -> Link {
        if self.is_binary() { Link::Logistic } else { Link::Softmax }
    }

    fn outputs(&self) -> usize {
        if self.is_binary() { 1 } else { self.classes }
    }

    fn classes(&self) -> Option<usize> {
        Some(self.classes)
    }

    fn derivative_bounds(&self, summed: bool) -> Option<[f64; 2]> {
        Some(if summed { [2.0, 1.0] } else { [1.0, 0.25] })
    }

    /// Friedman's (K - 1) / K, since each class's step moves the others' probabilities too.
    fn step_factor(&self) -> f64 {
        if self.is_binary() { 1.0 } else { 1.0 - 1.0 / self.classes as f64 }
    }
}

/// Each stage is one long chain of dependent instructions. With a loop for each, the processor
/// overlaps the chains of several vectors.
#[inline(always)]
fn logistic<S: Simd>(block: &mut RowBlock<S>) {
    // Until the last stage, `loss` holds the odds of the less likely class.
    for (_, raw, out) in block.vectors() {
        out.loss = exp_of_negative(-raw.abs());
    }
    for (y, raw, out) in block.vectors() {
        let (sign, odds) = (1.0 - y * 2.0, out.loss);
        let likelier = 1.0 / (odds + 1.0);
        // |gradient| is the probability of the wrong class.
        let wrong = (raw * sign).simd_gt(0.0).select(likelier, odds * likelier);
        (out.gradient, out.hessian) = (wrong * sign, odds * likelier * likelier);
    }
    for (y, raw, out) in block.vectors() {
        out.loss = (raw * (1.0 - y * 2.0)).max(0.0) + ln_1p_of_fraction(out.loss);
    }
}

/// Turns each class's raw scores into its probabilities, and returns the loss of the classes `y`.
#[inline(always)]
fn softmax<S: Simd>(simd: S, y: f64x8<S>, scores: &mut [f64x8<S>]) -> f64x8<S> {
    let (mut top, mut of_y) = (scores[0], scores[0]);
    for (class, &score) in scores.iter().enumerate() {
        (top, of_y) = (top.max(score), y.simd_eq(class as f64).select(score, of_y));
    }
    let mut total = f64x8::splat(simd, 0.0);
    for score in &mut *scores {
        *score = exp_of_negative(*score - top);
        total += *score;
    }
    let inverse = 1.0 / total;
    for score in scores {
        *score *= inverse;
    }
    ln_lanes(simd, total) + (top - of_y)
}
