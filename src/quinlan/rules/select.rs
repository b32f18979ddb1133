//! Choosing among candidate rules, by the length of a message that gives the rules and their
//! errors (Quinlan 1995).

use std::cmp::Reverse;

use super::{Candidate, places};
use crate::error::Result;
use crate::lanes::{log2, ones};
use crate::memory::{push, zeroed};
use crate::quinlan::cases::{Case, Counts};
use crate::quinlan::constants::{COST_SCALE, EQUAL, THEORY_WEIGHT};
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
    let uncovered =
        cases.iter().zip(&ballot.votes).filter(|(_, votes)| votes.iter().all(|vote| vote.1 == 0));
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

/// Classes and their votes.
type Votes = Vec<(u32, i32)>;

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

fn cast(votes: &mut Votes, class: u32, vote: i32) {
    match votes.binary_search_by_key(&class, |own| own.0) {
        Ok(at) => votes[at].1 += vote,
        Err(at) => votes.insert(at, (class, vote)),
    }
}

impl<'a> Ballot<'a> {
    fn new(
        grower: &'a Grower,
        cases: &'a [Case],
        rules: &'a [Candidate],
        chosen: Vec<bool>,
    ) -> Result<Self> {
        let (mut coverers, mut votes) =
            (vec![Vec::new(); cases.len().div_ceil(64)], vec![Votes::new(); cases.len()]);
        for ((rule, at), &chosen) in rules.iter().zip(0..).zip(&chosen) {
            for &(word, bits) in &rule.cover {
                push(&mut coverers[word as usize], (at, bits))?;
            }
            if chosen {
                places(&rule.cover).for_each(|at| cast(&mut votes[at], rule.class, rule.vote));
            }
        }
        let mut ballot =
            Self { grower, cases, rules, chosen, coverers, votes, errors: 0, changes: Vec::new() };
        ballot.errors = (0..cases.len()).map(|at| ballot.error(at, &ballot.votes[at], 0, 0)).sum();
        let change = |rule: usize| {
            places(&rules[rule].cover).map(|at| ballot.change(rule, at, &ballot.votes[at])).sum()
        };
        ballot.changes = grower.job.map(0..rules.len(), |rule| Ok(change(rule)))?;
        Ok(ballot)
    }

    fn chosen(&self) -> impl Iterator<Item = usize> {
        (0..self.rules.len()).filter(|&at| self.chosen[at])
    }

    /// A case's error, with `extra` votes for `class`. Being uncovered is an error.
    #[inline]
    fn error(&self, case: usize, votes: &Votes, class: u32, extra: i32) -> i64 {
        // Of equal votes, the first class's is the greatest here.
        let rank = |class: u32, vote: i32| i64::from(vote) << 32 | i64::from(!class);
        let each =
            votes.iter().map(|&(own, vote)| rank(own, vote + if own == class { extra } else { 0 }));
        let (top, case) = (each.fold(rank(class, extra), i64::max), &self.cases[case]);
        let cost = if top >> 32 > 0 {
            self.grower.learner.costs.of(case.class, !(top as u32))
        } else {
            1.0
        };
        (cost * case.weight / GRAIN) as i64
    }

    /// What a rule's vote would be, if it were added or deleted.
    #[inline]
    fn swing(&self, rule: usize) -> i32 {
        if self.chosen[rule] { -self.rules[rule].vote } else { self.rules[rule].vote }
    }

    #[inline]
    fn change(&self, rule: usize, case: usize, votes: &Votes) -> i64 {
        self.error(case, votes, self.rules[rule].class, self.swing(rule))
            - self.error(case, votes, 0, 0)
    }

    fn toggle(&mut self, rule: usize) {
        let (Candidate { cover, class, .. }, swing) = (&self.rules[rule], self.swing(rule));
        let mut before: [(Votes, i64); 64] = std::array::from_fn(|_| Default::default());
        for &(word, bits) in cover {
            let first = word as usize * 64;
            for bit in ones(bits) {
                let (case, (votes, gain)) = (first + bit, &mut before[bit]);
                votes.clone_from(&self.votes[case]);
                *gain = -self.change(rule, case, votes);
                cast(&mut self.votes[case], *class, swing);
            }
            for &(other, shared) in
                self.coverers[word as usize].iter().filter(|other| other.0 as usize != rule)
            {
                let (class, swing) = (self.rules[other as usize].class, self.swing(other as usize));
                let each = ones(shared & bits).map(|bit| {
                    let error = |votes| self.error(first + bit, votes, class, swing);
                    error(&self.votes[first + bit]) - error(&before[bit].0) + before[bit].1
                });
                self.changes[other as usize] += each.sum::<i64>();
            }
        }
        self.errors += self.changes[rule];
        (self.chosen[rule], self.changes[rule]) = (!self.chosen[rule], -self.changes[rule]);
    }
}
