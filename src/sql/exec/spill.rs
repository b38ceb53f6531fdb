//! Rows that wait on disk, divided into buckets.
//!
//! The files have no names, so the system frees them however the process ends.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::batches::{Batch, Batches, Size};
use crate::column::{Column, PARALLEL_ROWS};
use crate::error::{Error, Result, error};
use crate::expr::Input;
use crate::function::Host;
use crate::kernels::groups::Members;
use crate::kernels::sort::sort_rows;
use crate::sql::Relation;

/// No more buckets than this, since each batch is written in a piece for each.
pub const MAX_BUCKETS: usize = 1024;

/// A temporary file.
pub struct SpillFile(Arc<Mutex<File>>);

/// Some rows in a [`SpillFile`].
#[derive(Clone)]
pub struct Piece {
    file: Arc<Mutex<File>>,
    bytes: Range<u64>,
    rows: usize,
    /// Its columns, with no rows.
    schema: Arc<Relation>,
}

fn failure(cause: std::io::Error) -> Error {
    let folder = std::env::temp_dir();
    error!(
        "the query is too large for memory, and cannot keep its rows in {}: {cause}",
        folder.display()
    )
    .with_help(Some(
        "free some space there, set TMPDIR to another folder, or raise --max-memory".into(),
    ))
}

impl SpillFile {
    pub fn new() -> Result<SpillFile> {
        Ok(SpillFile(Arc::new(Mutex::new(tempfile::tempfile().map_err(failure)?))))
    }

    /// Writes each range of some rows as a piece.
    pub fn write(
        &self,
        rows: &Relation,
        ranges: impl Iterator<Item = Range<usize>>,
    ) -> Result<Vec<Piece>> {
        let (mut bytes, mut pieces, schema) =
            (Vec::with_capacity(rows.byte_size()), Vec::new(), Arc::new(rows.schema()));
        for range in ranges {
            let start = bytes.len() as u64;
            for column in rows.present().filter(|_| !range.is_empty()) {
                column.slice(range.clone()).write_raw(&mut bytes)?;
            }
            let (file, schema) = (self.0.clone(), schema.clone());
            pieces.push(Piece {
                file,
                bytes: start..bytes.len() as u64,
                rows: range.len(),
                schema,
            });
        }
        let mut file = self.0.lock();
        let offset = file.seek(SeekFrom::End(0)).map_err(failure)?;
        file.write_all(&bytes).map_err(failure)?;
        for piece in &mut pieces {
            piece.bytes = offset + piece.bytes.start..offset + piece.bytes.end;
        }
        Ok(pieces)
    }
}

impl Piece {
    fn size(&self) -> Size {
        Size { rows: self.rows, bytes: (self.bytes.end - self.bytes.start) as usize }
    }
}

/// Some pieces end to end.
fn read(pieces: &[Piece]) -> Result<Relation> {
    let are_alike = |a: &Piece, b: &Piece| {
        a.schema.present().map(Column::column_type).eq(b.schema.present().map(Column::column_type))
    };
    let (mut parts, mut bytes) = (Vec::new(), Vec::new());
    for alike in pieces.chunk_by(are_alike) {
        let (schema, rows) = (&alike[0].schema, alike.iter().map(|piece| piece.rows).sum());
        let mut columns: Vec<Column> = schema.present().cloned().collect();
        columns.iter_mut().try_for_each(|column| column.reserve(rows))?;
        for piece in alike {
            bytes.resize(piece.size().bytes, 0);
            let mut file = piece.file.lock();
            file.seek(SeekFrom::Start(piece.bytes.start))
                .and_then(|_| file.read_exact(&mut bytes))
                .map_err(failure)?;
            drop(file);
            let mut rest = &bytes[..];
            columns.iter_mut().try_for_each(|column| column.append_raw(&mut rest, piece.rows))?;
        }
        parts.push(schema.with_present(columns, rows));
    }
    if parts.is_empty() { Ok(Relation::without_columns(0)) } else { Relation::concat(parts) }
}

pub fn batch<'a>(pieces: Vec<Piece>) -> Batch<'a> {
    Batch::new(pieces.iter().map(Piece::size).sum(), move |_| read(&pieces))
}

/// Some pieces in batches that each suit one thread.
pub fn batches<'a>(pieces: Vec<Piece>) -> Vec<Batch<'a>> {
    let (mut batches, mut waiting, mut rows) = (Vec::new(), Vec::new(), 0);
    for piece in pieces {
        if rows + piece.rows >= PARALLEL_ROWS && rows > 0 {
            batches.push(batch(std::mem::take(&mut waiting)));
            rows = 0;
        }
        rows += piece.rows;
        waiting.push(piece);
    }
    batches.extend((rows > 0).then(|| batch(waiting)));
    batches
}

/// What gives each row of a batch its bucket, given the batch's position.
pub type Assign<'a> = dyn Fn(&mut dyn Host, usize, &Relation) -> Result<Vec<u32>> + Sync + 'a;

/// Writes every row to one of `count` buckets, within which they keep their order.
pub fn scatter(
    host: &mut dyn Host,
    input: &Batches,
    count: usize,
    assign: &Assign,
) -> Result<Vec<Vec<Piece>>> {
    // Writers to one file would wait for each other.
    let files = (0..rayon::current_num_threads().clamp(1, 4) + 1)
        .map(|_| SpillFile::new())
        .collect::<Result<Vec<_>>>()?;
    let write = |host: &mut dyn Host, position: usize, rows: Relation| {
        let members = Members::new(&assign(host, position, &rows)?, count);
        let ranges: Vec<_> =
            members.ranges().enumerate().filter(|(_, range)| !range.is_empty()).collect();
        let rows = if members.rows.is_sorted() { rows } else { rows.take(members.rows) };
        let pieces = files[position % files.len()]
            .write(&rows, ranges.iter().map(|(_, range)| range.clone()))?;
        Ok(ranges.into_iter().map(|(bucket, _)| bucket).zip(pieces).collect::<Vec<_>>())
    };
    let mut buckets = vec![Vec::new(); count];
    input.for_each(host, &write, &mut |_, pieces| {
        pieces.into_iter().for_each(|(bucket, piece)| buckets[bucket].push(piece));
        Ok(())
    })?;
    Ok(buckets)
}

/// With a last column that says where each row was, by which [`restore`] puts it back.
pub fn numbered(batches: Batches) -> Batches {
    batches.map_numbered(|_, position, mut rows| {
        let first = (position as i64) << 32;
        rows.push_unnamed(Vec::from_iter(first..first + rows.rows() as i64).into());
        Ok(rows)
    })
}

/// Rows that were [`numbered`] and then divided, in the `original` batches and order again. Those
/// of one number keep the order that they have.
pub fn restore<'a>(
    host: &mut dyn Host,
    divided: &Batches,
    original: &Batches,
) -> Result<Batches<'a>> {
    let numbers = |rows: &Relation| rows.column(rows.width() - 1).clone();
    let origin = |_: &mut dyn Host, _, rows: &Relation| {
        Ok(numbers(rows).to_i64s()?.iter().map(|number| (number >> 32) as u32).collect())
    };
    let restored =
        scatter(host, divided, original.list.len(), &origin)?.into_iter().zip(&original.list);
    let list =
        restored.map(|(pieces, own)| Batch { partition: own.partition.clone(), ..batch(pieces) });
    let batches = Batches::new(list.collect(), (divided.empty)(host)?);
    Ok(batches.map(move |_, mut rows| {
        let order = sort_rows(&[(numbers(&rows), true)])?;
        rows.fields.pop();
        Ok(rows.take(order))
    }))
}
