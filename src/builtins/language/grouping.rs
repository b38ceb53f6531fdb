//! Applying a function to groups of rows.

use super::parts::{column_of, function_arguments};
use crate::builtins::find;
use crate::builtins::shared::columns_at;
use crate::column::{Arrays, Column, Frame, NO_ROW, Type, memory};
use crate::error::{Result, bail};
use crate::function::lift::matrices::{columns_of, end_to_end, transposed};
use crate::function::{Call, Function, Host, Intrinsic, Property, builtins, lift};
use crate::ir::ExprKind;
use crate::kernels::groups::{Groups, Members, invert};
use crate::kernels::sort::sort_rows;
use crate::value::{Dict, Matrix, Positions, Value};

builtins! {
    /// `funcArgs func:G groupingCol`. A table of each group's keys, in order, and the function's
    /// result for it.
    /// > qty = 10 20 30; sym = `b`a`b; groupby(sum, qty, sym)
    /// sym sum_qty
    /// --- -------
    /// a   20
    /// b   40
    "groupby(func: function, funcArgs, groupingCol) -> table", Volatile, group_by;
    /// `funcArgs func:X groupingCol`. Applies a function within each group, and gives a result for
    /// every row. Of a table, `semanticFilter` picks the columns: 0 all, 1 numbers, 2 times, 3
    /// text, 4 numbers and times.
    /// > contextby(cumsum, 10 20 30, `b`a`b)
    /// [10,20,40]
    "contextby(func: function, funcArgs, groupingCol, [sortingCol], [semanticFilter: integer = 1], \
        [containArgsOfHighOrderFunc = false]) -> any", Window, context_by;
    /// As `contextby`, where each run of equal values in `segment` is a group.
    /// > segmentby(cumsum, 1 2 3 4, `a`a`b`a)
    /// [1,3,3,4]
    "segmentby(func: function, funcArgs, segment) -> any", Window, segment_by,
        intrinsic = Intrinsic::SegmentBy;
    /// A matrix of the function's result for each combination of a row key and a column key.
    /// > pivot(sum, 10 20 30, 1 2 1, `a`b`a).flatten()
    /// [40,,,20]
    "pivot(func: function, funcArgs, rowAlignCol: vector, colAlignCol: vector) -> matrix", Volatile,
        pivot;
    /// Groups within each row of a matrix or array vector. Gives keys and results as a "tuple",
    /// "dict" or "table".
    /// > rowGroupby(sum, arrayVector([3], 10 20 30), arrayVector([3], 2 1 2))
    /// ([[1,2]],[[20,40]])
    "rowGroupby(func: function, funcArgs, groupingCol: matrix|vector, [mode: string = 'tuple'], \
        [ascending: bool = true]) -> any", Volatile, row_group_by,
        properties = &[Property::AfterPivot], of_row = || find("groupby");
    /// Aggregates the first `top` rows in the order of `sortingCol`. A `top` below 1 is a share of
    /// the rows.
    /// > aggrTopN(sum, 10 20 30, 3 1 2, 2)
    /// 50
    "aggrTopN(func: function, funcArgs, sortingCol, top: number, [ascending: bool = true]) -> any",
        Aggregate, top_n;
}

fn segment_by(call: &mut Call) -> Result<Value> {
    let runs = call.column(2)?;
    let mut id = 0;
    let ids = (0..runs.len()).map(|row| {
        id += u32::from(row > 0 && runs.get(row) != runs.get(row - 1));
        id
    });
    in_context(call, &Groups::from_ids(ids.collect()).members(), Chosen::Numbers)
}

/// Some rows of an argument that must have `length` of them. A scalar stays, and a tuple of vectors
/// is cut item by item.
pub(super) fn rows_of(arg: &Value, rows: &Positions, length: usize) -> Result<Value> {
    let own = match arg {
        Value::Tuple(tuple)
            if !tuple.columnar && tuple.items.iter().all(|item| item.as_vector().is_some()) =>
        {
            return Ok(Value::tuple(
                tuple
                    .items
                    .iter()
                    .map(|item| rows_of(item, rows, length))
                    .collect::<Result<_>>()?,
            ));
        }
        Value::Matrix(matrix) => matrix.rows,
        Value::Vector(_) | Value::Tuple(_) | Value::Table(_) => arg.size()?,
        _ => return Ok(arg.clone()),
    };
    Ok(match arg {
        _ if own != length => {
            bail!("funcArgs must have {length} rows, like the other arguments, not {own}")
        }
        Value::Vector(column) => rows.pick(column).into(),
        Value::Tuple(tuple) if tuple.columnar => Value::columnar(rows.pick_items(&tuple.items)),
        Value::Tuple(tuple) => Value::tuple(rows.pick_items(&tuple.items)),
        Value::Matrix(matrix) => matrix.select(rows, &Positions::Run(0..matrix.cols))?.into(),
        _ => arg.index(&[Column::from(
            rows.to_vec().iter().map(|&row| row as i32).collect::<Vec<_>>(),
        )
        .into()])?,
    })
}

