//! Small trees, for many rows at once.
//!
//! A block of rows is turned into *planes* of bytes, by the model's own thresholds. Each row then
//! carries a leaf number, and a tree's splits are replayed from the root down on whole vectors of
//! rows: those in the split's leaf that pass its test take a new number.

use std::collections::BTreeMap;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u8x16;

use crate::data::{Edges, Table};
use crate::error::Result;
use crate::job::Job;
use crate::lanes::{LANES, dispatch};
use crate::memory::{provide, push};
use crate::model::{Leaf, Model, Step, Test};

/// Rows in a block.
const ROWS: usize = 512;
/// A byte tells this many thresholds apart, and a 16-byte table this many levels. A column with
/// more takes several *windows*, each with two planes.
const WINDOW_THRESHOLDS: usize = 255;
const WINDOW_LEVELS: u32 = 128;
/// With more operations in an average tree, walking down it is quicker.
const MOST_OPERATIONS: usize = 600;
/// Trees whose leaves are added to a row's sum in one go.
const TOGETHER: usize = 4;

type Plane = [u8; ROWS];

#[derive(Clone, Copy)]
struct Operation {
    plane: u32,
    from: u8,
    to: u8,
    /// Bytes above this one pass. Levels are looked up in the next of the subsets instead.
    cut: u8,
    levels: bool,
}

enum Reader {
    /// A window's first plane sends missing values left, and its second right.
    Numbers(Edges),
    /// A window's planes hold a level's byte in a subset, and its bit. Other levels have no bit.
    Levels(Vec<u32>),
}

struct Program {
    operations: Range<usize>,
    subsets: usize,
    values: usize,
}

pub struct Replay {
    /// Each tested column, how to read it, and its first plane.
    columns: BTreeMap<usize, (Reader, usize)>,
    positions: Vec<usize>,
    planes: usize,
    trees: Vec<Program>,
    operations: Vec<Operation>,
    subsets: Vec<[u8; 16]>,
    /// Ends with padding, so that any byte can index a tree's values.
    values: Vec<f64>,
}

#[derive(Default)]
pub struct Scratch {
    planes: Vec<Plane>,
    /// The plane to read for each. Without missing values, a window's two are the same one.
    sources: Vec<u32>,
}

impl Replay {
    /// None if the trees are too large. Their leaves must be values.
    pub fn new(model: &Model, job: &Job) -> Result<Option<Self>> {
        if model.trees.iter().any(|tree| tree.leaves() > 256) {
            return Ok(None);
        }
        let (columns, planes) = readers(model, job)?;
        let (trees, operations, subsets, values) = Default::default();
        let positions = columns.keys().copied().collect();
        let mut replay = Self { columns, positions, planes, trees, operations, subsets, values };
        for tree in &model.trees {
            job.check()?;
            let (first, subsets, values) =
                (replay.operations.len(), replay.subsets.len(), replay.values.len());
            replay.values.try_reserve(256 + tree.leaves())?;
            replay.values.resize(values + tree.leaves(), 0.0);
            let (mut pending, mut latest) = (vec![0], 0);
            for (_, step) in tree.steps() {
                let from = pending.pop().unwrap_or(0);
                match step {
                    Step::Leaf(Leaf::Value(value), _) => {
                        replay.values[values + usize::from(from)] = value
                    }
                    Step::Leaf(..) | Step::Fork { .. } => return Ok(None),
                    Step::Split { column, test, missing_right } => {
                        latest += 1;
                        let moves_left =
                            replay.add(column as usize, &test, missing_right, [from, latest])?;
                        pending.extend(if moves_left { [from, latest] } else { [latest, from] });
                    }
                }
            }
            push(
                &mut replay.trees,
                Program { operations: first..replay.operations.len(), subsets, values },
            )?;
        }
        replay.values.extend([0.0; 256]);
        Ok((replay.operations.len() <= MOST_OPERATIONS * replay.trees.len()).then_some(replay))
    }

