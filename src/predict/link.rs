//! From raw scores to predictions.

use crate::lanes::exp_each;
use crate::model::{Combine, Link, Model};

/// Turns rows of raw scores into predictions. `values` has the room that those need.
pub fn apply(model: &Model, values: &mut [f64]) {
    let width = model.width();
    match model.combine {
        Combine::Sum { link: Link::Exp, .. } => exp_each(values),
        Combine::Sum { link: Link::Softmax, .. } => softmax(values, width),
        Combine::Sum { link: Link::Logistic, .. } => {
            // The scores fill the first half. Each is the second of two, beside a zero.
            for row in (0..values.len() / 2).rev() {
                (values[2 * row + 1], values[2 * row]) = (values[row], 0.0);
            }
            softmax(values, 2);
        }
        Combine::Samme { .. } if width > 1 => {
            // Zhu et al.'s scores over K - 1, less a constant that softmax ignores.
            let factor = width as f64 / ((width - 1) * (width - 1)) as f64;
            values.iter_mut().for_each(|share| *share *= factor);
            softmax(values, width);
        }
        _ => {}
    }
}

#[inline(always)]
fn softmax(values: &mut [f64], classes: usize) {
    for row in values.chunks_exact_mut(classes) {
        let top = row.iter().fold(f64::MIN, |top, &score| if score > top { score } else { top });
        row.iter_mut().for_each(|score| *score -= top);
    }
    exp_each(values);
    for row in values.chunks_exact_mut(classes) {
        let total: f64 = row.iter().sum();
        row.iter_mut().for_each(|score| *score /= total);
    }
}
