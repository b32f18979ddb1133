//! The split that one column offers a node.
//!
//! [`Searcher::assess`] finds only how good the split is. Where it lies is worked out later, for
//! the winner alone.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8};

use crate::data::{Keys, NodeRows, Presence, Ranked};
use crate::error::Result;
use crate::lanes::{LANES, PADDING, out_of_line};
use crate::memory::provide;
use crate::random::Random;
use crate::split::monotone::Bounds;
use crate::split::{BARRED, MOST_TRUSTED_LEVELS, Statistics, Subsets, Sweep};

#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub data: &'a Ranked<'a>,
    pub rows: &'a NodeRows,
    pub stats: &'a Statistics,
    /// If the table is sparse.
    pub presence: Option<&'a Presence>,
    /// Asks for a random split, not the best.
    pub seed: Option<u64>,
    pub monotone: &'a [i8],
    pub bounds: Bounds,
}

pub struct Offer {
    pub column: usize,
    /// Rows whose keys are above this one go right.
    pub cut: u32,
    pub choice: Choice,
    /// Whether missing values go right, if the node has any.
    pub missing_right: Option<bool>,
    pub gain: f64,
}

pub enum Choice {
    /// A threshold between the values on either side of the cut.
    Between,
    Threshold(f64),
    /// The levels that go left, and right.
    Levels([Vec<u32>; 2]),
}

/// What [`Searcher::assess`] left in the keys and the sweep.
enum Found {
    /// Scored cuts of keys from `low` up.
    Cuts { low: u32, missing_right: Option<bool> },
    /// Both placings of the missing values were swept, and this cut of the first is better. The
    /// keys are still those of the second, with the missing values at `low`.
    MissingRight { low: u32, cut: u32 },
    /// The keys are sides.
    Threshold { threshold: f64, missing_right: Option<bool> },
    /// The levels have sides. Unrelated ones would gain `chance`.
    Subset { chance: f64 },
}

impl Default for Found {
    fn default() -> Self {
        Self::Cuts { low: 0, missing_right: None }
    }
}

#[derive(Default)]
pub struct Searcher {
    column: usize,
    gain: f64,
    found: Found,
    keys: Vec<u32>,
    values: Vec<f64>,
    sweep: Sweep,
    subsets: Subsets,
    stored: Stored,
}

/// The rows of a node that a sparse column stores.
#[derive(Default)]
struct Stored {
    /// How many they are, if the keys are theirs and then the rest's, and not the whole node's.
    count: Option<usize>,
    /// Their places in the node, and in the column.
    places: Vec<u32>,
    positions: Vec<u32>,
    stats: Option<Box<Statistics>>,
    spare: Vec<u32>,
}

impl Searcher {
    /// The merit of the column's split: its gain, less what chance would gain. [`BARRED`] if it has
    /// no split, or sees early that it cannot beat `floor`.
    #[inline(always)]
    pub fn assess<S: Simd>(
        &mut self,
        simd: S,
        question: &Question,
        column: usize,
        floor: f64,
    ) -> Result<f64> {
        let Question { data, rows, stats, presence, seed, monotone, bounds } = *question;
        if presence.is_some_and(|presence| presence.lacks(column)) {
            return Ok(BARRED);
        }
        let about = &data.columns[column];
        self.sweep.constraint =
            monotone.get(column).and_then(|&sign| stats.constraint(bounds, sign));
        (self.column, self.stored.count) = (column, None);
        if let (Some(presence), Keys::Sparse { rows, keys, zero }) = (presence, &about.keys) {
            return self.assess_stored(simd, question, presence, (rows, keys, *zero));
        }
        provide(&mut self.keys, rows.len() + PADDING)?;
        if let Some(seed) = seed.filter(|_| !about.categorical) {
            provide(&mut self.values, rows.len() + PADDING)?;
            let rows = rows.heads().as_flattened().iter().map(|&head| head as u32 as usize);
            data.table.gather(column, rows, &mut self.values);
            return self.random_threshold(simd, data, stats, seed);
        }
        let [low, high] = data.gather(simd, column, rows, &mut self.keys);
        if low == high {
            return Ok(BARRED);
        }
        if about.categorical {
            return out_of_line!(simd, self.subset(simd, question, high, floor));
        }
        if high == about.missing {
            return self.cut_with_missing(simd, stats, [low, high]);
        }
        self.found = Found::Cuts { low, missing_right: None };
        self.gain = self.sweep.best_gain_in_line(simd, stats, &self.keys, [low, high])?;
        Ok(self.gain)
    }

