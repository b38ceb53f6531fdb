//! Loading a delimited text file, whole or a chunk at a time.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::cells::CellReader;
use super::layout::{Layout, SAMPLE_ROWS};
use super::plan::{Misfit, Plan, Sample};
use super::records::{Dialect, Lines, Malformed, Records, line_ends};
use super::source::Source;
use super::{Options, infer};
use crate::column::{Column, Frame, memory};
use crate::error::{Error, Result, bail};
use crate::function::Host;
use crate::io::Home;
use crate::sql::Reader;
use crate::value::Value;

/// The sample comes from a start of the file that has one of these sizes, unless two rows need
/// more.
const HEAD_BYTES: Range<usize> = 256 << 10..4 << 20;
/// Threads read pieces of about this size.
const PIECE_BYTES: usize = 4 << 20;
/// How many of a column's misfits go into revising how it is read.
const MISFITS: usize = 100;

/// An open delimited file whose dialect and column types have been worked out.
#[derive(Clone)]
pub struct TextFile {
    source: Arc<Source>,
    dialect: Dialect,
    /// All the rows.
    body: Chunk,
    width: usize,
    row_bytes: usize,
    plan: Plan,
}

/// Some whole records of a file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Chunk {
    pub bytes: Range<usize>,
    first_line: usize,
    /// That of the bytes, if they have been seen. The file may have been written again since.
    checksum: Option<u32>,
}

/// A chunk of a file whose types are settled, as a data source.
pub struct TextChunk {
    pub file: Arc<TextFile>,
    pub chunk: Chunk,
}

/// What another process needs to read a [`TextChunk`].
#[derive(Serialize, Deserialize)]
pub struct ChunkAddress {
    path: PathBuf,
    dialect: Dialect,
    chunk: Chunk,
    width: usize,
    row_bytes: usize,
    plan: Plan,
}

impl TextChunk {
    pub fn address(&self) -> ChunkAddress {
        let TextFile { source, dialect, width, row_bytes, plan, .. } = (*self.file).clone();
        let (path, chunk) = (source.path.clone(), self.chunk.clone());
        ChunkAddress { path, dialect, chunk, width, row_bytes, plan }
    }
}

impl ChunkAddress {
    pub fn open(self, home: &Home) -> Result<TextChunk> {
        let ChunkAddress { path, dialect, chunk, width, row_bytes, plan } = self;
        let (source, body) = (Source::open(&home.as_driver_sees(&path))?.into(), chunk.clone());
        let file = TextFile { source, dialect, body, width, row_bytes, plan };
        Ok(TextChunk { file: file.into(), chunk })
    }
}

impl Reader for TextChunk {
    fn read(&self, _: &mut dyn Host) -> Result<Value> {
        Ok((*self.file).clone().load(&self.chunk, &|_| {})?.into())
    }
}

/// The rows of one piece, or the cells that did not fit: each with its column and the place of its
/// record.
enum Piece {
    Rows(Vec<Column>),
    Misfits(Vec<(usize, usize, String)>),
}

impl TextFile {
    /// Reads the start of a file, and no more.
    pub fn open(path: &Path, options: &Options) -> Result<TextFile> {
        let (source, mut size) = (Source::open(path)?, HEAD_BYTES.start);
        loop {
            let bytes = source.lines(source.content.start, size)?;
            let (text, is_whole) = (source.decode(&bytes, 1)?, bytes.len() == source.content.len());
            let mut layout =
                Layout::find(&text, options).map_err(|fault| located(&source, &text, 1, fault))?;
            source.check_delimiter(&bytes, 1, &layout.dialect.delimiter)?;
            if let Some(fault) =
                layout.fault.take().filter(|fault| is_whole || !fault.is_unfinished)
            {
                return Err(located(&source, &text, 1, fault));
            }
            if is_whole || layout.rows.len() > if size < HEAD_BYTES.end { SAMPLE_ROWS } else { 1 } {
                return TextFile::from_head(source, &text, &layout, options);
            }
            size *= 4;
        }
    }

    fn from_head(
        source: Source,
        text: &str,
        layout: &Layout,
        options: &Options,
    ) -> Result<TextFile> {
        let Some(first) = layout.rows.first() else { bail!("{} is empty", source.path.display()) };
        let has_header =
            layout.has_header(options).map_err(|fault| located(&source, text, 1, fault))?;
        let (rows, mut lines) = (&layout.rows[usize::from(has_header)..], Lines::new(text, 1));
        let sample = Sample {
            names: if has_header {
                infer::column_names(&first.cells)
            } else {
                infer::column_names(&vec![""; layout.width()])
            },
            rows,
            lines: rows.iter().map(|row| lines.at(row.at)).collect(),
            delimiter: &layout.dialect.delimiter,
            has_header,
            has_trailing_separator: layout.has_trailing_separator(),
        };
        let plan = Plan::new(&sample, options)
            .map_err(|cause| Error::new(format!("{}: {cause}", source.path.display())))?;
        let before = &text[..rows.first().map_or(text.len(), |row| row.at)];
        let bytes = source.content.start + source.encoded_len(before)..source.content.end;
        Ok(TextFile {
            source: Arc::new(source),
            dialect: layout.dialect.clone(),
            body: Chunk { bytes, first_line: 1 + line_ends(before), checksum: None },
            width: layout.width(),
            row_bytes: ((layout.end - first.at) / layout.rows.len()).max(1),
            plan,
        })
    }

