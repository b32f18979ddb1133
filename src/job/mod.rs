//! One call's threads, progress and interruption.
//!
//! Only the calling thread runs the caller's `poll`, since Python delivers signals there alone:
//! between steps if it does the work itself, and while waiting if a pool does. rayon's global
//! pool is never used, because it does not survive `fork`.

#[cfg(feature = "simulated-cores")]
pub mod simulation;

use std::cell::LazyCell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result};
use crate::memory::{SHORTAGES, check_room};

const MOST_THREADS: isize = 1024;
/// A caller may oversubscribe the cores this far. Further threads would only spin.
const MOST_THREADS_PER_CORE: usize = 2;
/// More address space than a thread's stack takes.
const THREAD_BYTES: usize = 4 << 20;
const POLL_EVERY: Duration = Duration::from_millis(50);
/// Steps (a row passing a node, a nanosecond or so each) below which threads cost more than they
/// save.
const SMALL_JOB: f64 = 2e5;
/// A long task divides its work for this many times its share of the threads, so that it can take up
/// those that shorter tasks leave.
const SPARE_SHARE: f64 = 1.6;
/// Progress is counted in whole numbers of this fraction of a tree.
const GRAIN: f64 = 1e-9;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A pool of threads, or none to work on the calling thread.
#[derive(Default)]
pub struct Workers(Option<Pool>);

struct Pool {
    pool: Arc<ThreadPool>,
    /// How many threads work is divided for, which may be more than the pool has.
    threads: usize,
}

impl Workers {
    /// Threads for about `steps` of work. `n_jobs` is scikit-learn's, except that `None` is -1.
    ///
    /// Call this while holding whatever lock `fork` takes (Python's GIL), so that a child never
    /// inherits the cache locked.
    pub fn new(n_jobs: Option<isize>, steps: f64) -> Result<Self> {
        static CACHE: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
        let cores = LazyCell::new(|| std::thread::available_parallelism().map_or(1, usize::from));
        let threads = match n_jobs.unwrap_or(-1) {
            count if count == 0 || count > MOST_THREADS => {
                let rule = format!("None, negative, or from 1 to {MOST_THREADS}");
                return Err(Error::Input(format!("n_jobs must be {rule}; got {count}")));
            }
            _ if steps < SMALL_JOB => 1,
            count @ 1.. => count.unsigned_abs(),
            spare => (within_openmp_limit(*cores) + 1).saturating_sub(spare.unsigned_abs()),
        };
        if threads <= 1 {
            return Ok(Self(None));
        }
        let (process, size) = (std::process::id(), threads.min(MOST_THREADS_PER_CORE * *cores));
        let mut cache = lock(&CACHE);
        // Dropping a parent's pool would signal threads that this process does not have.
        std::mem::forget(cache.take_if(|(owner, _)| *owner != process));
        // A pool that another call is using would keep this one waiting.
        let suits = |pool: &Arc<ThreadPool>| {
            pool.current_num_threads() == size && Arc::strong_count(pool) == 1
        };
        if !cache.as_ref().is_some_and(|(_, pool)| suits(pool)) {
            // The C library aborts if a new thread finds no room.
            check_room::<u8>(size * THREAD_BYTES)?;
            let pool = ThreadPoolBuilder::new().num_threads(size).build()?;
            *cache = Some((process, Arc::new(pool)));
        }
        Ok(Self(cache.as_ref().map(|(_, pool)| Pool { pool: pool.clone(), threads })))
    }

    /// Runs `work`. `poll` is told how many trees are done, and returns whether to go on.
    pub fn run<T: Send>(
        &self,
        poll: &(dyn Fn(f64) -> bool + Sync),
        work: impl FnOnce(&Job) -> Result<T> + Send,
    ) -> Result<T> {
        let job = &Job {
            threads: self.0.as_ref().map_or(1, |pool| pool.threads),
            stopped: AtomicBool::new(false),
            shortages: SHORTAGES.load(Relaxed),
            done: AtomicU64::new(0),
            poll,
            polled: Mutex::new(None),
        };
        let Some(Pool { pool, .. }) = &self.0 else { return work(job) };
        #[cfg(feature = "simulated-cores")]
        if simulation::is_running() {
            return work(job);
        }
        let mut result = Err(Error::Interrupted);
        poll_while(pool, job, Box::new(|| result = work(job)));
        result
    }
}

/// Runs `work` in a pool, and polls on this thread until it ends. This and [`Job::in_parallel`] take
/// trait objects so that rayon is compiled once, not for every caller.
fn poll_while(pool: &ThreadPool, job: &Job, work: Box<dyn FnOnce() + Send + '_>) {
    let (sender, receiver) = channel::<()>();
    // If the work panics, leaving the scope passes that on.
    pool.in_place_scope(|scope| {
        scope.spawn(move |_| {
            work();
            drop(sender);
        });
        while receiver.recv_timeout(POLL_EVERY) == Err(RecvTimeoutError::Timeout) {
            job.poll();
        }
    })
}

/// So many `cores`, or fewer under the limit that joblib sets.
fn within_openmp_limit(cores: usize) -> usize {
    let limit = std::env::var("OMP_NUM_THREADS").ok();
    let limit = limit.and_then(|list| list.split(',').next()?.trim().parse().ok());
    cores.min(limit.filter(|&limit| limit > 0).unwrap_or(cores))
}

