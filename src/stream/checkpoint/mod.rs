//! `--checkpoint`: the whole pipeline saved at one moment between deliveries, so that a restart
//! gives each stored table each of its rows once.
//!
//! A restart takes the rows written since then out of the stored tables (`io/provisional.rs`),
//! gives engines and subscriptions their places as the script makes them (`members`), and delivers
//! again what the persisted tables got meanwhile (`recovery`).

mod file;
mod members;
mod recovery;
mod taking;

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use self::file::{Contents, File, Head, Maker, Record};
use self::members::Member;
use super::delivery::Pause;
use crate::error::{Error, Result, error};
use crate::function::{Host, STACK_BYTES};
use crate::io::provisional::{self, Checkpointer, Output, Repeatable};
use crate::runtime::Runtime;

thread_local! {
    /// The delivery that this thread is in has changed an engine or a table.
    static HAS_EFFECTS: Cell<bool> = const { Cell::new(false) };
}

/// The checkpoints of one runtime.
pub struct Checkpoints {
    runtime: Weak<Runtime>,
    home: PathBuf,
    path: PathBuf,
    interval: Duration,
    id: AtomicU64,
    /// The next number in the order of arrival.
    arrivals: AtomicU64,
    /// Something has happened since the last checkpoint.
    is_stale: AtomicBool,
    /// The script has yet to make all that the checkpoint holds, or the replay is not over.
    is_recovering: AtomicBool,
    /// A pipeline has written to a stream table in memory.
    has_rows_in_memory: AtomicBool,
    has_warned: AtomicBool,
    /// Taken after the right to deliver, and before any table's lock.
    book: Mutex<Book>,
    /// Held by the one thread that replays.
    replaying: Mutex<()>,
    /// A handler has made something that a replay may have been waiting for.
    is_replay_due: AtomicBool,
    wake: SyncSender<()>,
}

/// What the next checkpoint will hold, and whether there may be one.
struct Book {
    file: File,
    head: Head,
    /// The checkpoint that this run began from left out rows of stream tables in memory.
    has_lost_rows: bool,
    outputs: Vec<Output>,
    members: Vec<Member>,
    /// Who is making engines and subscriptions now.
    maker: Maker,
    /// How many calls of `subscribeTable` are under way, and when the pipeline last grew.
    subscribing: usize,
    grown_at: Instant,
    /// The run has ended, or a handler has failed half-way and left state that must not be saved.
    is_over: bool,
}

/// Nanoseconds on the real clock, which order one run after another.
fn after(earlier: u64) -> u64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64);
    now.max(earlier.saturating_add(1))
}

impl Checkpoints {
    /// Goes back to the home folder's checkpoint if it has one, and takes one at every interval
    /// from now on. No script may have run yet.
    pub fn start(host: &mut dyn Host, interval: Duration) -> Result<()> {
        let runtime = host.runtime().clone();
        let home = runtime.home.folder();
        runtime.home.claim(&home)?;
        let path = home.join("checkpoint");
        let (file, Contents { head, outputs, entries }) = if path.exists() {
            File::open(&path).map_err(|error| error.with_help(Some(afresh(&path))))?
        } else {
            let head = Head { id: after(0), omits_rows: false };
            let contents = Contents { head, outputs: Vec::new(), entries: Vec::new() };
            (File::create(&path, &contents)?, contents)
        };
        crate::io::disk::remove_drafts(&path);
        outputs.iter().try_for_each(|output| output.roll_back(host, head.id))?;
        let members: Vec<_> = entries.into_iter().map(Member::saved).collect();
        let (wake, woken) = mpsc::sync_channel(1);
        let checkpoints = Arc::new(Checkpoints {
            runtime: Arc::downgrade(&runtime),
            home,
            path,
            interval,
            id: head.id.into(),
            arrivals: after(head.id).into(),
            is_stale: false.into(),
            is_recovering: members.iter().any(|member| member.is_awaited(Maker::Script)).into(),
            has_rows_in_memory: head.omits_rows.into(),
            has_warned: false.into(),
            book: Mutex::new(Book {
                file,
                head,
                has_lost_rows: head.omits_rows,
                outputs,
                members,
                maker: Maker::Script,
                subscribing: 0,
                grown_at: Instant::now(),
                is_over: false,
            }),
            replaying: Mutex::default(),
            is_replay_due: false.into(),
            wake,
        });
        runtime.home.checkpointer.get_or_init(|| checkpoints.clone());
        runtime.streams.checkpoints.get_or_init(|| checkpoints.clone());
        let mut host = host.fork();
        std::thread::Builder::new()
            .name("checkpoints".into())
            .stack_size(STACK_BYTES)
            .spawn(move || checkpoints.take_when_due(&mut *host, &woken))
            .map_err(|cause| error!("cannot start the thread that takes checkpoints: {cause}"))?;
        Ok(())
    }

