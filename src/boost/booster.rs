//! The boosting loop: each round fits trees to the gradients, adds them to the rows' raw scores,
//! and computes the gradients again.

use std::ops::Range;
use std::sync::Arc;

use super::folds::Fold;
use super::objective::Summaries;
use super::params::Params;
use super::shard::requests::{AddTree, ProjectGradients, SampleRoot};
use super::shard::{ScaledLoss, ScoredRows, Setting, TreeOutput, histogram_work};
use super::task::{RoundLosses, Task, TreeSum};
use super::tree::{Grower, GrownTree, Limits, leaf_values};
use crate::error::{Error, Result};
use crate::memory::push;
use crate::model::{Schema, Tree};
use crate::random::Random;
use crate::validation::{Kind, Mean, Scorer};

/// With more rows than this for each thread, the threads share one tree's work well enough.
const MAX_ROWS_PER_THREAD: usize = 1 << 15;
const MAX_CELLS_OF_PARALLEL_TREES: usize = 1 << 15;

pub struct Booster<'a> {
    pub params: &'a Params,
    pub loss: ScaledLoss<'a>,
    pub rows: FoldRows<'a>,
    pub model: TreeSum,
    /// The rounds in the model, including those of a warm start.
    pub rounds: usize,
    /// After each round that this booster added.
    pub history: Vec<RoundLosses>,
    /// Whether to build the trees, or only learn their losses.
    pub keeps_trees: bool,
    /// See [`Objective::tempering_scale`](super::objective::Objective::tempering_scale).
    tempering_scale: Option<f64>,
    schema: &'a Schema,
    seed: u64,
    /// One for each further thread that grows some of a round's trees.
    borrowers: Vec<FoldRows<'a>>,
}

/// A fold's rows with their scores, and a grower for them: all that one thread needs to add a tree.
pub struct FoldRows<'a> {
    pub training: ScoredRows<'a>,
    pub held_out: Vec<(Kind, ScoredRows<'a>)>,
    grower: Grower,
}

/// What all the trees of one round share.
#[derive(Clone, Copy)]
struct Round<'r> {
    params: &'r Params,
    loss: &'r ScaledLoss<'r>,
    seed: u64,
    number: usize,
    /// `None` if the trees are not kept.
    schema: Option<&'r Schema>,
}

impl<'a> Booster<'a> {
    /// Starts from the best constant. Each `stream` makes other random draws.
    pub fn new(task: &Task<'a>, params: &'a Params, stream: u64, fold: Fold<'a>) -> Result<Self> {
        let mut training = ScoredRows::new(fold.training)?;
        let (loss, base) = training.start(task.callback)?;
        let mut held_out = Vec::new();
        for (kind, shards) in fold.held_out {
            let mut rows = ScoredRows::new(shards)?;
            rows.set_constant_scores(&base)?;
            held_out.push((kind, rows));
        }
        let tempering_scale = |range| loss.objective.tempering_scale(&loss.scale, range);
        Ok(Self {
            params,
            loss,
            rows: FoldRows { training, held_out, grower: Grower::default() },
            model: TreeSum { base, trees: Vec::new() },
            rounds: 0,
            history: Vec::new(),
            keeps_trees: true,
            tempering_scale: fold.inlier_range.and_then(tempering_scale),
            schema: task.schema,
            seed: params.seed ^ stream << 32,
            borrowers: Vec::new(),
        })
    }

    /// Divides its work for so many of the job's `threads`: a round's trees among them if it has
    /// several, and then each tree's own work. The model does not depend on it.
    pub fn divide_among(&mut self, threads: usize) -> Result<()> {
        let trees = self.parallel_trees(threads);
        self.borrowers.truncate(trees - 1);
        let FoldRows { training, held_out, .. } = &mut self.rows;
        while self.borrowers.len() + 1 < trees {
            let held_out =
                held_out.iter_mut().map(|(kind, rows)| Ok((*kind, rows.without_scores()?)));
            self.borrowers.push(FoldRows {
                training: training.without_scores()?,
                held_out: held_out.collect::<Result<_>>()?,
                grower: Grower::default(),
            });
        }
        self.rows.divide_among(threads);
        Ok(())
    }

