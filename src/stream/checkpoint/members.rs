//! Engines and subscriptions joining the checkpoint, resuming from it by name, and leaving it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::file::{Entry, Maker, Place, Record, SubscriptionPlace};
use super::{Book, Checkpoints};
use crate::column::Frame;
use crate::error::{Result, error};
use crate::function::Host;
use crate::stream::operator::{EnginePlace, Handle, Identity};
use crate::stream::subscription::{Options, Subscription};
use crate::stream::{StreamTable, Streams};

/// An entry of the checkpoint, and what has become of it in this run.
pub(super) struct Member {
    pub entry: Entry,
    pub standing: Standing,
    /// The rest of its record, for one that is new and not yet in the file.
    unwritten: Option<Vec<Frame>>,
}

pub(super) enum Standing {
    /// An earlier run's, not made again yet.
    Saved(Vec<Frame>),
    Engine(Arc<Handle>),
    Subscription(Arc<Subscription>),
    /// Made and ended in this run, so another of its name is a new one.
    Ended(Vec<Frame>),
}

impl Member {
    pub fn saved((entry, frames): (Entry, Vec<Frame>)) -> Member {
        Member { entry, standing: Standing::Saved(frames), unwritten: None }
    }

    /// Whether the subscriptions of a maker wait for it.
    pub fn is_awaited(&self, by: Maker) -> bool {
        matches!(self.standing, Standing::Saved(_)) && self.entry.maker <= by.min(Maker::Client)
    }

    pub fn engine(&self) -> Option<&Arc<Handle>> {
        if let Standing::Engine(engine) = &self.standing { Some(engine) } else { None }
    }

    pub fn frames(&self) -> &[Frame] {
        match &self.standing {
            Standing::Saved(frames) | Standing::Ended(frames) => frames,
            _ => &[],
        }
    }

    /// Learns that a checkpoint holds it as `entry`.
    pub fn settle(&mut self, entry: Entry) {
        if entry.maker == Maker::Nobody && matches!(self.standing, Standing::Subscription(_)) {
            self.standing = Standing::Ended(Vec::new());
        }
        (self.entry, self.unwritten) = (entry, None);
    }
}

impl Book {
    /// The oldest row of a table that a restart from the last checkpoint would read.
    pub(super) fn first_needed(&self, table: &str) -> Option<u64> {
        let needed = |member: &Member| match &member.entry.place {
            Place::Subscription(place) if member.entry.maker != Maker::Nobody => {
                (place.table == table).then_some(place.offset)
            }
            _ => None,
        };
        self.members.iter().filter_map(needed).min()
    }

    /// The names of what the subscriptions of a maker wait for.
    fn absent(&self, by: Maker) -> Option<String> {
        let absent = self.members.iter().filter(|member| member.is_awaited(by));
        let names: Vec<&str> = absent.map(|member| &*member.entry.name).collect();
        (!names.is_empty()).then(|| names.join(", "))
    }

    /// Adds the new members to the file. That waits until the script has made all the old ones, so
    /// that a script which is refused leaves the file as it was.
    fn write_new_members(&mut self) -> Result<()> {
        if self.members.iter().any(|member| member.is_awaited(Maker::Script)) {
            return Ok(());
        }
        for member in &mut self.members {
            if let Some(frames) = &member.unwritten {
                self.file.add(&Record::Entry(member.entry.clone()), frames)?;
                member.unwritten = None;
            }
        }
        Ok(())
    }
}

fn engine_name(name: &str) -> String {
    format!("engine '{name}'")
}

impl Checkpoints {
    /// What an earlier run saved under a name, if it has the same identity.
    fn saved(&self, name: &str, identity: &Identity) -> Result<Option<(Entry, Vec<Frame>)>> {
        let book = self.book.lock();
        let is_meant = |member: &&Member| {
            member.entry.name == name && matches!(member.standing, Standing::Saved(_))
        };
        let Some(member) = book.members.iter().find(is_meant) else { return Ok(None) };
        identity.check(&member.entry.identity).map_err(|why| self.refusal(why.context(name)))?;
        Ok(Some((member.entry.clone(), member.frames().to_vec())))
    }

