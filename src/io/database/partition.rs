//! A table's definition, and its partitions: Parquet files that never change, then the rows that
//! are only in the log.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::scheme::{Atom, extremes};
use super::versions::{REPLACED, numbered};
use crate::column::{Column, ColumnType, Frame, Scalar};
use crate::error::{Result, bail};
use crate::io::disk::Writer;
use crate::io::failure;
use crate::io::stored_parquet::{self, Footer};
use crate::kernels::groups::Groups;
use crate::kernels::sort::sort_rows;

/// Which of the rows with equal sort columns a table keeps, in the order of the constants that
/// scripts use.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Keep {
    #[default]
    All,
    First,
    Last,
}

/// One column of a stored table, as it was declared.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ColumnDefinition {
    pub name: String,
    pub ty: ColumnType,
    pub comment: String,
    pub compression: String,
    /// The kinds of index that were asked for, which only `schema` shows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub indexes: Vec<String>,
}

/// A column that a table is partitioned by, and any function that is applied to it first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PartitionColumn {
    pub name: String,
    /// A call on the column, whose result is partitioned in its place.
    pub call: Option<String>,
}

/// What a stored table was created with: its columns, partitioning and sorting.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Definition {
    pub columns: Vec<ColumnDefinition>,
    pub partition_columns: Vec<PartitionColumn>,
    pub sort_columns: Vec<String>,
    pub keep: Keep,
    pub soft_delete: bool,
    pub comment: String,
}

impl Definition {
    /// Takes the names and types of `schema`. A column that keeps its name keeps its settings.
    pub fn set_columns(&mut self, schema: &Frame) {
        let define = |(name, column): (&str, &Column)| {
            let ty = column.column_type();
            match self.columns.iter().find(|old| old.name == name) {
                Some(old) => ColumnDefinition { ty, ..old.clone() },
                None => ColumnDefinition {
                    name: name.into(),
                    ty,
                    comment: String::new(),
                    compression: "lz4".into(),
                    indexes: Vec::new(),
                },
            }
        };
        self.columns = schema.iter().map(define).collect();
    }
}

/// A definition with its names resolved.
pub struct Layout {
    pub definition: Definition,
    pub schema: Frame,
    pub partition_columns: Vec<usize>,
    pub sort_columns: Vec<usize>,
}

impl Layout {
    pub fn new(definition: Definition) -> Result<Arc<Layout>> {
        let schema = Frame::from_pairs(
            definition.columns.iter().map(|own| (&own.name, Column::empty(own.ty))),
        )?;
        let partition_columns = definition
            .partition_columns
            .iter()
            .map(|column| schema.find(&column.name))
            .collect::<Result<_>>()?;
        let sort_columns =
            definition.sort_columns.iter().map(|name| schema.find(name)).collect::<Result<_>>()?;
        Ok(Arc::new(Layout { definition, schema, partition_columns, sort_columns }))
    }

    pub fn all_columns(&self) -> Vec<usize> {
        (0..self.schema.width()).collect()
    }

    /// The level of the scheme that a column is for.
    pub fn level_of(&self, column: usize) -> Option<usize> {
        self.partition_columns.iter().position(|&own| own == column)
    }

    /// A column's lowest and highest value, given those of each level, if it has no null.
    pub fn bounds_of(&self, levels: &[[Atom; 2]], column: usize) -> Option<[Scalar; 2]> {
        let bounds = levels.get(self.level_of(column)?).filter(|own| !own.contains(&Atom::Null))?;
        Some(bounds.each_ref().map(|end| end.scalar(self.schema.columns()[column].ty())))
    }

    /// Some rows, oldest first, in the order of the sort columns and without the duplicates that
    /// are not kept.
    fn arrange(&self, rows: &Frame) -> Result<Frame> {
        let keys =
            self.definition.sort_columns.iter().map(|name| Ok((rows.column(name)?.clone(), true)));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let mut order = sort_rows(&keys)?;
        if self.definition.keep != Keep::All {
            let runs =
                Groups::of(&keys.iter().map(|(key, _)| key.take(&order)).collect::<Vec<_>>())?
                    .members();
            let kept = |run: Range<usize>| {
                if self.definition.keep == Keep::First { run.start } else { run.end - 1 }
            };
            order = runs.ranges().map(|run| order[kept(run)]).collect();
        }
        Ok(rows.take(&order))
    }
}

/// A manifest's record of one Parquet file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileEntry {
    pub number: u64,
    pub rows: usize,
    checksum: u32,
}

/// A Parquet file of a partition, and whether its checksum has been verified.
pub struct DataFile {
    pub entry: FileEntry,
    path: PathBuf,
    is_verified: AtomicBool,
}

impl DataFile {
    pub fn new(folder: &Path, entry: FileEntry) -> Arc<DataFile> {
        Arc::new(DataFile {
            path: numbered(folder, entry.number, "parquet"),
            entry,
            is_verified: false.into(),
        })
    }

    pub fn write(folder: &Path, number: u64, rows: &Frame) -> Result<Arc<DataFile>> {
        DataFile::write_encoded(folder, number, rows.rows(), &stored_parquet::encode(rows)?)
    }

