//! An engine's keys: a small number for each, and its values for the output.

use crate::column::{Column, ColumnType, Frame, NO_ROW, Scalar};
use crate::error::Result;
use crate::kernels::keys::KeyIndex;

/// With no key columns, every row has key zero.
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

    pub fn values(&self) -> &Frame {
        &self.values
    }

    /// The key of each row, whose key columns are at `positions`.
    pub fn ids(&mut self, rows: &Frame, positions: &[usize]) -> Result<Vec<u32>> {
        if positions.is_empty() {
            return Ok(vec![0; rows.rows()]);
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
        Ok(ids)
    }

    /// The key of one row, whose values must already have the key's types.
    #[inline]
    pub fn id(&mut self, row: &[Scalar], positions: &[usize]) -> Result<u32> {
        let id = self.index.insert_row(row, positions)?;
        if id as usize == self.values.rows() {
            self.values.push_row(
                &positions.iter().map(|&position| row[position].clone()).collect::<Vec<_>>(),
            )?;
        }
        Ok(id)
    }

    pub fn take(&self, ids: &[u32]) -> Vec<Column> {
        self.values.take(ids).into_columns()
    }

    pub fn types(&self) -> impl Iterator<Item = Option<ColumnType>> {
        self.values.columns().iter().map(|key| Some(key.column_type()))
    }

    pub fn emptied(&self) -> Keys {
        Keys::new(self.values.schema())
    }

    /// Keeps only some keys, numbered by their place in `kept`. Gives each old key's new number, or
    /// `NO_ROW`.
    pub fn retain(&mut self, kept: &[u32]) -> Result<Vec<u32>> {
        let mut ids = vec![NO_ROW; self.count()];
        kept.iter().zip(0..).for_each(|(&old, new)| ids[old as usize] = new);
        let values = self.values.take(kept);
        *self = self.emptied();
        self.restore(&values).map(|()| ids)
    }

    /// Numbers saved [`values`](Self::values) as they were numbered before.
    pub fn restore(&mut self, values: &Frame) -> Result<()> {
        self.ids(values, &(0..values.width()).collect::<Vec<_>>()).map(drop)
    }

    /// A key as a message shows it.
    pub fn describe(&self, id: u32) -> String {
        self.values
            .columns()
            .iter()
            .map(|column| column.get(id as usize).to_string())
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// The table that `vaquita::waiting` gives, from each key's number of rows and what they wait
    /// for.
    pub fn waiting(
        &self,
        held: impl Iterator<Item = (u32, usize, String)>,
    ) -> Result<Option<Frame>> {
        let (ids, (rows, reasons)): (Vec<u32>, (Vec<i32>, Vec<String>)) = held
            .filter(|entry| entry.1 > 0)
            .map(|(id, rows, reason)| (id, (rows as i32, reason)))
            .unzip();
        let mut table = self.values.take(&ids);
        table.set_column("waitingRows", rows.into())?;
        table.set_column("waitingFor", Column::from_strings(reasons)?)?;
        Ok(Some(table))
    }
}