    /// How many of a round's trees to grow at once. Each holds its own histograms, so those must be
    /// small.
    fn parallel_trees(&self, threads: usize) -> usize {
        let shards = &self.rows.training.shards;
        let Setting { loss, binning, .. } = shards.setting;
        let narrow =
            binning.cells < MAX_CELLS_OF_PARALLEL_TREES && binning.sparse_groups.is_empty();
        let short = shards.rows / threads <= MAX_ROWS_PER_THREAD;
        let has_one_tree = self.params.tree.search.vector_leaves;
        if narrow && short && !has_one_tree && !shards.is_remote() {
            loss.outputs().min(threads)
        } else {
            1
        }
    }

    /// Roughly what a round costs, in additions to a histogram.
    pub fn work_per_round(&self) -> f64 {
        let (Params { tree, hyper, .. }, shards) = (self.params, &self.rows.training.shards);
        let Setting { loss, binning, .. } = shards.setting;
        let rows = (shards.rows as f64 * hyper.subsample) as usize;
        let most = tree.max_leaf_nodes.unwrap_or(usize::MAX);
        let leaves = (rows / tree.min_samples_leaf).min(most).max(2);
        // The root has every row, and each level below it about a third of them.
        let summed = rows + rows / 3 * leaves.ilog2() as usize;
        let trees = if tree.search.vector_leaves { 1 } else { loss.outputs() };
        (trees * leaves) as f64 * histogram_work(binning, summed / leaves) as f64
    }

    /// A scorer of the boosters on some `folds`, which have no trees yet.
    pub fn scorer(folds: &mut [Self], has_subject_column: bool) -> Result<Scorer> {
        let classifies = folds.iter().any(|fold| fold.loss.objective.classes().is_some());
        let start: RoundLosses = folds.iter_mut().map(Self::validate).sum::<Result<_>>()?;
        Ok(Scorer::new(start.compared, has_subject_column, classifies))
    }

    /// Adds a round, and returns the losses after it.
    pub fn add_round(&mut self) -> Result<RoundLosses> {
        let Self { params, ref loss, seed, rounds: number, .. } = *self;
        let schema = self.keeps_trees.then_some(self.schema);
        let round = Round { params, loss, seed, number, schema };
        let trees = match params.tree.search.vector_leaves {
            true => Vec::from_iter(self.rows.add_tree(round, TreeOutput::Vector)?),
            false => add_tree_per_output(&mut self.rows, &mut self.borrowers, round)?,
        };
        trees.into_iter().try_for_each(|tree| push(&mut self.model.trees, Arc::new(tree)))?;
        self.rounds += 1;
        let losses = self.evaluate()?;
        push(&mut self.history, losses)?;
        Ok(losses)
    }

    /// Computes the gradients at the current scores, and returns all the losses.
    pub fn evaluate(&mut self) -> Result<RoundLosses> {
        let (loss, training) = (&mut self.loss, &mut self.rows.training);
        loss.scale.threshold = loss.objective.threshold(training, &loss.scale)?;
        let training = Mean::new(training.compute_gradients(loss)?, training.weight);
        Ok(RoundLosses { training, ..self.validate()? })
    }

    /// The losses of the held-out rows alone.
    pub fn validate(&mut self) -> Result<RoundLosses> {
        let mut losses = RoundLosses::default();
        for (kind, rows) in &mut self.rows.held_out {
            losses.held_out[*kind] = Mean::new(rows.compute_gradients(&self.loss)?, rows.weight);
            losses.compared[*kind] = match self.tempering_scale {
                Some(scale) => Mean::new(rows.tempered_loss(&self.loss, scale)?, rows.weight),
                None => losses.held_out[*kind],
            };
        }
        Ok(losses)
    }
}

/// No output's tree depends on another's. So the `owner` of the scores lends a range of the outputs
/// to each of the `borrowers`, and they all grow their trees in parallel.
fn add_tree_per_output<'a>(
    owner: &mut FoldRows<'a>,
    borrowers: &mut [FoldRows<'a>],
    round: Round,
) -> Result<Vec<Tree>> {
    let job = owner.training.shards.setting.job;
    let (outputs, threads) = (round.loss.objective.outputs(), borrowers.len() + 1);
    let range = |thread: usize| thread * outputs / threads..(thread + 1) * outputs / threads;
    for (borrower, thread) in borrowers.iter_mut().zip(1..) {
        owner.swap_outputs(borrower, range(thread));
    }
    let all_threads = owner.training.shards.threads;
    let each = std::iter::once(&mut *owner).chain(&mut *borrowers).enumerate();
    let trees = job.map_if(threads > 1, each, |(thread, rows)| {
        rows.divide_among(all_threads / threads);
        let add = |output| rows.add_tree(round, TreeOutput::Single(output)).transpose();
        range(thread).filter_map(add).collect::<Result<Vec<_>>>()
    })?;
    owner.divide_among(all_threads);
    for (borrower, thread) in borrowers.iter_mut().zip(1..) {
        owner.swap_outputs(borrower, range(thread));
    }
    Ok(trees.into_iter().flatten().collect())
}