    /// No more are taken, and engines and subscriptions are let go.
    pub(super) fn stop(&self) {
        let mut book = self.book.lock();
        book.is_over = true;
        let members = std::mem::take(&mut book.members);
        drop((book, members));
        self.hurry();
    }

    /// A place in the order in which rows and subscriptions arrive.
    #[inline]
    pub(super) fn next_arrival(&self) -> u64 {
        self.arrivals.fetch_add(1, Relaxed)
    }

    /// Engines' timers wait meanwhile.
    pub(super) fn is_recovering(&self) -> bool {
        self.is_recovering.load(Relaxed)
    }

    /// Marks a delivery, or an engine's step that no row causes, until the result is dropped.
    #[inline]
    pub(super) fn begin_work(&self, is_repeatable: bool) -> Repeatable {
        self.is_stale.store(true, Relaxed);
        Repeatable::set(is_repeatable)
    }

    #[inline]
    pub(super) fn begin_delivery(&self, is_repeatable: bool) -> Repeatable {
        HAS_EFFECTS.set(false);
        self.begin_work(is_repeatable)
    }

    /// Learns that an engine has taken in rows.
    #[inline]
    pub(super) fn note_step(&self, host: &mut dyn Host, engine: &str) {
        HAS_EFFECTS.set(true);
        if !provisional::is_repeatable() {
            self.is_stale.store(true, Relaxed);
            self.warn_of_input(host, "engine", engine);
        }
    }

    /// Learns that a pipeline is writing to a stream table.
    #[inline]
    pub(super) fn note_output(&self, is_persisted: bool) {
        HAS_EFFECTS.set(true);
        if !is_persisted {
            self.has_rows_in_memory.store(true, Relaxed);
        }
    }

    /// Says, once in a run, that rows have entered the pipeline that no restart can deliver again.
    #[inline]
    pub(super) fn warn_of_input(&self, host: &mut dyn Host, kind: &str, name: &str) {
        if !self.has_warned.load(Relaxed) && !self.has_warned.swap(true, Relaxed) {
            host.warn(&format!(
                "{kind} '{name}' is given rows that no persisted stream table holds, so \
                 --checkpoint cannot deliver them again after a crash"
            ));
        }
    }

    /// Learns that this thread's delivery has failed, and tells whether checkpoints go on. They
    /// cannot if a part of the message may have taken effect, as the whole will come again.
    pub(super) fn survive_failure(&self, is_understood: bool) -> bool {
        let mut book = self.book.lock();
        book.is_over |= HAS_EFFECTS.get() || !is_understood;
        !book.is_over
    }

    /// An error for a pipeline that is not the one in the checkpoint.
    fn refusal(&self, cause: Error) -> Error {
        let help = format!("undo the change, or {}", afresh(&self.path));
        cause.context("the pipeline differs from its checkpoint").with_help(Some(help))
    }
}

fn afresh(path: &std::path::Path) -> String {
    format!("delete {} to start afresh", path.display())
}

impl Checkpointer for Checkpoints {
    #[inline]
    fn id(&self) -> u64 {
        self.id.load(Relaxed)
    }

    fn enlist(&self, output: Output) -> Result<u64> {
        HAS_EFFECTS.set(true);
        let (output, mut book) = (output.within(&self.home), self.book.lock());
        if !book.outputs.contains(&output) {
            book.file.add(&Record::Output(output.clone()), &[])?;
            book.outputs.push(output);
        }
        Ok(book.head.id)
    }

    fn take_now(&self) -> Result<()> {
        self.take(|_| true)?.into_result()
    }

    fn take_and(&self, is_wanted: &dyn Fn() -> bool, next: &mut dyn FnMut()) {
        let runtime = self.runtime.upgrade().filter(|_| !super::delivery::is_inside_delivery());
        let pause = runtime.as_ref().and_then(|runtime| runtime.streams.delivery.pause());
        if let (Some(runtime), Some(_)) = (&runtime, &pause) {
            // Whoever needs it finds that it is missing, and learns why by asking again.
            self.take_paused(runtime, |_| is_wanted()).ok();
        }
        let _turn = pause.map(Pause::into_turn);
        next();
    }

    fn hurry(&self) {
        self.wake.try_send(()).ok();
    }
}