    /// Adds a split's operations. Returns whether the rows that pass are those that go left.
    fn add(
        &mut self,
        column: usize,
        test: &Test,
        missing_right: bool,
        [from, to]: [u8; 2],
    ) -> Result<bool> {
        let (reader, first) = &self.columns[&column];
        let operation = |plane: usize, cut, levels| Operation {
            plane: (first + plane) as u32,
            from,
            to,
            cut,
            levels,
        };
        match (test, reader) {
            (Test::Threshold(threshold), Reader::Numbers(edges)) => {
                let rank = edges.values.partition_point(|edge| edge < threshold);
                let plane = 2 * (rank / WINDOW_THRESHOLDS) + usize::from(missing_right);
                push(
                    &mut self.operations,
                    operation(plane, (rank % WINDOW_THRESHOLDS) as u8, false),
                )?;
                Ok(false)
            }
            (Test::Subset(levels), Reader::Levels(windows)) => {
                for levels in levels.chunk_by(|a, b| a / WINDOW_LEVELS == b / WINDOW_LEVELS) {
                    let window =
                        windows.partition_point(|&window| window < levels[0] / WINDOW_LEVELS);
                    let bits = levels
                        .iter()
                        .fold(0u128, |bits, level| bits | 1 << (level % WINDOW_LEVELS));
                    push(&mut self.subsets, bits.to_le_bytes())?;
                    push(&mut self.operations, operation(2 * window, 0, true))?;
                }
                Ok(missing_right)
            }
            _ => unreachable!("a column's tests are all of one kind"),
        }
    }

    /// Writes `base` plus the trees for some rows. Tree `t` adds to output `t % outputs`.
    pub fn sum(
        &self,
        table: &Table,
        first_row: usize,
        base: &[f64],
        scratch: &mut Scratch,
        out: &mut [f64],
        check: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let outputs = base.len();
        provide(&mut scratch.planes, self.planes)?;
        provide(&mut scratch.sources, self.planes)?;
        for (out, start) in out.chunks_mut(ROWS * outputs).zip((first_row..).step_by(ROWS)) {
            check()?;
            let rows = out.len() / outputs;
            dispatch!(simd => {
                self.read(simd, table, start..start + rows, scratch);
                for (output, &base) in base.iter().enumerate() {
                    let mut sums = [base; ROWS];
                    self.add_trees(simd, (output, outputs), scratch, &mut sums[..rows]);
                    let rows = out.chunks_exact_mut(outputs).zip(&sums);
                    rows.for_each(|(out, sum)| out[output] = *sum);
                }
            });
        }
        Ok(())
    }

