//! A table of a database. Every handle on it shares one of these.

use std::any::Any;
use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::Site;
use super::partition::{Definition, Keep, Layout, Partition};
use super::scheme::{Atom, Key, Kind, Level};
use super::state::{Batch, Partitions, State};
use crate::column::{Column, Frame, Scalar, bail, fault};
use crate::kernels::groups::Groups;
use crate::sql;
use crate::value::{Host, Part, Partitioned, Result, Store};

pub struct StoredTable {
    pub site: Arc<Site>,
    pub name: String,
    /// What the table last looked like, for callers that cannot fail.
    layout: Mutex<Arc<Layout>>,
    /// `None` once the table is dropped or renamed.
    state: Mutex<Option<State>>,
}

impl StoredTable {
    pub(super) fn new(site: Arc<Site>, name: &str, state: State) -> Arc<StoredTable> {
        let layout = state.layout.clone().into();
        Arc::new(StoredTable { site, name: name.into(), layout, state: Some(state).into() })
    }

    pub fn layout(&self) -> Arc<Layout> {
        self.layout.lock().clone()
    }

    fn state(&self) -> Result<MappedMutexGuard<'_, State>> {
        let mut state = MutexGuard::try_map(self.state.lock(), Option::as_mut)
            .map_err(|_| fault!("the table '{}' of {} has been dropped or renamed", self.name, self.site.url))?;
        state.refresh()?;
        *self.layout.lock() = state.layout.clone();
        Ok(state)
    }

    fn write<T>(&self, work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let mut state = self.state()?;
        if !state.is_writer() {
            self.site.claim()?;
            state.become_writer()?;
        }
        work(&mut state).inspect(|_| *self.layout.lock() = state.layout.clone())
    }

    pub(super) fn checkpoint(&self) -> Result<()> {
        self.state.lock().as_mut().map_or(Ok(()), State::checkpoint)
    }

    /// Leaves just the manifest and its Parquet files, even if a data source still holds older ones.
    pub(super) fn close(&self) -> Result<()> {
        match &mut *self.state.lock() {
            Some(state) if state.is_writer() => state.checkpoint().and_then(|()| state.sweep()),
            _ => Ok(()),
        }
    }

    /// Makes every handle fail from now on.
    pub(super) fn retire(&self) {
        *self.state.lock() = None;
    }

    pub fn partition_keys(&self) -> Result<Vec<Key>> {
        Ok(self.state()?.partitions.keys().cloned().collect())
    }

    pub fn drop_partitions(&self, is_doomed: &dyn Fn(&Key) -> bool) -> Result<()> {
        self.write(|state| {
            let mut kept = state.partitions.clone();
            kept.retain(|key, _| !is_doomed(key));
            state.commit(state.layout.clone(), kept)
        })
    }

    /// Replaces the columns and rows of a table that is not partitioned.
    pub fn overwrite(&self, rows: Frame) -> Result<()> {
        let mut definition = Definition::default();
        definition.set_columns(&rows);
        let layout = Layout::new(definition)?;
        let only = Partitions::from([(Key::new(), Partition::of(&layout, rows))]);
        self.write(|state| state.commit(layout, only))
    }

    /// Changes the parts of the definition that the rows do not depend on.
    pub fn annotate(&self, change: impl FnOnce(&mut Definition)) -> Result<()> {
        self.write(|state| {
            let mut definition = state.layout.definition.clone();
            change(&mut definition);
            state.commit(Layout::new(definition)?, state.partitions.clone())
        })
    }

    /// Sorts rows into partitions. Those outside the scheme are left out, with a warning.
    fn route(&self, host: &mut dyn Host, rows: Frame) -> Result<Batch> {
        let places = self.site.places(host, &self.layout().definition, &rows)?;
        if places.is_empty() || rows.rows() == 0 {
            return Ok(Batch { runs: vec![(Key::new(), rows.rows()); rows.rows().min(1)], rows });
        }
        let groups = Groups::of(&places)?;
        let (members, mut runs, mut order) = (groups.members(), Vec::new(), Vec::new());
        for (&first, group) in groups.firsts.iter().zip(0..) {
            let key: Key = places.iter().map(|place| Atom::of(&place.get(first as usize))).collect();
            if !key.contains(&Atom::Null) {
                runs.push((key, members.of(group).len()));
                order.extend_from_slice(members.of(group));
            }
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
        change: &mut dyn FnMut(&mut Frame, &Frame) -> Result<()>,
    ) -> Result<()> {
        let batch = self.route(host, rows)?;
        self.write(|state| {
            let (layout, mut partitions) = (state.layout.clone(), state.partitions.clone());
            for (key, more) in batch.pieces() {
                let held = partitions.get(key).map(|partition| partition.read(&layout, &layout.all_columns()));
                let mut rows = held.unwrap_or_else(|| Ok(layout.schema.clone()))?;
                change(&mut rows, &layout.schema.conform(more.into_columns())?)?;
                partitions.insert(key.clone(), state.stage(&layout, Partition::of(&layout, rows))?);
            }
            state.commit(layout, partitions)
        })
    }
}

