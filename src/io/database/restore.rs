//! Putting a backup's partitions into a table, which readers see happen in one step.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::backup::{Backup, Entry, Progress};
use super::snapshot::Snapshot;
use super::state::StoredPartitions;
use super::table::staged;
use super::{Database, Loading, Settings, StoredTable};
use crate::error::{Result, bail};
use crate::function::Host;
use crate::value::{Partitioned, TableProvider};

/// How a restore treats the partitions that the table has.
#[derive(Clone, Copy, Default)]
pub struct Replacing {
    /// Whether to replace those that have the backup's rows already.
    pub force: bool,
    /// Whether to drop those that the backup lacks.
    pub drops_others: bool,
}

impl Backup {
    /// Does some work on a table, which is made like the one that was backed up if it is missing,
    /// as is its database. If the work fails, what was made goes again.
    pub fn with_table<T>(
        &self,
        host: &mut dyn Host,
        url: &str,
        name: &str,
        work: impl FnOnce(&mut dyn Host, Arc<StoredTable>) -> Result<T>,
    ) -> Result<T> {
        if url.is_empty() {
            bail!("a backup cannot be restored to a database in memory");
        }
        let had_database = super::exists(host, url);
        let settings = Settings { url: url.into(), ..self.settings.clone() };
        let database = Database::open_or_create(host, settings)?;
        if database.has_table(name) {
            return work(host, database.table(name)?);
        }
        let outcome = self
            .check_scheme(&database.site, &self.definition)
            .and_then(|()| database.create_table(host, name, self.definition.clone()))
            .and_then(|table| work(host, table).inspect_err(|_| drop(database.drop_table(name))));
        if outcome.is_err() && !had_database {
            database.destroy(host).ok();
        }
        outcome
    }

    fn check_scheme(&self, site: &super::Site, definition: &super::Definition) -> Result<()> {
        let (url, engine) = (&site.url, &self.settings.engine);
        if site.engine != *engine {
            bail!("the backup is of the engine {engine}, but {url} has {}", site.engine);
        }
        if !self.has_keys_of(&site.scheme(), definition) {
            bail!("the backup of '{}' is partitioned in another way than {url}", self.table);
        }
        Ok(())
    }

    /// Gives a table the backup's rows in some partitions, and lists those that it changed.
    pub fn replace<'a>(
        &self,
        host: &mut dyn Host,
        table: &StoredTable,
        entries: &[&'a Entry],
        how: Replacing,
    ) -> Result<Vec<&'a Entry>> {
        let change = table.begin_change(host)?;
        let (layout, parts) = (table.layout(), table.parts()?.all());
        self.check_scheme(&table.site, &layout.definition)?;
        if !self.has_columns_of(&layout.definition) {
            bail!("the backup of '{}' has other columns than '{}'", self.table, table.name);
        }
        // The table would drop the rows that are duplicates by its own rule.
        let rule = |own: &super::Definition| {
            (own.keep, Vec::from_iter(own.sort_columns.iter().map(|name| name.to_lowercase())))
        };
        if rule(&self.definition) != rule(&layout.definition) {
            bail!(
                "the backup of '{}' has other sortColumns, primaryKey or keepDuplicates than '{}'",
                self.table,
                table.name
            );
        }
        let present: BTreeMap<_, _> =
            parts.iter().filter_map(|part| Some((&Snapshot::of(&**part)?.0, part))).collect();
        let progress = Progress::start(host, "RESTORE", self, entries.len());
        let (mut restored, mut new) = (Vec::new(), StoredPartitions::new());
        for &entry in entries {
            // A partition that cannot be read is what a restore is for.
            let is_same = present.get(&entry.key).filter(|_| !how.force).is_some_and(|part| {
                entry.matches(&***part, layout.schema.width()).unwrap_or(false)
            });
            if !is_same {
                let rows = layout.schema.conform(self.rows(entry)?.into_columns())?;
                new.extend(table.write_beside_log(&change, |state| {
                    staged(state, &layout, entry.key.clone(), rows)
                })?);
                restored.push(entry);
            }
            progress.step(host)?;
        }
        // Files that are still being read could not be deleted.
        drop(present);
        drop(parts);
        if !new.is_empty() || how.drops_others {
            table.write(&change, |state| {
                let is_in_backup =
                    |key: &_| entries.binary_search_by(|own| own.key.cmp(key)).is_ok();
                let mut partitions = state.partitions.clone();
                partitions.retain(|key, _| !how.drops_others || is_in_backup(key));
                partitions.append(&mut new);
                state.commit(layout.clone(), partitions)
            })?;
        }
        progress.finish(host);
        Ok(restored)
    }

    /// Appends the rows of some partitions to a table, whatever its scheme.
    pub fn append(
        &self,
        host: &mut dyn Host,
        table: Arc<StoredTable>,
        entries: &[&Entry],
    ) -> Result<()> {
        let mut loading = Loading::new(host, table)?;
        let progress = Progress::start(host, "RESTORE", self, entries.len());
        for entry in entries {
            loading.add(host, self.rows(entry)?)?;
            progress.step(host)?;
        }
        loading.finish(host)?;
        progress.finish(host);
        Ok(())
    }
}
