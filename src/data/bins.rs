//! Thresholds between values, and the grouping of a column's values into bins.

use crate::lanes::ROUNDER;

/// A threshold that has `below` on its left (at or under it) and `above` on its right.
#[inline]
pub fn midpoint(below: f64, above: f64) -> f64 {
    let middle = below / 2.0 + above / 2.0;
    // Between short decimals it is a short decimal too, and should print as one.
    let short = (middle * 1e6 + ROUNDER - ROUNDER) / 1e6;
    let is_short = (short - middle).abs() <= f64::EPSILON * below.abs().max(above.abs()).min(1e9);
    let middle = if is_short && below < short && short < above { short } else { middle };
    if below <= middle && middle < above { middle } else { below }
}

/// The edges of at most `bins` bins of about equal counts, given the distinct values in order.
///
/// A value common enough to fill a bin gets its own, and the other bins share the other rows, so
/// ties do not waste the budget.
pub fn edges(values: &[f64], counts: &[u32], bins: usize) -> Vec<f64> {
    let total: u64 = counts.iter().map(|&count| u64::from(count)).sum();
    let is_common = |count: u32| u64::from(count) * bins as u64 >= total;
    let common = counts.iter().filter(|&&count| is_common(count));
    let mut common_left = common.clone().count();
    let mut rows_left = total - common.map(|&count| u64::from(count)).sum::<u64>();
    let mut edges = Vec::new();
    let mut held = 0;
    for at in 0..values.len().saturating_sub(1) {
        let bins_left = bins - edges.len();
        if bins_left == 1 {
            break;
        }
        if is_common(counts[at]) {
            common_left -= 1;
        } else {
            held += u64::from(counts[at]);
        }
        let full = held * bins_left.saturating_sub(common_left) as u64 >= rows_left;
        let beside_common =
            is_common(counts[at]) || (is_common(counts[at + 1]) && bins_left > common_left);
        if full || beside_common || values.len() - at <= bins_left {
            edges.push(midpoint(values[at], values[at + 1]));
            rows_left -= std::mem::take(&mut held);
        }
    }
    edges
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_do_not_waste_bins() {
        let values: Vec<_> = (0..91).map(f64::from).collect();
        let mut counts = vec![1; 91];
        counts[0] = 10_000;
        assert_eq!(edges(&values, &counts, 4), [0.5, 30.5, 60.5]);
    }

    #[test]
    fn few_values_keep_a_bin_each() {
        assert_eq!(edges(&[1.0, 2.0, 4.0], &[1, 1, 500], 3), [1.5, 3.0]);
    }
}
