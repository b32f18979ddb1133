//! Choosing among candidate rules, by the length of a message that gives the rules and their
//! errors (Quinlan 1995).

use std::cmp::Reverse;

use super::Candidate;
use super::ballot::{Ballot, GRAIN};
use super::covers::{Cover, Covers, places};
use crate::error::Result;
use crate::lanes::log2;
use crate::memory::zeroed;
use crate::quinlan::cases::{Case, Counts};
use crate::quinlan::constants::{COST_SCALE, EQUAL, THEORY_WEIGHT};
use crate::quinlan::grow::Grower;

/// The rules chosen, and the classes of the cases that none covers. `rate` is the expected share
/// of errors.
pub fn choose(
    grower: &Grower,
    cases: &[Case],
    (rules, covers): (&[Candidate], &Covers),
    rate: f64,
) -> Result<(Vec<usize>, Counts)> {
    let first = first_choice(grower, cases, rules, covers)?;
    let mut ballot = Ballot::new(grower, cases, (rules, covers), first)?;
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
    let uncovered: Vec<_> = ballot.uncovered().collect();
    Ok((ballot.chosen().collect(), grower.count(&uncovered)))
}

/// For each class, its most confident rules that each cover enough new cases.
fn first_choice(
    grower: &Grower,
    cases: &[Case],
    rules: &[Candidate],
    covers: &Covers,
) -> Result<Vec<bool>> {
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
            let fresh: Cover =
                covers.of(at).map(|(word, bits)| (word, bits & !covered[word as usize])).collect();
            let (mut right, mut wrong) = (0.0, 0.0);
            for case in places(fresh.iter().copied()).map(|at| &cases[at]) {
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