    /// For a sparse column, with its rising rows, their keys, and the key of every other row.
    #[inline(never)]
    fn assess_stored<S: Simd>(
        &mut self,
        simd: S,
        &Question { data, stats: node, seed, .. }: &Question,
        presence: &Presence,
        (rows, keys, zero): (&[u32], &[u32], u32),
    ) -> Result<f64> {
        let Stored { count: stored, places, positions, stats: spare, .. } = &mut self.stored;
        provide(places, rows.len())?;
        provide(positions, rows.len())?;
        let count = presence.find(rows, places, positions);
        if count == 0 {
            return Ok(BARRED);
        }
        let mut stats = spare.take().unwrap_or_default();
        stats.shrink(node, &places[..count])?;
        let (positions, len) = (&positions[..count], stats.rows);
        provide(&mut self.keys, len + PADDING)?;
        *stored = Some(count);
        let gain = if let (Some(seed), Some((_, values))) =
            (seed, data.table.sparse_column(self.column))
        {
            provide(&mut self.values, len + PADDING)?;
            pick(&mut self.values, len, values, positions, 0.0);
            self.random_threshold(simd, data, &stats, seed)
        } else {
            let own = pick(&mut self.keys, len, keys, positions, zero);
            let [low, high] =
                own.iter().fold([own[0]; 2], |[low, high], &key| [low.min(key), high.max(key)]);
            self.found = Found::Cuts { low, missing_right: None };
            match high {
                _ if low == high => Ok(BARRED),
                _ if high == data.columns[self.column].missing => {
                    self.cut_with_missing(simd, &stats, [low, high])
                }
                _ => self.sweep(simd, &stats, [low, high]),
            }
        };
        self.stored.stats = Some(stats);
        gain
    }

    /// Whether chance alone would gain as much as the split that was assessed last.
    #[inline(always)]
    pub fn is_doubtful(&self, stats: &Statistics) -> bool {
        let Found::Subset { chance } = self.found else { return false };
        chance > 0.0 && self.gain - chance <= stats.tolerance
    }

    /// The split that was assessed last, and the rows' keys.
    #[inline(always)]
    pub fn offer<S: Simd>(&mut self, simd: S, question: &Question) -> Result<(Offer, &[u32])> {
        let Question { data, rows, stats, .. } = *question;
        let (column, gain, stored) = (self.column, self.gain, &mut self.stored);
        let stats = stored.count.and(stored.stats.as_deref()).unwrap_or(stats);
        let keys = &mut self.keys[..stats.rows.next_multiple_of(LANES)];
        let (cut, choice, missing_right) = match self.found {
            Found::Cuts { low, missing_right } => {
                (self.sweep.locate(simd, stats, keys, low, gain), Choice::Between, missing_right)
            }
            Found::MissingRight { low, cut } => {
                let missing = data.columns[column].missing;
                keys.iter_mut().for_each(|key| *key = if *key == low { missing } else { *key - 1 });
                (cut, Choice::Between, Some(true))
            }
            Found::Threshold { threshold, missing_right } => {
                (0, Choice::Threshold(threshold), missing_right)
            }
            Found::Subset { .. } => {
                let sides = self.subsets.sides(&mut keys[..rows.len()])?;
                let side =
                    sides.iter().position(|side| side.contains(&data.columns[column].missing));
                (0, Choice::Levels(sides), side.map(|side| side == 1))
            }
        };
        let offer = Offer { column, cut, choice, missing_right, gain };
        let Some(count) = stored.count else { return Ok((offer, &self.keys)) };
        provide(&mut stored.spare, rows.len() + PADDING)?;
        let all = &mut stored.spare[..rows.len().next_multiple_of(LANES)];
        all.fill(self.keys[count]);
        stored.places[..count]
            .iter()
            .zip(&self.keys)
            .for_each(|(&at, &key)| all[at as usize] = key);
        let first = all[0];
        all[rows.len()..].fill(first);
        Ok((offer, all))
    }

    #[inline(always)]
    fn sweep<S: Simd>(&mut self, simd: S, stats: &Statistics, range: [u32; 2]) -> Result<f64> {
        self.gain = self.sweep.best_gain(simd, stats, &self.keys, range)?;
        Ok(self.gain)
    }

