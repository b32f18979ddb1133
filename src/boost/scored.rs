//! Rows with raw scores: where those start, their gradients, and the values of a tree's leaves.

use std::ops::Range;

use super::exact::RESOLUTION;
use super::grow::Grown;
use super::histogram::Grid;
use super::loss::{Loss, Scaled};
use super::scan::Limits;
use super::shard::{Measure, Order};
use super::shards::Shards;
use super::{CustomLoss, Params};
use crate::error::{Error, Result};
use crate::lanes::{ln, power_of_two};
use crate::model::Link;

/// A leaf needs this much hessian, unless every row's is 1. Newton's step is wild below it.
const LEAST_HESSIAN: f64 = 1e-3;
/// The usual rule for trusting a chi-squared statistic.
const LEAST_EXPECTED_COUNT: f64 = 5.0;
/// The least unit, as a share of the target's range, that keeps an outlier's loss on the grid.
const LEAST_SHARE: f64 = 1e-18;

/// A few huge targets can make the dispersion as large as the table, and then nothing would be learnt.
const MOST_DISPERSION: f64 = 50.0;

/// Rows, and what their scores imply.
pub struct Scored<'a> {
    pub shards: Shards<'a>,
    pub weight: f64,
    /// The merged [`Totals`](super::shard::Totals).
    totals: Vec<f64>,
    /// What 1 is worth in a custom loss's value, gradient and hessian.
    pub units: [f64; 3],
}

impl<'a> Scored<'a> {
    pub fn new(mut shards: Shards<'a>) -> Result<Self> {
        let weight = shards.leaf_sums(Measure::One)?[0];
        Ok(Self { shards, weight, totals: Vec::new(), units: [1.0; 3] })
    }

    /// The same rows, ready to [borrow](Self::trade) outputs.
    pub fn without_scores(&self) -> Result<Self> {
        Ok(Self { shards: self.shards.without_scores()?, totals: Vec::new(), ..*self })
    }

    /// Lends some outputs to a `helper`, or takes them back.
    pub fn trade(&mut self, helper: &mut Self, outputs: Range<usize>) {
        helper.totals.clone_from(&self.totals);
        let pairs = self.shards.each.iter_mut().zip(&mut helper.shards.each);
        pairs.for_each(|(own, other)| own.trade(other, outputs.clone()));
    }

    pub fn mean(&mut self, measure: Measure) -> Result<f64> {
        Ok(self.shards.leaf_sums(measure)?[0] / self.weight)
    }

    /// The loss in the target's unit, and the constant scores that minimise it.
    pub fn base(&mut self, loss: Loss) -> Result<(Scaled, Vec<f64>)> {
        let [low, high] = self.shards.survey()?.extremes.range();
        let size = if high > low {
            high / 2.0 - low / 2.0
        } else if low == 0.0 {
            1.0
        } else {
            low.abs()
        };
        let unit = power_of_two(size.max(1e-300));
        let mut mean =
            || self.mean(Measure::Target { origin: low, unit }).map(|mean| low + mean * unit);
        let (unit, base) = match loss {
            Loss::Custom => (1.0, vec![0.0]),
            Loss::SquaredError => (unit, vec![mean()?]),
            Loss::Tweedie(_) => mean().map(|mean| (mean, vec![ln(mean)]))?,
            Loss::LogLoss(classes) => {
                let prior =
                    |class| self.mean(Measure::IsClass(class)).map(|share| ln(share.max(1e-15)));
                let priors = (0..classes as usize).map(prior).collect::<Result<Vec<_>>>()?;
                (1.0, if classes == 2 { vec![priors[1] - priors[0]] } else { priors })
            }
            _ => {
                let quantile = loss.leaf_quantile().unwrap_or(0.5);
                let base = self.shards.leaf_quantiles(Measure::Residual, 1, quantile)?;
                // These losses are for targets with outliers, which must not set the unit.
                self.shards.order(&Order::Start(base.clone()))?;
                let usual = self.shards.leaf_quantiles(Measure::ResidualSize(unit), 1, 0.5)?[0];
                let share = if usual > 0.0 { power_of_two(usual.max(LEAST_SHARE)) } else { 1.0 };
                ((unit * share).max(power_of_two(1e-300)), base)
            }
        };
        Ok((Scaled::new(loss, unit), base))
    }