impl Store for StoredTable {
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
        let (parts, layout) = (self.parts()?, self.layout());
        let mut rows = layout.schema.clone();
        parts.iter().try_for_each(|part| Result::<()>::Ok(rows.append(&part.read(&layout.all_columns())?)?))?;
        Ok(rows)
    }

    fn rows(&self) -> Result<usize> {
        let state = self.state()?;
        state.partitions.values().map(|partition| partition.rows(&state.layout)).sum()
    }

    fn append(&self, host: &mut dyn Host, columns: Vec<Column>) -> Result<usize> {
        let mut batch = self.route(host, self.schema().conform(columns)?)?;
        self.write(|state| {
            // Another session may have changed the columns meanwhile.
            batch.rows = state.layout.schema.conform(std::mem::take(&mut batch.rows).into_columns())?;
            if batch.runs.is_empty() { Ok(0) } else { state.append(&batch).map(|()| batch.rows.rows()) }
        })
    }

    fn edit(&self, _change: &mut dyn FnMut(&mut Frame) -> Result<()>) -> Result<()> {
        bail!("a database table cannot be changed in this way: use update, delete, upsert! or truncate")
    }

    fn add_columns(&self, schema: &Frame) -> Result<()> {
        self.reshape(&|rows| Ok(rows.widened(schema)?))
    }

    fn partitioned(&self) -> Option<&dyn Partitioned> {
        Some(self)
    }
}

impl Partitioned for StoredTable {
    fn parts(&self) -> Result<Vec<Arc<dyn Part>>> {
        let (levels, state) = (self.site.scheme(), self.state()?);
        let part = |(key, partition): (&Key, &Partition)| -> Arc<dyn Part> {
            let (layout, scheme, generation) = (state.layout.clone(), levels.clone(), state.generation);
            Arc::new(Snapshot { key: key.clone(), partition: partition.clone(), layout, scheme, generation })
        };
        Ok(state.partitions.iter().map(part).collect())
    }

    fn partition_columns(&self) -> Vec<usize> {
        self.layout().partition_columns.clone()
    }

    fn fixed_columns(&self) -> Vec<usize> {
        let layout = self.layout();
        let keys = if layout.definition.keep == Keep::All { &[][..] } else { &layout.sort_columns };
        [&layout.partition_columns, keys].concat()
    }

