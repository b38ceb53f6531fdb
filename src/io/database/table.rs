//! A table of a database. Every handle on it shares one of these.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::Site;
use super::index::Index;
use super::partition::{Definition, Keep, Layout, StoredPartition};
use super::scheme::{Atom, Key, Kind, Level};
use super::snapshot::Snapshot;
use super::state::{Batch, State, StoredPartitions};
use super::versions::Lease;
use crate::column::{Column, Frame, Type};
use crate::error::{Result, bail, error};
use crate::function::Host;
use crate::io::file_name;
use crate::io::provisional::{self, Output};
use crate::kernels::groups::Groups;
use crate::sql;
use crate::value::{Change, Partition, Partitioned, Partitions, TableProvider, Turn};

const MAX_STRING_BYTES: usize = 65_535;

/// A table of a database, shared by every handle on it.
pub struct StoredTable {
    pub site: Arc<Site>,
    pub name: String,
    /// What the table last looked like, for callers that cannot fail.
    layout: Mutex<Arc<Layout>>,
    /// `None` once the table is dropped or renamed.
    state: Mutex<Option<State>>,
    turn: Turn,
}

/// How much one partition holds, and where.
#[derive(Default)]
pub struct PartitionSize {
    pub folder: PathBuf,
    pub rows: usize,
    /// In Parquet files. Rows that are still in the log are not counted.
    pub bytes: u64,
}

impl StoredTable {
    pub(super) fn new(site: Arc<Site>, name: &str, state: State) -> Arc<StoredTable> {
        let layout = state.layout.clone().into();
        Arc::new(StoredTable {
            site,
            name: name.into(),
            layout,
            state: Some(state).into(),
            turn: Turn::default(),
        })
    }

    pub fn layout(&self) -> Arc<Layout> {
        self.layout.lock().clone()
    }

