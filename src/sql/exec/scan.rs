//! Reading a table: by its index, whole, or a row group at a time.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::batches::{Batch, Batches, Rows, Size};
use crate::column::{Column, Frame};
use crate::error::{Result, bail};
use crate::expr::{BoundExpr, Input};
use crate::function::Host;
use crate::sql::filter::filter;
use crate::sql::plan::{Planner, Scan};
use crate::sql::{Relation, lookup, prune};
use crate::value::{Partitions, RowGroup, Snapshot};

pub fn open<'p>(
    planner: &mut Planner,
    scan: &'p mut Scan,
    schema: &Relation,
    needed: &[bool],
) -> Result<Rows<'p>> {
    let host = &mut *planner.host;
    let formulas: Vec<BoundExpr> = scan.conditions.iter().map(|own| own.formula.clone()).collect();
    let read = match &scan.snapshot {
        Some(Snapshot::Partitions(table)) => {
            let table = table.clone();
            return row_groups(host, scan, &table, formulas, needed).map(Rows::Batches);
        }
        Some(Snapshot::Rows(rows)) => Some(rows.clone()),
        None => None,
    };
    let found = match scan.looks_up_keys {
        true => lookup::candidates(host, &scan.table, schema, &formulas, read.as_ref())?,
        false => None,
    };
    scan.counts.used_index = found.is_some();
    let rows = match found.or(read) {
        Some(rows) => rows,
        None => planner.scope.snapshot(&scan.table)?.read()?,
    };
    let rows = as_planned(&rows, schema, schema.width() - scan.computed.len())?;
    filter(host, rows, &scan.conditions, &scan.computed).map(Rows::Whole)
}

/// The columns that the plan knows. Another thread may have added or moved some since.
fn as_planned(rows: &Frame, schema: &Relation, width: usize) -> Result<Relation> {
    let mut planned = Relation::without_columns(rows.rows());
    for (position, field) in schema.fields[..width].iter().enumerate() {
        let is_in_place = rows.names().get(position).is_some_and(|name| **name == *field.name);
        planned.push_unnamed(
            if is_in_place { &rows.columns()[position] } else { rows.column(&field.name)? }.clone(),
        );
    }
    Ok(planned.named_as(schema))
}

/// How each row group of a scan is read.
struct Reading<'p> {
    scan: &'p Scan,
    formulas: Vec<BoundExpr>,
    /// The table's columns, all absent.
    nothing: Relation,
    /// The columns that the conditions and formulas read, and then the others that are needed.
    tested: Vec<usize>,
    others: Vec<usize>,
}

fn row_groups<'p>(
    host: &mut dyn Host,
    scan: &'p mut Scan,
    table: &Partitions,
    formulas: Vec<BoundExpr>,
    needed: &[bool],
) -> Result<Batches<'p>> {
    let parts = match &scan.only {
        Some(only) => vec![only.clone()],
        None if scan.finds_partitions => prune::prune(host, table, &formulas),
        None => table.all(),
    };
    scan.counts.partitions = parts.len();
    let (scan, width): (&'p Scan, _) = (scan, table.schema.width());
    let mut is_tested = vec![false; width];
    formulas
        .iter()
        .chain(&scan.computed)
        .flat_map(BoundExpr::columns)
        .for_each(|column| is_tested[column] = true);
    let (tested, others): (Vec<_>, Vec<_>) = (0..width)
        .filter(|&column| is_tested[column] || needed[column])
        .partition(|&column| is_tested[column]);
    let (schema, all) = (Relation::new(&table.schema, &[]), [&tested[..], &others].concat());
    let nothing = schema.clone().keeping(&vec![false; width]);
    let reading = Arc::new(Reading { scan, formulas, nothing, tested, others });
    let (mut list, mut row_bytes) = (Vec::new(), None);
    for part in parts {
        let key: Arc<[_]> = part.key().into();
        for group in part.row_groups() {
            // Asking each would open every file before any is read.
            let row_bytes = match row_bytes {
                Some(known) => known,
                None => *row_bytes.insert(group.byte_size(&all)?.div_ceil(group.rows())),
            };
            let (size, reading) = (
                Size { rows: group.rows(), bytes: group.rows() * row_bytes.max(1) },
                reading.clone(),
            );
            let batch = Batch::new(size, move |host| reading.read(host, &*group));
            list.push(Batch { partition: Some(key.clone()), ..batch });
        }
    }
    let empty = Arc::new(move |host: &mut dyn Host| {
        filter(host, schema.clone(), &scan.conditions, &scan.computed)
    });
    Ok(Batches { list, empty, is_serial: false })
}

impl Reading<'_> {
    fn read(&self, host: &mut dyn Host, group: &dyn RowGroup) -> Result<Relation> {
        let (scan, reader) = (self.scan, group.open()?);
        if scan.skips_row_groups && !prune::may_all_hold(host, &*reader, &self.formulas) {
            scan.counts.row_groups_skipped.fetch_add(1, Relaxed);
            return Ok(Relation::without_columns(0));
        }
        scan.counts.row_groups_read.fetch_add(1, Relaxed);
        let read = |positions: &[usize]| -> Result<Relation> {
            let (columns, rows) = reader.read(positions)?;
            Ok(self.nothing.with_columns_at(positions, columns, rows))
        };
        if self.tested.is_empty() && scan.conditions.is_empty() {
            return read(&self.others);
        }
        // The other columns are read only if some row passes.
        let mut rows = read(&self.tested)?;
        let count = rows.rows();
        rows.push_unnamed(Column::from(Vec::from_iter(0..count as i32)));
        let mut rows = filter(host, rows, &scan.conditions, &scan.computed)?;
        let numbers = rows.fields.remove(self.nothing.width());
        if rows.rows() == 0 || self.others.is_empty() {
            return Ok(rows);
        }
        let mut others = read(&self.others)?;
        if others.rows() != count {
            bail!("a partition's columns differ in length");
        }
        if rows.rows() < count {
            others = others.take(
                bytemuck::cast_slice(numbers.column().values::<i32>().unwrap_or_default()).to_vec(),
            );
        }
        for &position in &self.others {
            std::mem::swap(&mut rows.fields[position], &mut others.fields[position]);
        }
        Ok(rows)
    }
}
