//! An engine's keys: a small number for each, and its values for the output.

use super::{Each, KeyId, Rows};
use crate::column::{Column, ColumnType, Frame, Scalar};
use crate::error::{Result, bail};
use crate::kernels::keys::KeyIndex;

/// The distinct keys that an engine has met. With no key columns, every row has the first key.
#[derive(Debug, Clone)]
pub struct Keys {
    index: KeyIndex,
    /// A row for each key.
    values: Frame,
}

impl Keys {
    /// `schema` is the key columns alone.
    pub fn new(schema: Frame) -> Keys {
        Keys { index: KeyIndex::like(schema.columns()), values: schema }
    }

    #[inline]
    pub fn count(&self) -> usize {
        if self.values.width() == 0 { 1 } else { self.values.rows() }
    }

    pub fn all(&self) -> impl Iterator<Item = KeyId> + use<> {
        KeyId::range(0..self.count())
    }

    pub fn values(&self) -> &Frame {
        &self.values
    }

    /// The key of each row, whose key columns are at `positions`.
    pub fn ids(&mut self, rows: &Frame, positions: &[usize]) -> Result<Vec<KeyId>> {
        if positions.is_empty() {
            return Ok(KeyId::from_numbers(vec![0; rows.rows()]));
        }
        let columns = self.values.conform(rows.columns_at(positions))?;
        let ids = self.index.insert(columns.columns())?;
        let (known, mut firsts) = (self.values.rows(), Vec::new());
        let mut rows = ids.iter().zip(0..);
        while known + firsts.len() < self.index.count()
            && let Some((_, row)) = rows.find(|(id, _)| **id as usize == known + firsts.len())
        {
            firsts.push(row);
        }
        if !firsts.is_empty() {
            self.values.append(&columns.take(&firsts))?;
        }
        Ok(KeyId::from_numbers(ids))
    }

    #[inline]
    pub fn of(&mut self, rows: Rows, positions: &[usize]) -> Result<Each<KeyId>> {
        match rows {
            Rows::Batch(rows) => self.ids(rows, positions).map(Each::from),
            Rows::One(row) => self.id(row, positions).map(Each::One),
        }
    }

    /// The key of one row, whose values must already have the key's types.
    #[inline]
    pub fn id(&mut self, row: &[Scalar], positions: &[usize]) -> Result<KeyId> {
        if positions.is_empty() {
            return Ok(KeyId::FIRST);
        }
        let id = KeyId::from(self.index.insert_row(row, positions)?);
        if id.index() == self.values.rows() {
            self.values.push_row(
                &positions.iter().map(|&position| row[position].clone()).collect::<Vec<_>>(),
            )?;
        }
        Ok(id)
    }

    pub fn take(&self, ids: &[KeyId]) -> Vec<Column> {
        self.values.take(KeyId::numbers(ids)).into_columns()
    }

    /// Adds a key's values to a row of the output.
    #[inline]
    pub fn push_values(&self, id: KeyId, row: &mut super::OutputRow) {
        for column in self.values.columns() {
            row.push(column.get(id.index()));
        }
    }

    /// A key that no row has.
    pub fn spare(&self) -> KeyId {
        KeyId::new(self.count())
    }

    pub fn types(&self) -> impl Iterator<Item = Option<ColumnType>> {
        self.values.columns().iter().map(|key| Some(key.column_type()))
    }

    fn emptied(&self) -> Keys {
        Keys::new(self.values.schema())
    }

    /// Keeps only some keys, numbered by their place in `kept`. Gives each old key's new number, if
    /// it has one.
    pub fn retain(&mut self, kept: &[KeyId]) -> Result<Vec<Option<KeyId>>> {
        let mut ids = vec![None; self.count()];
        for (new, old) in kept.iter().enumerate() {
            ids[old.index()] = Some(KeyId::new(new));
        }
        let values = self.values.take(KeyId::numbers(kept));
        self.restore(&values)?;
        Ok(ids)
    }

    /// Replaces the keys by saved [`values`](Self::values), numbered as they were before.
    pub fn restore(&mut self, values: &Frame) -> Result<()> {
        *self = self.emptied();
        self.values.check_width(values.width())?;
        self.ids(values, &(0..values.width()).collect::<Vec<_>>())?;
        if self.values.rows() != values.rows() {
            bail!("it has a key twice");
        }
        Ok(())
    }

    /// A key as a message shows it.
    pub fn describe(&self, id: KeyId) -> String {
        self.values
            .columns()
            .iter()
            .map(|column| column.get(id.index()).to_string())
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// The table that `vaquita::waiting` gives, from each key's number of rows and what they wait
    /// for.
    pub fn waiting(
        &self,
        held: impl Iterator<Item = (KeyId, usize, String)>,
    ) -> Result<Option<Frame>> {
        let (ids, (rows, reasons)): (Vec<KeyId>, (Vec<i32>, Vec<String>)) = held
            .filter(|entry| entry.1 > 0)
            .map(|(id, rows, reason)| (id, (rows as i32, reason)))
            .unzip();
        let mut table = self.values.take(KeyId::numbers(&ids));
        table.set_column("waitingRows", rows.into())?;
        table.set_column("waitingFor", Column::from_strings(reasons)?)?;
        Ok(Some(table))
    }
}
