//! Functions across the rows of matrices, array vectors, columnar tuples, or several vectors side
//! by side.

use std::ops::Range;
use std::sync::Arc;

use super::TypedCall;
use super::catalogue::Statistic;
use super::forms::measured_type;
use crate::builtins;
use crate::builtins::shared::sort_keys;
use crate::column::{Arrays, Column, ColumnType, NO_ROW, Offsets, Type};
use crate::error::{Result, bail};
use crate::function::lift::matrices::{all_rows, columns_of, side_by_side, transposed};
use crate::function::{Call, Property, builtins, lift};
use crate::kernels::compare::true_rows;
use crate::kernels::elementwise::merged_type;
use crate::kernels::labels::{Keep, line_up};
use crate::kernels::search::{find, positions};
use crate::kernels::select::shift_within;
use crate::kernels::sort::sort_rows;
use crate::kernels::stats::across::Cells;
use crate::value::{Matrix, Tuple, Value};

builtins! {
    /// Moves the elements of each row right by `steps`, or left if it is negative.
    /// > rowMove(arrayVector(3 5, 1..5), 2)
    /// [[,,1],[,]]
    "rowMove(X, steps: integer) -> X", Elementwise, |call| moved(call, call.int(1)?),
        properties = &[Property::AfterPivot], of_row = || builtins::find("move"),
        result_type = |call| call.type_of("X");
    /// Moves the elements of each row right by one.
    /// > rowPrev(arrayVector(3 5, 1..5))
    /// [[,1,2],[,4]]
    "rowPrev(X) -> X", Elementwise, |call| moved(call, 1), properties = &[Property::AfterPivot],
        of_row = || builtins::find("prev"), result_type = |call| call.type_of("X");
    /// Moves the elements of each row left by one.
    /// > rowNext(arrayVector(3 5, 1..5))
    /// [[2,3,],[5,]]
    "rowNext(X) -> X", Elementwise, |call| moved(call, -1), properties = &[Property::AfterPivot],
        of_row = || builtins::find("next"), result_type = |call| call.type_of("X");
    /// From each row, the elements at the positions in `Y`, or where it is true. Without `Y`, the
    /// positions where `X` is true.
    /// > rowAt(arrayVector(3 5, 10 20 30 40 50), 2 0)
    /// [30,40]
    "rowAt(X, [Y]) -> any", Elementwise, row_at, properties = &[Property::AfterPivot],
        of_row = || builtins::find("at"), result_type = row_at_type;
    /// Lines up two order books by price, as "bid", "allBid", "ask" or "allAsk", and gives each
    /// level's position in both.
    /// > rowAlign(arrayVector([2], 9.0 8.0), arrayVector([2], 10.0 9.0), "allBid")
    /// ([[-1,0,1]],[[0,1,-1]])
    "rowAlign(left, right, how: string) -> tuple", Elementwise, row_align,
        properties = &[Property::AfterPivot], of_row = || builtins::find("align");
    /// Keeps the elements of each row whose `filterVec` is in `orderedFilters`, and puts equal
    /// `sortVec` in that order.
    /// > rowFilterAndSort(arrayVector([3], 5 5 6), arrayVector([3], 1 2 3), 2 1)
    /// ([[5,5]],[[2,1]])
    "rowFilterAndSort(sortVec, filterVec, orderedFilters, [args...]) -> tuple", Elementwise,
        filter_and_sort, properties = &[Property::AfterPivot, Property::TakesWhole(2)];
    /// Merges all rows into one sorted vector, and those of `args` in the same order.
    /// > rowMergeAndSort(arrayVector(2 4, 1 7 3 5), true, arrayVector(2 4, 10 20 30 40))
    /// ([1,3,5,7],[10,30,40,20])
    "rowMergeAndSort(sortVec, asc, [args...]) -> tuple", General, merge_and_sort,
        properties = &[Property::AfterPivot];
}

/// The values of all rows, one row after another.
struct Rows {
    values: Column,
    offsets: Offsets,
}

fn is_ragged(value: &Value) -> bool {
    value.as_vector().is_some_and(Column::is_array)
        || lift::tuple(value).is_some_and(|tuple| tuple.columnar)
}