    fn state(&self) -> Result<MappedMutexGuard<'_, State>> {
        let retired = |_| {
            error!("the table '{}' of {} has been dropped or renamed", self.name, self.site.url)
        };
        MutexGuard::try_map(self.state.lock(), Option::as_mut).map_err(retired)
    }

    /// Looks at the table as it is now, whichever process wrote it. Its files stay for as long as
    /// the lease.
    fn look<T>(&self, look: impl FnOnce(&State, &Option<Arc<Lease>>) -> Result<T>) -> Result<T> {
        let mut state = self.state()?;
        let lease = state.refresh()?;
        *self.layout.lock() = state.layout.clone();
        look(&state, &lease)
    }

    /// A change that ends in a new manifest.
    pub(super) fn write<T>(
        &self,
        change: &Change,
        work: impl FnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        self.confirm_rows()?;
        self.write_beside_log(change, work)
    }

    /// A change that leaves the log's records where they are.
    pub(super) fn write_beside_log<T>(
        &self,
        _: &Change,
        work: impl FnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        let mut state = self.state()?;
        let outcome = work(&mut state).inspect_err(|_| state.tidy());
        *self.layout.lock() = state.layout.clone();
        outcome
    }

    fn has_provisional_rows(&self, state: &State) -> bool {
        let checkpointer = self.site.home.checkpointer.get();
        checkpointer.is_some_and(|checkpointer| state.written_after == Some(checkpointer.id()))
    }

    /// Has a checkpoint make any provisional rows final. Outside the log they could not be told
    /// from the rest.
    pub(super) fn confirm_rows(&self) -> Result<()> {
        let Some(checkpointer) = self.site.home.checkpointer.get() else { return Ok(()) };
        if !self.has_provisional_rows(&*self.state()?) {
            return Ok(());
        }
        checkpointer.take_now().map_err(|why| {
            why.context(format!(
                "a pipeline has appended to '{}', so it needs a checkpoint before any other change",
                self.name
            ))
        })
    }

    /// Does work on the files that changes no row, and so needs no turn, if they may be merged.
    fn maintain(&self, work: impl FnOnce(&mut State) -> Result<()>) -> Result<()> {
        match &mut *self.state.lock() {
            Some(state) if state.is_writer() && !self.has_provisional_rows(state) => {
                work(state).inspect_err(|_| state.tidy())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn merge_log(&self) -> Result<()> {
        self.maintain(State::merge_log)
    }

    pub(super) fn merge_long_log(&self) -> Result<()> {
        self.maintain(|state| if state.is_log_full(0) { state.merge_log() } else { Ok(()) })
    }

    pub(super) fn close(&self) -> Result<()> {
        self.maintain(State::close)
    }

    pub(super) fn open_log(&self) -> Option<PathBuf> {
        self.state.lock().as_ref()?.open_log()
    }

    /// Takes the turn, and keeps other processes out too.
    fn begin_write(&self, host: &mut dyn Host) -> Result<Change> {
        let (change, mut state) = (self.turn.begin_change(host)?, self.state()?);
        if !state.is_writer() {
            self.site.claim()?;
            state.become_writer(host)?;
            *self.layout.lock() = state.layout.clone();
        }
        Ok(change)
    }

    fn append_batch(&self, change: &Change, batch: &Batch) -> Result<()> {
        let checkpointer = self.site.home.checkpointer.get();
        let after = match (checkpointer, &self.site.folder) {
            (Some(checkpointer), Some(folder)) if provisional::is_repeatable() => {
                Some(checkpointer.enlist(Output::Table(folder.join(file_name(&self.name))))?)
            }
            _ => None,
        };
        self.write_beside_log(change, |state| {
            state.append(batch, after, after.is_none() && !self.has_provisional_rows(state))?;
            if let Some(checkpointer) = checkpointer.filter(|_| state.is_log_full(0)) {
                checkpointer.hurry();
            }
            Ok(())
        })
    }

    /// Moves or deletes the table's folder between two writes. If that succeeds, every handle fails
    /// from then on.
    pub(super) fn retire(&self, remove: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut state = self.state.lock();
        state.iter_mut().for_each(State::close_log);
        remove().map(|()| *state = None)
    }

    pub fn partition_keys(&self) -> Result<Vec<Key>> {
        self.look(|state, _| Ok(state.partitions.keys().cloned().collect()))
    }

    pub fn partition_sizes(&self) -> Result<Vec<(Key, PartitionSize)>> {
        self.look(|state, _| {
            let size = |(key, partition): (&Key, &StoredPartition)| {
                let folder = state.folder.clone().unwrap_or_default();
                let bytes = partition.files.iter().map(|file| file.bytes_on_disk()).sum();
                Ok((
                    key.clone(),
                    PartitionSize { folder, rows: partition.rows(&state.layout)?, bytes },
                ))
            };
            state.partitions.iter().map(size).collect()
        })
    }

    /// The level of the scheme that is applied to a column, with the values that writes have added.
    pub fn level_for(&self, column: &str) -> Result<Option<Level>> {
        let layout = self.layout();
        let is_direct = |&at: &usize| layout.definition.partition_columns[at].call.is_none();
        let Some(at) = layout.level_of(layout.schema.find(column)?).filter(is_direct) else {
            return Ok(None);
        };
        let mut level = self.site.scheme()[at].clone();
        if level.kind == Kind::Value {
            level.extend(
                &self.partition_keys()?.iter().map(|key| key[at].clone()).collect::<Vec<_>>(),
            )?;
        }
        Ok(Some(level))
    }

    /// The rows of the partitions whose key starts with one of some parts.
    pub fn read_starting_with(&self, wanted: &[Atom]) -> Result<Frame> {
        let (table, is_wanted) =
            (self.parts()?, |key: &Key| key.first().is_some_and(|own| wanted.contains(own)));
        let mut parts = table.all();
        parts.retain(|part| key_of(&**part).is_some_and(is_wanted));
        table.read(&parts)
    }

    pub fn drop_partitions(
        &self,
        host: &mut dyn Host,
        is_doomed: &dyn Fn(&Key) -> bool,
    ) -> Result<()> {
        self.write(&self.begin_change(host)?, |state| {
            let mut kept = state.partitions.clone();
            kept.retain(|key, _| !is_doomed(key));
            state.commit(state.layout.clone(), kept)
        })
    }

    /// Replaces the columns and rows of a table that is not partitioned.
    pub fn overwrite(&self, host: &mut dyn Host, rows: Frame) -> Result<()> {
        let (layout, only) = unpartitioned(rows)?;
        self.write(&self.begin_change(host)?, |state| state.commit(layout, only))
    }

    /// Changes the parts of the definition that the rows do not depend on.
    pub fn annotate(&self, change: &Change, annotate: impl FnOnce(&mut Definition)) -> Result<()> {
        self.write(change, |state| {
            let mut definition = state.layout.definition.clone();
            annotate(&mut definition);
            state.commit(Layout::new(definition)?, state.partitions.clone())
        })
    }

    /// Cuts the strings that are too long for a `dfs://` table, between characters, with a warning.
    fn with_strings_cut(&self, host: &mut dyn Host, mut rows: Frame) -> Result<Frame> {
        for position in (0..rows.width()).filter(|_| self.site.is_dfs()) {
            let column = &rows.columns()[position];
            let is_long = |row: usize| column.bytes(row).len() > MAX_STRING_BYTES;
            if column.column_type() != Type::String.into() || !(0..column.len()).any(is_long) {
                continue;
            }
            let texts = (0..column.len()).map(|row| column.text(row));
            let cut = texts.map(|text| &text[..text.floor_char_boundary(MAX_STRING_BYTES)]);
            let (name, cut) = (rows.names()[position].clone(), Column::from_strings(cut)?);
            host.warn(&format!(
                "strings in the column '{name}' of '{}' are cut to {MAX_STRING_BYTES} bytes: a \
                 BLOB column keeps longer ones",
                self.name
            ));
            rows.set_column(&name, cut)?;
        }
        Ok(rows)
    }

    /// Sorts rows into partitions. Those outside the scheme are left out, with a warning.
    pub(super) fn route(&self, host: &mut dyn Host, rows: Frame) -> Result<Batch> {
        let rows = self.with_strings_cut(host, rows)?;
        let places = self.site.places(host, &self.layout().definition, &rows)?;
        if places.is_empty() || rows.rows() == 0 {
            return Ok(Batch { runs: vec![(Key::new(), rows.rows()); rows.rows().min(1)], rows });
        }
        let groups = Groups::of(&places)?;
        let key_of = |&first: &u32| -> Key {
            places.iter().map(|place| Atom::of(&place.get(first as usize))).collect()
        };
        let keys: Vec<Key> = groups.firsts.iter().map(key_of).collect();
        let is_inside = |key: &Key| !key.contains(&Atom::Null);
        // Rows that come in time order are in the order of their partitions already.
        if groups.ids.is_sorted() && keys.iter().all(is_inside) {
            let ends = groups.firsts[1..].iter().map(|&next| next as usize).chain([rows.rows()]);
            let lens = ends.zip(&groups.firsts).map(|(end, &first)| end - first as usize);
            return Ok(Batch { runs: keys.into_iter().zip(lens).collect(), rows });
        }
        let (members, mut runs, mut order) = (groups.members(), Vec::new(), Vec::new());
        for (key, group) in keys.into_iter().zip(0..).filter(|(key, _)| is_inside(key)) {
            runs.push((key, members.of(group).len()));
            order.extend_from_slice(members.of(group));
        }
        if order.len() < rows.rows() {
            let (outside, url) = (rows.rows() - order.len(), &self.site.url);
            host.warn(&format!(
                "rows outside the partition scheme of {url} are not written to '{}': {outside}",
                self.name
            ));
        }
        Ok(Batch { runs, rows: rows.take(&order) })
    }

    /// Changes each partition that some of `rows` belong to, given its rows and those.
    pub fn merge(
        &self,
        host: &mut dyn Host,
        rows: Frame,
        merge: &mut dyn FnMut(&mut Frame, &Frame) -> Result<()>,
    ) -> Result<()> {
        let (change, batch) = (self.begin_change(host)?, self.route(host, rows)?);
        self.write(&change, |state| {
            let (layout, mut partitions) = (state.layout.clone(), state.partitions.clone());
            for (key, more) in batch.pieces() {
                let held = partitions
                    .get(key)
                    .map(|partition| partition.read(&layout, &layout.all_columns()));
                let mut rows = held.unwrap_or_else(|| Ok(layout.schema.clone()))?;
                merge(&mut rows, &layout.schema.conform(more.into_columns())?)?;
                partitions.extend(staged(state, &layout, key.clone(), rows)?);
            }
            state.commit(layout, partitions)
        })
    }
}

/// A partition of just these rows, which have left memory.
pub(super) fn staged(
    state: &mut State,
    layout: &Layout,
    key: Key,
    rows: Frame,
) -> Result<StoredPartitions> {
    let mut only = StoredPartitions::from([(key, StoredPartition::of(layout, rows))]);
    state.stage(layout, &mut only).map(|()| only)
}

/// The layout and the one partition of a table that is just these rows.
pub(super) fn unpartitioned(rows: Frame) -> Result<(Arc<Layout>, StoredPartitions)> {
    let mut definition = Definition::default();
    definition.set_columns(&rows);
    let layout = Layout::new(definition)?;
    Ok((layout.clone(), StoredPartitions::from([(Key::new(), StoredPartition::of(&layout, rows))])))
}

impl TableProvider for StoredTable {
    fn kind(&self) -> &'static str {
        match (self.site.folder.is_some(), self.layout().partition_columns.is_empty()) {
            (false, _) => "SEGMENTED IN-MEMORY",
            (true, false) => "SEGMENTED DFS",
            (true, true) => "DFS",
        }
    }

    fn schema(&self) -> Frame {
        self.layout().schema.clone()
    }

    fn read(&self) -> Result<Frame> {
        self.parts().and_then(|table| table.read(&table.all()))
    }

    fn rows(&self) -> Result<usize> {
        self.look(|state, _| {
            state.partitions.values().map(|partition| partition.rows(&state.layout)).sum()
        })
    }

    fn append(&self, host: &mut dyn Host, columns: Vec<Column>) -> Result<usize> {
        let change = self.begin_write(host)?;
        let batch = self.route(host, self.schema().conform(columns)?)?;
        if batch.runs.is_empty() {
            return Ok(0);
        }
        self.append_batch(&change, &batch).map(|()| batch.rows.rows())
    }

    fn turn(&self) -> Option<Turn> {
        Some(self.turn.clone())
    }

    /// The change needs a checkpoint if a pipeline appends to the table, and none can be taken once
    /// a handler is waiting for the turn.
    fn admit_change(&self, take: &mut dyn FnMut()) {
        let is_wanted = || self.state().is_ok_and(|state| self.has_provisional_rows(&state));
        match self.site.home.checkpointer.get() {
            Some(checkpointer) if !Turn::is_any_held() => checkpointer.take_and(&is_wanted, take),
            _ => take(),
        }
    }

    fn begin_change(&self, host: &mut dyn Host) -> Result<Change> {
        let mut change = Ok(Change::default());
        self.admit_change(&mut || change = self.begin_write(host));
        change
    }

    fn edit(&self, _: &Change, _edit: &mut dyn FnMut(&mut Frame) -> Result<()>) -> Result<()> {
        bail!(
            "a database table cannot be changed in this way: use update, delete, upsert! or \
             truncate"
        )
    }

    fn add_columns(&self, host: &mut dyn Host, schema: &Frame) -> Result<()> {
        self.reshape(&self.begin_change(host)?, &|rows| rows.widened(schema))
    }

    fn partitioned(&self) -> Option<&dyn Partitioned> {
        Some(self)
    }
}

impl Partitioned for StoredTable {
    fn parts(&self) -> Result<Partitions> {
        let scheme = self.site.scheme();
        self.look(|state, lease| {
            let (layout, lease) = (state.layout.clone(), lease.clone());
            Ok(Partitions {
                schema: layout.schema.clone(),
                partition_columns: layout.partition_columns.clone(),
                index: Arc::new(Index { listing: state.listing(), layout, scheme, lease }),
            })
        })
    }

    fn is_in_memory(&self) -> bool {
        self.site.folder.is_none()
    }

    fn fixed_columns(&self) -> Vec<usize> {
        let layout = self.layout();
        let keys = if layout.definition.keep == Keep::All { &[][..] } else { &layout.sort_columns };
        [&layout.partition_columns, keys].concat()
    }

    fn replace(
        &self,
        change: &Change,
        added: &Frame,
        changes: Vec<(Arc<dyn Partition>, Frame)>,
    ) -> Result<()> {
        self.write(change, |state| {
            let (mut layout, mut partitions) = (state.layout.clone(), state.partitions.clone());
            if added.width() > 0 {
                for partition in partitions.values_mut() {
                    let rows = partition.read(&layout, &layout.all_columns())?.widened(added)?;
                    *partition = StoredPartition::of(&layout, rows);
                }
                let mut definition = layout.definition.clone();
                definition.set_columns(&layout.schema.widened(added)?);
                layout = Layout::new(definition)?;
            }
            for (part, rows) in changes {
                let Some(key) = key_of(&*part) else {
                    bail!("the rows to replace are not a partition of '{}'", self.name)
                };
                let rows = layout.schema.conform(rows.into_columns())?;
                partitions.insert(key.clone(), StoredPartition::of(&layout, rows));
            }
            state.commit(layout, partitions)
        })
    }

    fn reshape(&self, change: &Change, reshape: &dyn Fn(&Frame) -> Result<Frame>) -> Result<()> {
        self.write(change, |state| {
            let (old, mut partitions) = (state.layout.clone(), StoredPartitions::new());
            let (schema, mut definition) = (reshape(&old.schema)?, old.definition.clone());
            let fixed = [&old.partition_columns[..], &old.sort_columns].concat();
            for (name, column) in old.schema.project(&fixed).iter() {
                if schema.column(name).ok().map(Column::column_type) != Some(column.column_type()) {
                    bail!(
                        "'{name}' is a partition or sort column, so it cannot be dropped, \
                         renamed or retyped"
                    );
                }
            }
            crate::io::columnar::encode(&schema)?;
            definition.set_columns(&schema);
            let layout = Layout::new(definition)?;
            for (key, partition) in state.partitions.clone() {
                let rows = reshape(&partition.read(&old, &old.all_columns())?)?;
                partitions.extend(staged(state, &layout, key, rows)?);
            }
            state.commit(layout, partitions)
        })
    }
}

fn key_of(part: &dyn Partition) -> Option<&Key> {
    Snapshot::of(part).map(|(key, _)| key)
}

impl Site {
    /// For each level of the scheme, each row's part of the partition key.
    pub(super) fn places(
        &self,
        host: &mut dyn Host,
        definition: &Definition,
        rows: &Frame,
    ) -> Result<Vec<Column>> {
        let place = |(column, level): (&super::PartitionColumn, &Level)| {
            let values = match &column.call {
                None => rows.column(&column.name)?.clone(),
                Some(_) if rows.rows() == 0 => Column::empty(level.ty()),
                Some(call) => {
                    let code = host.session_mut().parse(call, &[])?;
                    crate::expr::spread(&sql::evaluate_over(host, rows, &code)?, rows.rows())?
                }
            };
            level
                .place(&values)
                .map_err(|cause| cause.context(format!("partition column '{}'", column.name)))
        };
        definition.partition_columns.iter().zip(self.scheme().iter()).map(place).collect()
    }
}
