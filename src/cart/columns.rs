//! The split that one column offers a node.

use fearless_simd::Simd;

use crate::data::{Ranked, Row};
use crate::error::Result;
use crate::memory::{collect, provide};
use crate::random::Random;
use crate::split::{Cut, PADDING, Statistics, Subsets, Sweep};

/// Subsets of a column with more levels than this compete on the gain that chance cannot explain.
const MOST_TRUSTED_LEVELS: u32 = 10;
const NO_FLOOR: f64 = f64::NEG_INFINITY;

pub struct Question<'a> {
    pub data: &'a Ranked<'a>,
    pub rows: &'a [Row],
    pub stats: &'a Statistics,
    /// Asks for a random split, not the best.
    pub seed: Option<u64>,
}

pub struct Offer {
    pub column: usize,
    pub choice: Choice,
    /// Whether missing values go right, if the node has any.
    pub missing_right: Option<bool>,
    pub gain: f64,
    /// What it competes on.
    pub merit: f64,
    /// Chance alone would gain as much, so it is a last resort.
    doubtful: bool,
}

pub enum Choice {
    /// Keys up to this one go left.
    Key(u32),
    Threshold(f64),
    /// The node's levels, and whether each goes right.
    Sides(Box<[(u32, bool)]>),
}

impl Offer {
    fn new(column: usize, choice: Choice, missing_right: Option<bool>, gain: f64) -> Self {
        Self { column, choice, missing_right, gain, merit: gain, doubtful: false }
    }

    pub fn is_credible(&self) -> bool {
        !self.doubtful
    }
}

#[derive(Default)]
pub struct Searcher {
    keys: Vec<u32>,
    values: Vec<f64>,
    sweep: Sweep,
    subsets: Subsets,
}

impl Searcher {
    /// The column's split, if it has one. One whose merit is not above `floor` may be withheld.
    #[inline(always)]
    pub fn offer<S: Simd>(
        &mut self,
        simd: S,
        question: &Question,
        column: usize,
        floor: f64,
    ) -> Result<Option<Offer>> {
        let Question { data, rows, stats, seed } = *question;
        let about = &data.columns[column];
        provide(&mut self.keys, rows.len() + PADDING)?;
        if let Some(seed) = seed.filter(|_| !about.categorical) {
            let random = Random::new(seed, column as u64);
            return simd.vectorize(
                #[inline(always)]
                || self.random_threshold(simd, question, column, random),
            );
        }
        let [low, high] = data.gather(column, rows, &mut self.keys);
        if low == high {
            return Ok(None);
        }
        if about.categorical {
            return simd.vectorize(
                #[inline(always)]
                || self.subset(simd, question, column, high, floor),
            );
        }
        if high == about.missing {
            return self.cut_with_missing(simd, stats, column, [low, high]);
        }
        self.sweep.sum_left(simd, stats, &self.keys, [low, high])?;
        let cut = self.sweep.choose(simd, stats, &self.keys, low, floor);
        Ok(cut.map(|cut| Offer::new(column, Choice::Key(cut.key), None, cut.gain)))
    }

    #[inline(never)]
    fn best_cut<S: Simd>(
        &mut self,
        simd: S,
        stats: &Statistics,
        range: [u32; 2],
        floor: f64,
    ) -> Result<Option<Cut>> {
        simd.vectorize(
            #[inline(always)]
            || {
                self.sweep.sum_left(simd, stats, &self.keys, range)?;
                Ok(self.sweep.choose(simd, stats, &self.keys, range[0], floor))
            },
        )
    }

    /// Sweeps with the missing values above all others, then below.
    #[inline(always)]
    fn cut_with_missing<S: Simd>(
        &mut self,
        simd: S,
        stats: &Statistics,
        column: usize,
        [low, missing]: [u32; 2],
    ) -> Result<Option<Offer>> {
        let keys = &mut self.keys[..stats.rows];
        let top =
            keys.iter().fold(0, |top, &key| top.max(if key == missing { 0 } else { key })) + 1;
        keys.iter_mut().for_each(|key| *key = top.min(*key));
        let right = self.best_cut(simd, stats, [low, top], NO_FLOOR)?;
        let keys = &mut self.keys[..stats.rows];
        keys.iter_mut().for_each(|key| *key = if *key == top { low } else { *key + 1 });
        let floor = right.map_or(NO_FLOOR, |cut| cut.gain + stats.tolerance);
        // The cut that parts the missing values from the rest was in the first sweep too.
        let left = self.best_cut(simd, stats, [low, top], floor)?.filter(|cut| cut.key > low);
        let offer = |key, right, gain| Offer::new(column, Choice::Key(key), Some(right), gain);
        let left = left.map(|cut| offer(cut.key - 1, false, cut.gain));
        Ok(left.or(right.map(|cut| offer(cut.key, true, cut.gain))))
    }