    pub fn write_encoded(
        folder: &Path,
        number: u64,
        rows: usize,
        bytes: &[u8],
    ) -> Result<Arc<DataFile>> {
        let data =
            DataFile::new(folder, FileEntry { number, rows, checksum: crc32fast::hash(bytes) });
        data.is_verified.store(true, Relaxed);
        let written = Writer::create(&data.path)
            .and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync()));
        written.map_err(failure("write", &data.path))?;
        Ok(data)
    }

    fn open(&self) -> Result<File> {
        let opened = match File::open(&self.path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                File::open(self.path.with_extension(REPLACED))
            }
            opened => opened,
        };
        if let (Err(_), Some(folder)) =
            (&opened, self.path.parent().filter(|folder| !folder.exists()))
        {
            bail!("the table in {} has been dropped or renamed", folder.display());
        }
        opened.map_err(failure("read", &self.path))
    }

    /// `schema` has all the table's columns, here and below.
    pub fn footer(&self, schema: &Frame) -> Result<Footer> {
        let file = self.open()?;
        if !self.is_verified.load(Relaxed)
            && checksum(&file).map_err(failure("read", &self.path))? != self.entry.checksum
        {
            bail!("the data file {} is damaged: its checksum does not match", self.path.display());
        }
        self.is_verified.store(true, Relaxed);
        Footer::read(file, schema).map_err(failure("read", &self.path))
    }

    pub fn read_rows(
        &self,
        footer: &Footer,
        columns: &[usize],
        schema: &Frame,
        rows: Range<usize>,
    ) -> Result<Vec<Column>> {
        if columns.is_empty() {
            return Ok(Vec::new());
        }
        footer.read_rows(self.open()?, columns, schema, rows).map_err(failure("read", &self.path))
    }

    pub fn bytes_on_disk(&self) -> u64 {
        self.path.metadata().map_or(0, |file| file.len())
    }

    pub fn read(&self, columns: &[usize], schema: &Frame) -> Result<Frame> {
        let read = self.read_rows(&self.footer(schema)?, columns, schema, 0..self.entry.rows)?;
        schema.project(columns).with_columns(read)
    }
}

fn checksum(file: &File) -> std::io::Result<u32> {
    let (mut file, mut hasher) =
        (BufReader::with_capacity(1 << 16, file), crc32fast::Hasher::new());
    while let bytes @ [_, ..] = file.fill_buf()? {
        let len = bytes.len();
        hasher.update(bytes);
        file.consume(len);
    }
    Ok(hasher.finalize())
}

/// The rows of one partition: its files, then the recent rows that are in no file yet.
#[derive(Clone)]
pub struct StoredPartition {
    pub files: Vec<Arc<DataFile>>,
    pub recent: Frame,
    /// The lowest and highest value of each partition column.
    pub bounds: Vec<[Atom; 2]>,
}

impl StoredPartition {
    pub fn of(layout: &Layout, rows: Frame) -> StoredPartition {
        let bounds = layout
            .partition_columns
            .iter()
            .map(|&column| extremes(&rows.columns()[column]))
            .collect();
        StoredPartition { files: Vec::new(), recent: rows, bounds }
    }

    /// If `more` has files, this partition must have no recent rows, which would come after them.
    pub fn append(&mut self, more: &StoredPartition) -> Result<()> {
        self.recent.append(&more.recent)?;
        self.files.extend(more.files.iter().cloned());
        Atom::widen(&mut self.bounds, &more.bounds);
        Ok(())
    }

    pub fn rows(&self, layout: &Layout) -> Result<usize> {
        if layout.definition.keep != Keep::All && self.recent.rows() > 0 {
            return Ok(self.read(layout, &layout.sort_columns[..1])?.rows());
        }
        Ok(self.written_rows())
    }

    /// With any duplicates that are not kept.
    pub fn written_rows(&self) -> usize {
        self.files.iter().map(|file| file.entry.rows).sum::<usize>() + self.recent.rows()
    }

    /// Whether its rows are read in the order that they are stored.
    pub fn is_arranged(&self, layout: &Layout) -> bool {
        layout.sort_columns.is_empty() || self.recent.rows() == 0 && self.files.len() == 1
    }

    /// The columns at some ascending positions.
    pub fn read(&self, layout: &Layout, columns: &[usize]) -> Result<Frame> {
        let is_arranged = self.is_arranged(layout);
        let mut needed = [columns, if is_arranged { &[] } else { &layout.sort_columns }].concat();
        needed.sort_unstable();
        needed.dedup();
        let mut pieces = self
            .files
            .iter()
            .map(|file| file.read(&needed, &layout.schema))
            .collect::<Result<Vec<_>>>()?;
        pieces.extend(
            (self.recent.rows() > 0 || pieces.is_empty()).then(|| self.recent.project(&needed)),
        );
        let rows = Frame::concat(&pieces)?;
        let wanted: Vec<usize> =
            columns.iter().map(|column| needed.partition_point(|other| other < column)).collect();
        Ok(if is_arranged { rows } else { layout.arrange(&rows)?.project(&wanted) })
    }

    /// The same rows, all in files. The new file takes in the last ones while they are not much
    /// larger, so that a partition has few files and a row is rewritten few times.
    pub fn settled(&self, layout: &Layout, folder: &Path, number: u64) -> Result<StoredPartition> {
        const SMALL_FILE_ROWS: usize = 1 << 16;
        let (mut files, mut rows) = (self.files.clone(), self.recent.rows());
        while let Some(last) = files.pop_if(|last| {
            layout.definition.keep != Keep::All || last.entry.rows <= SMALL_FILE_ROWS.max(2 * rows)
        }) {
            rows += last.entry.rows;
        }
        let merged = StoredPartition { files: self.files[files.len()..].to_vec(), ..self.clone() };
        files.push(DataFile::write(folder, number, &merged.read(layout, &layout.all_columns())?)?);
        Ok(StoredPartition { files, recent: layout.schema.clone(), bounds: merged.bounds })
    }
}
