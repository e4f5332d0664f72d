//! What happened, and whether the duties were kept.

mod activity;
pub mod audit;
pub mod doctor;
pub mod page;
pub mod status;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::model::clock::Clock;
use crate::store::Project;
use crate::store::config::Config;
use crate::store::owner::Owner;
use crate::store::troubles::{self, Kind, Troubles};
use crate::tick;
use crate::tick::state::LoopState;
pub use activity::Progress;

/// Each thread may hold a transcript's longest line, so their number bounds the memory.
const THREADS: usize = 4;

/// The recorded troubles, less those that have passed with no tick there to clear them.
fn standing_troubles(project: &Project, config: &Config, clock: &dyn Clock) -> Troubles {
    let mut troubles = troubles::current(project);
    troubles.retain(|kind, _| match kind {
        Kind::Budget => tick::day_is_spent(&LoopState::load(project), config, clock.today()).is_some(),
        Kind::Dialog => Owner::alive(project).is_some(),
        _ => true,
    });
    troubles
}

/// Maps `items` on several threads, and keeps their order.
fn side_by_side<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(THREADS).min(items.len());
    let next = AtomicUsize::new(0);
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|index| *index < items.len());
    let share = || std::iter::from_fn(take).map(|index| (index, work(&items[index]))).collect::<Vec<_>>();
    let mut results: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(share)).collect();
        workers.into_iter().flat_map(joined).collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

fn joined<T>(worker: thread::ScopedJoinHandle<T>) -> T {
    worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
