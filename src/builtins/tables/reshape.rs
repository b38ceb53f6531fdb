//! Stacking tables, and stacking a table's columns.

use crate::column::{Column, Frame, Type};
use crate::error::{Result, bail};
use crate::function::{Call, builtins, lift};
use crate::value::Value;

builtins! {
    /// Stacks two tables, or a tuple of them, by column position or with `byColName` by name. With
    /// a tuple and a table, appends the tuple's tables to that one.
    /// > unionAll(table(1 2 as id), table([3] as id)).id
    /// [1,2,3]
    "unionAll(tableA: table|tuple, [tableB], [byColName: bool = false]) -> table", Volatile,
        union_all;
    /// Stacks the columns `valueColNames` into one called `value`, beside the key columns and a
    /// `valueType` that has each value's column name, or what `func` makes of those names.
    /// > unpivot(table([`ore] as sym, [10] as bid, [12] as ask), `sym, `bid`ask)
    /// sym valueType value
    /// --- --------- -----
    /// ore bid       10
    /// ore ask       12
    "unpivot(obj: table, keyColNames: strings, valueColNames: strings, [func: function]) -> table",
        Volatile, unpivot;
    /// A row for each element of a table's array vectors or columnar tuples, with its other columns
    /// repeated.
    /// > ungroup(table(`a`b as sym, arrayVector(2 3, 10 20 30) as qty)).sym
    /// ["a","a","b"]
    "ungroup(X: table) -> table", Volatile, ungroup;
}

fn ungroup(call: &mut Call) -> Result<Value> {
    let rows = call.table(0)?.read()?;
    let flatten = |column: &Column| {
        let is_nested = rows.rows() > 0 && (column.is_array() || column.ty() == Type::Any);
        let cells = || (0..column.len()).map(|row| Value::cell(column, row)).collect::<Vec<_>>();
        is_nested.then(|| lift::as_arrays(&cells())).transpose()
    };
    let flat = rows.columns().iter().map(flatten).collect::<Result<Vec<_>>>()?;
    let Some((ends, _)) = flat.iter().flatten().next() else { return Ok(rows.into()) };
    if flat.iter().flatten().any(|(other, _)| other != ends) {
        bail!("each row must have the same number of elements in every nested column");
    }
    let mut sources = Vec::new();
    for (&end, row) in ends.iter().zip(0..) {
        sources.resize(end as usize, row);
    }
    let column = |(column, flat): (&Column, &Option<(Vec<u32>, Column)>)| {
        flat.as_ref().map_or_else(|| column.take(&sources), |(_, values)| values.clone())
    };
    Ok(Frame::new(rows.names().to_vec(), rows.columns().iter().zip(&flat).map(column).collect())?
        .into())
}

fn union_all(call: &mut Call) -> Result<Value> {
    let (tables, target) = match (call.arg(0), call.arg("tableB")) {
        (Value::Tuple(tuple), Value::Table(target)) => (tuple.items.clone(), Some(target.clone())),
        (Value::Tuple(tuple), _) => (tuple.items.clone(), None),
        _ => (vec![call.table(0)?.clone().into(), call.table("tableB")?.clone().into()], None),
    };
    let read = |table: &Value| {
        if let Value::Table(table) = table {
            table.read()
        } else {
            Err(call.wrong(0, "a table or a tuple of tables"))
        }
    };
    let mut parts =
        tables.iter().filter(|table| !table.is_void()).map(read).collect::<Result<Vec<_>>>()?;
    if parts.is_empty() {
        bail!("there are no tables to stack");
    }
    if call.flag("byColName")? {
        let mut schema = Frame::default();
        for (name, column) in parts.iter().flat_map(Frame::iter) {
            if schema.position(name).is_none() {
                schema.set_column(name, Column::empty(column.column_type()))?;
            }
        }
        for part in &mut parts {
            let column = |(name, own): (&str, &Column)| {
                part.column(name)
                    .cloned()
                    .or_else(|_| Column::nulls(own.column_type(), part.rows()))
            };
            *part = schema.conform(schema.iter().map(column).collect::<Result<_, _>>()?)?;
        }
    }
    let rows = Frame::concat(&parts)?;
    match target {
        Some(target) => target.append(call.host, rows.into_columns()).map(|_| target.into()),
        None => Ok(rows.into()),
    }
}

fn unpivot(call: &mut Call) -> Result<Value> {
    let rows = call.frame(0)?;
    let keys = rows.project(&if call.has(1) {
        super::alter::positions(call, 1, &rows)?
    } else {
        Vec::new()
    });
    let values = rows.project(&super::alter::positions(call, 2, &rows)?);
    if values.columns().windows(2).any(|pair| pair[0].ty().category() != pair[1].ty().category()) {
        return Err(call.wrong(2, "the names of columns of one type"));
    }
    let mut labels = Column::from_strings(values.names())?;
    if let Some(function) = call.optional("func", Call::function)? {
        labels =
            crate::expr::spread(&call.host.call(&function, &mut [labels.into()])?, values.width())?;
    }
    let mut stacked = Frame::concat(&vec![keys; values.width()])?;
    let label_of =
        (0..values.width() as u32).flat_map(|column| std::iter::repeat_n(column, rows.rows()));
    stacked.set_column("valueType", labels.take(&label_of.collect::<Vec<_>>()))?;
    let widest = values
        .columns()
        .iter()
        .max_by_key(|column| column.ty().width())
        .map(|column| Column::empty(column.column_type()));
    stacked
        .set_column("value", Column::concat(&[widest.as_slice(), values.columns()].concat())?)?;
    Ok(stacked.into())
}