    /// A threshold drawn evenly between the node's least and greatest finite values.
    #[inline(always)]
    fn random_threshold<S: Simd>(
        &mut self,
        simd: S,
        question: &Question,
        column: usize,
        mut random: Random,
    ) -> Result<Option<Offer>> {
        let Question { data, rows, stats, .. } = *question;
        provide(&mut self.values, rows.len())?;
        let values = &mut self.values[..rows.len()];
        data.table.gather(column, rows.iter().map(|row| row.index as usize), values);
        let extremes = |values: &mut dyn Iterator<Item = &f64>| {
            values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), &value| {
                (if value < low { value } else { low }, if value > high { value } else { high })
            })
        };
        let (low, high) = extremes(&mut values.iter());
        let missing = values.iter().fold(false, |any, value| any | value.is_nan());
        let (mut from, mut to) = (low, high);
        if (high - low).is_infinite() {
            (from, to) = extremes(&mut values.iter().filter(|value| value.is_finite()));
        }
        let share = random.unit();
        let drawn = from * (1.0 - share) + to * share;
        let drawn = if low <= drawn && drawn < high { drawn } else { low };
        let (threshold, missing_right) = match data.snap(column, low, drawn, high) {
            Some(threshold) if low < high => (threshold, random.bits() & 1 == 1),
            _ if missing && low <= high => (f64::INFINITY, true),
            _ => return Ok(None),
        };
        for (key, value) in self.keys.iter_mut().zip(values) {
            *key = u32::from((*value > threshold) | (value.is_nan() & missing_right));
        }
        let (choice, missing_right) =
            (Choice::Threshold(threshold), missing.then_some(missing_right));
        let cut = self.best_cut(simd, stats, [0, 1], NO_FLOOR)?;
        Ok(cut.map(|cut| Offer::new(column, choice, missing_right, cut.gain)))
    }

    #[inline(always)]
    fn subset<S: Simd>(
        &mut self,
        simd: S,
        question: &Question,
        column: usize,
        high: u32,
        floor: f64,
    ) -> Result<Option<Offer>> {
        let Question { data, rows, stats, seed } = *question;
        let levels = self.subsets.group(&mut self.keys[..rows.len()], high)?;
        // If levels are unrelated to the target, they still explain this share of the risk
        // between them, on average.
        let trusted = seed.is_some() || data.columns[column].missing <= MOST_TRUSTED_LEVELS;
        let chance = if trusted { 0.0 } else { (levels - 1) as f64 / (rows.len() - 1) as f64 };
        let chance = chance * *crate::lanes::TUNE;
        if stats.risk * (1.0 - chance) + stats.tolerance <= floor {
            return Ok(None);
        }
        let gain = match seed {
            None => self.subsets.best(simd, stats, &mut self.keys, &mut self.sweep)?,
            Some(seed) => {
                self.subsets.draw(Random::new(seed, column as u64), &mut self.keys[..rows.len()]);
                self.best_cut(simd, stats, [0, 1], NO_FLOOR)?.map(|cut| cut.gain)
            }
        };
        let merit = |gain| gain - chance * stats.risk;
        let Some(gain) = gain.filter(|&gain| merit(gain) > floor) else { return Ok(None) };
        let choice = Choice::Sides(collect(self.subsets.sides())?.into());
        let missing = data.columns[column].missing;
        let missing_right = self.subsets.sides().find(|side| side.0 == missing).map(|side| side.1);
        let (merit, doubtful) = (merit(gain), !trusted && merit(gain) <= stats.tolerance);
        Ok(Some(Offer { column, choice, missing_right, gain, merit, doubtful }))
    }
}
