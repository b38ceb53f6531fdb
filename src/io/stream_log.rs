//! What a persisted stream table keeps on disk: its rows, in log files named after their first
//! offsets, and the offsets that its subscriptions have reached.

use std::fs;
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};
use std::time::Duration;

use arrow::ipc::CompressionType;

use super::checksummed::Format;
use super::log::{self, Log};
use super::provisional::Note;
use super::{columnar, disk, failure, file_name};
use crate::column::Frame;
use crate::error::{Result, bail};
use crate::function::Host;

const ROWS: Format = Format { magic: *b"VQSL", version: 1, name: "stream log" };
const OFFSETS: Format = Format { magic: *b"VQOF", version: 1, name: "offset log" };
/// A file is closed at this size, and only closed files expire.
const SEGMENT_BYTES: u64 = 1 << 30;
/// How far apart the records are whose positions are remembered.
const MARK_BYTES: u64 = 1 << 18;
/// Smaller batches gain nothing from compression.
const COMPRESSED_ROWS: usize = 256;

pub fn folder(host: &dyn Host, table: &str) -> PathBuf {
    host.runtime().home.folder().join("streams").join(file_name(table))
}

/// The names of the tables that have a log, in order.
pub fn tables(host: &dyn Host) -> Vec<String> {
    let entries = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten();
    let is_log = |file: fs::DirEntry| file.path().extension().is_some_and(|own| own == "log");
    let mut names: Vec<String> = entries(folder(host, ""))
        .filter(|table| entries(table.path()).any(is_log))
        .filter_map(|table| table.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}

fn claim(host: &dyn Host) -> Result<()> {
    let home = host.runtime().home.clone();
    home.claim(&home.folder())
}

/// Deletes a file or a folder of the home, and tells whether there was one.
pub fn remove(host: &dyn Host, path: &Path) -> Result<bool> {
    if !path.exists() || host.runtime().home.is_shard() {
        return Ok(false);
    }
    claim(host)?;
    if path.is_dir() {
        disk::remove_folder(path)
    } else {
        disk::remove_file(path).map_err(failure("delete", path))
    }?;
    Ok(true)
}

/// A record starts with a number: of the rows that follow, or an offset.
fn split_record<'a>(path: &Path, record: &'a [u8]) -> Result<(u64, &'a [u8])> {
    let Some((number, rest)) = record.split_first_chunk() else {
        bail!("{} is damaged", path.display())
    };
    Ok((u64::from_le_bytes(*number), rest))
}

struct Segment {
    path: PathBuf,
    /// The offsets and positions of some records, the first among them.
    marks: Vec<(u64, u64)>,
}

impl Segment {
    fn new(folder: &Path, start: u64) -> Segment {
        Segment {
            path: folder.join(format!("{start:020}.log")),
            marks: vec![(start, log::FIRST_RECORD)],
        }
    }

    fn start(&self) -> u64 {
        self.marks[0].0
    }

    fn mark(&mut self, offset: u64, position: u64) {
        if self.marks.last().is_some_and(|last| position >= last.1 + MARK_BYTES) {
            self.marks.push((offset, position));
        }
    }
}

/// A table's log files, oldest first.
fn segments(folder: &Path) -> Result<Vec<Segment>> {
    let entries = folder.read_dir().map_err(failure("open", folder))?;
    let start =
        |entry: fs::DirEntry| entry.file_name().to_str()?.strip_suffix(".log")?.parse::<u64>().ok();
    let mut segments: Vec<_> =
        entries.flatten().filter_map(start).map(|start| Segment::new(folder, start)).collect();
    segments.sort_by_key(Segment::start);
    Ok(segments)
}

/// Takes records out of the last file of a table that is not open. Provisional rows are in no
/// other, since a file that has some is not closed.
pub fn retain(folder: &Path, is_kept: &dyn Fn(&[u8]) -> bool) -> Result<()> {
    segments(folder)?
        .last()
        .map_or(Ok(()), |last| log::retain(&last.path, &ROWS, is_kept).map(drop))
}

/// The log files that hold one persisted stream table's rows.
pub struct StreamLog {
    pub folder: PathBuf,
    closed: Vec<Segment>,
    open: Segment,
    log: Log,
    /// The offset after the last row.
    pub end: u64,
}