/// The columns of a value whose rows all have the same length.
fn columns(value: &Value) -> Result<Vec<Column>> {
    Ok(match value {
        Value::Matrix(matrix) => columns_of(matrix),
        Value::Table(table) => table.read()?.into_columns(),
        Value::Tuple(tuple) => tuple.items.iter().map(Value::to_column).collect::<Result<_>>()?,
        _ => vec![value.to_column()?],
    })
}

impl Rows {
    fn of(value: &Value) -> Result<Rows> {
        if let Some(arrays) = value.as_vector().and_then(Column::arrays) {
            return Ok(Rows { values: arrays.values().clone(), offsets: arrays.offsets().clone() });
        }
        if is_ragged(value) {
            let (ends, values) = lift::as_arrays(&value.items())?;
            return Ok(Rows { values, offsets: Offsets::new(ends) });
        }
        let matrix =
            lift::matrix(value).cloned().map_or_else(|| side_by_side(&columns(value)?), Ok)?;
        Ok(Rows {
            values: transposed(&matrix)?.values,
            offsets: Offsets::regular(matrix.rows, matrix.cols),
        })
    }

    /// Some values, chosen for each row. A row for which none are chosen holds one null.
    fn chosen(values: &Column, rows: impl Iterator<Item = Vec<u32>>) -> Rows {
        let (mut sources, mut ends) = (Vec::new(), Vec::new());
        for row in rows {
            sources.extend(if row.is_empty() { &[NO_ROW] } else { &row[..] });
            ends.push(sources.len() as u32);
        }
        Rows { values: values.take(&sources), offsets: Offsets::new(ends) }
    }

    fn ranges(&self) -> impl Iterator<Item = Range<u32>> {
        self.offsets.ranges().map(|row| row.start as u32..row.end as u32)
    }

    fn rows(&self) -> impl Iterator<Item = Column> {
        self.offsets.ranges().map(|row| self.values.slice(row))
    }

    fn len(&self) -> usize {
        self.offsets.len()
    }

    /// A columnar tuple if `like` is a tuple, else an array vector.
    fn ragged_like(self, like: &Value) -> Result<Value> {
        if lift::tuple(like).is_some() || self.values.ty().is_text() {
            return Ok(Value::Tuple(Arc::new(Tuple {
                items: self.rows().map(Value::from).collect(),
                columnar: true,
            })));
        }
        Ok(Column::from_arrays(Arrays::of(self.offsets, self.values)?).into())
    }

    /// Other values for the same rows, in the form of `like`. A columnar tuple gives an array
    /// vector.
    fn refilled(self, like: &Value, values: Column) -> Result<Value> {
        if is_ragged(like) {
            return Rows { values, ..self }.ragged_like(&Value::Nothing);
        }
        let width = match self.ranges().next() {
            Some(first) => first.len(),
            None => columns(like)?.len(),
        };
        let matrix = transposed(&Matrix::new(values, width, self.len())?)?;
        Ok(match like {
            Value::Matrix(like) => lift::refilled(like, matrix.values)?.into(),
            Value::Table(table) => table.schema().with_columns(columns_of(&matrix))?.into(),
            Value::Tuple(_) => {
                Value::tuple(columns_of(&matrix).into_iter().map(Value::from).collect())
            }
            _ => matrix.values.into(),
        })
    }

