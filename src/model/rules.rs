//! Rules: conditions that imply a class.

use serde::{Deserialize, Serialize};

use super::{Schema, Share};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Requirement {
    AtMost(f64),
    Above(f64),
    /// One of these rising levels, or positions of ordered levels.
    Among(Vec<u32>),
    Outside(Vec<u32>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    pub column: u32,
    pub requirement: Requirement,
    /// How far a missing value meets it, from 0 to 1.
    pub missing: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub conditions: Vec<Condition>,
    pub class: u32,
    /// Its vote, or in a list its class's share.
    pub confidence: f64,
    /// The weight of the training rows that it covers, and their classes.
    pub weight: f64,
    pub shares: Vec<Share>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuleSet {
    pub rules: Vec<Rule>,
    /// The class of a row that no rule covers.
    pub default: u32,
    /// Each class's share of the training rows.
    pub prior: Vec<f64>,
}

impl RuleSet {
    /// Among rules that vote, the classes of the rows that none covers. They are in a last rule with
    /// no conditions and no vote. A set without one leaves all classes equally likely.
    pub fn uncovered_shares(&self) -> Option<&[Share]> {
        let last = self.rules.last()?;
        (last.conditions.is_empty() && last.confidence == 0.0).then_some(&last.shares)
    }

    /// Its rules, but for any that holds [`Self::uncovered_shares`].
    pub fn proper_rules(&self) -> &[Rule] {
        &self.rules[..self.rules.len() - usize::from(self.uncovered_shares().is_some())]
    }

    pub(super) fn fits(&self, schema: &Schema) -> bool {
        let classes = schema.classes.unwrap_or(0);
        let sound = |rule: &Rule| {
            rule.class < classes
                && rule.shares.iter().all(|share| share.class < classes)
                && rule.conditions.iter().all(|each| (each.column as usize) < schema.levels.len())
        };
        self.default < classes
            && self.prior.len() == classes as usize
            && self.rules.iter().all(sound)
    }
}