    /// Sweeps with the missing values above all others, then below.
    #[inline(always)]
    fn cut_with_missing<S: Simd>(
        &mut self,
        simd: S,
        stats: &Statistics,
        [low, missing]: [u32; 2],
    ) -> Result<f64> {
        let padded = stats.rows.next_multiple_of(LANES);
        let keys = &mut self.keys[..padded];
        let top =
            keys.iter().fold(0, |top, &key| top.max(if key == missing { 0 } else { key })) + 1;
        keys.iter_mut().for_each(|key| *key = top.min(*key));
        let right = self.sweep(simd, stats, [low, top])?;
        let cut = self.sweep.locate(simd, stats, &self.keys, low, right);
        let keys = &mut self.keys[..padded];
        keys.iter_mut().for_each(|key| *key = if *key == top { low } else { *key + 1 });
        let left = self.sweep(simd, stats, [low, top])?;
        (self.found, self.gain) = if left <= right + stats.tolerance {
            (Found::MissingRight { low, cut }, right)
        } else if self.sweep.locate(simd, stats, &self.keys, low, left) > low {
            (Found::Cuts { low, missing_right: Some(false) }, left)
        } else {
            // It parts the missing values from the rest, which a constraint barred the first time.
            (Found::MissingRight { low, cut: top - 1 }, left)
        };
        Ok(self.gain)
    }

    /// A threshold drawn evenly between the least and greatest finite values that were gathered.
    #[inline(always)]
    fn random_threshold<S: Simd>(
        &mut self,
        simd: S,
        data: &Ranked,
        stats: &Statistics,
        seed: u64,
    ) -> Result<f64> {
        let mut random = Random::new(seed, self.column as u64);
        let values = &self.values[..stats.rows.next_multiple_of(LANES)];
        let ([low, high], missing) = extremes(simd, values);
        let [mut from, mut to] = [low, high];
        if (high - low).is_infinite() {
            let finite = values.iter().copied().filter(|value| value.is_finite());
            [from, to] = [finite.clone().fold(high, f64::min), finite.fold(low, f64::max)];
        }
        let share = random.unit();
        let drawn = from * (1.0 - share) + to * share;
        let drawn = if low <= drawn && drawn < high { drawn } else { low };
        let (threshold, missing_right) = match data.snap(self.column, low, drawn, high) {
            Some(threshold) if low < high => (threshold, random.bits() & 1 == 1),
            _ if missing && low <= high => {
                self.sweep.constraint = None;
                (f64::INFINITY, true)
            }
            _ => return Ok(BARRED),
        };
        for (keys, values) in
            self.keys.as_chunks_mut().0.iter_mut().zip(values.as_chunks::<LANES>().0)
        {
            *keys = values
                .map(|value| u32::from((value > threshold) | (value.is_nan() & missing_right)));
        }
        self.found =
            Found::Threshold { threshold, missing_right: missing.then_some(missing_right) };
        self.sweep(simd, stats, [0, 1])
    }

    #[inline(always)]
    fn subset<S: Simd>(
        &mut self,
        simd: S,
        question: &Question,
        high: u32,
        floor: f64,
    ) -> Result<f64> {
        let Question { data, rows, stats, seed, .. } = *question;
        let levels = self.subsets.group(&mut self.keys[..rows.len()], high)?;
        // A level that is unrelated to the target still explains this much, on average.
        let trusted = seed.is_some() || data.columns[self.column].missing <= MOST_TRUSTED_LEVELS;
        let per_level = if trusted { 0.0 } else { stats.risk / (rows.len() - 1) as f64 };
        if stats.risk - (levels - 1) as f64 * per_level + stats.tolerance <= floor {
            return Ok(BARRED);
        }
        let random = seed.map(|seed| Random::new(seed, self.column as u64));
        let [gain, chance] =
            self.subsets.choose(simd, stats, &mut self.keys, random, per_level, &mut self.sweep)?;
        (self.gain, self.found) = (gain, Found::Subset { chance });
        Ok(gain - chance)
    }
}

/// Writes the `items` at some positions, then `zero` up to `len`, then the first again to the end
/// of a vector.
#[inline(always)]
fn pick<'o, T: Copy>(
    out: &'o mut [T],
    len: usize,
    items: &[T],
    positions: &[u32],
    zero: T,
) -> &'o [T] {
    let out = &mut out[..len.next_multiple_of(LANES)];
    out.iter_mut().zip(positions).for_each(|(out, &at)| *out = items[at as usize]);
    out[positions.len()..len].fill(zero);
    out[len..].fill(items[positions[0] as usize]);
    out
}

/// The least and greatest of whole vectors of values, and whether any is missing.
#[inline(always)]
fn extremes<S: Simd>(simd: S, values: &[f64]) -> ([f64; 2], bool) {
    let mut low = f64x8::splat(simd, f64::INFINITY);
    let (mut high, mut missing) = (-low, mask64x8::splat(simd, false));
    for values in values.as_chunks::<LANES>().0 {
        // Adding zero leaves only one zero, so that the extremes do not depend on lane order.
        let values = f64x8::load_array(simd, *values) + 0.0;
        low = values.simd_lt(low).select(values, low);
        high = values.simd_gt(high).select(values, high);
        missing |= values.is_nan();
    }
    ([low.reduce_min(), high.reduce_max()], missing.any_true())
}