    /// Pairs the values of two arguments. A plain vector beside something wider is a row that pairs
    /// with every row.
    fn paired(args: &[Value]) -> Result<Vec<Rows>> {
        // Two series of one length pair up by position, like vectors.
        let are_series = match args {
            [Value::Matrix(a), Value::Matrix(b)] => a.cols == 1 && b.cols == 1 && a.rows == b.rows,
            _ => false,
        };
        let args = if are_series { None } else { lift::align_indexed(args, Keep::Either)? }
            .unwrap_or_else(|| args.to_vec());
        let mut all = args.iter().map(Rows::of).collect::<Result<Vec<_>>>()?;
        let is_plain = |at: usize| args[at].as_vector().is_some_and(Column::is_flat);
        if args.len() == 2 && is_plain(0) != is_plain(1) {
            let (plain, wide) = if is_plain(0) { (0, 1) } else { (1, 0) };
            let len = all[plain].values.len();
            if !is_ragged(&args[wide]) && all[wide].ranges().any(|row| row.len() != len) {
                bail!("the vector must have one value for each column");
            }
            let (whole, mut sources) = (all_rows(len), Vec::with_capacity(all[wide].values.len()));
            for row in all[wide].offsets.ranges() {
                if row.len() == len {
                    sources.extend_from_slice(&whole);
                } else {
                    sources.resize(row.end, NO_ROW);
                }
            }
            let values = all[plain].values.take(&sources);
            all[plain] = Rows { values, offsets: all[wide].offsets.clone() };
        }
        if all.iter().any(|rows| rows.offsets != all[0].offsets) {
            bail!("the arguments must have the same number of rows, of the same lengths");
        }
        Ok(all)
    }
}

/// The arguments that are a row function's data: all of them, if it takes any number.
fn data<'a>(call: &'a Call, statistic: Statistic) -> &'a [Value] {
    let takes_any_number = call.builtin.signature().most == usize::MAX;
    if takes_any_number { call.args } else { &call.args[..statistic.arity] }
}

/// The type in which the values of one row, which come from several columns, are measured.
fn row_type(statistic: Statistic, mut types: impl Iterator<Item = Type>) -> Result<Type> {
    if statistic.ignores_type {
        return Ok(Type::Void);
    }
    types.try_fold(Type::Void, |a, b| merged_type(&Column::empty(a), &Column::empty(b)))
}

fn data_types(call: &Call, statistic: Statistic) -> Result<Vec<ColumnType>> {
    (0..data(call, statistic).len()).map(|position| call.type_of(position)).collect()
}

pub fn reduced_type(call: &Call, statistic: Statistic) -> Result<ColumnType> {
    let types = data_types(call, statistic)?;
    // Two series are paired, not merged.
    let merged = if statistic.arity > 1 { &types[..1] } else { &types[..] };
    measured_type(call, statistic, row_type(statistic, merged.iter().map(|ty| ty.element))?)
}

pub fn accumulated_type(call: &Call, statistic: Statistic) -> Result<ColumnType> {
    let types = data_types(call, statistic)?;
    let element = measured_type(call, statistic, types[0].element)?.element;
    Ok(ColumnType { element, array: types.iter().any(|ty| ty.array) })
}

pub fn reduce(call: &Call, statistic: Statistic) -> Result<Value> {
    let data = data(call, statistic);
    let measure = |ty| (statistic.make)(&TypedCall::new(call, ty));
    if statistic.arity > 1 {
        let both = Rows::paired(data)?;
        let columns = both.iter().map(|rows| rows.values.clone()).collect();
        let cells = Cells { columns, rows: Some(both[0].offsets.clone()) };
        return Ok(measure(both[0].values.ty())?.across(&[cells], both[0].len())?.into());
    }
    // Each part is some values, how many rows they make unless they are a scalar, and where those
    // lie.
    let mut parts = Vec::new();
    for arg in data {
        match arg {
            _ if is_ragged(arg) => {
                let Rows { values, offsets } = Rows::of(arg)?;
                parts.push((values, Some(offsets.len()), Some(offsets)));
            }
            Value::Matrix(matrix) => parts.push((matrix.values.clone(), Some(matrix.rows), None)),
            Value::Scalar(_) => parts.push((arg.to_column()?, None, None)),
            _ => {
                let own = columns(arg)?.into_iter();
                parts.extend(own.map(|values| (values.clone(), Some(values.len()), None)));
            }
        }
    }
    let mut lens = parts.iter().filter_map(|(_, len, _)| *len);
    let len = lens.next();
    let rows = len.unwrap_or(1);
    if let Some(other) = lens.find(|&other| other != rows) {
        bail!("the arguments must have the same number of rows, not {rows} and {other}");
    }
    let ty = row_type(statistic, parts.iter().map(|(values, ..)| values.ty()))?;
    let cells = |(values, len, offsets): (Column, Option<usize>, Option<Offsets>)| {
        let values = if statistic.ignores_type { values } else { values.cast(ty)? };
        let values = if len.is_none() { values.repeat_row(0, rows)? } else { values };
        Ok(Cells { columns: vec![values], rows: offsets })
    };
    let parts = parts.into_iter().map(cells).collect::<Result<Vec<_>>>()?;
    let result = measure(ty)?.across(&parts, rows)?;
    Ok(if len.is_none() { result.get(0).into() } else { result.into() })
}