    /// Adds a member, in the place of any of its name. `unwritten` is `None` for one that resumes.
    fn join(&self, entry: Entry, standing: Standing, unwritten: Option<Vec<Frame>>) -> Result<()> {
        let name = entry.name.clone();
        // The file would otherwise pair the new one with the old one's neighbours.
        if unwritten.is_some() && self.book.lock().members.iter().any(|own| own.entry.name == name)
        {
            self.take(|_| true)?;
        }
        let mut book = self.book.lock();
        let place = book.members.iter().position(|member| member.entry.name == name);
        let replaced = place.map(|place| book.members.remove(place));
        let entry = Entry { maker: book.maker, ..entry };
        book.members.push(Member { entry, standing, unwritten });
        book.grown_at = Instant::now();
        self.is_stale.store(true, Relaxed);
        book.write_new_members().inspect_err(|_| {
            book.members.pop();
            book.members.extend(replaced);
        })
    }

    /// Learns that an engine is being dropped or a subscription ended. What a script ends is kept,
    /// so that running it again does not repeat its work.
    fn leave(&self, is_meant: impl Fn(&Standing) -> bool, end: impl FnOnce(&mut Member)) -> bool {
        let mut book = self.book.lock();
        let Some(place) = book.members.iter().position(|member| is_meant(&member.standing)) else {
            return false;
        };
        self.is_stale.store(true, Relaxed);
        if book.maker == Maker::Client {
            book.members.remove(place);
            return true;
        }
        book.members[place].entry.maker = Maker::Nobody;
        end(&mut book.members[place]);
        false
    }

    /// The place and state that an engine is to resume from.
    pub fn saved_engine(
        &self,
        name: &str,
        identity: &Identity,
    ) -> Result<Option<(EnginePlace, Vec<Frame>)>> {
        Ok(match self.saved(&engine_name(name), identity)? {
            Some((Entry { place: Place::Engine(place), .. }, state)) => Some((place, state)),
            _ => None,
        })
    }

    pub fn add_engine(&self, engine: &Arc<Handle>, identity: Identity) -> Result<()> {
        let (name, standing) = (engine_name(&engine.name), Standing::Engine(engine.clone()));
        if let Some((entry, _)) = self.saved(&name, &identity)? {
            return self.join(entry, standing, None);
        }
        let (place, state) = engine.save().map_err(|why| why.context("--checkpoint"))?;
        let (barrier, place) = (self.next_arrival(), Place::Engine(place));
        self.join(
            Entry { name, identity, maker: Maker::Script, barrier, place },
            standing,
            Some(state),
        )
    }

    pub fn remove_engine(&self, engine: &Arc<Handle>) -> Result<()> {
        let (place, state) = engine.save()?;
        let is_meant =
            |own: &Standing| matches!(own, Standing::Engine(own) if Arc::ptr_eq(own, engine));
        let is_gone = self.leave(is_meant, |member| {
            (member.entry.place, member.standing) = (Place::Engine(place), Standing::Ended(state));
        });
        self.take_if(is_gone);
        Ok(())
    }

    pub fn remove_subscription(&self, ended: &Arc<Subscription>) {
        let is_meant =
            |own: &Standing| matches!(own, Standing::Subscription(own) if Arc::ptr_eq(own, ended));
        self.take_if(self.leave(is_meant, |_| {}));
    }

    /// A restart would wait for what the file still has. If this fails, the next one reports why.
    fn take_if(&self, is_wanted: bool) {
        if is_wanted {
            self.take(|_| true).ok();
        }
    }

    /// Subscribes from the checkpoint's offset if it has one, and otherwise from `asked`.
    pub fn subscribe(
        &self,
        host: &mut dyn Host,
        table: Arc<StreamTable>,
        asked: Result<u64>,
        options: Options,
        identity: Identity,
    ) -> Result<Arc<Subscription>> {
        self.book.lock().subscribing += 1;
        let subscribed = self.open(host, table, asked, options, identity);
        let mut book = self.book.lock();
        (book.subscribing, book.grown_at) = (book.subscribing - 1, Instant::now());
        subscribed
    }

