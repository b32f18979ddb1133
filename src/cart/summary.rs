//! What some rows would predict as a leaf.

use crate::data::Row;
use crate::error::Result;
use crate::impurity::{Impurity, Moments};
use crate::memory::zeroed;
use crate::model::{Cover, Leaf, Share};
use crate::split::Objective;

pub struct Summariser<'a> {
    objective: Objective<'a>,
    /// A weight for each class, in parts that rows take in turn so that their additions overlap.
    /// All zero between leaves, and empty for a numeric target.
    totals: Vec<[f64; 4]>,
    shares: Vec<Share>,
    values: Vec<f64>,
    /// Values with their weights.
    sorted: Vec<(f64, f64)>,
}

impl<'a> Summariser<'a> {
    pub fn new(objective: Objective<'a>) -> Result<Self> {
        let totals = zeroed(objective.classes.unwrap_or(0) as usize)?;
        let (shares, values, sorted) = Default::default();
        Ok(Self { objective, totals, shares, values, sorted })
    }

    /// What a monotone constraint puts in order: their value, or the second class's share.
    pub fn ordinate(&mut self, rows: &[Row]) -> Result<f64> {
        let leaf = self.leaf(rows, 1.0)?.0;
        Ok(leaf.values().first().map_or_else(|| leaf.share(1), |&value| value))
    }

    /// Values are multiplied by `scale`, but their impurity is not.
    #[inline]
    pub fn leaf(&mut self, rows: &[Row], scale: f64) -> Result<(Leaf<'_>, Cover)> {
        let (outputs, len) = (self.objective.outputs, rows.len() as u32);
        if !self.totals.is_empty() {
            let (leaf, weight) = self.classes(rows);
            return Ok((leaf, Cover { rows: len, weight, impurity: 0.0 }));
        }
        let (mut weight, mut risk) = (0.0, 0.0);
        self.values.clear();
        for output in 0..outputs {
            let own = self.centre(rows, output)?;
            (weight, risk) = (own.weight, risk + own.risk);
            self.values.push(own.mean * scale);
        }
        let leaf = if let [value] = self.values[..] {
            Leaf::Value(value)
        } else {
            Leaf::Values(self.values[..].into())
        };
        Ok((leaf, Cover { rows: len, weight, impurity: risk / weight / outputs as f64 }))
    }

    /// An output's weight, its mean or median, and its risk around that.
    #[inline]
    fn centre(&mut self, rows: &[Row], output: usize) -> Result<Moments> {
        let objective @ Objective { impurity, weights, .. } = &self.objective;
        let each =
            rows.iter().map(|row| (objective.value(row.target, output), row.weight(*weights)));
        let mut all = Moments::of_all(each.clone());
        if *impurity == Impurity::SquaredError || rows.len() == 1 {
            return Ok(all);
        }
        if *impurity == Impurity::AbsoluteError {
            self.sorted.clear();
            self.sorted.try_reserve(rows.len())?;
            self.sorted.extend(each.clone());
            all.mean = median(&mut self.sorted);
        }
        all.risk = each.map(|(value, weight)| weight * impurity.of_value(value, all.mean)).sum();
        Ok(all)
    }

    /// The rows' classes, and their weight.
    #[inline]
    fn classes(&mut self, rows: &[Row]) -> (Leaf<'_>, f64) {
        let weights = self.objective.weights;
        if rows.iter().all(|row| row.target == rows[0].target) {
            let weight = rows.iter().map(|row| row.weight(weights)).sum();
            return (Leaf::Class(rows[0].target as u32), weight);
        }
        for (at, row) in rows.iter().enumerate() {
            self.totals[row.target as usize][at % 4] += row.weight(weights);
        }
        self.shares.clear();
        let classes = self.totals.len();
        let mut take = |class: usize| {
            let share = std::mem::take(&mut self.totals[class]).iter().sum();
            self.shares.extend((share > 0.0).then_some(Share { class: class as u32, share }));
        };
        if classes <= rows.len() {
            (0..classes).for_each(take);
        } else {
            rows.iter().for_each(|row| take(row.target as usize));
            self.shares.sort_unstable_by_key(|share| share.class);
        }
        let weight: f64 = self.shares.iter().map(|share| share.share).sum();
        self.shares.iter_mut().for_each(|share| share.share /= weight);
        (Leaf::Shares(self.shares.as_slice().into()), weight)
    }
}

/// Of values with weights. If two values part the weight evenly, it is halfway between them.
fn median(mut items: &mut [(f64, f64)]) -> f64 {
    let weigh = |items: &[(f64, f64)]| items.iter().map(|item| item.1).sum::<f64>();
    let half = weigh(items) / 2.0;
    let slack = half * 4.0 * f64::EPSILON * items.len() as f64;
    // The weight that has been set aside below the items, and the least value above them.
    let (mut below, mut above) = (0.0, None);
    loop {
        let (lower, &mut (value, weight), higher) =
            items.select_nth_unstable_by(items.len() / 2, |a, b| a.0.total_cmp(&b.0));
        let before = below + weigh(lower);
        if before >= half - slack && !lower.is_empty() {
            (items, above) = (lower, Some(value));
        } else if before + weight < half - slack && !higher.is_empty() {
            (items, below) = (higher, before + weight);
        } else {
            let next = higher.iter().map(|item| item.0).chain(above).reduce(f64::min);
            let next = next.filter(|_| before + weight <= half + slack);
            return next.map_or(value, |next| value / 2.0 + next / 2.0);
        }
    }
}