    /// Huber's threshold at the current scores, in units.
    pub fn threshold(&mut self, loss: &Scaled) -> Result<f64> {
        let Loss::Huber(quantile) = loss.loss else { return Ok(0.0) };
        self.shards.order(&Order::Sample(1.0, 0))?;
        let size = self.shards.leaf_quantiles(Measure::ResidualSize(loss.unit), 1, quantile)?[0];
        // If most rows are fitted exactly, the others must still count.
        if size > 0.0 { Ok(size) } else { self.mean(Measure::ResidualSize(loss.unit)) }
    }

    /// Computes the gradients, and returns the mean loss.
    pub fn differentiate(&mut self, loss: &Scaled, custom: Option<CustomLoss>) -> Result<f64> {
        let given = custom.map(|custom| self.ask(custom)).transpose()?;
        self.totals = self.shards.differentiate(loss, given.as_ref())?;
        Ok(loss.unscale(self.totals[0] / self.weight) * self.units[0])
    }

    /// The caller's loss on the one shard, scaled to be near 1.
    fn ask(&mut self, custom: CustomLoss) -> Result<[Vec<f64>; 3]> {
        let (shard, rows) = (&self.shards.each[0], self.shards.rows);
        let mut given = custom(&shard.stored.target[..rows], &shard.outputs[0].raw[..rows])?;
        for (values, unit) in given.iter_mut().zip(&mut self.units) {
            if values.len() != rows || !values.iter().all(|value| value.is_finite()) {
                return Err(Error::Input(
                    "loss must return finite values, one for each row".into(),
                ));
            }
            *unit = power_of_two(values.iter().fold(1e-300, |most, value| value.abs().max(most)));
            values.iter_mut().for_each(|value| *value /= *unit);
            values.resize(shard.stored.target.len(), 0.0);
        }
        if !given[2].iter().any(|&hessian| hessian > 0.0)
            && given[1].iter().any(|&gradient| gradient != 0.0)
        {
            return Err(Error::Input(
                "loss returned no positive hessian: return 1 if it has none".into(),
            ));
        }
        given[2].iter_mut().for_each(|hessian| *hessian = hessian.max(0.0));
        Ok(given)
    }

    /// The hessian that an automatic L2 penalty of 1 stands for, given a constant's gradients. It
    /// has no unit of the target's. For counts it is about one event, however they are scaled.
    pub fn automatic_l2_unit(&self, loss: Loss) -> f64 {
        let [squares, hessian] = [self.totals[1], self.totals[2]];
        match loss {
            Loss::Tweedie(_) => (squares / hessian).clamp(1.0, MOST_DISPERSION),
            Loss::Custom => hessian / self.weight * self.units[2],
            _ => 1.0,
        }
    }

    fn l2(&self, loss: &Scaled, params: &Params) -> f64 {
        match params.automatic_l2 {
            true => params.l2_regularization * loss.automatic_l2_unit / self.units[2],
            false => params.l2_regularization / loss.hessian_unit() / self.units[2],
        }
    }

    /// An output's sums of squared gradients and of hessians, and a grid on which its sums fit. The
    /// output after the last is [all of them mixed](Order::Project).
    fn grid(&self, output: usize, flat: bool) -> ([f64; 2], Grid) {
        let (rows, each) = (self.shards.rows as f64, self.totals[1..].as_chunks::<2>().0);
        let own = each.get(output..=output).unwrap_or(each);
        let [squares, hessian] =
            [0, 1].map(|at| own.iter().map(|sums| sums[at] + rows * RESOLUTION).sum::<f64>());
        let hessian = if flat { self.weight } else { hessian };
        // By Cauchy and Schwarz, this bounds the sum of the gradients' sizes. A row's classes' add
        // up to twice their greatest.
        let sizes = (squares * rows).sqrt() * own.len().min(2) as f64;
        ([squares, hessian], Grid::new(self.shards.rows, [sizes, hessian], flat))
    }

