//! The rows that a booster trains on and those that it is judged on, as [`crate::validation`] has
//! placed them.

use serde::{Deserialize, Serialize};

use super::shards::Shards;
use crate::error::Result;
use crate::validation::outliers::Extremes;
use crate::validation::{Kind, Place};

/// The rows of one `kind` that a fold holds out or, with no kind, those that it trains on.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Selection {
    fold: u8,
    kind: Option<Kind>,
}

impl Selection {
    pub fn has(self, place: Place) -> bool {
        match self.kind {
            Some(kind) => place == Place { fold: self.fold, kind },
            None => place.fold != self.fold,
        }
    }
}

/// Where the rows to validate on come from.
pub enum Validation<'a> {
    None,
    /// The caller's own.
    Given(Shards<'a>),
    /// The table's rows have places in so many folds.
    HeldOut {
        folds: u8,
        names_subjects: bool,
    },
}

pub struct Fold<'a> {
    pub training: Shards<'a>,
    pub held_out: Vec<(Kind, Shards<'a>)>,
    /// See [`Extremes::tame_range`].
    pub tame_range: Option<[f64; 2]>,
}

impl<'a> Fold<'a> {
    /// Rows to train on, with none held out.
    pub fn whole(training: Shards<'a>) -> Self {
        Self { training, held_out: Vec::new(), tame_range: None }
    }

    /// The same rows, with scores of their own.
    pub fn again(&self) -> Result<Self> {
        let held_out = self.held_out.iter().map(|(kind, rows)| Ok((*kind, rows.again()?)));
        let held_out = held_out.collect::<Result<_>>()?;
        Ok(Self { training: self.training.again()?, held_out, ..*self })
    }
}

impl<'a> Validation<'a> {
    pub fn names_subjects(&self) -> bool {
        matches!(self, Self::HeldOut { names_subjects: true, .. })
    }

    /// The folds of a table that have rows on both sides.
    pub fn folds(self, all: &mut Shards<'a>) -> Result<Vec<Fold<'a>>> {
        let count = match self {
            Self::None => return Ok(Vec::new()),
            Self::Given(mut given) => {
                let extremes = Extremes::merge(all.survey()?.extremes, given.survey()?.extremes);
                let (training, held_out) = (all.again()?, vec![(Kind::Scattered, given)]);
                return Ok(vec![Fold { training, held_out, tame_range: extremes.tame_range() }]);
            }
            Self::HeldOut { folds, .. } => folds,
        };
        let (tame_range, mut folds) = (all.survey()?.extremes.tame_range(), Vec::new());
        for fold in 0..count {
            let mut held_out = Vec::new();
            for kind in [Kind::Scattered, Kind::InRun] {
                held_out.push((kind, all.select(Selection { fold, kind: Some(kind) })?));
            }
            held_out.retain(|(_, rows)| rows.rows > 0);
            let training = all.select(Selection { fold, kind: None })?;
            if training.rows > 0 && !held_out.is_empty() {
                folds.push(Fold { training, held_out, tame_range });
            }
        }
        Ok(folds)
    }
}
