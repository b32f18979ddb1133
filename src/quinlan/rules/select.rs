//! Choosing among candidate rules, by the length of a message that gives the rules and their
//! errors (Quinlan 1995).

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::{Candidate, places};
use crate::error::Result;
use crate::lanes::{log2, ones};
use crate::memory::{collect, push, zeroed};
use crate::quinlan::cases::{Case, Counts};
use crate::quinlan::constants::{COST_SCALE, EQUAL, THEORY_WEIGHT, VOTE_SCALE};
use crate::quinlan::grow::Grower;

/// Errors are summed in whole numbers of this weight, so that undoing a change undoes it exactly.
const GRAIN: f64 = 1.0 / (1 << 24) as f64;

/// The rules chosen, and the classes of the cases that none covers. `rate` is the expected share
/// of errors.
pub fn choose(
    grower: &Grower,
    cases: &[Case],
    rules: &[Candidate],
    rate: f64,
) -> Result<(Vec<usize>, Counts)> {
    let mut ballot = Ballot::new(grower, cases, rules, first_choice(grower, cases, rules)?)?;
    let per_error = log2((grower.learner.classes as f64 - 1.0).max(1.0) / rate.max(GRAIN));
    let (per_success, total) = (-log2(1.0 - rate), cases.len() as f64);
    let cost = |bits: f64, errors: i64| {
        let errors = errors as f64 * GRAIN;
        let message =
            THEORY_WEIGHT * bits.max(0.0) + errors * per_error + (total - errors) * per_success;
        (COST_SCALE * message).round()
    };
    let mut latest = usize::MAX;
    loop {
        grower.job.check()?;
        let lengths = ballot.chosen().map(|at| rules[at].length).zip(1..);
        let (count, bits) = lengths.fold((0, 0.0), |(_, bits), (length, count)| {
            (count, bits + length - log2(f64::from(count)))
        });
        let orders = [log2(f64::from(count + 1)), log2(f64::from(count.max(1)))];
        let (mut least, mut best) = (cost(bits, ballot.errors), None);
        for (at, rule) in rules.iter().enumerate().filter(|rule| rule.0 != latest) {
            let chosen = ballot.chosen[at];
            let change = if chosen { orders[1] - rule.length } else { rule.length - orders[0] };
            let cost = cost(bits + change, ballot.errors + ballot.changes[at]);
            if cost < least || (chosen && cost == least) {
                (least, best) = (cost, Some(at));
            }
        }
        let Some(best) = best else { break };
        ballot.toggle(best);
        latest = best;
    }
    let uncovered = cases.iter().zip(&ballot.votes).filter(|(_, votes)| votes.leader().is_none());
    let uncovered: Vec<_> = uncovered.map(|(case, _)| *case).collect();
    Ok((ballot.chosen().collect(), grower.count(&uncovered)))
}

/// For each class, its most confident rules that each cover enough new cases.
fn first_choice(grower: &Grower, cases: &[Case], rules: &[Candidate]) -> Result<Vec<bool>> {
    let (costs, all) = (&grower.learner.costs, grower.count(cases));
    let (mut chosen, mut covered) =
        (zeroed(rules.len())?, zeroed::<u64>(cases.len().div_ceil(64))?);
    for &(class, mut uncovered) in &all.each {
        let fit = |at: &usize| {
            rules[*at].class == class && rules[*at].correct >= grower.min_cases - EQUAL
        };
        let mut order: Vec<_> = (0..rules.len()).filter(fit).collect();
        order.sort_by_key(|&at| Reverse(rules[at].vote));
        covered.fill(0);
        let mut misled = 0.0;
        for at in order {
            if uncovered <= misled + EQUAL {
                break;
            }
            let fresh = rules[at]
                .cover
                .iter()
                .map(|&(word, bits)| (word, bits & !covered[word as usize]))
                .collect();
            let (mut right, mut wrong) = (0.0, 0.0);
            for case in places(&fresh).map(|at| &cases[at]) {
                right += case.weight * f64::from(case.class == class);
                wrong += case.weight * costs.of(case.class, class);
            }
            if right - wrong > grower.min_cases + EQUAL {
                (chosen[at], uncovered, misled) = (true, uncovered - right, misled + wrong);
                fresh.iter().for_each(|&(word, bits)| covered[word as usize] |= bits);
            }
        }
    }
    Ok(chosen)
}

/// The votes for one case.
#[derive(Clone, Default)]
struct Votes {
    classes: SmallVec<[(u32, i32); 2]>,
    /// The ranks of the leading class and the next.
    top: i64,
    second: i64,
}

/// Orders classes by their votes, and then the earliest highest.
fn rank(class: u32, votes: i32) -> i64 {
    i64::from(votes) << 32 | i64::from(!class)
}

fn class_of(rank: i64) -> Option<u32> {
    (rank >> 32 > 0).then_some(!(rank as u32))
}

