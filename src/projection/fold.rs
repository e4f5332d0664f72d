//! Rebuilds a marked request from its opening messages, a record of the folded steps, and the latest steps.
//!
//! Fold points depend only on the sizes of the steps, counted from the first. So a longer history has the same folds,
//! and between two folds each request extends the previous one.

use super::record::Record;
use super::{MARKER, loop_detection};
use crate::agent::claude::api::draft::Draft;
use crate::agent::claude::api::history::{History, Step};
use crate::agent::claude::api::{self, BYTES_PER_TOKEN, Request};

/// A fold removes at least this much, because everything after it must be cached again.
const MIN_FOLD_SIZE: usize = 16_000 * BYTES_PER_TOKEN;
const STEPS_BETWEEN_FOLDS: usize = 10;
/// At this size, a fold does not wait for [`STEPS_BETWEEN_FOLDS`].
const EARLY_FOLD_SIZE: usize = 48_000 * BYTES_PER_TOKEN;
/// A fold leaves the steps that fit in this, and never fewer than [`MIN_KEPT_STEPS`].
const KEPT_SIZE: usize = 4000 * BYTES_PER_TOKEN;
const MIN_KEPT_STEPS: usize = 3;

#[derive(Clone, Copy, Default)]
pub struct Fold {
    /// The number of steps in the first request that has this fold.
    pub made_at: usize,
    /// The number of steps that it folds.
    pub folded: usize,
}

pub struct Projection {
    /// Tried in order until the API accepts one. Empty if the request needs no change.
    pub bodies: Vec<Vec<u8>>,
    pub tokens_before: u64,
    pub tokens_after: u64,
}

/// `None` for a request that has no marker, or cannot be understood.
pub fn project(body: &[u8]) -> Option<Projection> {
    let request = Request::marked(body, MARKER)?;
    let History { head, head_size, steps } = History::of(&request.messages)?;
    let folds = folds(&steps);
    let fold = folds.last().copied().unwrap_or_default();

    let mut draft = Draft::new(&request);
    draft.keep(head.clone());
    if fold.folded > 0 {
        let mut record = Record::default();
        folds.iter().for_each(|fold| record.fold(&steps[..fold.folded]));
        draft.add(record.messages());
        draft.keep_opening_thinking(head.end);
    }
    let mut carried = draft.end()..draft.end();
    let verdicts = loop_detection::verdicts(&steps);
    for (index, (step, verdict)) in steps.iter().zip(&verdicts).enumerate().skip(fold.folded) {
        draft.keep(step.messages.clone());
        restore_deduplicated_reads(&mut draft, &steps[..=index], fold.folded);
        if let Some(warning) = &verdict.warning {
            draft.append_text(warning);
        }
        if index < fold.made_at {
            carried.end = draft.end();
        }
    }
    if verdicts.last().is_some_and(|verdict| verdict.must_report) {
        draft.forbid_tools();
    }
    if fold.folded > 0 {
        // The head outlives every fold, and the record lasts until the next.
        draft.cache_up_to([head.end, carried.start]);
    }

    // Some models sign their thinking together with everything before it, and so reject thinking that was carried over
    // a fold. Thinking from after the fold stays valid.
    let fallback = draft.without_thinking(carried);
    let drafts = [&draft].into_iter().filter(|draft| !draft.is_unchanged()).chain(&fallback);
    let before = request.fixed_size() + head_size + steps.iter().map(|step| step.size).sum::<usize>();
    Some(Projection {
        bodies: drafts.map(Draft::to_bytes).collect(),
        tokens_before: api::tokens(before),
        tokens_after: api::tokens(draft.size()),
    })
}

pub fn folds(steps: &[Step]) -> Vec<Fold> {
    let mut folds = Vec::new();
    let (mut last, mut next, mut foldable, mut kept) = (Fold::default(), 0, 0, 0);
    for (made_at, step) in (1..).zip(steps) {
        kept += step.size;
        while kept > KEPT_SIZE && made_at - next > MIN_KEPT_STEPS {
            kept -= steps[next].size;
            foldable += steps[next].size;
            next += 1;
        }
        if foldable >= if made_at - last.made_at < STEPS_BETWEEN_FOLDS { EARLY_FOLD_SIZE } else { MIN_FOLD_SIZE } {
            (last, foldable) = (Fold { made_at, folded: next }, 0);
            folds.push(last);
        }
    }
    folds
}

/// The client may answer a read with "unchanged, see above". If that is folded, the worker would
/// have no way left to see the file.
fn restore_deduplicated_reads(draft: &mut Draft, steps: &[Step], folded: usize) {
    let Some((step, before)) = steps.split_last() else { return };
    for call in step.calls.iter().filter(|call| call.is_deduplicated()) {
        let calls =
            before.iter().enumerate().flat_map(|(index, step)| step.calls.iter().map(move |call| (index, call)));
        let mut reads =
            calls.filter(|(_, read)| read.reads_the_same_as(call) && !read.is_deduplicated() && !read.failed);
        if let Some((_, earlier)) = reads.next_back().filter(|(index, read)| *index < folded && !read.has_media()) {
            draft.copy_result(call, earlier);
        }
    }
}
