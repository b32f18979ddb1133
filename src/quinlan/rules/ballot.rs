//! The chosen rules' votes on each case, and how adding or deleting each rule changes the errors.

use smallvec::SmallVec;

use super::Candidate;
use super::covers::{Cover, Covers, WORDS, places, stretches};
use crate::error::Result;
use crate::lanes::{dispatch, ones};
use crate::memory::{collect, zeroed};
use crate::quinlan::cases::Case;
use crate::quinlan::constants::VOTE_SCALE;
use crate::quinlan::grow::Grower;

/// Errors are summed in whole numbers of this weight, so that undoing a change undoes it exactly.
pub const GRAIN: f64 = 1.0 / (1 << 24) as f64;

/// The votes for one case.
#[derive(Clone, Default)]
struct Votes {
    classes: SmallVec<(u32, i32), 2>,
    /// The ranks of the leading class and the next.
    top: i64,
    second: i64,
}

/// Orders classes by their votes, and then the earliest highest.
fn rank(class: u32, votes: i32) -> i64 {
    i64::from(votes) << 32 | i64::from(!class)
}

/// Classes with no votes rank up to here.
const NO_VOTES: i64 = (1 << 32) - 1;

fn class_of(rank: i64) -> Option<u32> {
    (rank > NO_VOTES).then_some(!(rank as u32))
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

    #[inline(always)]
    fn leader(&self) -> Option<u32> {
        class_of(self.top)
    }

    /// The fewest votes that change the winner, if a class loses or else gains them, and who wins
    /// then.
    #[inline(always)]
    fn upset(&self, class: u32, loses: bool) -> Option<(i64, Option<u32>)> {
        let (gap, winner) = match (loses, self.leader() == Some(class)) {
            (true, true) => (self.top - self.second.max(NO_VOTES + 1), class_of(self.second)),
            (false, false) => {
                let own = self.classes.iter().find(|own| own.0 == class).map_or(0, |own| own.1);
                (self.top.max(NO_VOTES) - rank(class, own), Some(class))
            }
            _ => return None,
        };
        Some(((gap >> 32) + 1, winner))
    }

    /// Whether no one rule could change the winner.
    fn is_safe(&self) -> bool {
        (self.top >> 32) - (self.second >> 32) > VOTE_SCALE as i64
    }
}

/// A rule with `least` votes or more would make this `change` to a case's error.
#[derive(Clone, Copy, Default, PartialEq, bytemuck::Zeroable)]
struct Tip {
    least: i64,
    change: i64,
}

impl Tip {
    #[inline(always)]
    fn change(self, vote: i32) -> i64 {
        std::hint::select_unpredictable(i64::from(vote) >= self.least, self.change, 0)
    }
}

pub struct Ballot<'a> {
    grower: &'a Grower<'a>,
    cases: &'a [Case],
    rules: &'a [Candidate],
    covers: &'a Covers,
    votes: Vec<Votes>,
    /// For each rule, its vote, negated if it is chosen: all that [`Self::revise`] reads of it.
    swings: Vec<i32>,
    pub chosen: Vec<bool>,
    pub errors: i64,
    pub changes: Vec<i64>,
    /// For each case of a stretch: its votes before the latest change, and how rules for one class
    /// would tip it before and after, if they were added and if they were deleted.
    before: Vec<Votes>,
    tips: Vec<[[Tip; 2]; 2]>,
}

impl<'a> Ballot<'a> {
    pub fn new(
        grower: &'a Grower,
        cases: &'a [Case],
        (rules, covers): (&'a [Candidate], &'a Covers),
        chosen: Vec<bool>,
    ) -> Result<Self> {
        let (stretch, none) = (cases.len().min(64 * WORDS), Votes::default());
        let swings = rules.iter().zip(&chosen).map(|(rule, &own)| match own {
            true => -rule.vote,
            false => rule.vote,
        });
        let mut ballot = Self {
            grower,
            cases,
            rules,
            covers,
            votes: collect(std::iter::repeat_n(none.clone(), cases.len()))?,
            swings: collect(swings)?,
            chosen,
            errors: 0,
            changes: zeroed(rules.len())?,
            before: vec![none; stretch],
            tips: zeroed(stretch)?,
        };
        for (at, rule) in rules.iter().enumerate().filter(|rule| ballot.chosen[rule.0]) {
            places(covers.of(at)).for_each(|at| ballot.votes[at].cast(rule.class, rule.vote));
        }
        ballot.errors =
            (0..cases.len()).map(|at| ballot.error(at, ballot.votes[at].leader())).sum();
        for (stretch, cases) in cases.chunks(64 * WORDS).enumerate() {
            let mut all = [0; WORDS];
            (0..cases.len()).for_each(|case| all[case / 64] |= 1 << (case % 64));
            grower.job.check()?;
            dispatch!(_simd => ballot.revise(stretch, &all, true));
        }
        Ok(ballot)
    }