    fn replace(&self, changes: Vec<(Arc<dyn Part>, Frame)>) -> Result<()> {
        self.write(|state| {
            let mut partitions = state.partitions.clone();
            for (part, rows) in changes {
                // In memory there are no files to tell one version of a partition from another.
                let is_current = |seen: &&Snapshot| {
                    (state.folder.is_some() || seen.generation == state.generation)
                        && state.partitions.get(&seen.key).is_some_and(|now| now.is_same(&seen.partition))
                };
                let Some(seen) = (&*part as &dyn Any).downcast_ref().filter(is_current) else {
                    bail!("the table was changed by another session while this statement ran")
                };
                let rows = state.layout.schema.conform(rows.into_columns())?;
                partitions.insert(seen.key.clone(), Partition::of(&state.layout, rows));
            }
            state.commit(state.layout.clone(), partitions)
        })
    }

    fn reshape(&self, change: &dyn Fn(&Frame) -> Result<Frame>) -> Result<()> {
        self.write(|state| {
            let (old, mut partitions) = (state.layout.clone(), Partitions::new());
            let (schema, mut definition) = (change(&old.schema)?, old.definition.clone());
            for (name, column) in old.schema.project(&[&old.partition_columns[..], &old.sort_columns].concat()).iter() {
                if schema.column(name).map(Column::column_type) != Ok(column.column_type()) {
                    bail!("'{name}' is a partition or sort column, so it cannot be dropped, renamed or retyped");
                }
            }
            crate::io::columnar::encode(&schema)?;
            definition.set_columns(&schema);
            let layout = Layout::new(definition)?;
            for (key, partition) in state.partitions.clone() {
                let rows = change(&partition.read(&old, &old.all_columns())?)?;
                partitions.insert(key, state.stage(&layout, Partition::of(&layout, rows))?);
            }
            state.commit(layout, partitions)
        })
    }
}

/// A partition as it was at one moment.
struct Snapshot {
    key: Key,
    partition: Partition,
    layout: Arc<Layout>,
    scheme: Arc<Vec<Level>>,
    generation: u64,
}

impl Snapshot {
    fn level(&self, column: usize) -> Option<usize> {
        self.layout.partition_columns.iter().position(|&own| own == column)
    }
}

impl Part for Snapshot {
    fn read(&self, columns: &[usize]) -> Result<Frame> {
        self.partition.read(&self.layout, columns)
    }

    fn bounds(&self, column: usize) -> Option<[Scalar; 2]> {
        let bounds = self.partition.bounds.get(self.level(column)?).filter(|bounds| !bounds.contains(&Atom::Null))?;
        Some([0, 1].map(|end| bounds[end].scalar(self.layout.schema.columns()[column].ty())))
    }

    fn may_hold(&self, column: usize, values: &Column) -> bool {
        let (own, given) = (self.layout.schema.columns()[column].ty(), values.ty());
        let is_placed_alike =
            own == given || own.is_text() && given.is_text() || own.is_integral() && given.is_integral();
        let places = self.level(column).and_then(|at| {
            let is_direct = self.layout.definition.partition_columns[at].call.is_none();
            let level = self.scheme.get(at).filter(|level| matches!(level.kind, Kind::Hash | Kind::List))?;
            Some((at, level.place(&values.cast(own).ok().filter(|_| is_direct && is_placed_alike)?).ok()?))
        });
        places.is_none_or(|(at, places)| places.scalars().any(|place| Atom::of(&place) == self.key[at]))
    }
}

impl Site {
    /// For each level of the scheme, each row's part of the partition key.
    pub(super) fn places(&self, host: &mut dyn Host, definition: &Definition, rows: &Frame) -> Result<Vec<Column>> {
        let place = |(column, level): (&super::PartitionColumn, &Level)| {
            let values = match &column.call {
                None => rows.column(&column.name)?.clone(),
                Some(_) if rows.rows() == 0 => Column::empty(level.ty()),
                Some(call) => {
                    let code = host.parse(call, &[])?;
                    sql::spread(&sql::evaluate_over(host, rows, &code)?, rows.rows())?
                }
            };
            Ok(level.place(&values).map_err(|cause| fault!("partition column '{}': {cause}", column.name))?)
        };
        definition.partition_columns.iter().zip(self.scheme().iter()).map(place).collect()
    }
}
