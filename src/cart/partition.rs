//! Carrying out a split. Rows keep their order on each side, so they stay in the table's order.

use super::columns::{Choice, Offer};
use super::grow::Open;
use super::{Branch, Rule};
use crate::data::sort::{entry, position};
use crate::data::{Ranked, Row};
use crate::error::Result;
use crate::memory::provide;

#[derive(Default)]
pub struct Partitioner {
    keys: Vec<u32>,
    values: Vec<f64>,
    sides: Vec<bool>,
    spare: Vec<Row>,
}

impl Partitioner {
    #[inline(always)]
    pub fn apply(
        &mut self,
        data: &Ranked,
        node: &mut Open,
        weights: Option<&[f64]>,
        offer: Offer,
        gain: f64,
    ) -> Result<Branch> {
        let (rows, column) = (&mut *node.rows, offer.column);
        let missing = data.columns[column].missing;
        let missing_left = offer.missing_right == Some(false);
        provide(&mut self.keys, rows.len())?;
        provide(&mut self.spare, rows.len())?;
        let (mut below, mut above) = (0, u64::MAX);
        let lefts = match &offer.choice {
            &Choice::Key(cut) => {
                data.gather(column, rows, &mut self.keys);
                let stays_left = if missing_left { missing } else { cut };
                partition(rows, &self.keys, &mut self.spare, |row, key| {
                    // Counting up from just over the cut, the nearest keys come first and last.
                    let distance = entry(key.wrapping_sub(cut + 1), row.index as usize);
                    (below, above) = (below.max(distance), above.min(distance));
                    (key > cut) & (key != stays_left)
                })
            }
            &Choice::Threshold(threshold) => {
                provide(&mut self.values, rows.len())?;
                let indices = rows.iter().map(|row| row.index as usize);
                data.table.gather(column, indices, &mut self.values);
                partition(rows, &self.values, &mut self.spare, |_, value| {
                    (value > threshold) | (value.is_nan() & !missing_left)
                })
            }
            Choice::Sides(sides) => {
                data.gather(column, rows, &mut self.keys);
                provide(&mut self.sides, missing as usize + 1)?;
                sides.iter().for_each(|&(level, right)| self.sides[level as usize] = right);
                partition(rows, &self.keys, &mut self.spare, |_, key| self.sides[key as usize])
            }
        };
        let missing_right =
            offer.missing_right.unwrap_or_else(|| is_right_heavier(rows, lefts, weights));
        let rule = match offer.choice {
            Choice::Key(_) => Rule::Between(position(below) as u32, position(above) as u32),
            Choice::Threshold(threshold) => Rule::Threshold(threshold),
            Choice::Sides(sides) => {
                let listed = sides.iter().filter(|side| side.1 != missing_right);
                let mut listed: Box<[u32]> = listed.map(|side| side.0).collect();
                listed.sort_unstable();
                Rule::Subset(listed)
            }
        };
        let [start, middle, end] = [0, lefts, rows.len()].map(|at| (node.start + at) as u32);
        Ok(Branch { start, middle, end, column: column as u32, rule, missing_right, gain })
    }
}

/// Moves the rows that go right to the end, without a branch. Returns how many go left.
#[inline(always)]
fn partition<T: Copy>(
    rows: &mut [Row],
    keys: &[T],
    spare: &mut [Row],
    mut goes_right: impl FnMut(&Row, T) -> bool,
) -> usize {
    let (keys, spare) = (&keys[..rows.len()], &mut spare[..rows.len()]);
    let mut lefts = 0;
    for (at, &key) in keys.iter().enumerate() {
        let row = rows[at];
        (rows[lefts], spare[at - lefts]) = (row, row);
        lefts += usize::from(!goes_right(&row, key));
    }
    rows[lefts..].copy_from_slice(&spare[..keys.len() - lefts]);
    lefts
}

/// A tie goes right, as in scikit-learn, even if rounding has blurred it.
#[inline(always)]
fn is_right_heavier(rows: &[Row], lefts: usize, weights: Option<&[f64]>) -> bool {
    let (left, right) = rows.split_at(lefts);
    if weights.is_none() {
        let count = |rows: &[Row]| rows.iter().map(|row| row.count).sum::<u32>();
        return count(right) >= count(left);
    }
    let weight = |rows: &[Row]| rows.iter().map(|row| row.weight(weights)).sum::<f64>();
    weight(right) >= weight(left) * (1.0 - 1e-12)
}