    pub fn chosen(&self) -> impl Iterator<Item = usize> {
        (0..self.rules.len()).filter(|&at| self.chosen[at])
    }

    pub fn uncovered(&self) -> impl Iterator<Item = Case> {
        let all = self.cases.iter().zip(&self.votes);
        all.filter(|(_, votes)| votes.leader().is_none()).map(|(case, _)| *case)
    }

    /// Having no winner is an error.
    #[inline(always)]
    fn error(&self, case: usize, winner: Option<u32>) -> i64 {
        let (case, costs) = (&self.cases[case], &self.grower.learner.costs);
        (winner.map_or(1.0, |class| costs.of(case.class, class)) * case.weight / GRAIN) as i64
    }

    /// What a rule for `class` would do to a case, by leaving if it is `chosen` or else by joining.
    #[inline(always)]
    fn tip(&self, case: usize, votes: &Votes, class: u32, chosen: bool) -> Tip {
        let upset = votes.upset(class, chosen).filter(|upset| upset.0 <= VOTE_SCALE as i64);
        let tip = upset.map(|(least, winner)| Tip {
            least,
            change: self.error(case, winner) - self.error(case, votes.leader()),
        });
        tip.filter(|tip| tip.change != 0).unwrap_or_default()
    }

    /// Adds a rule, or deletes it if it is chosen.
    pub fn toggle(&mut self, rule: usize) {
        let (cover, own): (Cover, _) = (self.covers.of(rule).collect(), self.changes[rule]);
        for (stretch, cover) in stretches(&cover) {
            let mut close = [0; WORDS];
            for case in places(cover.iter().copied()) {
                let (votes, before) =
                    (&mut self.votes[case], &mut self.before[case % (64 * WORDS)]);
                before.clone_from(votes);
                votes.cast(self.rules[rule].class, self.swings[rule]);
                close[case / 64 % WORDS] |=
                    u64::from(!(before.is_safe() && votes.is_safe())) << (case % 64);
            }
            dispatch!(_simd => self.revise(stretch, &close, false));
        }
        self.errors += own;
        (self.chosen[rule], self.changes[rule]) = (!self.chosen[rule], -own);
        self.swings[rule] *= -1;
    }

    /// Brings every rule's change up to date with the votes on the `close` cases of a stretch.
    /// The `first` time, they had no part in it.
    #[inline(always)]
    fn revise(&mut self, stretch: usize, close: &[u64; WORDS], first: bool) {
        let words = close.iter().rfold(0, |words, &bits| words << 1 | u64::from(bits != 0));
        for (&class, shelf) in &self.covers.shelves[stretch] {
            // Tips are worked out when a rule first needs them. Cases whose tips stay as they were
            // are then no longer open.
            let (mut unknown, mut open, mut busy) = ([*close; 2], [*close; 2], [words; 2]);
            for entry in shelf.entries(words) {
                let swing = self.swings[entry.rule as usize];
                let (side, mut change) = (usize::from(swing < 0), 0);
                for word in ones(entry.words & busy[side]) {
                    let (bits, open) = (shelf.bits(entry, word), &mut open[side][word]);
                    for bit in ones(bits & unknown[side][word]) {
                        let (at, case) = (word * 64 + bit, (stretch * WORDS + word) * 64 + bit);
                        let tip = |votes| self.tip(case, votes, class, swing < 0);
                        let before = if first { Tip::default() } else { tip(&self.before[at]) };
                        let tips = [before, tip(&self.votes[case])];
                        self.tips[at][side] = tips;
                        unknown[side][word] ^= 1 << bit;
                        *open ^= u64::from(tips[0] == tips[1]) << bit;
                        busy[side] &= !(u64::from(*open == 0) << word);
                    }
                    for bit in ones(bits & *open) {
                        let [before, after] = self.tips[word * 64 + bit][side];
                        change += after.change(swing.abs()) - before.change(swing.abs());
                    }
                }
                self.changes[entry.rule as usize] += change;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    #[test]
    fn an_upset_is_the_fewest_votes_that_change_the_winner() {
        let mut random = Random::new(0, 0);
        for _ in 0..2000 {
            let (mut votes, own) = (Votes::default(), [0; 3].map(|_| random.below(4) as i32));
            (0..).zip(own).take(random.below(4)).for_each(|(at, own)| votes.cast(at, own));
            let (class, loses) = (random.below(3) as u32, random.below(2) == 1);
            let outcomes = (1..=5).map(|count| {
                let mut votes = votes.clone();
                votes.cast(class, if loses { -count } else { count });
                (i64::from(count), votes.leader())
            });
            let expected = outcomes.into_iter().find(|outcome| outcome.1 != votes.leader());
            assert_eq!(votes.upset(class, loses), expected);
        }
    }
}
