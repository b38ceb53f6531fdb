//! One input of the as-of join engine: its rows, and how far in time each key has come.

use crate::column::{Column, Frame, NULL_I64};
use crate::error::Result;
use crate::kernels::join::asof::is_ascending;
use crate::stream::operator::{KeyId, RowId, Timeline};

/// The held rows of one input, with what is known of their times.
pub struct Side {
    pub held: Timeline,
    /// The greatest time so far of each key, and of all.
    pub latest: Vec<i64>,
    pub reached: i64,
    /// Whether the held rows are in time order over all keys.
    pub is_ordered: bool,
    /// Whether each key's held rows are.
    pub keys_are_ordered: bool,
    collect_at: usize,
}

/// A batch's keys in order of their first row, each with its latest time before the batch.
#[derive(Default)]
pub struct Touched {
    /// Longer than `count`, so that a key can be written before it is known to be new.
    entries: Vec<(KeyId, i64)>,
    count: usize,
    is_touched: Vec<bool>,
}

impl Touched {
    #[inline]
    pub fn keys(&self) -> impl ExactSizeIterator<Item = KeyId> {
        self.entries[..self.count].iter().map(|entry| entry.0)
    }

    /// Each key's place among these.
    pub fn ranks(&self, key_count: usize) -> Vec<u32> {
        let mut ranks = vec![0; key_count];
        for (key, rank) in self.keys().zip(0..) {
            ranks[key.index()] = rank;
        }
        ranks
    }
}

/// How many rows were earlier than their key's latest, and the first of them.
pub struct Late {
    pub rows: usize,
    pub key: KeyId,
    pub time: i64,
    pub after: i64,
}

impl Side {
    pub fn new(schema: Frame, garbage_size: usize) -> Side {
        Side {
            held: Timeline::new(schema),
            latest: Vec::new(),
            reached: NULL_I64,
            is_ordered: true,
            keys_are_ordered: true,
            collect_at: garbage_size,
        }
    }

    pub fn restore(&mut self, rows: Frame, latest: &Column) -> Result<()> {
        self.held.restore(rows)?;
        self.latest = latest.to_i64s()?.into_owned();
        self.reached = self.latest.iter().copied().max().unwrap_or(NULL_I64);
        self.is_ordered = is_ascending(&self.held.times);
        self.keys_are_ordered = self.is_ordered;
        Ok(())
    }

    /// Brings the latest times up to date with the rows from `first` on.
    #[inline]
    pub fn note_times(&mut self, first: usize, touched: &mut Touched) -> Option<Late> {
        if let (&[key], &[time]) = (&self.held.keys[first..], &self.held.times[first..])
            && let Some(entry) = touched.entries.first_mut().filter(|_| time >= self.reached)
        {
            *entry = (key, std::mem::replace(&mut self.latest[key.index()], time));
            touched.count = 1;
            self.reached = time;
            return None;
        }
        self.note_batch(first, touched)
    }

    #[inline(never)]
    fn note_batch(&mut self, first: usize, touched: &mut Touched) -> Option<Late> {
        /// A batch of more rows than this has usually shown every key long before its end.
        const CHUNK: usize = 4096;
        let (keys, times) = (&self.held.keys[first..], &self.held.times[first..]);
        let latest = &mut self.latest[..];
        if touched.is_touched.len() < latest.len() {
            touched.is_touched.resize(latest.len(), false);
            touched.entries.resize(latest.len() + 1, (KeyId::FIRST, 0));
        }
        let (entries, is_touched) = (&mut touched.entries[..], &mut touched.is_touched[..]);
        let mut count = 0;
        let reached = self.reached;
        let is_ordered = times[0] >= reached && is_ascending(times);
        if is_ordered && times[0] > reached && keys.len() <= CHUNK {
            // A key is new to the batch if its time is from before it, so one pass does everything.
            for (&key, &time) in keys.iter().zip(times) {
                let before = std::mem::replace(&mut latest[key.index()], time);
                entries[count] = (key, before);
                count += usize::from(before <= reached);
            }
            touched.count = count;
            self.reached = times[times.len() - 1];
            return None;
        }
        for keys in keys.chunks(CHUNK) {
            for &key in keys {
                entries[count].0 = key;
                count += usize::from(!std::mem::replace(&mut is_touched[key.index()], true));
            }
            if count == latest.len() {
                break;
            }
        }
        touched.count = count;
        for (key, before) in &mut entries[..count] {
            *before = latest[key.index()];
            is_touched[key.index()] = false;
        }
        if is_ordered {
            // From the end, until every key has been met.
            let mut unmet = count;
            for (&key, &time) in keys.iter().zip(times).rev() {
                if !std::mem::replace(&mut is_touched[key.index()], true) {
                    latest[key.index()] = time;
                    unmet -= 1;
                    if unmet == 0 {
                        break;
                    }
                }
            }
            for (key, _) in &entries[..count] {
                is_touched[key.index()] = false;
            }
            self.reached = times[times.len() - 1];
            return None;
        }
        self.is_ordered = false;
        let mut late: Option<Late> = None;
        for (&key, &time) in keys.iter().zip(times) {
            let latest = &mut latest[key.index()];
            if time < *latest {
                late.get_or_insert(Late { rows: 0, key, time, after: *latest }).rows += 1;
            }
            *latest = time.max(*latest);
            self.reached = time.max(self.reached);
        }
        self.keys_are_ordered &= late.is_none();
        late
    }

    /// Takes out the rows from `first` on, which were the last batch.
    pub fn undo(&mut self, first: usize, reached: i64, touched: &Touched) {
        self.held.truncate(first);
        for &(key, before) in &touched.entries[..touched.count] {
            self.latest[key.index()] = before;
        }
        self.reached = reached;
    }

    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.held.len() > self.collect_at
    }

    /// Puts the next collection far enough ahead that its cost is small beside that of the rows
    /// until then.
    pub fn collected(&mut self, garbage_size: usize) {
        const ROOMY: usize = 1 << 16;
        let cost = self.held.len().max(self.latest.len());
        self.collect_at = (2 * cost + 2 * cost.min(ROOMY)).saturating_add(garbage_size);
    }

    pub fn retain(&mut self, rows: &[RowId]) {
        self.held.retain(rows);
        self.is_ordered = self.is_ordered || is_ascending(&self.held.times);
        self.keys_are_ordered |= self.is_ordered;
    }

    /// Keeps the last `spare` rows, and each key's rows from the one that is current at
    /// `earliest[key]`.
    pub fn retain_from(&mut self, earliest: &[i64], spare: usize) {
        let len = self.held.len();
        if len <= spare {
            return;
        }
        if !self.keys_are_ordered {
            let mut order: Vec<RowId> = RowId::range(0..len).collect();
            order.sort_by_key(|&row| self.held.time(row));
            self.retain(&order);
        }
        // From the newest row back, a key's rows are needed up to the first that is not after its
        // earliest time.
        let mut is_needed = vec![true; earliest.len()];
        let mut kept = RowId::from_numbers(vec![0; len + 1]);
        let mut first = len;
        for (row, (&key, &time)) in
            self.held.keys.iter().zip(self.held.times.iter()).enumerate().rev()
        {
            let is_needed = &mut is_needed[key.index()];
            kept[first] = RowId::new(row);
            first -= usize::from(*is_needed | (row >= len - spare));
            *is_needed &= time > earliest[key.index()];
        }
        self.retain(&kept[first + 1..]);
    }
}