impl Votes {
    fn cast(&mut self, class: u32, vote: i32) {
        match self.classes.iter_mut().find(|own| own.0 == class) {
            Some(own) => own.1 += vote,
            None => self.classes.push((class, vote)),
        }
        let ranks = self.classes.iter().map(|&(class, votes)| rank(class, votes));
        (self.top, self.second) =
            ranks.fold((0, 0), |(top, second), own| (top.max(own), second.max(top.min(own))));
    }

    /// The winner, if there is one, with `extra` votes for `class`.
    #[inline]
    fn winner(&self, class: u32, extra: i32) -> Option<u32> {
        let top = match self.top as u32 == !class {
            true => (self.top + (i64::from(extra) << 32)).max(self.second),
            false if (self.second >> 32) + i64::from(extra) < self.top >> 32 => self.top,
            false => {
                let own = self.classes.iter().find(|own| own.0 == class).map_or(0, |own| own.1);
                self.top.max(rank(class, own + extra))
            }
        };
        class_of(top)
    }

    #[inline]
    fn leader(&self) -> Option<u32> {
        class_of(self.top)
    }

    /// Whether no one rule could change the winner.
    fn is_safe(&self) -> bool {
        (self.top >> 32) - (self.second >> 32) > VOTE_SCALE as i64
    }
}

/// The chosen rules' votes, and what adding or deleting each rule would do.
struct Ballot<'a> {
    grower: &'a Grower<'a>,
    cases: &'a [Case],
    rules: &'a [Candidate],
    chosen: Vec<bool>,
    /// For each word of cases, the rules that cover some, and which.
    coverers: Vec<Vec<(u32, u64)>>,
    votes: Vec<Votes>,
    errors: i64,
    changes: Vec<i64>,
}

impl<'a> Ballot<'a> {
    fn new(
        grower: &'a Grower,
        cases: &'a [Case],
        rules: &'a [Candidate],
        chosen: Vec<bool>,
    ) -> Result<Self> {
        let (mut coverers, mut votes) = (
            vec![Vec::new(); cases.len().div_ceil(64)],
            collect(cases.iter().map(|_| Votes::default()))?,
        );
        for ((rule, at), &chosen) in rules.iter().zip(0..).zip(&chosen) {
            for &(word, bits) in &rule.cover {
                push(&mut coverers[word as usize], (at, bits))?;
            }
            if chosen {
                places(&rule.cover).for_each(|at| votes[at].cast(rule.class, rule.vote));
            }
        }
        let mut ballot =
            Self { grower, cases, rules, chosen, coverers, votes, errors: 0, changes: Vec::new() };
        ballot.errors =
            (0..cases.len()).map(|at| ballot.error(at, ballot.votes[at].leader())).sum();
        let change = |rule: usize| {
            places(&rules[rule].cover).map(|at| ballot.change(rule, at, &ballot.votes[at])).sum()
        };
        ballot.changes = grower.job.map(0..rules.len(), |rule| Ok(change(rule)))?;
        Ok(ballot)
    }

    fn chosen(&self) -> impl Iterator<Item = usize> {
        (0..self.rules.len()).filter(|&at| self.chosen[at])
    }

    /// Having no winner is an error.
    #[inline]
    fn error(&self, case: usize, winner: Option<u32>) -> i64 {
        let (case, costs) = (&self.cases[case], &self.grower.learner.costs);
        (winner.map_or(1.0, |class| costs.of(case.class, class)) * case.weight / GRAIN) as i64
    }

    /// What a rule's vote would be, if it were added or deleted.
    #[inline]
    fn swing(&self, rule: usize) -> i32 {
        if self.chosen[rule] { -self.rules[rule].vote } else { self.rules[rule].vote }
    }

    #[inline]
    fn change(&self, rule: usize, case: usize, votes: &Votes) -> i64 {
        let (now, then) = (votes.leader(), votes.winner(self.rules[rule].class, self.swing(rule)));
        if now == then { 0 } else { self.error(case, then) - self.error(case, now) }
    }

    fn toggle(&mut self, rule: usize) {
        let (Candidate { cover, class, .. }, swing) = (&self.rules[rule], self.swing(rule));
        let mut before: [Votes; 64] = std::array::from_fn(|_| Votes::default());
        for &(word, bits) in cover {
            let (first, mut close) = (word as usize * 64, 0);
            for bit in ones(bits) {
                let votes = &mut self.votes[first + bit];
                before[bit].clone_from(votes);
                votes.cast(*class, swing);
                close |= u64::from(!(before[bit].is_safe() && votes.is_safe())) << bit;
            }
            for &(other, shared) in &self.coverers[word as usize] {
                let change = |bit, votes| self.change(other as usize, first + bit, votes);
                let bits = ones(if other as usize == rule { 0 } else { shared & close });
                let each = bits
                    .map(|bit| change(bit, &self.votes[first + bit]) - change(bit, &before[bit]));
                self.changes[other as usize] += each.sum::<i64>();
            }
        }
        self.errors += self.changes[rule];
        (self.chosen[rule], self.changes[rule]) = (!self.chosen[rule], -self.changes[rule]);
    }
}
