//! Working on the parts of a file on every core, while one thread reads or writes them in order.

use std::collections::VecDeque;
use std::sync::mpsc;

use crate::column::memory;

/// Gives `take` what `work` makes of each task, in order, until it fails. Only a few results are
/// held at a time.
pub fn in_order<T: Send, R: Send, E>(
    tasks: impl Iterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
    mut take: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    let mut tasks = tasks.peekable();
    let Some(first) = tasks.next() else { return Ok(()) };
    // A thread of the pool that waited for the pool might wait for ever.
    let stays_here = tasks.peek().is_none() || rayon::current_thread_index().is_some();
    let mut tasks = std::iter::once(first).chain(tasks);
    if stays_here {
        return tasks.try_for_each(|task| take(work(task)));
    }
    rayon::in_place_scope_fifo(|scope| {
        let (mut pending, work) = (VecDeque::new(), &work);
        loop {
            for task in tasks.by_ref().take(3 * rayon::current_num_threads() - pending.len()) {
                let (done, result) = mpsc::channel();
                let job = memory::on_same_budget(move || drop(done.send(work(task))));
                scope.spawn_fifo(move |_| job());
                pending.push_back(result);
            }
            // A task sends nothing only if it has panicked, which the scope passes on.
            let Some(Ok(result)) = pending.pop_front().map(|next| next.recv()) else {
                return Ok(());
            };
            take(result)?;
        }
    })
}
