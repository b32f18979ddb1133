//! From the leaves that rows reach to their raw scores.

use super::blocks::Rows;
use super::verdicts::Verdicts;
use crate::error::Result;
use crate::memory::zeroed;
use crate::model::{Combine, Model};

pub fn raw(model: &Model, rows: &Rows, out: &mut [f64]) -> Result<()> {
    let (outputs, trees) = (model.outputs(), &model.trees);
    match &model.combine {
        Combine::Mean | Combine::Vote => mean(model, rows, |_, _| true, |_| trees.len(), out),
        Combine::Sum { base, .. } if out.len() == 1 => {
            // One row's sum stays in a register.
            let mut sum = base[0];
            rows.walk(|_, _| true, |_, _, node| sum += node.value())?;
            out[0] = sum;
            Ok(())
        }
        Combine::Sum { base, .. } => {
            out.chunks_exact_mut(outputs).for_each(|out| out.copy_from_slice(base));
            let output = |tree| if outputs == 1 { 0 } else { tree % outputs };
            rows.walk(
                |_, _| true,
                |tree, row, node| out[row * outputs + output(tree)] += node.value(),
            )
        }
        Combine::Samme { weights } => {
            rows.opinions(
                |_, _| true,
                |tree, row, leaf, _| out[row * outputs + leaf.favourite()] += weights[tree],
            )?;
            let total: f64 = weights.iter().sum();
            let share = |votes: f64| if total > 0.0 { votes / total } else { 1.0 / outputs as f64 };
            out.iter_mut().for_each(|out| *out = share(*out));
            Ok(())
        }
        Combine::Confidence { .. } | Combine::RuleList(_) | Combine::RuleVotes(_) => {
            out.copy_from_slice(&Verdicts::new(model, rows, true)?.raw);
            Ok(())
        }
        Combine::Median { weights } => {
            let mut opinions: Vec<(f64, f64)> = zeroed(out.len() * trees.len())?;
            rows.walk(
                |_, _| true,
                |tree, row, node| {
                    opinions[row * trees.len() + tree] = (node.value(), weights[tree])
                },
            )?;
            let half = weights.iter().sum::<f64>() / 2.0;
            for (out, opinions) in out.iter_mut().zip(opinions.chunks_exact_mut(trees.len())) {
                opinions.sort_unstable_by_key(|opinion| crate::data::ordered(opinion.0));
                let mut passed = 0.0;
                let median = opinions.iter().position(|opinion| {
                    passed += opinion.1;
                    passed >= half
                });
                *out = opinions[median.unwrap_or(trees.len() - 1)].0;
            }
            Ok(())
        }
    }
}

/// The mean value, shares or vote of the trees that are `wanted`, of which a row has `count(row)`.
#[inline]
pub fn mean(
    model: &Model,
    rows: &Rows,
    wanted: impl Fn(usize, usize) -> bool,
    count: impl Fn(usize) -> usize,
    out: &mut [f64],
) -> Result<()> {
    let (outputs, votes) = (model.outputs(), model.combine == Combine::Vote);
    // A power of two, which is exact, that keeps the sum from overflowing.
    let weight = 1.0 / model.trees.len().next_power_of_two() as f64;
    rows.opinions(wanted, |_, row, leaf, _| {
        let out = &mut out[row * outputs..][..outputs];
        if votes { out[leaf.favourite()] += weight } else { leaf.add_to(out, weight) }
    })?;
    for (row, out) in out.chunks_exact_mut(outputs).enumerate() {
        let total = weight * count(row) as f64;
        out.iter_mut().for_each(|out| *out /= total);
    }
    Ok(())
}