    #[inline(always)]
    fn read<S: Simd>(&self, simd: S, table: &Table, rows: Range<usize>, scratch: &mut Scratch) {
        const MISSING: u32 = u32::MAX;
        // Lines are not 4 kB apart, where they would compete for cache sets.
        let (mut tile, mut places) = ([[0.0; ROWS + LANES]; LANES], [0; ROWS]);
        let padded = rows.len().next_multiple_of(LANES);
        for (at, (reader, first)) in self.columns.values().enumerate() {
            if at % LANES == 0 {
                table.read_tile(
                    &self.positions[at..self.positions.len().min(at + LANES)],
                    rows.clone(),
                    &mut tile,
                );
            }
            let (values, places) = (&tile[at % LANES][..padded], &mut places[..padded]);
            let planes = scratch.planes[*first..].as_chunks_mut().0.iter_mut();
            let windows = planes
                .zip(scratch.sources[*first..].as_chunks_mut().0)
                .zip((*first as u32..).step_by(2));
            match reader {
                Reader::Numbers(edges) => {
                    edges.place(simd, values, MISSING, places);
                    let missing = places.iter().fold(false, |any, &place| any | (place == MISSING));
                    let starts = (0..edges.values.len() as u32).step_by(WINDOW_THRESHOLDS);
                    for (start, (([left, right], sources), plane)) in starts.zip(windows) {
                        let byte = |place: u32| place.saturating_sub(start).min(255);
                        write(right, places, byte);
                        if missing {
                            write(
                                left,
                                places,
                                |place| if place == MISSING { 0 } else { byte(place) },
                            );
                        }
                        *sources = [plane + u32::from(!missing), plane + 1];
                    }
                }
                Reader::Levels(own) => {
                    places
                        .iter_mut()
                        .zip(values)
                        .for_each(|(place, value)| *place = value.min(MISSING.into()) as u32);
                    for (&window, (([bytes, bits], sources), plane)) in own.iter().zip(windows) {
                        write(bytes, places, |level| level / 8 % 16);
                        write(bits, places, |level| {
                            u32::from(level / WINDOW_LEVELS == window) << (level % 8)
                        });
                        *sources = [plane, plane + 1];
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn add_trees<S: Simd>(
        &self,
        simd: S,
        (output, outputs): (usize, usize),
        scratch: &Scratch,
        sums: &mut [f64],
    ) {
        let mut leaves = [[0; ROWS]; TOGETHER];
        let mut values = [&self.values[..256]; TOGETHER];
        let mut count = 0;
        for tree in self.trees.iter().skip(output).step_by(outputs) {
            self.find_leaves(simd, tree, scratch, sums.len(), &mut leaves[count]);
            values[count] = &self.values[tree.values..][..256];
            count += 1;
            if count == TOGETHER {
                add_leaves::<TOGETHER>(&leaves, &values, sums);
                count = 0;
            }
        }
        (0..count).for_each(|at| add_leaves::<1>(&leaves[at..], &values[at..], sums));
    }

    #[inline(always)]
    fn find_leaves<S: Simd>(
        &self,
        simd: S,
        tree: &Program,
        scratch: &Scratch,
        rows: usize,
        out: &mut Plane,
    ) {
        // Enough vectors to hide an operation's latency, and few enough to stay in registers.
        const VECTORS: usize = 8;
        let lanes = S::u8s::LEN;
        for start in (0..rows).step_by(VECTORS * lanes) {
            let mut leaves = [S::u8s::splat(simd, 0); VECTORS];
            let mut subsets = self.subsets[tree.subsets..].iter();
            for operation in &self.operations[tree.operations.clone()] {
                let plane = |next: usize| {
                    let plane =
                        &scratch.planes[scratch.sources[operation.plane as usize + next] as usize];
                    plane[start..start + VECTORS * lanes]
                        .chunks_exact(lanes)
                        .map(move |bytes| S::u8s::from_slice(simd, bytes))
                };
                let to = S::u8s::splat(simd, operation.to);
                if operation.levels
                    && let Some(subset) = subsets.next()
                {
                    let subset = S::u8s::block_splat(u8x16::load_array(simd, *subset));
                    for (leaves, (bytes, bits)) in leaves.iter_mut().zip(plane(0).zip(plane(1))) {
                        let passes = (subset.swizzle_dyn_within_blocks(bytes) & bits).simd_ne(0);
                        *leaves = (passes & leaves.simd_eq(operation.from)).select(to, *leaves);
                    }
                } else {
                    for (leaves, bytes) in leaves.iter_mut().zip(plane(0)) {
                        *leaves = (bytes.simd_gt(operation.cut) & leaves.simd_eq(operation.from))
                            .select(to, *leaves);
                    }
                }
            }
            for (leaves, out) in leaves.iter().zip(out[start..].chunks_exact_mut(lanes)) {
                leaves.store_slice(out);
            }
        }
    }
}

#[inline(always)]
fn write(plane: &mut Plane, places: &[u32], byte: impl Fn(u32) -> u32) {
    plane.iter_mut().zip(places).for_each(|(out, &place)| *out = byte(place) as u8);
}

/// Out of line, where the compiler has no vector gathers to be tempted by.
#[inline(never)]
fn add_leaves<const TREES: usize>(leaves: &[Plane], values: &[&[f64]], sums: &mut [f64]) {
    let (leaves, values) =
        (&leaves[..TREES], std::array::from_fn::<_, TREES, _>(|at| &values[at][..256]));
    for (row, sum) in sums.iter_mut().enumerate().take(ROWS) {
        for (leaves, values) in leaves.iter().zip(values) {
            *sum += values[usize::from(leaves[row])];
        }
    }
}

type Readers = BTreeMap<usize, (Reader, usize)>;

/// How to read each column that the trees test, and how many planes they make.
fn readers(model: &Model, job: &Job) -> Result<(Readers, usize)> {
    let mut tests = BTreeMap::<usize, (Vec<f64>, Vec<u32>)>::new();
    for (at, step) in model.trees.iter().flat_map(|tree| tree.steps()) {
        if at == 0 {
            job.check()?;
        }
        if let Step::Split { column, test, .. } = step {
            let (thresholds, windows) = tests.entry(column as usize).or_default();
            match test {
                Test::Threshold(threshold) => push(thresholds, threshold)?,
                Test::Subset(levels) => {
                    windows.extend(levels.iter().map(|level| level / WINDOW_LEVELS))
                }
            }
            windows.dedup();
        }
    }
    let mut planes = 0;
    let readers = tests.into_iter().map(|(column, (mut thresholds, mut windows))| {
        job.check()?;
        thresholds.sort_unstable_by(f64::total_cmp);
        thresholds.dedup();
        windows.sort_unstable();
        windows.dedup();
        let first = planes;
        planes += 2 * (thresholds.len().div_ceil(WINDOW_THRESHOLDS) + windows.len());
        let reader = if windows.is_empty() {
            Reader::Numbers(Edges::new(thresholds))
        } else {
            Reader::Levels(windows)
        };
        Ok((column, (reader, first)))
    });
    Ok((readers.collect::<Result<_>>()?, planes))
}
