//! Building SQL as metacode, for `eval` to run.

use crate::error::{Result, bail};
use crate::function::{Call, Intrinsic, builtins};
use crate::ir::query::{Limit, Query, Select, SortKey, Source, Update};
use crate::ir::{Expr, ExprKind, Slot};
use crate::sql;
use crate::value::Value;

builtins! {
    /// Metacode for a `select` or `exec`. `groupFlag` makes `groupBy` a context by (0), group by (1) or pivot by (2).
    /// `hint` and `map` have no effect, except that `HINT_KEEPORDER` keeps the table's order after a context by.
    "sql(select, from, [where], [groupBy], [groupFlag], [csort], [ascSort], [having], [orderBy], [ascOrder], [limit], [hint], [exec=false], [map=false], [cgroupBy])", Volatile, select;
    /// Metacode for a column, or a tuple of it for several: with `func` applied, under an `alias`, of the table `qualifier`.
    "sqlCol(colName, [func], [alias], [qualifier])", General, column;
    /// Metacode under an alias, by default the name that SQL would give it.
    "sqlColAlias(colDefs, [colNames])", General, column_alias;
    /// Metacode for a tuple of columns.
    "sqlTuple(colNames)", General, |call| Ok(Expr::from(ExprKind::Tuple(call.strings(0)?.iter().map(|name| Expr::name(name)).collect())).into());
    /// Metacode for an `update`. Each of `updates` is `<value as column>`.
    "sqlUpdate(table, updates, [from], [where], [contextBy], [csort], [ascSort], [having])", Volatile, update;
    /// Metacode for a `delete`.
    "sqlDelete(table, [where], [from])", Volatile, |call| {
        let table = table_code(call, 0)?;
        let (target, from) = match code_list(call, 2)?.pop() {
            Some(join) => (table.label().cloned().or_else(|| call.label(0).cloned()), join),
            None => (None, table),
        };
        Ok(query(Query::Delete { target, from: Source::Table { table: from, alias: None }, filters: code_list(call, 1)? }))
    };
}

fn query(query: Query) -> Value {
    Expr::from(ExprKind::Query(Box::new(query))).into()
}

/// Metacode, a tuple of it, or column names; nothing if the argument was omitted.
pub fn code_list(call: &Call, index: usize) -> Result<Vec<Expr>> {
    fn collect(value: &Value, codes: &mut Vec<Expr>) -> Option<()> {
        match value {
            _ if value.is_void() => {}
            Value::Code(_) => codes.extend(sql::metric_list(value)?),
            Value::Tuple(_) | Value::Vector(_) => {
                value.items().iter().try_for_each(|item| collect(item, codes))?
            }
            _ => codes.push(Expr::name(value.as_str()?)),
        }
        Some(())
    }
    let mut codes = Vec::new();
    collect(call.arg(index), &mut codes)
        .map(|()| codes)
        .ok_or_else(|| call.wrong(index, "metacode or a tuple of metacode"))
}

/// Whether each of `count` keys ascends, from one flag or one for each.
pub fn ascending(call: &Call, index: usize, count: usize) -> Result<Vec<bool>> {
    let flags = call.optional(index, Call::column)?.unwrap_or_else(|| vec![1].into());
    match &flags.to_i64s()?[..] {
        [flag] => Ok(vec![*flag != 0; count]),
        flags if flags.len() == count => Ok(flags.iter().map(|&flag| flag != 0).collect()),
        _ => Err(call.wrong(index, "one direction, or one for each sort column")),
    }
}

fn sort_keys(call: &Call, index: usize) -> Result<Vec<SortKey>> {
    let keys = code_list(call, index)?;
    let directions = ascending(call, index + 1, keys.len())?;
    Ok(keys
        .into_iter()
        .zip(directions)
        .map(|(key, ascends)| SortKey { key, descending: !ascends, nulls_first: None })
        .collect())
}

fn all_of(call: &Call, index: usize) -> Result<Option<Expr>> {
    let both = |a, b| Expr::call(call.host.intrinsic(Intrinsic::And), vec![a, b]);
    Ok(code_list(call, index)?.into_iter().reduce(both))
}

/// The table itself, under the name that it was passed as, so that the code runs in any scope.
fn table_code(call: &Call, index: usize) -> Result<Expr> {
    match (call.arg(index), call.label(index)) {
        (Value::Code(code), _) => Ok(Expr::clone(code)),
        (table @ Value::Table(_), Some(name)) => {
            Ok(ExprKind::Name { name: name.clone(), slot: Slot::Captured(table.clone().into()) }
                .into())
        }
        (table @ Value::Table(_), None) => Ok(Expr::constant(table.clone())),
        _ => call
            .string(index)
            .map(|name| Expr::name(&name))
            .map_err(|_| call.wrong(index, "a table, its name, or metacode")),
    }
}

fn aliased(value: Expr, names: &[String]) -> Expr {
    ExprKind::Alias {
        value: Box::new(value),
        names: names.iter().map(|name| name.as_str().into()).collect(),
    }
    .into()
}