impl StreamLog {
    /// Opens or makes a table's log, checking all of it. Its columns must be the first of `schema`.
    pub fn open(host: &mut dyn Host, table: &str, schema: &Frame) -> Result<StreamLog> {
        let folder = folder(host, table);
        columnar::encode(schema)?;
        claim(host)?;
        disk::create_folder(&folder)?;
        let mut closed = segments(&folder)?;
        let (mut end, mut whole_bytes, mut last) =
            (closed.first().map_or(0, Segment::start), 0, Vec::new());
        for segment in &mut closed {
            let path = segment.path.clone();
            if segment.start() != end {
                bail!(
                    "the stream log is damaged: the rows just before {} are missing",
                    path.display()
                );
            }
            whole_bytes = log::scan(&path, &ROWS, log::FIRST_RECORD, |position, record| {
                let (count, rows) = split_record(&path, record)?;
                segment.mark(end, position);
                end += count;
                rows.clone_into(&mut last);
                Ok(ControlFlow::Continue(()))
            })?;
        }
        let Some(open) = closed.pop() else {
            let open = Segment::new(&folder, 0);
            return Ok(StreamLog {
                log: Log::create(&open.path, &ROWS, &[])?,
                folder,
                closed,
                open,
                end,
            });
        };
        if !last.is_empty() {
            decode(&open.path, &last, schema)?;
        }
        log::warn_if_torn(host, &open.path, whole_bytes);
        Ok(StreamLog { log: Log::resume(&open.path, whole_bytes)?, folder, closed, open, end })
    }

    /// Deletes the log's folder, in one step. If that fails the log goes on.
    pub fn delete(&mut self) -> Result<()> {
        self.log.close();
        disk::remove_folder(&self.folder)
    }

    /// The offset of the oldest row.
    pub fn start(&self) -> u64 {
        self.closed.first().unwrap_or(&self.open).start()
    }

    /// The file that appends go to.
    pub fn open_file(&self) -> &Path {
        &self.open.path
    }

    /// Begins a new file if the present one is full.
    pub fn close_if_full(&mut self) -> Result<()> {
        if self.log.bytes() >= SEGMENT_BYTES {
            disk::sync(&self.open.path)?;
            let next = Segment::new(&self.folder, self.end);
            self.log = Log::create(&next.path, &ROWS, &[])?;
            self.closed.push(std::mem::replace(&mut self.open, next));
        }
        Ok(())
    }

    pub fn append(&mut self, rows: &Frame, note: &Note, compress: bool, sync: bool) -> Result<()> {
        let compression =
            (compress && rows.rows() >= COMPRESSED_ROWS).then_some(CompressionType::LZ4_FRAME);
        let (position, count) = (self.log.bytes(), rows.rows() as u64);
        let mut record =
            [&count.to_le_bytes()[..], &columnar::encode_with(rows, compression)?].concat();
        note.add_to(&mut record, &self.open.path)?;
        self.log.append(&record, sync)?;
        self.open.mark(self.end, position);
        self.end += count;
        Ok(())
    }

    /// Deletes the oldest closed files that have not changed for so long, and have no row from
    /// `needed` on.
    pub fn expire(&mut self, retention: Duration, needed: u64) {
        let is_old =
            |path: &Path| Some(path.metadata().ok()?.modified().ok()?.elapsed().ok()? > retention);
        while self.closed.first().is_some_and(|old| {
            self.closed.get(1).unwrap_or(&self.open).start() <= needed
                && is_old(&old.path) == Some(true)
                && disk::remove_file(&old.path).is_ok()
        }) {
            self.closed.remove(0);
        }
    }

