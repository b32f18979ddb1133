//! Error-based pruning, with subtree raising (Quinlan 1993, chapter 4).

use std::borrow::Cow;

use super::cases::{Case, Counts, Division, Part};
use super::constants::*;
use super::grow::Grower;
use super::node::Node;
use super::{Algorithm, Attribute, Learner};
use crate::error::Result;
use crate::lanes::{exp, ln};
use crate::memory::collect;

impl Learner<'_> {
    /// The errors to expect of a leaf on new cases, at worst.
    pub(super) fn pessimistic_errors(&self, counts: &Counts) -> f64 {
        let (class, right) = counts.majority();
        let errors = (counts.total - right).max(0.0);
        // The margin is found from plain weights, and then costs what an error does.
        let factor = self.costs.factor_against(class);
        let (total, plain) =
            (self.costs.plain_weight(counts.each.iter().copied()), errors / factor);
        if total < EQUAL { 0.0 } else { errors + factor * self.margin(total, plain) }
    }

    /// How far the upper confidence limit of a binomial count lies above it.
    fn margin(&self, total: f64, errors: f64) -> f64 {
        let (confidence, c50) = (self.params.confidence, self.params.algorithm == Algorithm::C50);
        if confidence > 0.5 && !c50 {
            return 0.0;
        }
        if errors < EQUAL || (errors < 1.0 && (total > 1.0 || !c50)) {
            let flawless = total * (1.0 - exp(ln(confidence) / total));
            return if errors > 0.0 {
                flawless + errors * (self.margin(total, 1.0) - flawless)
            } else {
                flawless
            };
        }
        if errors + 0.5 >= total {
            return (total - errors).max(0.0) * if c50 { HOPELESS_SHARE } else { 1.0 };
        }
        let z = if c50 { interpolated_deviate(confidence) } else { self.params.deviate };
        let (seen, square) = (errors + 0.5, z * z);
        let spread = z * (seen * (1.0 - seen / total) + square / 4.0).sqrt();
        total * (seen + square / 2.0 + spread) / (total + square) - errors
    }
}

fn interpolated_deviate(confidence: f64) -> f64 {
    let at = DEVIATES.partition_point(|point| point.0 < confidence).clamp(1, DEVIATES.len() - 1);
    let [(from, low), (to, high)] = [DEVIATES[at - 1], DEVIATES[at]];
    low + (high - low) * (confidence - from) / (to - from)
}