fn select(call: &mut Call) -> Result<Value> {
    const KEEP_ORDER: i64 = 128;
    let mut select = Select {
        exec: call.optional(12, Call::bool)?.unwrap_or(false),
        items: code_list(call, 0)?,
        from: Some(Source::Table { table: table_code(call, 1)?, alias: None }),
        filters: code_list(call, 2)?,
        csort: sort_keys(call, 5)?,
        having: all_of(call, 7)?,
        order_by: sort_keys(call, 8)?,
        keeps_order: call.optional(11, Call::int)?.is_some_and(|hint| hint & KEEP_ORDER != 0),
        ..Select::default()
    };
    let mut keys = code_list(call, 3)?;
    select.cgroup_by = match call.int(14) {
        Ok(count) => keys.split_off(
            keys.len()
                .checked_sub(count as usize)
                .ok_or_else(|| call.wrong(14, "at most the number of groupBy columns"))?,
        ),
        Err(_) => code_list(call, 14)?,
    };
    match call.optional(4, Call::int)?.unwrap_or(1) {
        1 => select.group_by = keys,
        0 if select.cgroup_by.is_empty() => select.context_by = keys,
        2 if select.cgroup_by.is_empty() => select.pivot_by = keys,
        _ => return Err(call.wrong(4, "0, 1 or 2, and 1 with cgroupBy")),
    }
    if !select.csort.is_empty() && select.context_by.is_empty() {
        bail!("csort needs groupFlag 0, for context by");
    }
    let limit = call.has(10).then(|| Expr::constant(call.arg(10).clone()));
    match call.int(10) {
        Ok(..0) => select.limit = limit.map(|count| Limit { offset: None, count }),
        _ => select.top = limit,
    }
    Ok(query(Query::Select(Box::new(select))))
}

fn column(call: &mut Call) -> Result<Value> {
    let (names, aliases, table) =
        (call.strings(0)?, call.optional(2, Call::strings)?, call.optional(3, Call::string)?);
    let functions = if call.has(1) { call.arg(1).items() } else { Vec::new() };
    if aliases.as_ref().is_some_and(|aliases| aliases.len() != names.len() && names.len() > 1)
        || functions.len() > 1 && functions.len() != names.len()
    {
        bail!("func and alias must have one entry for each column");
    }
    let code = |(position, name): (usize, &String)| {
        let column = match (&table, name.as_str()) {
            (_, "*") => ExprKind::Star(table.as_deref().map(Into::into)).into(),
            (Some(table), _) => {
                ExprKind::Member { base: Box::new(Expr::name(table)), name: name.as_str().into() }
                    .into()
            }
            (None, _) => Expr::name(name),
        };
        let column = match functions.get(position).or(functions.first()) {
            Some(Value::Function(function)) => Expr::call(function.clone(), vec![column]),
            Some(_) => return Err(call.wrong(1, "a function")),
            None => column,
        };
        Ok(Value::from(match &aliases {
            Some(aliases) if names.len() == 1 => aliased(column, aliases),
            Some(aliases) => aliased(column, &aliases[position..=position]),
            None if functions.is_empty() => column,
            None => aliased(column.clone(), &[sql::automatic_name(&column)]),
        }))
    };
    let mut codes = names.iter().enumerate().map(code).collect::<Result<Vec<_>>>()?;
    Ok(if call.arg(0).as_scalar().is_some() { codes.swap_remove(0) } else { Value::tuple(codes) })
}

fn column_alias(call: &mut Call) -> Result<Value> {
    let names = call.optional(1, Call::strings)?;
    let one = |value: &Value, names: Option<&[String]>| match value {
        Value::Code(code) => {
            Ok(aliased(Expr::clone(code), names.unwrap_or(&[sql::automatic_name(code)])).into())
        }
        _ => Err(call.wrong(0, "metacode or a tuple of metacode")),
    };
    match (call.arg(0), names.as_deref()) {
        (Value::Tuple(tuple), Some(names)) if names.len() != tuple.items.len() => {
            Err(call.wrong(1, "one name for each of colDefs"))
        }
        (Value::Tuple(tuple), names) => {
            let each = tuple
                .items
                .iter()
                .enumerate()
                .map(|(at, code)| one(code, names.map(|names| &names[at..=at])));
            Ok(Value::tuple(each.collect::<Result<_>>()?))
        }
        (code, names) => one(code, names),
    }
}

fn update(call: &mut Call) -> Result<Value> {
    let assignment = |code: Expr| match &code.kind {
        ExprKind::Alias { value, names } if let [name] = &names[..] => {
            Ok((Expr::name(name), Expr::clone(value)))
        }
        _ => Err(call.wrong(1, "metacode of the form <value as column>")),
    };
    Ok(query(Query::Update(Box::new(Update {
        table: table_code(call, 0)?,
        assignments: code_list(call, 1)?.into_iter().map(assignment).collect::<Result<_>>()?,
        from: code_list(call, 2)?.pop().map(|table| Source::Table { table, alias: None }),
        filters: code_list(call, 3)?,
        context_by: code_list(call, 4)?,
        csort: sort_keys(call, 5)?,
        having: all_of(call, 7)?,
    }))))
}
