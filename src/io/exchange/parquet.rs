//! A Parquet file, or a folder of them, as one table.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use parquet::basic::Compression;
use serde::{Deserialize, Serialize};

use super::parquet_part::{Part, scan, with_stored_codes, with_time_unit};
use super::retype::retype;
use super::shared_file::SharedFile;
use super::{Loaded, folder, own_column, retyped_column};
use crate::column::{Column, ColumnType, Frame, MORSEL_ROWS, PARALLEL_ROWS, Type, same_name};
use crate::error::{Result, bail};
use crate::function::Host;
use crate::io::columnar::{Parquet, parquet_properties, plain, write_parquet};
use crate::io::from_arrow::Losses;
use crate::io::in_order::in_order;
use crate::io::to_arrow::Style;
use crate::io::{Home, failure, replace_file};
use crate::sql::Reader;
use crate::value::Value;

/// The rows of a row group that is written: few enough for readers and writers to share a file out.
const GROUP_ROWS: usize = 1 << 18;

pub fn save(path: &Path, frame: &Frame, compression: Compression) -> Result<()> {
    replace_file(path, |file| {
        parquet_properties(frame, GROUP_ROWS, |_| true)
            .map(|properties| properties.set_compression(compression).build())
            .and_then(|properties| write_parquet(file, frame, properties, Style::Parquet))
            .map_err(failure("write", path))
    })
}

/// What one thread decodes at a time: some of the selected columns, in some row groups of a file.
struct Task {
    part: usize,
    file: Parquet<SharedFile>,
    groups: Range<usize>,
    positions: Range<usize>,
}

/// A column of a [`Task`], by its position in the selection.
struct Decoded {
    position: usize,
    batches: Vec<Column>,
    losses: Losses,
}

/// One Parquet file or a folder of them, read as one table. Its columns are those of the files,
/// then those that only the names of their folders give.
pub struct ParquetFiles {
    path: PathBuf,
    parts: Vec<Part>,
    /// The partition columns as text, with a row for each file.
    partitions: Frame,
}

/// Some columns, and the names and types to load them with.
#[derive(Clone, Serialize, Deserialize)]
pub struct Selection {
    columns: Vec<usize>,
    schema: Frame,
    /// Whether the types are the user's, and so may not hold the values.
    is_declared: bool,
}

impl Selection {
    pub fn schema(&self) -> &Frame {
        &self.schema
    }
}

/// One row group, by its number through all the files, as a data source.
pub struct ParquetGroup {
    pub table: Arc<(ParquetFiles, Selection)>,
    pub group: usize,
}

/// What another process needs to read a [`ParquetGroup`] without opening the other files.
#[derive(Serialize, Deserialize)]
pub struct GroupAddress {
    folder: PathBuf,
    file: PathBuf,
    places: Vec<usize>,
    partitions: Frame,
    selection: Selection,
    /// Its number in the file, and the rows of each group there.
    group: usize,
    groups: Vec<usize>,
}

impl ParquetGroup {
    pub fn address(&self) -> GroupAddress {
        let ((files, selection), mut index, mut group) = (&*self.table, 0, self.group);
        while let Some(later) = group.checked_sub(files.parts[index].groups.len()) {
            (index, group) = (index + 1, later);
        }
        let part = &files.parts[index];
        GroupAddress {
            folder: files.path.clone(),
            file: part.path.clone(),
            places: part.places.clone(),
            partitions: files.partitions.slice(index..index + 1),
            selection: selection.clone(),
            group,
            groups: part.groups.clone(),
        }
    }
}

impl GroupAddress {
    pub fn open(self, home: &Home) -> Result<ParquetGroup> {
        let mut part = Part::open(home.as_driver_sees(&self.file))?;
        if part.groups != self.groups || part.schema.fields().len() != self.places.len() {
            bail!("{} has changed since its data source was made", self.file.display());
        }
        part.places = self.places;
        let files =
            ParquetFiles { path: self.folder, parts: vec![part], partitions: self.partitions };
        Ok(ParquetGroup { table: Arc::new((files, self.selection)), group: self.group })
    }
}

impl Reader for ParquetGroup {
    fn read(&self, host: &mut dyn Host) -> Result<Value> {
        let (files, selection) = &*self.table;
        Ok(files.read(selection, self.group..self.group + 1, &|_, _| {})?.warned(host).into())
    }
}