    /// Gives `each` the offsets, the path and the rest of each record that has rows from an offset
    /// on, until it breaks.
    fn scan(
        &self,
        from: u64,
        mut each: impl FnMut(Range<u64>, &Path, &[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let segments: Vec<_> = self.closed.iter().chain([&self.open]).collect();
        let mut flow = ControlFlow::Continue(());
        for segment in &segments
            [segments.partition_point(|segment| segment.start() <= from).saturating_sub(1)..]
        {
            let (mut offset, position) = segment.marks
                [segment.marks.partition_point(|mark| mark.0 <= from).saturating_sub(1)];
            log::scan(&segment.path, &ROWS, position, |_, record| {
                let (count, batch) = split_record(&segment.path, record)?;
                if offset + count > from {
                    flow = each(offset..offset + count, &segment.path, batch)?;
                }
                offset += count;
                Ok(flow)
            })?;
            if flow.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// The rows from an offset on, in whole batches, until there are `wanted` of them or the log
    /// ends.
    pub fn read(&self, from: u64, wanted: usize, schema: &Frame) -> Result<Frame> {
        let mut rows = schema.clone();
        self.scan(from, |offsets, path, batch| {
            let batch = decode(path, batch, schema)?;
            rows.append(&batch.slice(from.saturating_sub(offsets.start) as usize..batch.rows()))?;
            Ok(if rows.rows() < wanted {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        })?;
        Ok(rows)
    }

    /// For each append that has rows from an offset on, its number in the order of arrival and the
    /// offset after it. A pipeline's rows count as arriving with the append before them, and those
    /// written without checkpoints with the one after.
    pub fn arrivals(&self, from: u64) -> Result<Vec<(u64, u64)>> {
        let (mut arrivals, mut latest) = (Vec::new(), 0);
        self.scan(from, |offsets, _, record| {
            let note = Note::of(record);
            let ends = note.arrivals.iter().skip(1).map(|next| offsets.start + next.1);
            for (&(number, _), end) in note.arrivals.iter().zip(ends.chain([offsets.end])) {
                latest = number;
                arrivals.push((number, end));
            }
            if note.arrivals.is_empty() {
                arrivals.push((if note.after.is_some() { latest } else { u64::MAX }, offsets.end));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        arrivals.retain(|&(_, end)| end > from);
        let mut next = u64::MAX;
        for (number, _) in arrivals.iter_mut().rev() {
            next = next.min(*number);
            *number = next;
        }
        Ok(arrivals)
    }
}

/// A batch, with nulls for the columns that were added after it was written.
fn decode(path: &Path, bytes: &[u8], schema: &Frame) -> Result<Frame> {
    let rows = columnar::decode(bytes).map_err(failure("read", path))?;
    let listed = |frame: &Frame| -> Vec<_> {
        frame
            .iter()
            .map(|(name, column)| format!("{} {}", name.to_lowercase(), column.column_type()))
            .collect()
    };
    if !listed(schema).starts_with(&listed(&rows)) {
        bail!(
            "{} holds other columns ({}): dropStreamTable deletes it",
            path.display(),
            listed(&rows).join(", ")
        );
    }
    rows.widened(&schema.project(&(rows.width()..schema.width()).collect::<Vec<_>>()))
}

/// The offset of the last row that a subscription has handled. It is the last record of a log.
pub struct SavedOffset {
    path: PathBuf,
    log: Option<Log>,
}

impl SavedOffset {
    const MOST_BYTES: u64 = 1 << 20;

    pub fn path(host: &dyn Host, table: &str, action: &str) -> PathBuf {
        folder(host, table).join(format!("{}.offset", file_name(action)))
    }

    pub fn new(host: &dyn Host, table: &str, action: &str) -> Result<SavedOffset> {
        let folder = folder(host, table);
        claim(host)?;
        disk::create_folder(&folder)?;
        Ok(SavedOffset { path: SavedOffset::path(host, table, action), log: None })
    }

    pub fn read(host: &dyn Host, table: &str, action: &str) -> Result<Option<u64>> {
        let (path, mut last) = (SavedOffset::path(host, table, action), None);
        if path.exists() {
            log::scan(&path, &OFFSETS, log::FIRST_RECORD, |_, record| {
                last = Some(split_record(&path, record)?.0);
                Ok(ControlFlow::Continue(()))
            })?;
        }
        Ok(last)
    }

    pub fn save(&mut self, offset: u64) -> Result<()> {
        match &mut self.log {
            Some(log) if log.bytes() < SavedOffset::MOST_BYTES && self.path.exists() => {
                log.append(&offset.to_le_bytes(), false)
            }
            _ => Log::create(&self.path, &OFFSETS, &[&offset.to_le_bytes()])
                .map(|log| self.log = Some(log)),
        }
    }
}