pub struct Job<'a> {
    pub threads: usize,
    stopped: AtomicBool,
    /// How often memory had run out before it began.
    shortages: usize,
    done: AtomicU64,
    poll: &'a (dyn Fn(f64) -> bool + Sync),
    polled: Mutex<Option<Instant>>,
}

impl Job<'_> {
    fn poll(&self) {
        if !self.stopped.load(Relaxed) && !(self.poll)(self.done.load(Relaxed) as f64 * GRAIN) {
            self.stopped.store(true, Relaxed);
        }
    }

    /// Fails once the caller has asked to stop, or memory has run out. Work calls this every few
    /// milliseconds.
    pub fn check(&self) -> Result<()> {
        if self.threads == 1 {
            let now = Instant::now();
            let mut polled = lock(&self.polled);
            if now - *polled.get_or_insert(now) >= POLL_EVERY {
                self.poll();
                *polled = Some(Instant::now());
            }
        }
        if SHORTAGES.load(Relaxed) != self.shortages {
            return Err(Error::Memory);
        }
        if self.stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub fn advance(&self, trees: f64) {
        self.done.fetch_add((trees / GRAIN) as u64, Relaxed);
    }

    /// Each task's `share` of the cores matters only to the simulation, since rayon steals work.
    #[cfg_attr(not(feature = "simulated-cores"), expect(unused_variables))]
    fn in_parallel(
        &self,
        tasks: usize,
        share: &dyn Fn(usize) -> f64,
        work: &(dyn Fn(usize) -> Result<()> + Sync),
    ) -> Result<()> {
        #[cfg(feature = "simulated-cores")]
        if simulation::is_running() {
            return simulation::region(self.threads, tasks, share, work);
        }
        (0..tasks).into_par_iter().with_max_len(1).try_for_each(work)
    }

    /// Maps items in order, on every thread. Each is a task of its own, for even loads.
    pub fn map<I: Send, T: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        work: impl Fn(I) -> Result<T> + Sync + Send,
    ) -> Result<Vec<T>> {
        self.map_if(true, items, work)
    }

    /// Like [`Self::map`], but on this thread alone unless the work is `worth` sharing.
    pub fn map_if<I: Send, T: Send>(
        &self,
        worth: bool,
        items: impl IntoIterator<Item = I>,
        work: impl Fn(I) -> Result<T> + Sync + Send,
    ) -> Result<Vec<T>> {
        self.map_with_shares(worth, items, None, work)
    }

    /// Like [`Self::map_if`], for a few long tasks that divide their own work. Each is told for how
    /// many threads, in proportion to its `cost`.
    pub fn map_sharing_threads<I: Send, T: Send>(
        &self,
        worth: bool,
        items: Vec<I>,
        cost: impl Fn(&I) -> f64,
        work: impl Fn(I, usize) -> Result<T> + Sync + Send,
    ) -> Result<Vec<T>> {
        let total: f64 = items.iter().map(&cost).sum();
        let shares = Vec::from_iter(items.iter().map(|item| cost(item) / total));
        let threads = |share: f64| (SPARE_SHARE * share * self.threads as f64).ceil() as usize;
        self.map_with_shares(
            worth,
            items.into_iter().zip(&shares),
            Some(&shares),
            |(item, &share)| {
                work(item, threads(if worth { share } else { 1.0 }).clamp(1, self.threads))
            },
        )
    }

    fn map_with_shares<I: Send, T: Send>(
        &self,
        worth: bool,
        items: impl IntoIterator<Item = I>,
        shares: Option<&[f64]>,
        work: impl Fn(I) -> Result<T> + Sync + Send,
    ) -> Result<Vec<T>> {
        let work: &(dyn Fn(I) -> Result<T> + Sync) =
            &|item| if worth { self.check() } else { Ok(()) }.and_then(|()| work(item));
        let (items, mut results) = (items.into_iter(), Vec::new());
        if self.threads == 1 || !worth || matches!(items.size_hint().1, Some(0 | 1)) {
            results.try_reserve_exact(items.size_hint().0)?;
            for item in items {
                results.push(work(item)?);
            }
            return Ok(results);
        }
        let tasks = Vec::from_iter(items.map(|item| Mutex::new((Some(item), None))));
        let share = |at: usize| shares.map_or(1.0 / tasks.len() as f64, |shares| shares[at]);
        self.in_parallel(tasks.len(), &share, &|at| {
            let (item, result) = &mut *lock(&tasks[at]);
            *result = item.take().map(work).transpose()?;
            Ok(())
        })?;
        results.try_reserve_exact(tasks.len())?;
        results.extend(tasks.iter().filter_map(|task| lock(task).1.take()));
        Ok(results)
    }
}

/// Scratch space that tasks borrow and hand back, so that there is about one for each thread.
/// It is boxed because it can be large, and is lent for every node.
#[derive(Default)]
pub struct Spares<T>(Mutex<Vec<Spare<T>>>);

struct Spare<T> {
    /// The thread that used it last, in whose cache it probably is.
    thread: Option<usize>,
    scratch: Box<T>,
}

impl<T: Default> Spares<T> {
    /// Scratch that a failed task may have left untidy is not lent again.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        let thread = rayon::current_thread_index();
        let spare = {
            let mut spares = lock(&self.0);
            let own = spares.iter().rposition(|spare| spare.thread == thread);
            own.or(spares.len().checked_sub(1)).map(|at| spares.swap_remove(at).scratch)
        };
        let mut scratch = spare.unwrap_or_default();
        let result = work(&mut scratch)?;
        lock(&self.0).push(Spare { thread, scratch });
        Ok(result)
    }
}