    pub fn body(&self) -> Chunk {
        self.body.clone()
    }

    /// The names and types, as guessed so far.
    pub fn schema(&self) -> Result<Frame> {
        self.plan.schema()
    }

    /// What has been read without an error, but probably not as the user expects.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.source.warning().into_iter().chain(self.plan.warnings().cloned()).map(
            |(line, warning)| format!("{}, line {line}: {warning}", self.source.path.display()),
        )
    }

    /// Cuts the rows into chunks of at most `size` bytes, or more for a record that is longer.
    pub fn chunks(&self, size: usize) -> Result<Vec<Chunk>> {
        let (mut chunks, mut start, mut first_line) =
            (Vec::new(), self.body.bytes.start, self.body.first_line);
        let mut window = size;
        while start < self.body.bytes.end {
            if window > size && memory::check(window.min(self.body.bytes.end - start)).is_err() {
                let cause =
                    "this row does not end within the memory limit: a quote may be unpaired";
                return Err(self.source.error(first_line, cause));
            }
            let bytes = self.source.lines(start, window)?;
            let (text, is_last) = (
                self.source.decode(&bytes, first_line)?,
                start + bytes.len() == self.body.bytes.end,
            );
            let whole = self
                .whole_records(&text, is_last)
                .map_err(|fault| located(&self.source, &text, first_line, fault))?;
            if whole.is_empty() {
                window *= 2;
                continue;
            }
            let len = self.source.encoded_len(whole);
            chunks.push(Chunk {
                bytes: start..start + len,
                first_line,
                checksum: Some(crc32fast::hash(&bytes[..len])),
            });
            start += len;
            first_line += line_ends(whole);
            window = size;
        }
        Ok(chunks)
    }

    /// Some whole lines without a last record that goes on after them.
    fn whole_records<'a>(&self, text: &'a str, is_last: bool) -> Result<&'a str, Malformed> {
        let mut records = Records::new(
            text,
            if self.may_span_lines(text) { 0 } else { text.len() },
            &self.dialect,
        );
        while !records.is_done() {
            let start = records.at;
            match records.skip_record() {
                Err(fault) if fault.is_unfinished && !is_last => return Ok(&text[..start]),
                outcome => outcome?,
            }
        }
        Ok(text)
    }

    fn may_span_lines(&self, text: &str) -> bool {
        let has_quote = |text| memchr::memchr(b'"', text).is_some();
        match text.as_bytes() {
            _ if self.dialect.array_marker.is_some() => true,
            text if text.len() <= PIECE_BYTES => has_quote(text),
            text => text.par_chunks(PIECE_BYTES).any(has_quote),
        }
    }

    /// Reads chunks in turn until all have loaded in one way, so that they will again. `check` sees
    /// the rows of each.
    pub fn settle(
        &mut self,
        chunks: &[Chunk],
        check: &mut dyn FnMut(Frame) -> Result<()>,
    ) -> Result<()> {
        let mut agreeing = 0;
        for chunk in chunks.iter().cycle() {
            let revisions = self.plan.revisions();
            check(self.load(chunk, &|_| {})?)?;
            agreeing = if self.plan.revisions() == revisions { agreeing + 1 } else { 1 };
            if agreeing == chunks.len() {
                break;
            }
        }
        Ok(())
    }

    /// Reads a chunk, widening guessed types until they hold every value. `progress` hears of each
    /// piece's bytes.
    pub fn load(&mut self, chunk: &Chunk, progress: &(dyn Fn(usize) + Sync)) -> Result<Frame> {
        let source = self.source.clone();
        let bytes = source.bytes(chunk.bytes.clone())?;
        if chunk.checksum.is_some_and(|checksum| checksum != crc32fast::hash(&bytes)) {
            return Err(source.changed());
        }
        let text = source.decode(&bytes, chunk.first_line)?;
        source.check_delimiter(&bytes, chunk.first_line, &self.dialect.delimiter)?;
        let pieces =
            self.pieces(&text).map_err(|fault| located(&source, &text, chunk.first_line, fault))?;
        loop {
            let read = |piece: &Range<usize>| {
                let records = Records::new(&text[..piece.end], piece.start, &self.dialect);
                let error = |fault| located(&source, &text, chunk.first_line, fault);
                let read = self.read_piece(records, piece.len(), &error);
                if read.is_ok() {
                    progress(piece.len());
                }
                read
            };
            let results: Vec<Result<Piece>> = if pieces.len() > 1 {
                pieces.par_iter().map(read).collect()
            } else {
                pieces.iter().map(read).collect()
            };
            let (mut parts, mut misfits) = (Vec::new(), Vec::new());
            for piece in results {
                match piece? {
                    Piece::Rows(columns) => parts.push(columns),
                    Piece::Misfits(cells) => misfits.extend(cells),
                }
            }
            if misfits.is_empty() {
                return self.join(parts);
            }
            self.revise(misfits, Lines::new(&text, chunk.first_line))?;
        }
    }

    /// Cuts text into ranges that end where records do.
    fn pieces(&self, text: &str) -> Result<Vec<Range<usize>>, Malformed> {
        let (may_span_lines, mut pieces) = (self.may_span_lines(text), Vec::new());
        let mut records = Records::new(text, 0, &self.dialect);
        while !records.is_done() {
            let (start, goal) = (records.at, text.len().min(records.at + PIECE_BYTES));
            if goal == text.len() || !may_span_lines {
                records.at = goal;
                records.skip_line();
            }
            while records.at < goal {
                records.skip_record()?;
            }
            pieces.push(start..records.at);
        }
        Ok(pieces)
    }

    fn read_piece(
        &self,
        mut records: Records,
        len: usize,
        error: &dyn Fn(Malformed) -> Error,
    ) -> Result<Piece> {
        memory::check(len * 4)?;
        let rows = len / self.row_bytes * 9 / 8;
        let mut readers: Vec<Option<(usize, CellReader)>> = (0..self.width).map(|_| None).collect();
        for (position, column) in self.plan.columns.iter().enumerate() {
            readers[column.field] = Some((
                position,
                CellReader::new(&column.reading, &self.dialect.array_delimiter, rows),
            ));
        }
        let (mut misfits, mut counts) = (Vec::new(), vec![0; self.plan.columns.len()]);
        while !records.is_done() {
            // In a file of one column, a blank line is a null.
            if self.width > 1 && records.skip_blank_line() {
                continue;
            }
            let start = records.at;
            for (field, reader) in readers.iter_mut().enumerate() {
                if reader.as_mut().is_some_and(|(_, reader)| {
                    reader.push_plain(&mut records, field + 1 == self.width)
                }) {
                    continue;
                }
                let (cell, has_more) = records.field().map_err(error)?;
                if has_more != (field + 1 < self.width) {
                    return Err(error(self.ragged(records, start)));
                }
                if let Some((position, reader)) = reader
                    && !reader.push(&cell)?
                    && counts[*position] < MISFITS
                {
                    counts[*position] += 1;
                    misfits.push((*position, start, cell.trim().to_owned()));
                }
            }
        }
        if !misfits.is_empty() {
            return Ok(Piece::Misfits(misfits));
        }
        Ok(Piece::Rows(readers.into_iter().flatten().map(|(_, reader)| reader.finish()).collect()))
    }

    #[cold]
    fn ragged(&self, mut records: Records, at: usize) -> Malformed {
        records.at = at;
        let found = records.record().map_or(0, |fields| fields.len());
        let hint = if found <= self.width {
            ""
        } else if self.width == 1 {
            "; if the first line is a title, pass skipRows"
        } else {
            "; a value that holds the delimiter must be quoted"
        };
        Malformed::new(
            at,
            format!("this row has {found} fields, but the first row has {}{hint}", self.width),
        )
    }

    fn revise(&mut self, cells: Vec<(usize, usize, String)>, mut lines: Lines) -> Result<()> {
        let mut misfits: Vec<Vec<Misfit>> = self.plan.columns.iter().map(|_| Vec::new()).collect();
        for (position, at, cell) in cells {
            if misfits[position].len() < MISFITS {
                misfits[position].push(Misfit { line: lines.at(at), cell });
            }
        }
        let revised = misfits
            .iter()
            .enumerate()
            .try_for_each(|(position, misfits)| self.plan.revise(position, misfits));
        revised.map_err(|(line, cause)| self.source.error(line, cause))
    }

    fn join(&self, parts: Vec<Vec<Column>>) -> Result<Frame> {
        let schema = self.schema()?;
        if parts.is_empty() {
            return Ok(schema);
        }
        let join = |position: usize| {
            Column::concat(&parts.iter().map(|part| part[position].clone()).collect::<Vec<_>>())
        };
        schema.conform((0..schema.width()).map(join).collect::<Result<_, _>>()?)
    }
}

/// A fault in some text that starts at `first_line`, with its file and line.
#[cold]
fn located(source: &Source, text: &str, first_line: usize, fault: Malformed) -> Error {
    source.error(Lines::new(text, first_line).at(fault.at), fault.cause)
}
