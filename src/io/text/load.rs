//! Loading a delimited text file. Types are guessed from a sample, and widened if a later value does not fit.

use std::ops::Range;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::cells::{self, CellReader, Spelling};
use super::encoding::read_text;
use super::infer;
use super::records::{Dialect, Malformed, Records, line_number};
use crate::column::{Column, ColumnType, Frame, Type, bail, memory};
use crate::value::{Error, Result};

const SAMPLE_ROWS: usize = 1000;
/// Threads read pieces of about this size.
const PIECE_BYTES: usize = 4 << 20;

/// A row of the `schema` argument.
#[derive(Debug, Clone)]
pub struct ColumnSpec {
    pub name: String,
    pub ty: ColumnType,
    /// The pattern of a temporal column. The caller loads such a column as text, and parses it.
    pub format: String,
    /// Which field of each record it is.
    pub field: Option<usize>,
}

#[derive(Debug, Clone)]
pub struct Options {
    pub dialect: Dialect,
    pub schema: Option<Vec<ColumnSpec>>,
    pub skip_rows: usize,
    pub has_header: Option<bool>,
}

#[derive(Debug, Clone)]
struct Planned {
    name: String,
    ty: ColumnType,
    spelling: Spelling,
    field: usize,
}

#[derive(Debug, Clone)]
pub struct TextFile {
    path: PathBuf,
    text: String,
    dialect: Dialect,
    /// The bytes that hold the rows.
    body: Range<usize>,
    width: usize,
    row_bytes: usize,
    columns: Vec<Planned>,
    guessed: bool,
}

/// The rows of one piece, or for each column a type that would hold the cells that did not fit.
enum Piece {
    Rows(Vec<Column>),
    Misfits(Vec<Type>),
}

impl TextFile {
    pub fn open(path: &Path, options: &Options) -> Result<TextFile> {
        let text = read_text(path)?;
        let mut records = Records::new(&text, if text.starts_with('\u{feff}') { 3 } else { 0 }, &options.dialect);
        (0..options.skip_rows).for_each(|_| records.skip_line());
        while records.skip_blank_line() {}
        let body = records.at..text.trim_end_matches(['\n', '\r', '\u{1a}']).len().max(records.at);
        let (dialect, guessed) = (options.dialect.clone(), options.schema.is_none());
        let mut file = TextFile {
            path: path.to_owned(),
            text,
            dialect,
            body,
            width: 0,
            row_bytes: 1,
            columns: Vec::new(),
            guessed,
        };
        file.plan(options)?;
        Ok(file)
    }

    fn error(&self, Malformed { at, cause }: Malformed) -> Error {
        Error::new(format!("{}, line {}: {cause}", self.path.display(), line_number(self.text.as_bytes(), at)))
    }