    fn open(
        &self,
        host: &mut dyn Host,
        table: Arc<StreamTable>,
        asked: Result<u64>,
        options: Options,
        identity: Identity,
    ) -> Result<Arc<Subscription>> {
        let name = format!("subscription '{}' on '{}'", options.action, options.table_name);
        let (saved, is_persisted) = (self.saved(&name, &identity)?, table.is_persisted());
        let offset = match &saved {
            Some((entry @ Entry { place: Place::Subscription(place), .. }, _)) if is_persisted => {
                self.resumed_offset(entry, place.offset, &table)?
            }
            // A table in memory has begun again, so its old offsets mean nothing.
            Some(_) => asked.unwrap_or(table.start()),
            None => asked?,
        };
        let (is_new, end_then) = (saved.is_none(), table.end());
        let (entry, carried) = saved.unwrap_or_else(|| {
            let (table, since) = (options.table_name.clone(), self.next_arrival());
            let place = Place::Subscription(SubscriptionPlace { table, offset, since, end_then });
            (Entry { name, identity, maker: Maker::Script, barrier: since, place }, Vec::new())
        });
        let (has_lost_rows, omits_rows, has_absent) = {
            let book = self.book.lock();
            (book.has_lost_rows, book.head.omits_rows, book.absent(book.maker).is_some())
        };
        if !is_persisted && has_lost_rows && entry.barrier > 0 && options.wants_old_rows {
            host.warn(&format!(
                "{} is newer than the checkpoint, and gets none of the rows that the table had \
                 before it",
                entry.name
            ));
        }
        table.flush()?;
        table.keep_from_at_most(offset);
        let subscription = Subscription::register(host, table, offset, options)?;
        subscription.hold(is_persisted && (!is_new || has_absent), carried.into_iter().next());
        self.join(entry, Standing::Subscription(subscription.clone()), is_new.then(Vec::new))
            .inspect_err(|_| subscription.end(&Streams::of(host)))?;
        // It is about to take rows from memory that a restart would not make again.
        self.take_if(!is_persisted && omits_rows && offset < end_then && !self.is_recovering());
        subscription.attach(host)?;
        self.replay(host).map(|()| subscription)
    }

    fn resumed_offset(&self, entry: &Entry, offset: u64, table: &StreamTable) -> Result<u64> {
        let (start, end) = (table.start(), table.end());
        // One that joined after the checkpoint may have begun among rows that were taken back.
        let offset = if entry.barrier > 0 { offset.min(end) } else { offset };
        if (start..=end).contains(&offset) {
            return Ok(offset);
        }
        Err(self.refusal(error!(
            "{} had reached row {offset}, but the table now has the rows from {start} to {end}",
            entry.name
        )))
    }

    /// Fails unless the script, which has ended, has made all that it made before.
    pub fn check_complete(&self) -> Result<()> {
        match self.book.lock().absent(Maker::Script) {
            Some(names) => Err(self.refusal(error!("the script has not made {names}"))),
            None => Ok(()),
        }
    }

    /// Learns that a server's initial script has ended, and that clients come next.
    pub fn begin_serving(&self, host: &mut dyn Host) -> Result<()> {
        self.check_complete()?;
        self.book.lock().maker = Maker::Client;
        self.warn_of_absence(host, Duration::ZERO);
        Ok(())
    }

    /// Tells the user, and gives `true`, if subscriptions have been waiting for so long.
    pub(super) fn warn_of_absence(&self, host: &mut dyn Host, patience: Duration) -> bool {
        let book = self.book.lock();
        let absent = book.absent(book.maker).filter(|_| book.grown_at.elapsed() >= patience);
        let waiting =
            if book.maker == Maker::Client { "clients' subscriptions" } else { "subscriptions" };
        drop(book);
        let Some(names) = absent else { return false };
        host.warn(&format!(
            "{waiting} get no rows until all that is in the checkpoint has been made again: \
             {names}. If the pipeline has changed, {}",
            super::afresh(&self.path)
        ));
        true
    }

    /// Whether the script is at work, and not a server's clients.
    pub fn is_script_running(&self) -> bool {
        self.book.lock().maker == Maker::Script
    }
}