pub fn accumulate(call: &Call, statistic: Statistic) -> Result<Value> {
    let mut all = Rows::paired(call.args)?;
    let columns: Vec<Column> = all.iter().map(|rows| rows.values.clone()).collect();
    let running = (statistic.make)(&TypedCall::new(call, columns[0].ty()))?.running(None);
    let values = running.along(&all[0].offsets, &columns)?.remove(0);
    let like = call
        .args
        .iter()
        .find(|arg| !arg.as_vector().is_some_and(Column::is_flat))
        .unwrap_or(call.arg(0));
    all.swap_remove(0).refilled(like, values)
}

/// Applies to the rows of the first argument a function of series that keeps their lengths.
pub fn within_each_row(
    call: &Call,
    function: impl Fn(&Column, &Offsets) -> Result<Column>,
) -> Result<Value> {
    let rows = Rows::of(call.arg(0))?;
    let values = function(&rows.values, &rows.offsets)?;
    rows.refilled(call.arg(0), values)
}

/// The value at a position within a row, or `NO_ROW`.
fn cell(row: &Range<u32>, position: i64) -> u32 {
    if (0..row.len() as i64).contains(&position) { row.start + position as u32 } else { NO_ROW }
}

fn moved(call: &Call, steps: i64) -> Result<Value> {
    within_each_row(call, |values, rows| shift_within(values, rows, steps))
}

fn row_at_type(call: &Call) -> Result<ColumnType> {
    if !call.has("Y") {
        return call.type_of("X").map(|_| ColumnType { element: Type::Int, array: true });
    }
    let (values, selector) = (call.type_of("X")?, call.type_of("Y")?);
    Ok(ColumnType {
        element: values.element,
        array: selector.array || selector.element == Type::Bool,
    })
}

fn row_at(call: &mut Call) -> Result<Value> {
    let rows = Rows::of(call.arg(0))?;
    let selector = call.arg(usize::from(call.has(1)));
    let wanted = Rows::of(selector)?;
    if wanted.len() != rows.len() {
        return Err(call.wrong(1, "as long as X"));
    }
    let like = if is_ragged(selector) { selector } else { call.arg(0) };
    match (wanted.values.ty(), call.has(1)) {
        (Type::Bool, true) => {
            let cells = rows.ranges().zip(wanted.rows()).map(|(row, flags)| {
                true_rows(&flags).iter().map(|&at| cell(&row, at.into())).collect()
            });
            Rows::chosen(&rows.values, cells).ragged_like(like)
        }
        (Type::Bool, false) => Rows::chosen(
            &positions(all_rows(rows.values.len())),
            rows.rows().map(|flags| true_rows(&flags)),
        )
        .ragged_like(like),
        (ty, true) if ty.is_integral() => {
            let places = wanted.values.to_i64s()?;
            let cells = rows
                .ranges()
                .zip(wanted.ranges())
                .flat_map(|(row, own)| own.map(move |at| (row.clone(), at)));
            let values = rows
                .values
                .take(&cells.map(|(row, at)| cell(&row, places[at as usize])).collect::<Vec<_>>());
            drop(places);
            if is_ragged(selector) {
                Rows { values, ..wanted }.ragged_like(like)
            } else {
                wanted.refilled(selector, values)
            }
        }
        (_, given) => Err(call.wrong(
            usize::from(given),
            if given { "integers or logical values" } else { "logical values" },
        )),
    }
}