/// The function's result for each group.
fn results(
    host: &mut dyn Host,
    function: &Function,
    args: &[Value],
    members: &Members,
) -> Result<Vec<Value>> {
    let (order, length) = (Positions::Listed(members.rows.clone()), members.rows.len());
    let ordered =
        args.iter().map(|arg| rows_of(arg, &order, length)).collect::<Result<Vec<_>>>()?;
    let result = |rows: std::ops::Range<usize>| {
        let rows = Positions::Run(rows);
        host.call(
            function,
            &mut ordered
                .iter()
                .map(|arg| rows_of(arg, &rows, length))
                .collect::<Result<Vec<_>>>()?,
        )
    };
    members.ranges().map(result).collect()
}

/// The names that the vectors of an argument were written with.
fn labels(call: &Call, index: usize) -> Vec<Option<String>> {
    let label = |expr: &crate::ir::Expr| expr.label().map(|name| name.to_string());
    match call.written.get(index).map(|expr| (expr, &expr.kind)) {
        Some((_, ExprKind::Vector(items) | ExprKind::Tuple(items))) => {
            items.iter().map(label).collect()
        }
        other => other.map(|(expr, _)| label(expr)).into_iter().collect(),
    }
}

fn group_by(call: &mut Call) -> Result<Value> {
    let (function, keys) = (call.function(0)?, columns_at(call, 2)?);
    let (groups, args) = (Groups::sorted(&keys)?, function_arguments(call, 1));
    let results = results(call.host, &function, &args, &groups.members())?;
    let mut frame = Frame::default();
    for (position, key) in keys.iter().enumerate() {
        let name = labels(call, 2)
            .get(position)
            .cloned()
            .flatten()
            .unwrap_or_else(|| "groupingKey".into());
        let name = if frame.position(&name).is_some() { format!("{name}{position}") } else { name };
        frame.set_column(&name, key.take(&groups.firsts))?;
    }
    let name = [Some(function.name().to_owned()), labels(call, 1).into_iter().next().flatten()]
        .into_iter()
        .flatten();
    let name = name.collect::<Vec<_>>().join("_");
    match results.first() {
        Some(Value::Dict(_)) => super::containers::table_of_records(&results)?
            .iter()
            .try_for_each(|(name, column)| frame.set_column(name, column.clone()))?,
        _ => {
            frame.set_column(if name.is_empty() { "result" } else { &name }, column_of(results)?)?
        }
    }
    Ok(frame.into())
}

fn context_by(call: &mut Call) -> Result<Value> {
    let keys = columns_at(call, 2)?;
    let groups = Groups::of(&keys)?;
    let members = if call.has("sortingCol") {
        let order = sort_rows(
            &columns_at(call, 3)?.into_iter().map(|key| (key, true)).collect::<Vec<_>>(),
        )?;
        if order.len() != keys[0].len() {
            return Err(call.wrong("sortingCol", "as long as groupingCol"));
        }
        groups.members_in(&order)
    } else {
        groups.members()
    };
    let filter = match call.count("semanticFilter")? {
        0 => Chosen::All,
        1 => Chosen::Numbers,
        2 => Chosen::Times,
        3 => Chosen::Text,
        4 => Chosen::NumbersAndTimes,
        _ => return Err(call.wrong("semanticFilter", "from 0 to 4")),
    };
    in_context(call, &members, filter)
}

/// The columns of a table that a function is applied to.
#[derive(Clone, Copy)]
enum Chosen {
    All,
    Numbers,
    Times,
    Text,
    NumbersAndTimes,
}

impl Chosen {
    fn includes(self, ty: Type) -> bool {
        let is_number = ty.is_numeric() && ty != Type::Bool;
        match self {
            Chosen::All => true,
            Chosen::Numbers => is_number,
            Chosen::Times => ty.is_temporal(),
            Chosen::Text => matches!(ty, Type::String | Type::Symbol),
            Chosen::NumbersAndTimes => is_number || ty.is_temporal(),
        }
    }
}

fn in_context(call: &mut Call, members: &Members, chosen: Chosen) -> Result<Value> {
    let (function, args, places) =
        (call.function(0)?, function_arguments(call, 1), invert(&members.rows));
    let mut spread = |args: &[Value]| {
        let mut parts = Vec::new();
        for (result, rows) in
            results(call.host, &function, args, members)?.into_iter().zip(members.ranges())
        {
            parts.push(match result {
                Value::Scalar(scalar) => Column::repeat(&scalar, rows.len())?,
                Value::Matrix(matrix) if matrix.cols == rows.len() && matrix.rows != rows.len() => {
                    Value::any_column(
                        &columns_of(&matrix).into_iter().map(Value::from).collect::<Vec<_>>(),
                    )
                }
                _ if result.size()? == rows.len() => result.to_column()?,
                _ => bail!(
                    "func must give a scalar or {} elements for a group of that many, not {}",
                    rows.len(),
                    result.size()?
                ),
            });
        }
        if parts.iter().any(|part| part.ty() == Type::Any) {
            parts = parts
                .into_iter()
                .map(|part| Value::any_column(&Value::from(part).items()))
                .collect();
        }
        Ok(if parts.is_empty() {
            Column::empty(Type::Double)
        } else {
            end_to_end(&parts)?.take(&places)
        })
    };
    let is_table = matches!(args[0], Value::Table(_));
    if !is_table && !matches!(args[0], Value::Matrix(_)) {
        return Ok(spread(&args)?.into());
    }
    lift::apply(lift::Shape::Window, lift::Over::Anything, &args, &mut |columns| {
        if is_table && !chosen.includes(columns[0].ty()) {
            return Ok(columns[0].clone());
        }
        spread(&columns.iter().cloned().map(Value::from).collect::<Vec<_>>())
    })
}