impl ParquetFiles {
    /// `allow` may refuse a path that is found in a folder.
    pub fn open(path: &Path, allow: &dyn Fn(&Path) -> Result<()>) -> Result<ParquetFiles> {
        let files = if path.is_dir() { folder::files(path, allow)? } else { vec![path.to_owned()] };
        let partitions = folder::partitions(path, &files)?;
        let mut parts = files.into_iter().map(Part::open).collect::<Result<Vec<_>>>()?;
        let (first, first_path) = (parts[0].schema.clone(), parts[0].path.clone());
        for part in &mut parts {
            let unlike = || format!("its columns differ from those of {}", first_path.display());
            part.places = places(&part.schema, &first)
                .ok_or_else(unlike)
                .map_err(failure("read", &part.path))?;
        }
        // Some writers keep a partition column in the files too.
        let is_in_files =
            |name: &str| first.fields().iter().any(|field| same_name(field.name(), name));
        let only_in_names: Vec<usize> =
            (0..partitions.width()).filter(|&key| !is_in_files(&partitions.names()[key])).collect();
        Ok(ParquetFiles {
            path: path.to_owned(),
            parts,
            partitions: partitions.project(&only_in_names),
        })
    }

    fn stored_width(&self) -> usize {
        self.parts[0].places.len()
    }

    pub fn width(&self) -> usize {
        self.stored_width() + self.partitions.width()
    }

    pub fn row_groups(&self) -> usize {
        self.parts.iter().map(|part| part.groups.len()).sum()
    }

    /// The columns at ascending positions, with the names and types of `schema`, or else with their
    /// own.
    pub fn select(&self, columns: Vec<usize>, schema: Option<Frame>) -> Result<Selection> {
        if let Some(schema) = schema {
            return Ok(Selection { columns, schema, is_declared: true });
        }
        let own = |&column: &usize| -> Result<(&str, Column)> {
            Ok(match column.checked_sub(self.stored_width()) {
                None => (
                    self.parts[0].schema.field(column).name(),
                    Column::empty(self.own_type(column)?),
                ),
                Some(key) => (
                    &self.partitions.names()[key],
                    Column::empty(folder::partition_type(&self.partitions.columns()[key])),
                ),
            })
        };
        let schema = Frame::from_pairs(columns.iter().map(own).collect::<Result<Vec<_>>>()?);
        Ok(Selection {
            columns,
            schema: schema.map_err(failure("read", &self.path))?,
            is_declared: false,
        })
    }

    /// The type that all the files give a column. Its values are read if they have a say.
    fn own_type(&self, column: usize) -> Result<ColumnType> {
        let typing = |part: &Part| {
            part.typings[part.places[column]].clone().map_err(failure("read", &part.path))
        };
        // A file in which the column has only nulls may not know its type.
        let typed = || self.parts.iter().filter(|part| !part.field(column).data_type().is_null());
        let first = typed().next().unwrap_or(&self.parts[0]);
        // A duration loads as its count, so its unit must be the same too.
        let kind = |part: &Part| -> Result<String> {
            Ok(match (part.field(column).data_type(), typing(part)?.ty) {
                (duration @ DataType::Duration(_), _) => duration.to_string(),
                (_, ty) if ty.element == Type::Symbol => Type::String.to_string(),
                (_, ty) => ty.to_string(),
            })
        };
        let (mut settled, own) = (typing(first)?, kind(first)?);
        for part in typed() {
            let (name, other) = (part.field(column).name(), kind(part)?);
            if own != other {
                let (first, second) = (first.path.display(), part.path.display());
                bail!(
                    "column '{name}' is {own} in {first}, but {other} in {second}: give a schema"
                );
            }
            if settled.is_open() {
                part.with_file(|file| {
                    scan(file, part.places[column], 0..part.groups.len(), |array| {
                        settled.see(array)
                    })
                })?;
            }
        }
        Ok(settled.ty)
    }

