//! Comparing models by their losses on held-out rows.
//!
//! Scattered rows show how a model does on known subjects, and whole runs how it does on new ones.
//! Nobody has said which will come, so both count. And no gain on known subjects may leave new ones
//! worse off than a constant would.

use std::ops::{Add, Index, IndexMut};

use super::Kind;

/// The loss on new subjects rises far more slowly past its least than that on known ones falls, so
/// this small weight costs both about as much on real panels.
const WEIGHT_OF_NEW: f64 = 0.175;
/// The loss on new subjects may give back this share of its best gain over a constant's. The rest
/// allows for luck in the few subjects that were held out.
const MOST_GIVEN_BACK: f64 = 0.7;
/// If there was little gain, it may still exceed its least by this share.
const MOST_ABOVE_LEAST: f64 = 0.07;
/// Rows are related if the two losses differ by this share of a constant's, and this of their own.
const LEAST_GAP: f64 = 0.02;
const LEAST_RELATIVE_GAP: f64 = 0.1;

/// A weighted mean, which pools with others.
#[derive(Clone, Copy, Default)]
pub struct Mean {
    pub sum: f64,
    pub weight: f64,
}

impl Mean {
    pub fn new(mean: f64, weight: f64) -> Self {
        Self { sum: mean * weight, weight }
    }

    pub fn value(self) -> f64 {
        self.sum / self.weight
    }
}

impl Add for Mean {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { sum: self.sum + other.sum, weight: self.weight + other.weight }
    }
}

/// The mean loss of the held-out rows of each kind.
#[derive(Clone, Copy, Default)]
pub struct Losses([Mean; 2]);

impl Index<Kind> for Losses {
    type Output = Mean;

    fn index(&self, kind: Kind) -> &Mean {
        &self.0[kind as usize]
    }
}

impl IndexMut<Kind> for Losses {
    fn index_mut(&mut self, kind: Kind) -> &mut Mean {
        &mut self.0[kind as usize]
    }
}

impl Add for Losses {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self([self.0[0] + other.0[0], self.0[1] + other.0[1]])
    }
}

impl Losses {
    /// The losses on known and on new subjects, if both kinds were held out.
    fn both(&self) -> Option<[f64; 2]> {
        self.0.iter().all(|mean| mean.weight > 0.0).then(|| self.0.map(Mean::value))
    }

    pub fn pooled(&self) -> f64 {
        (self.0[0] + self.0[1]).value()
    }

    /// The loss that new rows can be promised, whether their subjects are known or not.
    pub fn promised(&self) -> Option<f64> {
        self.0.iter().rfind(|mean| mean.weight > 0.0).map(|mean| mean.value())
    }
}

/// Follows one model as it grows.
#[derive(Clone)]
pub struct Judge {
    /// The losses of a constant.
    start: Losses,
    expects_known: bool,
    classifies: bool,
    least_on_new: f64,
    /// The losses of the best stage that was not admitted.
    refused: Option<Losses>,
}

impl Judge {
    /// A table that `names_subjects` in a column usually wants known ones. But a model that
    /// `classifies` could then be surely wrong about new ones, so they are protected all the same.
    pub fn new(start: Losses, names_subjects: bool, classifies: bool) -> Self {
        Self {
            start,
            expects_known: names_subjects,
            classifies,
            least_on_new: f64::MAX,
            refused: None,
        }
    }

    /// What to minimise.
    pub fn score(&self, losses: &Losses) -> f64 {
        match losses.both() {
            Some([known, _]) if self.expects_known => known,
            Some([known, new]) => (1.0 - WEIGHT_OF_NEW) * known + WEIGHT_OF_NEW * new,
            None => losses.pooled(),
        }
    }

    /// Whether the model's next stage does better on new subjects than a constant, or about as well as
    /// any stage before it.
    pub fn admits(&mut self, losses: &Losses) -> bool {
        let Some([_, new]) = losses.both() else { return true };
        self.least_on_new = self.least_on_new.min(new);
        let (least, constant) = (self.least_on_new, self.start[Kind::InRun].value());
        let most =
            least + (MOST_GIVEN_BACK * (constant - least)).max(MOST_ABOVE_LEAST * least.abs());
        let admitted = !self.protects_new() || new <= most;
        if !admitted && self.refused.is_none_or(|best| self.score(losses) < self.score(&best)) {
            self.refused = Some(*losses);
        }
        admitted
    }

    pub fn protects_new(&self) -> bool {
        self.classifies || !self.expects_known
    }

    /// Whether the stage that was `kept`, or a better one that was refused, shows related rows.
    pub fn finds_related(&self, kept: &Losses) -> bool {
        let better = self.refused.filter(|refused| self.score(refused) < self.score(kept));
        self.favours_known(kept) || better.is_some_and(|losses| self.favours_known(&losses))
    }

    /// Whether a model gains far more on known subjects than on new ones. The two kinds are
    /// different rows, so each loss is taken as a share of a constant's.
    fn favours_known(&self, losses: &Losses) -> bool {
        let (Some([known, new]), Some(start)) = (losses.both(), self.start.both()) else {
            return false;
        };
        let (known, new, rows) = (known / start[0], new / start[1], losses[Kind::InRun].weight);
        // The last term allows for the two losses' sampling error.
        new - known > LEAST_GAP + new * (LEAST_RELATIVE_GAP + 2.0 / rows.sqrt())
    }
}