fn pivot(call: &mut Call) -> Result<Value> {
    let (function, keys) = (call.function(0)?, [call.vector(2)?.clone(), call.vector(3)?.clone()]);
    if keys[0].len() != keys[1].len() {
        return Err(call.wrong(3, "as long as rowAlignCol"));
    }
    let (rows, cols, cells) =
        (Groups::sorted(&keys[..1])?, Groups::sorted(&keys[1..])?, Groups::of(&keys)?);
    let args = function_arguments(call, 1);
    let values = column_of(results(call.host, &function, &args, &cells.members())?)?;
    memory::check_rows(rows.count().saturating_mul(cols.count()), 4 + values.ty().width())?;
    let mut sources = vec![NO_ROW; rows.count() * cols.count()];
    for (cell, &row) in (0..).zip(&cells.firsts) {
        sources[cols.ids[row as usize] as usize * rows.count() + rows.ids[row as usize] as usize] =
            cell;
    }
    let (row_labels, col_labels) =
        (Some(keys[0].take(&rows.firsts)), Some(keys[1].take(&cols.firsts)));
    Ok(Matrix {
        row_labels,
        col_labels,
        ..Matrix::new(values.take(&sources), rows.count(), cols.count())?
    }
    .into())
}

fn row_group_by(call: &mut Call) -> Result<Value> {
    let rows = |value: &Value| match value {
        Value::Matrix(matrix) => Some(columns_of(&transposed(matrix).ok()?)),
        _ => value
            .as_vector()?
            .arrays()
            .map(|arrays| (0..arrays.len()).map(|row| arrays.row(row)).collect()),
    };
    let keys: Vec<Column> = rows(call.arg(2))
        .filter(|keys| !keys.is_empty())
        .ok_or_else(|| call.wrong(2, "a matrix or an array vector with rows"))?;
    let args: Option<Vec<Vec<Column>>> = function_arguments(call, 1)
        .iter()
        .map(|arg| rows(arg).filter(|rows| rows.len() == keys.len()))
        .collect();
    let args = args.ok_or_else(|| call.wrong(1, "of the same form and size as groupingCol"))?;
    let (function, ascending) = (call.function(0)?, call.flag("ascending")?);
    let mut found = [Vec::new(), Vec::new()];
    for (row, key) in keys.iter().enumerate() {
        let groups = Groups::sorted(std::slice::from_ref(key))?;
        let args: Vec<Value> = args.iter().map(|arg| arg[row].clone().into()).collect();
        let both = [
            key.take(&groups.firsts),
            column_of(results(call.host, &function, &args, &groups.members())?)?,
        ];
        for (all, column) in found.iter_mut().zip(both) {
            all.push(
                if ascending { column } else { crate::kernels::select::reversed(&column) }.into(),
            );
        }
    }
    let [keys, values] = found.map(|rows| {
        lift::as_arrays(&rows)
            .and_then(|(ends, all)| Ok(Column::from_arrays(Arrays::new(ends, all)?)))
    });
    let named = [("key", keys?), ("value", values?)];
    #[derive(Clone, Copy)]
    enum Mode {
        Tuple,
        Dict,
        Table,
    }
    let modes = [("tuple", Mode::Tuple), ("dict", Mode::Dict), ("table", Mode::Table)];
    Ok(match call.choice("mode", &modes)? {
        Mode::Tuple => Value::tuple(named.map(|(_, column)| column.into()).into()),
        Mode::Dict => Dict::record(named.map(|(name, column)| (name, column.into()))).into(),
        Mode::Table => Frame::from_pairs(named)?.into(),
    })
}

fn top_n(call: &mut Call) -> Result<Value> {
    let (function, key) = (call.function(0)?, call.column(2)?);
    let count = match call.float(3) {
        Ok(share) if share > 0.0 && share < 1.0 => ((share * key.len() as f64) as usize).max(1),
        _ => call.positive(3)?,
    };
    let (length, mut rows) = (key.len(), sort_rows(&[(key, call.flag("ascending")?)])?);
    rows.truncate(count);
    let rows = Positions::Listed(rows);
    call.host.call(
        &function,
        &mut function_arguments(call, 1)
            .iter()
            .map(|arg| rows_of(arg, &rows, length))
            .collect::<Result<Vec<_>>>()?,
    )
}
