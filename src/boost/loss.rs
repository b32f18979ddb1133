//! The losses, with their first two derivatives in the raw score (Friedman 2001).
//!
//! Targets are measured in a `unit` taken from the data, so gradients are near 1 in any units.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use crate::lanes::{at_baseline, exp, exp_lanes, ln, ln_lanes};
use crate::model::Link;
use crate::validation::outliers::TEMPERED_SHARE;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    /// Cross-entropy of this many classes.
    LogLoss(u32),
    SquaredError,
    AbsoluteError,
    /// Residuals beyond this quantile of their sizes count linearly.
    Huber(f64),
    Quantile(f64),
    /// The deviance of this power: 1 is Poisson, and 2 is gamma.
    Tweedie(f64),
    /// The caller's function.
    Custom,
}

impl Loss {
    /// Raw scores for each row, and so trees in each round.
    pub fn outputs(self) -> usize {
        match self {
            Self::LogLoss(classes) if classes != 2 => classes as usize,
            _ => 1,
        }
    }

    /// Values count as one class.
    pub fn classes(self) -> usize {
        if let Self::LogLoss(classes) = self { classes as usize } else { 1 }
    }

    pub fn link(self) -> Link {
        match self {
            Self::LogLoss(2) => Link::Logistic,
            Self::LogLoss(_) => Link::Softmax,
            Self::Tweedie(_) => Link::Exp,
            _ => Link::Identity,
        }
    }

    /// Whether every row's hessian is 1.
    pub fn is_flat(self) -> bool {
        !matches!(self, Self::LogLoss(_) | Self::Tweedie(_) | Self::Custom)
    }

    /// The quantile of its residuals that a leaf takes, if the loss has no useful curvature.
    pub fn leaf_quantile(self) -> Option<f64> {
        match self {
            Self::AbsoluteError | Self::Huber(_) => Some(0.5),
            Self::Quantile(quantile) => Some(quantile),
            _ => None,
        }
    }
}

/// A loss, fitted to the size of the targets.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Scaled {
    pub loss: Loss,
    pub unit: f64,
    pub ln_unit: f64,
    /// Huber's threshold in units: this round's for gradients, and the first round's for scores,
    /// so that rounds can be compared.
    pub thresholds: [f64; 2],
    /// If given, a row's loss becomes `ln(1 + loss / this)`: see [`crate::validation::outliers`].
    pub tempered_beyond: Option<f64>,
    /// What an automatic L2 penalty of 1 adds to a hessian.
    pub automatic_l2_unit: f64,
}

impl Scaled {
    pub fn new(loss: Loss, unit: f64) -> Self {
        Self {
            loss,
            unit,
            ln_unit: ln(unit),
            thresholds: [0.0; 2],
            tempered_beyond: None,
            automatic_l2_unit: 1.0,
        }
    }

    /// The loss by which to compare models if targets beyond a range are wild, unless this will do.
    pub fn tempered(&self, [low, high]: [f64; 2]) -> Option<Self> {
        let scale = match self.loss {
            Loss::SquaredError => ((high / self.unit - low / self.unit) * TEMPERED_SHARE).powi(2),
            Loss::Tweedie(_) => at_baseline!(simd => {
                // That of the greatest tame target, were it predicted to be half as great.
                let [y, raw] = [high, ln(high / 2.0)].map(|value| f64x8::splat(simd, value));
                self.at(simd, y, raw)[0][0]
            }),
            _ => return None,
        };
        Some(Self { tempered_beyond: Some(scale.max(1e-200)), ..*self })
    }

    /// What 1 is worth in the raw score.
    pub fn step_unit(&self) -> f64 {
        if self.loss.link() == Link::Identity { self.unit } else { 1.0 }
    }

    /// What 1 is worth in the hessian.
    pub fn hessian_unit(&self) -> f64 {
        if let Loss::Tweedie(power) = self.loss { exp((2.0 - power) * self.ln_unit) } else { 1.0 }
    }

    /// A mean loss in the target's own units.
    pub fn unscale(&self, loss: f64) -> f64 {
        match self.loss {
            _ if self.tempered_beyond.is_some() => loss,
            Loss::SquaredError | Loss::Huber(_) => loss * self.unit * self.unit,
            _ => loss * self.step_unit() * self.hessian_unit(),
        }
    }

