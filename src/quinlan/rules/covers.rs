//! The cases that each candidate rule covers, as bits.
//!
//! In noisy tables there are more rules and more cases to a rule as the rows grow, so this is most
//! of the memory. Each bit is held once, where both a rule and a stretch of cases can find it.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::lanes::ones;
use crate::memory::{prefetch, push};

/// The words of cases in a stretch.
pub const WORDS: usize = 64;
/// How many entries early their words are fetched.
const AHEAD: usize = 12;

/// Places in the list of cases, as words of bits that are not zero, each with its number.
pub type Cover = Vec<(u32, u64)>;

pub fn places(cover: impl IntoIterator<Item = (u32, u64)>) -> impl Iterator<Item = usize> {
    cover.into_iter().flat_map(|(word, bits)| ones(bits).map(move |bit| word as usize * 64 + bit))
}

/// A cover's words, a stretch at a time, with the stretch's number.
pub fn stretches(cover: &Cover) -> impl Iterator<Item = (usize, &[(u32, u64)])> {
    let stretch = |word: &(u32, u64)| word.0 as usize / WORDS;
    cover.chunk_by(move |a, b| stretch(a) == stretch(b)).map(move |own| (stretch(&own[0]), own))
}

/// What one rule covers in a stretch.
pub struct Entry {
    pub rule: u32,
    start: u32,
    /// A bit for each word that is not zero.
    pub words: u64,
}

impl Entry {
    #[inline(always)]
    fn place(&self, word: usize) -> usize {
        (self.start + (self.words & ((1 << word) - 1)).count_ones()) as usize
    }
}

/// What the rules for one class cover in a stretch.
#[derive(Default)]
pub struct Shelf {
    entries: Vec<Entry>,
    bits: Vec<u64>,
}

impl Shelf {
    /// Its entries in turn, while the ends of later ones' `words` are fetched into cache.
    #[inline(always)]
    pub fn entries(&self, words: u64) -> impl Iterator<Item = &Entry> {
        self.entries.iter().enumerate().map(move |(at, entry)| {
            if let Some(later) = self.entries.get(at + AHEAD) {
                let wanted = later.words & words;
                for word in [wanted.trailing_zeros() % 64, (wanted | 1).ilog2()] {
                    let at = if wanted == 0 { 0 } else { later.place(word as usize) };
                    prefetch(self.bits.as_ptr().wrapping_add(at));
                }
            }
            entry
        })
    }

    /// One of an entry's words.
    #[inline(always)]
    pub fn bits(&self, entry: &Entry, word: usize) -> u64 {
        self.bits[entry.place(word)]
    }
}

pub struct Covers {
    /// By stretch, then class.
    pub shelves: Vec<BTreeMap<u32, Shelf>>,
    /// Each rule's class, and the stretch and place of each of its entries.
    rules: Vec<(u32, Box<[[u32; 2]]>)>,
}

impl Covers {
    pub fn new(cases: usize) -> Self {
        let shelves = (0..cases.div_ceil(64 * WORDS)).map(|_| BTreeMap::new()).collect();
        Self { shelves, rules: Vec::new() }
    }

    /// Adds the next rule's.
    pub fn add(&mut self, class: u32, cover: &Cover) -> Result<()> {
        let (rule, mut own) = (self.rules.len() as u32, Vec::new());
        for (stretch, cover) in stretches(cover) {
            let Shelf { entries, bits } = self.shelves[stretch].entry(class).or_default();
            let words = cover.iter().fold(0, |words, word| words | 1 << (word.0 as usize % WORDS));
            own.push([stretch as u32, entries.len() as u32]);
            push(entries, Entry { rule, start: bits.len() as u32, words })?;
            bits.try_reserve(cover.len())?;
            bits.extend(cover.iter().map(|word| word.1));
        }
        push(&mut self.rules, (class, own.into()))
    }

    pub fn of(&self, rule: usize) -> impl Iterator<Item = (u32, u64)> {
        let (class, own) = &self.rules[rule];
        own.iter().flat_map(|&[stretch, at]| {
            let shelf = &self.shelves[stretch as usize][class];
            let entry = &shelf.entries[at as usize];
            let words = ones(entry.words).map(move |word| stretch * WORDS as u32 + word as u32);
            words.zip(shelf.bits[entry.start as usize..].iter().copied())
        })
    }
}