impl FoldRows<'_> {
    fn divide_among(&mut self, threads: usize) {
        let sets = self.held_out.iter_mut().map(|(_, rows)| rows).chain([&mut self.training]);
        sets.for_each(|rows| rows.shards.threads = threads);
    }

    /// Lends some outputs to a `borrower`, or takes them back.
    fn swap_outputs(&mut self, borrower: &mut Self, outputs: Range<usize>) {
        self.training.swap_outputs(&mut borrower.training, outputs.clone());
        for ((_, own), (_, other)) in self.held_out.iter_mut().zip(&mut borrower.held_out) {
            own.swap_outputs(other, outputs.clone());
        }
    }

    /// Fits a tree and adds it to every row's score. Returns it, if trees are kept.
    fn add_tree(&mut self, round: Round, output: TreeOutput) -> Result<Option<Tree>> {
        let Round { params, loss, .. } = round;
        let mut tree = self.grow(round, output)?;
        tree.weigh_leaves(&mut self.training)?;

        let mut values = leaf_values(&tree, &mut self.training, loss, &params.tree)?;
        let rate = params.hyper.learning_rate;
        let longest = loss.objective.max_step(rate);
        values.iter_mut().for_each(|value| *value = (*value * rate).clamp(-longest, longest));
        if !values.iter().all(|value| value.is_finite()) {
            return Err(Error::Input("boosting diverged: lower learning_rate".into()));
        }

        let add = AddTree { output, splits: tree.splits[..].into(), values: values[..].into() };
        for (_, rows) in &mut self.held_out {
            rows.shards.tell(&SampleRoot::NONE)?;
            rows.shards.tell(&add)?;
        }
        self.training.shards.tell(&add)?;

        // A caller's loss is scaled afresh in each round, but gains must share one unit. A tree
        // with vector leaves divides its gains among its outputs.
        let ScoredRows { units, shards, .. } = &self.training;
        let hessian_unit = if params.tree.newton { units.hessian } else { 1.0 };
        let outputs = (values.len() / tree.leaves.len()) as f64;
        let gain_unit = units.gradient / hessian_unit * units.gradient / outputs;
        let store = |schema| tree.to_tree(&values, gain_unit, shards.setting.binning, schema);
        round.schema.map(store).transpose()
    }

    /// Samples the training rows, and chooses a tree's splits.
    fn grow(&mut self, round: Round, output: TreeOutput) -> Result<GrownTree> {
        let (Round { params, loss, .. }, training) = (round, &mut self.training);
        let (outputs, subsample) = (loss.objective.outputs(), params.hyper.subsample);
        let limits = Limits::new(training, output, loss, &params.tree);
        // A round's trees share their sample of rows, and each has its own stream for the rest.
        let mut random = Random::new(round.seed, round.number as u64);
        let (sample_seed, round_seed) = (random.bits(), random.bits());
        let stream = match output {
            TreeOutput::Single(output) => output,
            TreeOutput::Vector => {
                let signs = (0..outputs).map(|_| [-1.0, 1.0][random.below(2)]).collect();
                training.shards.tell(&ProjectGradients { signs })?;
                outputs
            }
        };
        let seed = Random::new(round_seed, stream as u64).bits();
        let mut grow = |share: f64| {
            training.shards.tell(&SampleRoot { share, seed: sample_seed })?;
            self.grower.grow(&mut training.shards, output, &limits, &params.tree, seed)
        };
        let mut tree = grow(subsample)?;
        if params.breaks_balance && tree.splits.is_empty() {
            tree = grow(subsample / 2.0)?;
            if tree.splits.is_empty() {
                // The single leaf's value should come from the whole sample.
                tree = grow(subsample)?;
            }
        }
        Ok(tree)
    }
}