    /// Writes the loss, gradient and hessian of a loss with one output, for vectors of rows.
    #[inline(always)]
    pub fn evaluate<S: Simd>(
        &self,
        simd: S,
        y: &[f64x8<S>],
        raw: &[f64x8<S>],
        out: &mut [[f64x8<S>; 3]],
    ) {
        if !matches!(self.loss, Loss::LogLoss(_)) {
            for ((&y, &raw), out) in y.iter().zip(raw).zip(out) {
                *out = self.at(simd, y, raw);
            }
            return;
        }
        // Each stage is one long chain. In a loop of its own, the processor overlaps its rows.
        for (raw, out) in raw.iter().zip(&mut *out) {
            out[0] = exp_lanes(simd, -raw.abs());
        }
        for ((&y, &raw), out) in y.iter().zip(raw).zip(&mut *out) {
            // The gradient's size is the chance of the wrong class.
            let (sign, small) = (1.0 - y * 2.0, out[0]);
            let likelier = 1.0 / (small + 1.0);
            let wrong = (raw * sign).simd_gt(0.0).select(likelier, small * likelier);
            (out[1], out[2]) = (wrong * sign, small * likelier * likelier);
        }
        for ((&y, &raw), out) in y.iter().zip(raw).zip(out) {
            out[0] = (raw * (1.0 - y * 2.0)).max(0.0) + ln_lanes(simd, out[0] + 1.0);
        }
    }

    #[inline(always)]
    fn at<S: Simd>(&self, simd: S, y: f64x8<S>, raw: f64x8<S>) -> [f64x8<S>; 3] {
        let (zero, one) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0));
        let error = (raw - y) * (1.0 / self.unit);
        let pinball = |under: f64, over: f64| {
            let slope = error
                .simd_gt(0.0)
                .select(zero + over, error.simd_lt(0.0).select(zero - under, zero));
            [slope * error, slope, one]
        };
        match self.loss {
            Loss::SquaredError => [error * error, error, one],
            Loss::AbsoluteError => pinball(1.0, 1.0),
            Loss::Quantile(quantile) => pinball(quantile, 1.0 - quantile),
            Loss::Huber(_) => {
                let [now, first] = self.thresholds;
                let inner = error.abs().min(first);
                [inner * (error.abs() - inner * 0.5), error.max(-now).min(now), one]
            }
            Loss::LogLoss(_) | Loss::Custom => unreachable!("evaluated elsewhere"),
            Loss::Tweedie(power) => {
                let (y, z) = (y * (1.0 / self.unit), (raw - self.ln_unit).max(-100.0).min(100.0));
                let observed = y * exp_lanes(simd, z * (1.0 - power));
                let expected = exp_lanes(simd, z * (2.0 - power));
                let ln_y = ln_lanes(simd, y.max(f64::MIN_POSITIVE));
                let half = if power == 1.0 {
                    y * (ln_y - z - 1.0) + expected
                } else if power == 2.0 {
                    z - ln_y + observed - 1.0
                } else {
                    let own = y.simd_gt(0.0).select(exp_lanes(simd, ln_y * (2.0 - power)), zero);
                    (own / (2.0 - power) - observed) / (1.0 - power) + expected / (2.0 - power)
                };
                [
                    half * 2.0,
                    expected - observed,
                    expected * (2.0 - power) + observed * (power - 1.0),
                ]
            }
        }
    }
}

/// Turns each class's raw scores into its probabilities, and returns the loss of classes `y`.
#[inline(always)]
pub fn softmax<S: Simd>(simd: S, y: f64x8<S>, scores: &mut [f64x8<S>]) -> f64x8<S> {
    let (mut top, mut own) = (scores[0], scores[0]);
    for (class, &score) in scores.iter().enumerate() {
        (top, own) = (top.max(score), y.simd_eq(class as f64).select(score, own));
    }
    let mut total = f64x8::splat(simd, 0.0);
    for score in &mut *scores {
        *score = exp_lanes(simd, *score - top);
        total += *score;
    }
    let inverse = 1.0 / total;
    for score in scores {
        *score *= inverse;
    }
    ln_lanes(simd, total) + (top - own)
}
