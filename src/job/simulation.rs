//! The critical path of a call on more cores than the machine has, for benchmarks.
//!
//! Each parallel region's tasks run one after another, and each is timed. The region then counts
//! for as long as a greedy schedule of those times would take, plus a charge for the join. A region
//! within a task has that task's share of the cores. Memory bandwidth and the cost of moving cache
//! lines between cores are left out.

use std::cell::Cell;
use std::time::Instant;

use crate::error::Result;

/// What a region is charged for starting and joining its tasks.
const JOIN_SECONDS: f64 = 5e-6;

#[derive(Clone, Copy, Default)]
struct State {
    /// The cores that the current task has, unless it has them all.
    cores: Option<usize>,
    /// The time that running tasks side by side would have saved so far.
    saved_seconds: f64,
    regions: usize,
}

thread_local! {
    static STATE: Cell<Option<State>> = const { Cell::new(None) };
}

pub struct CriticalPath {
    pub seconds: f64,
    pub regions: usize,
}

/// Runs `work` on this thread, as if each job in it had a core for each of its threads.
pub fn critical_path<T>(work: impl FnOnce() -> T) -> (T, CriticalPath) {
    STATE.set(Some(State::default()));
    let start = Instant::now();
    let result = work();
    let State { saved_seconds, regions, .. } = STATE.take().unwrap_or_default();
    (result, CriticalPath { seconds: start.elapsed().as_secs_f64() - saved_seconds, regions })
}

pub fn is_running() -> bool {
    STATE.get().is_some()
}

/// Runs a region of a job that has some `threads`. Each of its `tasks` has a `share` of the cores.
pub fn region(
    threads: usize,
    tasks: usize,
    share: &dyn Fn(usize) -> f64,
    work: &dyn Fn(usize) -> Result<()>,
) -> Result<()> {
    let state = || STATE.get().unwrap_or_default();
    let outer = state();
    // When each core is next free, in ascending order.
    let mut loads = vec![0.0f64; outer.cores.unwrap_or(threads)];
    let start = Instant::now();
    // The simulated clock when the latest task ended.
    let mut latest = -outer.saved_seconds;
    for task in 0..tasks {
        let cores = ((loads.len() as f64 * share(task) + 1e-9) as usize).clamp(1, loads.len());
        STATE.set(Some(State { cores: Some(cores), ..state() }));
        work(task)?;
        let now = start.elapsed().as_secs_f64() - state().saved_seconds;
        let end = loads[cores - 1] + now - std::mem::replace(&mut latest, now);
        loads[..cores].fill(end);
        let sooner = loads[cores..].partition_point(|&load| load < end);
        loads[..cores + sooner].rotate_left(cores);
    }
    let is_parallel = loads.len() > 1;
    let join = if is_parallel { JOIN_SECONDS } else { 0.0 };
    let span = loads.into_iter().fold(0.0, f64::max) + join;
    STATE.set(Some(State {
        cores: outer.cores,
        saved_seconds: outer.saved_seconds + start.elapsed().as_secs_f64() - span,
        regions: state().regions + usize::from(is_parallel),
    }));
    Ok(())
}