    /// Reads some row groups, which are numbered through all the files. `progress` hears the rows
    /// so far and in all.
    pub fn read(
        &self,
        selection: &Selection,
        groups: Range<usize>,
        progress: &dyn Fn(usize, usize),
    ) -> Result<Loaded> {
        let counts =
            self.parts.iter().flat_map(|part| &part.groups).skip(groups.start).take(groups.len());
        let total = counts.copied().fold(0, usize::saturating_add);
        let mut reserved = selection.schema.clone();
        reserved.reserve(total).map_err(failure("read", &self.path))?;
        let mut columns = reserved.into_columns();
        let (mut losses, mut before) = (vec![Losses::default(); columns.len()], 0);
        let tasks = self.parts.iter().enumerate().flat_map(|(index, part)| {
            let within = |group: usize| group.saturating_sub(before).min(part.groups.len());
            let own = within(groups.start)..within(groups.end);
            before += part.groups.len();
            match self.tasks(index, selection, own) {
                Ok(tasks) => tasks.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
        });
        let decode = |task: Result<Task>| {
            task.and_then(|task| self.parts[task.part].decoding(|| self.decode(task, selection)))
        };
        in_order(tasks, decode, |decoded| {
            for Decoded { position, batches, losses: own } in decoded? {
                for batch in &batches {
                    columns[position].append(batch).map_err(failure("read", &self.path))?;
                }
                losses[position].nulled |= own.nulled;
                losses[position].rounded |= own.rounded;
                progress(columns[position].len(), total);
            }
            Result::Ok(())
        })?;
        let rows = selection.schema.conform(columns).map_err(failure("read", &self.path))?;
        Ok(Loaded::new(self.path.display(), rows, &losses))
    }

    /// Small row groups go together, and in large ones each column goes by itself.
    fn tasks(
        &self,
        index: usize,
        selection: &Selection,
        groups: Range<usize>,
    ) -> Result<Vec<Task>> {
        let (part, width) = (&self.parts[index], selection.columns.len());
        if groups.is_empty() {
            return Ok(Vec::new());
        }
        let far = part.far_times(&part.places_of(&selection.columns), groups.clone())?;
        let file = part.with_file(|file| {
            with_stored_codes(with_time_unit(file, &far, TimeUnit::Microsecond)?)
        })?;
        let (mut tasks, mut first, mut rows) = (Vec::new(), groups.start, 0_usize);
        for group in groups.clone() {
            rows = rows.saturating_add(part.groups[group]);
            if rows >= PARALLEL_ROWS / 2 || group + 1 == groups.end {
                let together = if rows >= MORSEL_ROWS { 1 } else { width };
                tasks.extend((0..width).step_by(together).map(|position| Task {
                    part: index,
                    file: file.clone(),
                    groups: first..group + 1,
                    positions: position..position + together,
                }));
                (first, rows) = (group + 1, 0);
            }
        }
        Ok(tasks)
    }

    fn decode(&self, task: Task, selection: &Selection) -> Result<Vec<Decoded>> {
        let Selection { columns, schema, is_declared } = selection;
        let (index, part) = (task.part, &self.parts[task.part]);
        let places = part.places_of(&columns[task.positions.clone()]);
        let convert = |position: usize, batch: &RecordBatch, losses: &mut Losses| {
            let (column, ty) = (columns[position], schema.columns()[position].ty());
            let Some(&place) = part.places.get(column) else {
                let value =
                    self.partitions.columns()[column - self.stored_width()].slice(index..index + 1);
                return retype(value, ty, losses)?.repeat_row(0, batch.num_rows());
            };
            let array = batch.column(places.partition_point(|&other| other < place));
            if !is_declared {
                return own_column(array, ty, losses);
            }
            let own = part.typings[place].as_ref().map_or(ty, |own| own.ty.element);
            retyped_column(array, own, ty, losses)
        };
        let new = |position| Decoded { position, batches: Vec::new(), losses: Losses::default() };
        let mut decoded: Vec<Decoded> = task.positions.map(new).collect();
        for batch in task.file.batches(&places, task.groups)? {
            let batch = batch.map_err(plain)?;
            for Decoded { position, batches, losses } in &mut decoded {
                let ty = schema.columns()[*position].column_type();
                let column = convert(*position, &batch, losses).and_then(|own| own.coerce(ty));
                batches.push(column.map_err(|cause| schema.in_column(*position, &cause))?);
            }
        }
        Ok(decoded)
    }
}

/// Where each of the fields of `first` is in `own`, if the two have the same names.
fn places(own: &Schema, first: &Schema) -> Option<Vec<usize>> {
    let place = |(position, field): (usize, &FieldRef)| match own.fields().get(position) {
        Some(same) if same.name() == field.name() => Some(position),
        _ => own.fields().iter().position(|other| same_name(other.name(), field.name())),
    };
    first
        .fields()
        .iter()
        .enumerate()
        .map(place)
        .collect::<Option<_>>()
        .filter(|_| own.fields().len() == first.fields().len())
}
