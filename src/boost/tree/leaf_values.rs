//! The values of a grown tree's leaves, before the learning rate.

use super::grown::GrownTree;
use super::limits::{MIN_HESSIAN, l2_penalty, quantize};
use super::params::TreeParams;
use crate::boost::objective::{Measure, Summaries};
use crate::boost::shard::requests::SumGradients;
use crate::boost::shard::{
    Quantizer, RESOLUTION, ScaledLoss, ScoredRows, TreeGradients, TreeOutput,
};
use crate::error::Result;

/// Every leaf's value for the tree's first output, then for the next. The `rows` are still
/// partitioned by the tree.
pub fn leaf_values(
    tree: &GrownTree,
    rows: &mut ScoredRows,
    loss: &ScaledLoss,
    params: &TreeParams,
) -> Result<Vec<f64>> {
    let TreeOutput::Single(output) = tree.output else {
        return newton_steps(tree.output, rows, loss, params);
    };
    let ScaledLoss { objective, scale, .. } = loss;
    let Quantizer { gradient_scale, hessian_scale, .. } = tree.limits.quantizer;
    let factor = step_factor(rows, loss);
    let has_true_hessians = params.newton || objective.has_constant_hessian();

    let mut values = if let Some(mut values) = objective.leaf_values(rows, scale, &tree.weights)? {
        // L2 shrinks these as it would a mean: by W / (W + l2).
        for (value, weight) in values.iter_mut().zip(&tree.weights) {
            *value /= 1.0 + params.l2_regularization / weight.max(RESOLUTION);
        }
        values
    } else if !tree.leaves.iter().all(|leaf| tree.limits.is_precise(leaf.total)) {
        newton_steps(tree.output, rows, loss, params)?
    } else if has_true_hessians && !rows.shards.setting.weighted {
        // These are the grower's own steps, which already keep to any monotone constraints.
        let steps = tree.leaves.iter().map(|leaf| tree.limits.step(leaf.total, leaf.bounds));
        return Ok(steps.map(|step| step * hessian_scale / gradient_scale * factor).collect());
    } else {
        // The grower's cells have no hessians, or too few bits for those of very light rows.
        let hessians = rows.leaf_sums(Measure::Hessian(output))?;
        let least = if objective.has_constant_hessian() { RESOLUTION } else { MIN_HESSIAN };
        let l2 = l2_penalty(rows, loss, params);
        let steps = tree.leaves.iter().zip(hessians).map(|(leaf, hessian)| {
            let [gradient, _] = tree.limits.quantizer.sums(leaf.total);
            -gradient / gradient_scale / (hessian.max(least) + l2) * factor
        });
        steps.collect()
    };
    if !params.constraints.monotone.is_empty() && values.iter().all(|value| value.is_finite()) {
        tree.constrain(&mut values, rows.shards.setting.binning, &params.constraints);
    }
    Ok(values)
}

/// Newton's step for each of a tree's outputs, from its own gradients at full precision.
fn newton_steps(
    output: TreeOutput,
    rows: &mut ScoredRows,
    loss: &ScaledLoss,
    params: &TreeParams,
) -> Result<Vec<f64>> {
    let (_, quantizer) = quantize(rows, output, false);
    let (l2, factor) = (l2_penalty(rows, loss, params), step_factor(rows, loss));
    let step = |cell| {
        let [gradient, hessian] = quantizer.sums(cell);
        let (gradient, hessian) =
            (gradient / quantizer.gradient_scale, hessian / quantizer.hessian_scale);
        -gradient / (hessian.max(MIN_HESSIAN) + l2) * factor
    };
    Ok(rows
        .shards
        .ask(&SumGradients(TreeGradients { output, quantizer }))?
        .into_iter()
        .map(step)
        .collect())
}

/// What turns Newton's step on the stored gradients into a raw score.
fn step_factor(rows: &ScoredRows, ScaledLoss { objective, scale, .. }: &ScaledLoss) -> f64 {
    objective.step_unit(scale) * rows.units.gradient / rows.units.hessian * objective.step_factor()
}
