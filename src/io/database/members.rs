//! A partitioned table in memory whose partitions are stream or MVCC tables that go on living by
//! themselves.

use super::scheme::{Kind, Level};
use crate::column::{Column, Frame, NO_ROW};
use crate::error::{Result, bail};
use crate::function::Host;
use crate::kernels::groups::Members;
use crate::kernels::search::find;
use crate::value::{Change, Table, TableProvider};

/// One table for each partition of a scheme of one level.
pub struct MemberTables {
    tables: Vec<Table>,
    level: Level,
    column: usize,
}

impl MemberTables {
    pub fn new(tables: Vec<Table>, scheme: &[Level], columns: &[String]) -> Result<MemberTables> {
        let ([level], [column], [first, ..]) = (scheme, columns, &tables[..]) else {
            bail!(
                "a table that is made of other tables needs a scheme of one level, and its column"
            )
        };
        if tables.len() != level.partitions() {
            bail!(
                "the scheme has {} partitions, but there are {} tables",
                level.partitions(),
                tables.len()
            );
        }
        let types = |table: &Table| -> Vec<_> {
            table.schema().columns().iter().map(Column::column_type).collect()
        };
        if tables.iter().any(|table| types(table) != types(first)) {
            bail!("the tables must have columns of the same types");
        }
        let column = first.schema().find(column)?;
        level.place(&first.schema().columns()[column])?;
        Ok(MemberTables { tables, level: level.clone(), column })
    }

    /// The table that each value belongs in, or `NO_ROW`.
    fn places(&self, values: &Column) -> Result<Vec<u32>> {
        let places = self.level.place(values)?;
        if self.level.kind == Kind::Value {
            return find(&self.level.values()?, &places);
        }
        Ok(places.to_i64s()?.iter().map(|&place| u32::try_from(place).unwrap_or(NO_ROW)).collect())
    }
}

impl TableProvider for MemberTables {
    fn kind(&self) -> &'static str {
        "SEGMENTED IN-MEMORY"
    }

    fn schema(&self) -> Frame {
        self.tables[0].schema()
    }

    fn read(&self) -> Result<Frame> {
        Frame::concat(&self.tables.iter().map(|table| table.read()).collect::<Result<Vec<_>>>()?)
    }

    fn rows(&self) -> Result<usize> {
        self.tables.iter().map(|table| table.rows()).sum()
    }

    fn append(&self, host: &mut dyn Host, columns: Vec<Column>) -> Result<usize> {
        let rows = self.schema().conform(columns)?;
        let members = Members::new(&self.places(&rows.columns()[self.column])?, self.tables.len());
        if let outside @ 1.. = rows.rows() - members.rows.len() {
            host.warn(&format!("rows outside the partition scheme are not written: {outside}"));
        }
        let mut added = 0;
        for (table, own) in
            self.tables.iter().zip(members.ranges()).filter(|(_, own)| !own.is_empty())
        {
            added += table.append(host, rows.take(&members.rows[own]).into_columns())?;
        }
        Ok(added)
    }

    fn begin_change(&self, host: &mut dyn Host) -> Result<Change> {
        self.tables.iter().map(|table| table.begin_change(host)).collect()
    }

    /// The rows are shared out again, and if one table refuses its share, the others are put back.
    fn edit(&self, change: &Change, edit: &mut dyn FnMut(&mut Frame) -> Result<()>) -> Result<()> {
        let before = self.tables.iter().map(|table| table.read()).collect::<Result<Vec<_>>>()?;
        let mut rows = Frame::concat(&before)?;
        edit(&mut rows)?;
        if rows.names() != before[0].names() {
            bail!("the columns of a table that is made of other tables cannot be changed");
        }
        let members = Members::new(&self.places(&rows.columns()[self.column])?, self.tables.len());
        if members.rows.len() < rows.rows() {
            bail!("the change would leave rows outside the partition scheme");
        }
        let set = |table: &Table, rows: &Frame| {
            table.edit(change, &mut |own| {
                *own = own.with_columns(rows.columns().to_vec())?;
                Ok(())
            })
        };
        for ((table, own), done) in self.tables.iter().zip(members.ranges()).zip(0..) {
            if let Err(error) = set(table, &rows.take(&members.rows[own])) {
                self.tables[..done].iter().zip(&before).try_for_each(|(own, old)| set(own, old))?;
                return Err(error);
            }
        }
        Ok(())
    }
}