impl Grower<'_> {
    /// Counts a tree's cases afresh, and prunes it from the leaves up. With `regrow`, a raised
    /// subtree that gains many cases is grown again.
    pub fn prune(&self, node: &mut Node, cases: &mut [Case], regrow: bool) -> Result<()> {
        self.prune_counted(
            node,
            self.count(cases),
            Part { known: cases, unknown: &[], share: 0.0 },
            regrow,
        )
    }

    fn prune_counted(
        &self,
        node: &mut Node,
        counts: Counts,
        part: Part,
        regrow: bool,
    ) -> Result<()> {
        let as_leaf = self.learner.pessimistic_errors(&counts);
        (node.counts, node.errors) = (counts, as_leaf);
        if node.counts.total < self.algorithm().least_branch() {
            node.cut_back();
        }
        let Some(test) = node.test.clone() else { return Ok(()) };
        self.job.check()?;
        part.with(|cases| {
            let division = self.learner.divide(cases, &test, |_| 0.0)?;
            self.each_branch(&division, cases, node.children.iter_mut(), |child, counts, part| {
                self.prune_counted(child, counts, part, regrow)
            })?;
            let children = node.children.iter();
            node.blended =
                !division.shares.is_empty() || children.clone().any(|child| child.blended);
            let as_tree = self.sum(children.map(|child| (child.errors, &child.counts)));
            let candidate = self.candidate(node);
            let as_branch = match candidate {
                Some(at) if node.children[at].is_leaf() => as_leaf,
                Some(at) => self.if_raised(&node.children[at], at, &division, cases)?,
                None => f64::INFINITY,
            };
            let beats = |simpler: f64, other: f64| simpler <= other + PRUNING_SLACK + EQUAL;
            match candidate {
                _ if beats(as_leaf, as_tree.min(as_branch)) => node.cut_back(),
                Some(at) if beats(as_branch, as_tree) => {
                    return self.raise(node, at, cases, regrow);
                }
                _ => node.errors = as_tree,
            }
            Ok(())
        })
    }

    /// The errors of a node's branches together. C5.0 takes the light ones as one leaf.
    fn sum<'c>(&self, branches: impl Iterator<Item = (f64, &'c Counts)>) -> f64 {
        let (mut sum, mut light) = (0.0, Counts::default());
        for (errors, counts) in branches.filter(|branch| branch.1.total > 0.0) {
            match self.algorithm() == Algorithm::C50 && counts.total < self.min_cases - EQUAL {
                true => light = light.plus(counts, 1.0),
                false => sum += errors,
            }
        }
        sum + self.learner.pessimistic_errors(&light)
    }

    /// The branch that might take its node's place.
    fn candidate(&self, node: &Node) -> Option<usize> {
        let (c50, column) = (self.algorithm() == Algorithm::C50, node.test.as_ref()?.column);
        let numeric = matches!(self.learner.attributes[column], Attribute::Numeric(_));
        let eligible = |child: &Node| {
            let fresh = child.test.as_ref().is_some_and(|test| !numeric || test.column != column);
            !c50 || (fresh && child.counts.total >= LEAST_RAISED_SHARE * node.counts.total - EQUAL)
        };
        // C5.0 takes the first of equals, and C4.5 the last.
        let margin = if c50 { EQUAL } else { -EQUAL };
        let weight = |at: usize| node.children[at].counts.total;
        let all = (0..node.children.len()).filter(|&at| eligible(&node.children[at]));
        let heaviest =
            all.reduce(|best, at| if weight(at) > weight(best) + margin { at } else { best });
        heaviest.filter(|_| self.learner.params.subtree_raising)
    }

    /// The errors of the branch `at`, if it took all of its node's cases.
    fn if_raised(
        &self,
        branch: &Node,
        at: usize,
        division: &Division,
        cases: &mut [Case],
    ) -> Result<f64> {
        // More cases change the shares of missing values. Without any, its own cases stay put.
        let mut cases = match branch.blended {
            true => collect(cases.iter().copied())?,
            false => division.beyond(cases, at)?,
        };
        let counts = self.count(&cases);
        let part = Part { known: &mut cases, unknown: &[], share: 0.0 };
        Ok(self.estimate(branch, counts, part, !branch.blended)?.0)
    }

    /// A subtree's errors and classes with other cases, in place of its own or `on_top` of them.
    fn estimate<'n>(
        &self,
        node: &'n Node,
        counts: Counts,
        part: Part,
        on_top: bool,
    ) -> Result<(f64, Cow<'n, Counts>)> {
        if on_top && counts.total == 0.0 {
            return Ok((node.errors, Cow::Borrowed(&node.counts)));
        }
        let counts = if on_top { counts.plus(&node.counts, 1.0) } else { counts };
        let Some(test) = node.test.as_ref().filter(|_| counts.total > 0.0) else {
            return Ok((self.learner.pessimistic_errors(&counts), Cow::Owned(counts)));
        };
        let own = |at: usize| {
            self.learner.costs.plain_weight(node.children[at].counts.each.iter().copied())
        };
        let branches = part.with(|cases| {
            let division =
                self.learner.divide(cases, test, |at| if on_top { own(at) } else { 0.0 })?;
            self.each_branch(&division, cases, node.children.iter(), |child, counts, part| {
                self.estimate(child, counts, part, on_top)
            })
        })?;
        Ok((
            self.sum(branches.iter().map(|(errors, counts)| (*errors, &**counts))),
            Cow::Owned(counts),
        ))
    }

    fn raise(&self, node: &mut Node, at: usize, cases: &mut [Case], regrow: bool) -> Result<()> {
        let mut branch = node.children.swap_remove(at);
        if let Some(test) = &branch.test
            && regrow
            && branch.counts.total < REGROWN_SHARE * node.counts.total
        {
            cases.sort_unstable_by_key(|case| case.row);
            let quiet = Self { progress_per_case: 0.0, ..*self };
            branch.children = quiet.grow_branches(test, cases, 0)?;
        }
        *node = branch;
        self.prune(node, cases, false)
    }
}
