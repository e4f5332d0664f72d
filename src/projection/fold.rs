//! Rebuilding a marked request: its opening, a record of the folded steps, and the latest steps.
//!
//! Where history is folded follows from the sizes of its steps, read from the first. So a longer
//! history has the same folds, and between two of them each request extends the last.

use super::record::Record;
use super::{MARKER, circles};
use crate::agent::claude::api::draft::Draft;
use crate::agent::claude::api::history::{History, Step};
use crate::agent::claude::api::{self, BYTES_PER_TOKEN, Request};

/// A fold takes at least this much, since all that follows it must be cached anew.
const FOLD_AT: usize = 16_000 * BYTES_PER_TOKEN;
const STEPS_BETWEEN_FOLDS: usize = 10;
/// Steps so large that a fold cannot wait for [`STEPS_BETWEEN_FOLDS`].
const FOLD_AT_ONCE: usize = 48_000 * BYTES_PER_TOKEN;
/// A fold leaves the steps that fit in this, and never fewer than [`FEWEST_KEPT`].
const KEPT: usize = 4000 * BYTES_PER_TOKEN;
const FEWEST_KEPT: usize = 3;

#[derive(Clone, Copy, Default)]
pub struct Fold {
    /// The number of steps in the first request that has this fold.
    pub made_at: usize,
    /// The number of steps that it folds.
    pub folded: usize,
}

pub struct Projection {
    /// To try in order, while the API refuses them. There is none if the request needs no change.
    pub bodies: Vec<Vec<u8>>,
    pub tokens_before: u64,
    pub tokens_after: u64,
}

/// `None` for a request that has no marker, or cannot be understood.
pub fn project(body: &[u8]) -> Option<Projection> {
    let request = Request::marked(body, MARKER)?;
    let History { head, head_weight, steps } = History::of(&request.messages)?;
    let folds = folds(&steps);
    let fold = folds.last().copied().unwrap_or_default();

    let mut draft = Draft::new(&request);
    draft.keep(head.clone());
    if fold.folded > 0 {
        let mut record = Record::default();
        folds.iter().for_each(|fold| record.fold(&steps[..fold.folded]));
        draft.add(record.messages());
        draft.keep_opening_thought(head.end);
    }
    let mut carried = draft.end()..draft.end();
    let verdicts = circles::verdicts(&steps);
    for (index, (step, verdict)) in steps.iter().zip(&verdicts).enumerate().skip(fold.folded) {
        draft.keep(step.messages.clone());
        restore_withheld_reads(&mut draft, &steps[..=index], fold.folded);
        if let Some(told) = &verdict.told {
            draft.tell(told);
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

    // Some models sign their thinking together with all that came before it, and so refuse the
    // thinking that a fold carried over. Thinking from after the fold stays valid.
    let second_try = draft.without_thinking(carried);
    let drafts = [&draft].into_iter().filter(|draft| !draft.is_unchanged()).chain(&second_try);
    let before = request.fixed_weight() + head_weight + steps.iter().map(|step| step.weight).sum::<usize>();
    Some(Projection {
        bodies: drafts.map(Draft::to_bytes).collect(),
        tokens_before: api::tokens(before),
        tokens_after: api::tokens(draft.weight()),
    })
}

pub fn folds(steps: &[Step]) -> Vec<Fold> {
    let mut folds = Vec::new();
    let (mut last, mut next, mut foldable, mut kept) = (Fold::default(), 0, 0, 0);
    for (made_at, step) in (1..).zip(steps) {
        kept += step.weight;
        while kept > KEPT && made_at - next > FEWEST_KEPT {
            kept -= steps[next].weight;
            foldable += steps[next].weight;
            next += 1;
        }
        if foldable >= if made_at - last.made_at < STEPS_BETWEEN_FOLDS { FOLD_AT_ONCE } else { FOLD_AT } {
            (last, foldable) = (Fold { made_at, folded: next }, 0);
            folds.push(last);
        }
    }
    folds
}

/// The client may answer a read with "unchanged, see above". If that is folded, the worker would
/// have no way left to see the file.
fn restore_withheld_reads(draft: &mut Draft, steps: &[Step], folded: usize) {
    let Some((step, before)) = steps.split_last() else { return };
    for call in step.calls.iter().filter(|call| call.is_withheld()) {
        let calls =
            before.iter().enumerate().flat_map(|(index, step)| step.calls.iter().map(move |call| (index, call)));
        let mut reads = calls.filter(|(_, read)| read.reads_the_same_as(call) && !read.is_withheld() && !read.failed);
        if let Some((_, earlier)) = reads.next_back().filter(|(index, read)| *index < folded && !read.has_media()) {
            draft.answer_like(call, earlier);
        }
    }
}