    fn records(&self, bytes: &Range<usize>) -> Records<'_> {
        Records::new(&self.text[..bytes.end], bytes.start, &self.dialect)
    }

    fn plan(&mut self, options: &Options) -> Result<()> {
        let mut records = self.records(&self.body);
        let mut rows = Vec::new();
        while rows.len() <= SAMPLE_ROWS && !records.is_done() {
            if !records.skip_blank_line() {
                rows.push((records.at, records.record().map_err(|fault| self.error(fault))?));
            }
        }
        let Some((start, first)) = rows.first() else { bail!("{} is empty", self.path.display()) };
        let (width, row_bytes) = (first.len(), (records.at - start) / rows.len());
        let named_by_schema = |specs: &Vec<ColumnSpec>| specs.iter().zip(first).all(|(spec, cell)| spec.name == **cell);
        let has_header = options
            .has_header
            .unwrap_or_else(|| infer::is_header(first) || options.schema.as_ref().is_some_and(named_by_schema));
        self.check_layout(&rows, options.has_header.is_none())
            .map_err(|cause| self.error(Malformed { at: *start, cause }))?;
        let names = infer::column_names(&if has_header { first.clone() } else { vec!["".into(); width] });
        let sample = |field: usize| {
            rows[usize::from(has_header)..]
                .iter()
                .filter_map(|(_, row)| row.get(field).map(|cell| &**cell))
                .collect::<Vec<_>>()
        };
        let in_column = |name: &str, cause| Error::new(format!("{}, column '{name}': {cause}", self.path.display()));
        let guess = |(field, name): (usize, String)| {
            let (ty, spelling) =
                infer::column(&sample(field), &self.dialect.delimiter).map_err(|cause| in_column(&name, cause))?;
            Ok(Planned { name, ty: ty.into(), spelling, field })
        };
        let declare = |(position, spec): (usize, &ColumnSpec)| {
            let field = spec.field.unwrap_or(position);
            let values: Vec<&str> =
                sample(field).into_iter().map(str::trim).filter(|cell| !cells::is_gap(cell)).collect();
            let spelling = match spec.ty.element {
                ty if ty.is_text() || spec.ty.array => Ok(Spelling::Usual),
                _ => infer::spelling(&values, &self.dialect.delimiter),
            };
            Ok(Planned {
                name: spec.name.clone(),
                ty: spec.ty,
                spelling: spelling.map_err(|cause| in_column(&spec.name, cause))?,
                field,
            })
        };
        let columns: Vec<Planned> = match &options.schema {
            None => names.into_iter().enumerate().map(guess).collect::<Result<_>>()?,
            Some(specs) if specs.iter().any(|spec| spec.field.map_or(specs.len() != width, |field| field >= width)) => {
                bail!(
                    "{} has {width} columns, which the schema's {} do not match: give the schema a col column to load only some",
                    self.path.display(),
                    specs.len()
                )
            }
            Some(specs) => specs.iter().enumerate().map(declare).collect::<Result<_>>()?,
        };
        let first_row = if has_header { rows.get(1).map_or(self.body.end, |row| row.0) } else { *start };
        (self.body.start, self.width, self.row_bytes, self.columns) = (first_row, width, row_bytes.max(1), columns);
        Ok(())
    }

    /// Refuses the layouts that would otherwise load as nonsense.
    fn check_layout(&self, rows: &[(usize, Vec<std::borrow::Cow<str>>)], guesses_header: bool) -> Result<(), String> {
        let first = &rows[0].1;
        for (other, name) in [(";", "semicolons"), ("\t", "tabs"), ("|", "bars"), (",", "commas")] {
            let is_everywhere = || rows.iter().take(20).all(|(_, row)| row.iter().any(|cell| cell.contains(other)));
            if first.len() == 1
                && other != self.dialect.delimiter
                && is_everywhere()
                && !self.text[rows[0].0..].starts_with('"')
            {
                return Err(format!(
                    "the fields are separated by {name}, not by {:?}: pass delimiter={other:?}",
                    self.dialect.delimiter
                ));
            }
        }
        let filled = |row: &[std::borrow::Cow<str>]| row.iter().filter(|cell| !cell.trim().is_empty()).count();
        let is_header_below = |(_, row): &(usize, Vec<_>)| filled(row) > filled(first).max(1) && infer::is_header(row);
        if guesses_header
            && filled(first) <= 1
            && rows.iter().skip(1).take(5).any(is_header_below)
            && rows.iter().any(|(_, row)| !infer::is_header(row))
        {
            return Err("this looks like a title above the header: pass skipRows to start at the header".into());
        }
        Ok(())
    }

    /// Cuts the rows into ranges of about `size` bytes that end where records do.
    pub fn pieces(&self, rows: Range<usize>, size: usize) -> Result<Vec<Range<usize>>> {
        let may_span_lines = self.dialect.array_marker.is_some() || has_quote(self.text[rows.clone()].as_bytes());
        let (mut records, mut pieces) = (self.records(&rows), Vec::new());
        while !records.is_done() {
            let (start, goal) = (records.at, rows.end.min(records.at + size));
            if goal == rows.end || !may_span_lines {
                records.at = goal;
                records.skip_line();
            }
            while records.at < goal {
                while records.field().map_err(|fault| self.error(fault))?.1 {}
            }
            pieces.push(start..records.at);
        }
        Ok(pieces)
    }

    pub fn body(&self) -> Range<usize> {
        self.body.clone()
    }

    /// The names and types, as guessed so far.
    pub fn schema(&self) -> Result<Frame> {
        Ok(Frame::from_pairs(self.columns.iter().map(|column| (&*column.name, Column::empty(known(column.ty)))))?)
    }

    /// Reads some of the rows, widening guessed types until they hold every value. `progress` hears of each piece's bytes.
    pub fn load(&mut self, rows: Range<usize>, progress: &(dyn Fn(usize) + Sync)) -> Result<Frame> {
        let pieces = self.pieces(rows, PIECE_BYTES)?;
        loop {
            let read = |piece: &Range<usize>| self.read_piece(piece).inspect(|_| progress(piece.len()));
            let results: Vec<Result<Piece>> = if pieces.len() > 1 {
                pieces.par_iter().map(read).collect()
            } else {
                pieces.iter().map(read).collect()
            };
            let mut parts = Vec::new();
            for piece in results {
                match piece? {
                    Piece::Rows(columns) => parts.push(columns),
                    Piece::Misfits(types) => self
                        .columns
                        .iter_mut()
                        .zip(types)
                        .for_each(|(column, ty)| column.ty = infer::wider(column.ty.element, ty).into()),
                }
            }
            if parts.len() == pieces.len() {
                let schema = self.schema()?;
                let join = |position: usize| {
                    Column::concat(&parts.iter().map(|part| part[position].clone()).collect::<Vec<_>>())
                };
                return Ok(match parts.len() {
                    0 => schema,
                    1 => schema.conform(parts.swap_remove(0))?,
                    _ => schema.conform((0..schema.width()).map(join).collect::<Result<_, _>>()?)?,
                });
            }
        }
    }

    fn read_piece(&self, piece: &Range<usize>) -> Result<Piece> {
        memory::check(piece.len() * 4)?;
        let rows = piece.len() / self.row_bytes * 9 / 8;
        let mut readers: Vec<Option<(usize, CellReader)>> = (0..self.width).map(|_| None).collect();
        for (position, Planned { ty, spelling, field, .. }) in self.columns.iter().enumerate() {
            readers[*field] =
                Some((position, CellReader::new(*ty, spelling, self.guessed, &self.dialect.array_delimiter, rows)));
        }
        let mut misfits = vec![Type::Void; self.columns.len()];
        let mut records = self.records(piece);
        while !records.is_done() {
            // In a file of one column, a blank line is a null.
            if self.width > 1 && records.skip_blank_line() {
                continue;
            }
            let start = records.at;
            for (field, reader) in readers.iter_mut().enumerate() {
                if reader.as_mut().is_some_and(|(_, reader)| reader.push_plain(&mut records, field + 1 == self.width)) {
                    continue;
                }
                let (cell, has_more) = records.field().map_err(|fault| self.error(fault))?;
                if has_more != (field + 1 < self.width) {
                    return Err(self.ragged(start));
                }
                if let Some((position, reader)) = reader
                    && !reader.push(&cell)?
                {
                    misfits[*position] = infer::wider(misfits[*position], self.misfit(*position, cell.trim(), start)?);
                }
            }
        }
        if misfits.iter().any(|&ty| ty != Type::Void) {
            return Ok(Piece::Misfits(misfits));
        }
        Ok(Piece::Rows(readers.into_iter().flatten().map(|(_, reader)| reader.finish()).collect()))
    }

    /// A type that would hold a cell that its column's type does not. A declared type is not widened.
    #[cold]
    fn misfit(&self, position: usize, cell: &str, at: usize) -> Result<Type> {
        let Planned { name, ty, spelling, .. } = &self.columns[position];
        let needed = infer::type_of(cell, spelling);
        if !self.guessed {
            let hint = if ty.element.is_temporal() { ": give its pattern in the schema's format column" } else { "" };
            return Err(self.error(Malformed {
                at,
                cause: format!("column '{name}' has {cell:?}, which is not a valid {ty}{hint}"),
            }));
        }
        Ok(if infer::wider(ty.element, needed) == ty.element { Type::String } else { needed })
    }

    #[cold]
    fn ragged(&self, at: usize) -> Error {
        let found = self.records(&(at..self.body.end)).record().map_or(0, |fields| fields.len());
        let hint = match found > self.width {
            true if self.width == 1 => "; if the first line is a title, pass skipRows",
            true => "; a value that holds the delimiter must be quoted",
            false => "",
        };
        self.error(Malformed {
            at,
            cause: format!("this row has {found} fields, but the first row has {}{hint}", self.width),
        })
    }
}

/// A column with no value at all is taken for DOUBLE, the commonest type to have gaps.
fn known(ty: ColumnType) -> ColumnType {
    if ty.element == Type::Void { Type::Double.into() } else { ty }
}

fn has_quote(text: &[u8]) -> bool {
    let has_quote = |text| memchr::memchr(b'"', text).is_some();
    if text.len() <= PIECE_BYTES { has_quote(text) } else { text.par_chunks(PIECE_BYTES).any(has_quote) }
}