    pub fn limits(&self, output: usize, loss: &Scaled, params: &Params) -> Limits {
        let flat = !params.newton || loss.loss.is_flat();
        let ([squares, hessian], grid) = self.grid(output, flat);
        let [per_gradient, per_hessian] = grid.scales;
        Limits {
            grid,
            l2: (if flat { params.l2_regularization } else { self.l2(loss, params) } * per_hessian)
                .min(1e100),
            min_rows: params.min_samples_leaf as i64,
            // The gamma hessian is small only where the target is, and such rows must be split off.
            min_hessian: if flat || loss.loss == Loss::Tweedie(2.0) {
                1.0
            } else {
                (LEAST_HESSIAN * per_hessian).max(1.0)
            },
            search: params.search,
            level_brake: (params.search.level_l2
                * per_hessian
                * if flat { 1.0 } else { loss.automatic_l2_unit / self.units[2] })
            .min(1e100),
            min_small_subset: if flat { 1.0 } else { LEAST_EXPECTED_COUNT * per_hessian },
            event: if matches!(loss.loss, Loss::LogLoss(_)) && !flat { per_gradient } else { 0.0 },
            chance_gain: squares / hessian * per_gradient * per_gradient / per_hessian,
        }
    }

    /// Each class's Newton step in each leaf, class by class, before the learning rate.
    pub fn vector_steps(&mut self, loss: &Scaled, params: &Params) -> Result<Vec<f64>> {
        let grid = self.grid(loss.loss.outputs(), false).1;
        let (l2, factor) = (self.l2(loss, params), friedmans_factor(loss));
        let step = |cell| {
            let [gradient, hessian] = [0, 1].map(|at| grid.sums(cell)[at] / grid.scales[at]);
            -gradient / (hessian.max(LEAST_HESSIAN) + l2) * factor
        };
        Ok(self.shards.leaf_cells(grid)?.into_iter().map(step).collect())
    }

    /// Each leaf's best step before the learning rate, and whether the grower's bounds held it.
    pub fn steps(
        &mut self,
        tree: &Grown,
        limits: &Limits,
        weights: &[f64],
        output: usize,
        loss: &Scaled,
        params: &Params,
    ) -> Result<(Vec<f64>, bool)> {
        if let Some(quantile) = loss.loss.leaf_quantile() {
            let mut steps =
                self.shards.leaf_quantiles(Measure::Residual, weights.len(), quantile)?;
            if let Loss::Huber(_) = loss.loss {
                let clipped = Measure::Clipped {
                    centres: steps[..].into(),
                    unit: loss.unit,
                    limit: loss.thresholds[0],
                };
                let sums = self.shards.leaf_sums(clipped)?.into_iter().zip(weights);
                steps.iter_mut().zip(sums).for_each(|(step, (sum, weight))| {
                    *step += sum / weight.max(RESOLUTION) * loss.unit
                });
            }
            // L2 shrinks these as it would a mean.
            steps
                .iter_mut()
                .zip(weights)
                .for_each(|(step, w)| *step /= 1.0 + params.l2_regularization / w.max(RESOLUTION));
            return Ok((steps, false));
        }
        let [per_gradient, per_hessian] = limits.grid.scales;
        let unit = loss.step_unit() * self.units[1] / self.units[2] * friedmans_factor(loss);
        // A cell has too few bits for the hessians of very light rows, so those are summed again.
        if !self.shards.setting.weighted && (params.newton || loss.loss == Loss::SquaredError) {
            let steps = tree.leaves.iter().map(|leaf| limits.step(leaf.total, leaf.bounds));
            return Ok((
                steps.map(|step| step * per_hessian / per_gradient * unit).collect(),
                true,
            ));
        }
        let (hessians, l2) =
            (self.shards.leaf_sums(Measure::Hessian(output))?, self.l2(loss, params));
        let least = if loss.loss.is_flat() { RESOLUTION } else { LEAST_HESSIAN };
        let steps = tree.leaves.iter().zip(hessians).map(|(leaf, hessian)| {
            -limits.grid.sums(leaf.total)[0] / per_gradient / (hessian.max(least) + l2) * unit
        });
        Ok((steps.collect(), false))
    }
}

/// Each class's step moves the others' probabilities too.
fn friedmans_factor(loss: &Scaled) -> f64 {
    if loss.loss.link() == Link::Softmax { 1.0 - 1.0 / loss.loss.outputs() as f64 } else { 1.0 }
}