fn row_align(call: &mut Call) -> Result<Value> {
    let (left, right) = (Rows::of(call.arg(0))?, Rows::of(call.arg(1))?);
    let (falling, keeps_all) = call.choice(
        2,
        &[
            ("bid", (true, false)),
            ("allBid", (true, true)),
            ("ask", (false, false)),
            ("allAsk", (false, true)),
        ],
    )?;
    if left.len() != right.len() {
        return Err(call.wrong(1, "as long as left"));
    }
    let (mut levels, mut ends) = ([Vec::new(), Vec::new()], Vec::new());
    for (left, right) in left.rows().zip(right.rows()) {
        let lineup = line_up(&left, &right, Keep::Either)?;
        let mut sides = [lineup.left, lineup.right];
        if falling {
            for side in &mut sides {
                side.reverse();
            }
        }
        // Beyond the last level of the shallower book, nothing is known of it.
        let depth = |side: &Vec<u32>| {
            side.iter().rposition(|&level| level != NO_ROW).map_or(side.len(), |last| last + 1)
        };
        let kept = if keeps_all { sides[0].len() } else { depth(&sides[0]).min(depth(&sides[1])) };
        for (all, side) in levels.iter_mut().zip(&sides) {
            all.extend(&side[..kept]);
        }
        ends.push(levels[0].len() as u32);
    }
    let offsets = Offsets::new(ends);
    let results = levels.map(|side| {
        Rows { values: positions(side), offsets: offsets.clone() }.ragged_like(call.arg(0))
    });
    Ok(Value::tuple(results.into_iter().collect::<Result<_>>()?))
}

/// A ragged argument, or the several that a tuple holds.
fn several(value: &Value) -> Vec<Value> {
    if is_ragged(value) { vec![value.clone()] } else { value.items() }
}

fn same_rows(args: &[Value]) -> Result<Vec<Rows>> {
    if args.is_empty() || !args.iter().all(is_ragged) {
        bail!("expected array vectors or columnar tuples");
    }
    Rows::paired(args)
}

fn filter_and_sort(call: &mut Call) -> Result<Value> {
    let (keys, filters) = (several(call.arg(0)), several(call.arg(1)));
    let allowed =
        if is_ragged(call.arg(1)) { vec![call.arg(2).clone()] } else { call.arg(2).items() };
    if allowed.len() != filters.len() || keys.is_empty() {
        bail!("there must be a sortVec, and one vector of orderedFilters for each filterVec");
    }
    let args = [&keys[..], &filters, &call.args[3..].iter().flat_map(several).collect::<Vec<_>>()]
        .concat();
    let all = same_rows(&args)?;
    let places = all[keys.len()..]
        .iter()
        .zip(&allowed)
        .map(|(filter, allowed)| find(&allowed.to_column()?, &filter.values));
    let places = places.collect::<Result<Vec<_>>>()?;
    let order_of = |row: Range<u32>| {
        let mut kept: Vec<u32> =
            row.filter(|&at| places.iter().all(|places| places[at as usize] != NO_ROW)).collect();
        let ties = |a: &u32, b: &u32| {
            all[..keys.len()]
                .iter()
                .all(|key| key.values.get(*a as usize) == key.values.get(*b as usize))
        };
        for tied in kept.chunk_by_mut(ties) {
            tied.sort_by_key(|&at| {
                places.iter().map(|places| places[at as usize]).collect::<Vec<_>>()
            });
        }
        kept
    };
    let orders: Vec<Vec<u32>> = all[0].ranges().map(order_of).collect();
    let results = all
        .iter()
        .zip(&args)
        .map(|(rows, like)| Rows::chosen(&rows.values, orders.iter().cloned()).ragged_like(like));
    Ok(Value::tuple(results.collect::<Result<_>>()?))
}

fn merge_and_sort(call: &mut Call) -> Result<Value> {
    let keys = several(call.arg(0));
    let all = same_rows(
        &[&keys[..], &call.args[2..].iter().flat_map(several).collect::<Vec<_>>()].concat(),
    )?;
    let key_columns = all[..keys.len()].iter().map(|rows| rows.values.clone()).collect();
    let order = sort_rows(&sort_keys(call, key_columns, 1)?)?;
    Ok(Value::tuple(all.iter().map(|rows| rows.values.take(&order).into()).collect()))
}
