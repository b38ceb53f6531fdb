//! Finding values, duplicates and changes.

use std::borrow::Cow;

use super::{flat_values, typed_elements};
use crate::builtins::shared::{columns_at, lifted_type};
use crate::column::{Arrays, Column, Frame, NO_ROW, Native, Scalar, Type};
use crate::error::{Result, bail};
use crate::function::lift::matrices::submatrix;
use crate::function::lift::{self, Over, Shape};
use crate::function::{Call, Intrinsic, Property, builtins};
use crate::kernels::compare::{Comparison, Logic, between, not, true_rows};
use crate::kernels::search::{
    contains, count_below, distinct_rows, find, find_rows, first_rows, positions, rows_by_value,
};
use crate::kernels::select::{are_null, reversed, shift};
use crate::kernels::sort::sort_rows;
use crate::value::{Dict, Matrix, Value};

builtins! {
    /// Whether each element of `X` is in a vector, a set, the keys of a dictionary or those of a
    /// table.
    /// > in(2 5, 1 2 3)
    /// [true,false]
    "in(X, Y) -> BOOL", Elementwise, is_in, intrinsic = Intrinsic::In,
        properties = &[Property::TakesWhole(1)],
        scalar = |args| holds_scalar(args).map(Value::from),
        result_type = |call| lifted_type(&call.args[..1], Type::Bool);
    /// The opposite of `in`.
    /// > notIn(`A`C, set(`A`B))
    /// [false,true]
    "notIn(X, Y) -> BOOL", Elementwise, |call| lift::map(&is_in(call)?, not),
        intrinsic = Intrinsic::NotIn, properties = &[Property::TakesWhole(1)],
        scalar = |args| Some((!holds_scalar(args)?).into()),
        result_type = |call| lifted_type(&call.args[..1], Type::Bool);
    /// The first position in `X` of each element of `Y`, or -1. In a dictionary, the value of each
    /// key.
    /// > find(`A`B`A, `A`C)
    /// [0,-1]
    "find(X, Y) -> any", General, find_in;
    /// As `find`, by bisection of an ascending `X`.
    /// > binsrch(10 20 20 30, 20 25)
    /// [1,-1]
    "binsrch(X: vector|matrix, Y) -> INT", General, binsrch;
    /// For each element of `Y`, the last position in an ascending `X` that is not above it, or -1.
    /// > asof(10 20 20 30, 5 20 25)
    /// [-1,2,2]
    "asof(X: vector|matrix, Y) -> INT", General, |call| bisect(call, last_not_above);
    /// For each element of `Y`, the first position in an ascending `X` that is not below it, or the
    /// length of `X`.
    /// > lowerBound(10 20 20 30, 5 20 35)
    /// [0,1,4]
    "lowerBound(X: vector|matrix, Y) -> INT", General, |call| bisect(call, first_not_below);
    /// The first element that is not null and for which `func(element, target)` is true.
    /// > firstHit(>, 3 8 9, 5)
    /// 8
    "firstHit(func: function, X, target: scalar) -> X",
        Aggregate, |call| first_hit(call, |values, row| values.get(row as usize));
    /// The position of what `firstHit` finds, or -1.
    /// > ifirstHit(<, [NULL, 8, 3], 5)
    /// 2
    "ifirstHit(func: function, X, target: scalar) -> INT",
        Aggregate, |call| first_hit(call, |_, row| (row as i32).into());
    /// Each value once, in the order that they first occur.
    /// > distinct(3 1 3 2 1)
    /// [3,1,2]
    "distinct(X) -> X", General, distinct;
    /// Whether each row has an equal, other than the one to `keep`: FIRST, LAST or NONE.
    /// > isDuplicated(3 1 3, LAST)
    /// [true,false,false]
    "isDuplicated(X, [keep: integer = FIRST]) -> BOOL", Window, is_duplicated,
        result_type = |_| Ok(Type::Bool.into());
    /// The positions of each distinct value, as a "dict", "table", "vector" or "tuple".
    /// > groups(`A`B`A)
    /// A->[0,2]
    /// B->[1]
    "groups(X, [mode: string = 'dict']) -> any", General, groups;
    /// For each element, where its run of equal values starts, or that run's number.
    /// > segment(7 7 9 9 9 7)
    /// [0,0,2,2,2,5]
    "segment(X, [segmentOffset: bool = true]) -> INT", Window, segment;
    /// Whether each element differs from its neighbour: the "prev" one, the "next", "either" or
    /// "both".
    /// > valueChanged(7 7 9)
    /// [false,false,true]
    "valueChanged(X, [mode: string = 'prev']) -> BOOL", Window, value_changed;
    /// Whether each element is above both its neighbours.
    /// > isPeak(1 4 2 5)
    /// [false,true,false,false]
    "isPeak(X: numbers, [strict: bool = true]) -> BOOL", Window, |call| turning_points(call, 1.0);
    /// Whether each element is below both its neighbours.
    /// > isValley(1 4 2 5)
    /// [false,false,true,false]
    "isValley(X: numbers, [strict: bool = true]) -> BOOL",
        Window, |call| turning_points(call, -1.0);
    /// For each time, the start of its session. A gap of `sessionGap` or more starts another.
    /// > sessionWindow(1 3 10 12 30, 5)
    /// [1,1,10,10,30]
    "sessionWindow(X: vector, sessionGap: integer) -> X", Window, session_window;
    /// Whether each `X` is among the values, or within the pair, that `filterMap` has for its
    /// `condition`.
    /// > conditionalFilter(5 15 15, `A`A`B, dict(`A`B, [1:10, 10:20]))
    /// [true,false,true]
    "conditionalFilter(X, condition, filterMap: dictionary) -> BOOL",
        Elementwise, conditional_filter, result_type = |_| Ok(Type::Bool.into());
    /// Counts the pairs of events that happen within `window` of each other.
    /// > coevent(`A`B`C, 1 2 9, 3)
    /// event1 event2 hits
    /// ------ ------ ----
    /// A      B      1
    "coevent(event: vector, eventTime: vector, window: integer, \
        [orderSensitive: bool = false]) -> table", General, coevent;
}

/// The columns that a search of this argument looks in.
fn haystack(call: &Call, index: usize) -> Result<Vec<Column>> {
    Ok(match call.arg(index) {
        Value::Dict(dict) => {
            let dict = dict.read();
            vec![Column::from_scalars(dict.key_type, dict.entries.keys().cloned())?]
        }
        Value::Table(table) => match (table.read()?, table.keys()) {
            (frame, keys) if !keys.is_empty() => frame.columns_at(&keys),
            (frame, _) if frame.width() == 1 => frame.into_columns(),
            _ => return Err(call.wrong(index, "a vector, or a table with keys or one column")),
        },
        Value::Tuple(tuple) => vec![lift::as_arrays(&tuple.items)?.1],
        _ => vec![flat_values(call.column(index)?)],
    })
}

/// Searches for `needles`, and reports the rows found through `report`.
fn search(
    haystack: &[Column],
    needles: &Value,
    report: impl Fn(Vec<u32>) -> Column,
) -> Result<Value> {
    match haystack {
        [only] if only.is_empty() => {
            lift::map(needles, |needles| Ok(report(vec![NO_ROW; needles.len()])))
        }
        [only] => lift::map(needles, |needles| {
            let is_converted = needles.ty().is_temporal() && only.ty().is_temporal()
                || needles.ty().is_floating() && only.ty().is_numeric();
            Ok(report(find(
                only,
                &if is_converted { needles.coerce(only.ty())? } else { needles.clone() },
            )?))
        }),
        _ => lift::apply(Shape::Window, Over::Anything, &needles.items(), &mut |needles| {
            Ok(report(find_rows(haystack, needles)?))
        }),
    }
}

/// A scalar as a key of another type, if that has the same value.
fn as_key(scalar: &Scalar, ty: Type) -> Option<Cow<'_, Scalar>> {
    if ty.holds(scalar) {
        return Some(Cow::Borrowed(scalar));
    }
    let key = scalar.coerce(ty).ok()?;
    let is_same = key.is_null() == scalar.is_null()
        && (!ty.is_integral() || scalar.ty().is_floating() || key == *scalar);
    is_same.then_some(Cow::Owned(key))
}

/// Whether a collection holds a scalar, if that can be told without making columns.
fn holds_scalar(args: &[&Value]) -> Option<bool> {
    let [Value::Scalar(scalar), collection] = args else { return None };
    match collection {
        Value::Set(set) => {
            let set = set.read();
            Some(set.items.contains(&*as_key(scalar, set.ty)?))
        }
        Value::Dict(dict) => {
            let dict = dict.read();
            Some(dict.entries.contains_key(&*as_key(scalar, dict.key_type)?))
        }
        Value::Vector(values) => contains(values, scalar),
        _ => None,
    }
}

fn is_in(call: &mut Call) -> Result<Value> {
    match (call.arg(0), call.arg(1)) {
        (needle, keys @ (Value::Set(_) | Value::Dict(_)))
            if let Some(found) = holds_scalar(&[needle, keys]) =>
        {
            Ok(found.into())
        }
        (needles, nothing) if nothing.is_void() => {
            lift::map(needles, |x| Ok(Column::from_bools(vec![false; x.len()])))
        }
        (needles, _) => search(&haystack(call, 1)?, needles, |rows| {
            Column::from_bools(rows.iter().map(|&row| row != NO_ROW))
        }),
    }
}

fn find_in(call: &mut Call) -> Result<Value> {
    let Value::Dict(dict) = call.arg(0) else {
        return search(&haystack(call, 0)?, call.arg(1), positions);
    };
    let (keys, values) = {
        let dict = dict.read();
        (dict.keys()?, lift::dict_values(&dict)?.to_column()?)
    };
    search(&[keys], call.arg(1), |rows| values.take(&rows))
}

/// An ascending vector, or the row labels of an indexed matrix.
fn ascending(call: &Call) -> Result<Column> {
    let labels = lift::matrix(call.arg(0))
        .filter(|matrix| matrix.indexed)
        .and_then(|matrix| matrix.row_labels.clone());
    labels.map_or_else(|| call.vector(0).cloned(), Ok)
}

fn first_not_below(ascending: &Column, needles: &Column) -> Result<Vec<u32>> {
    count_below(ascending, needles, false)
}

fn last_not_above(ascending: &Column, needles: &Column) -> Result<Vec<u32>> {
    let counts = count_below(ascending, needles, true)?;
    Ok(counts.into_iter().map(|count| count.checked_sub(1).unwrap_or(NO_ROW)).collect())
}

/// In an indexed series or matrix, the result is its rows at those positions.
fn bisect(call: &Call, search: fn(&Column, &Column) -> Result<Vec<u32>>) -> Result<Value> {
    let values = ascending(call)?;
    let rows = |needles: &Column| search(&values, needles);
    let Value::Matrix(series) = call.arg(0) else {
        return lift::map(call.arg(1), |needles| rows(needles).map(positions));
    };
    let labels = call.column(1)?;
    Ok(Matrix {
        indexed: false,
        row_labels: Some(labels.clone()),
        ..submatrix(series, Some(&rows(&labels)?), None)?
    }
    .into())
}

fn binsrch(call: &mut Call) -> Result<Value> {
    let values = ascending(call)?;
    lift::map(call.arg(1), |needles| {
        let ranges = count_below(&values, needles, false)?
            .into_iter()
            .zip(count_below(&values, needles, true)?);
        Ok(positions(ranges.map(|(start, end)| if start < end { start } else { NO_ROW }).collect()))
    })
}

fn first_hit(call: &mut Call, report: fn(&Column, u32) -> Scalar) -> Result<Value> {
    let function = call.function(0)?;
    let Some(comparison) = function.intrinsic().and_then(Intrinsic::comparison) else {
        bail!("func must be a comparison such as > or ==, not {}", function.name());
    };
    let target = Column::repeat(call.scalar(2)?, 1)?;
    lift::reduce(&call.args[1..2], Over::Anything, |x| {
        let hits =
            Logic::And.columns(&comparison.columns(&x[0], &target)?, &are_null(&x[0], false))?;
        Ok(report(&x[0], true_rows(&hits).first().copied().unwrap_or(NO_ROW)))
    })
}

fn distinct(call: &mut Call) -> Result<Value> {
    let values = flat_values(typed_elements(call, 0)?);
    Ok(values.take(&distinct_rows(std::slice::from_ref(&values))?).into())
}

fn is_duplicated(call: &mut Call) -> Result<Value> {
    let columns = columns_at(call, 0)?;
    let repeats = |columns: &[Column]| -> Result<Column> {
        Ok(Column::from_bools(
            first_rows(columns)?.into_iter().zip(0..).map(|(first, row)| first != row),
        ))
    };
    let repeated_later =
        || repeats(&columns.iter().map(reversed).collect::<Vec<_>>()).map(|flags| reversed(&flags));
    Ok(match call.optional("keep", Call::int)?.unwrap_or(KEEP_FIRST) {
        KEEP_FIRST => repeats(&columns)?,
        KEEP_LAST => repeated_later()?,
        KEEP_NONE => Logic::Or.columns(&repeats(&columns)?, &repeated_later()?)?,
        _ => return Err(call.wrong("keep", "FIRST, LAST or NONE")),
    }
    .into())
}

const KEEP_FIRST: i64 = 1;
const KEEP_LAST: i64 = 2;
const KEEP_NONE: i64 = 3;

/// The form in which `groups` gives its positions.
#[derive(Clone, Copy)]
enum Layout {
    Dict,
    Table,
    Vector,
    Tuple,
}

fn groups(call: &mut Call) -> Result<Value> {
    let values = call.column(0)?;
    let layouts = [
        ("dict", Layout::Dict),
        ("table", Layout::Table),
        ("vector", Layout::Vector),
        ("tuple", Layout::Tuple),
    ];
    let layout = call.choice("mode", &layouts)?;
    let groups = rows_by_value(std::slice::from_ref(&values))?;
    let keys = values.take(&groups.iter().map(|rows| rows[0]).collect::<Vec<_>>());
    let order = sort_rows(&[(keys.clone(), true)])?;
    let mut arrays = Arrays::empty(Type::Int);
    for &group in &order {
        arrays.push(&positions(groups[group as usize].clone()))?;
    }
    let (keys, rows) = (keys.take(&order), Column::from_arrays(arrays));
    Ok(match layout {
        Layout::Table => Frame::from_pairs([("key", keys), ("index", rows)])?.into(),
        Layout::Vector => rows.into(),
        Layout::Tuple => Value::tuple(Value::from(rows).items()),
        Layout::Dict => Dict::with_entries(
            keys.ty(),
            Type::Any,
            keys.scalars().zip(Value::from(rows).items()).collect(),
        )
        .into(),
    })
}

/// Whether each row differs from the one `steps` earlier; false where there is none.
fn changes(values: &Column, steps: i64) -> Result<Column> {
    let has_neighbour =
        are_null(&shift(&Column::from_bools(vec![true; values.len()]), steps)?, false);
    Logic::And.columns(&Comparison::Ne.columns(values, &shift(values, steps)?)?, &has_neighbour)
}

fn segment(call: &mut Call) -> Result<Value> {
    let as_offset = call.flag("segmentOffset")?;
    lift::columnwise(call.arg(0), Over::Anything, |values| {
        let (mut labels, mut label) = (Vec::with_capacity(values.len()), 0_i32);
        for (&changed, row) in changes(values, 1)?.to_i64s()?.iter().zip(0..) {
            if changed == 1 {
                label = if as_offset { row } else { label + 1 };
            }
            labels.push(label);
        }
        Ok(labels.into())
    })
}

fn value_changed(call: &mut Call) -> Result<Value> {
    let modes = [
        ("prev", (1, None)),
        ("next", (-1, None)),
        ("either", (1, Some(Logic::Or))),
        ("both", (1, Some(Logic::And))),
    ];
    let (steps, with_next) = call.choice("mode", &modes)?;
    let changed = |values: &Column| {
        let changed = changes(values, steps)?;
        match with_next {
            Some(logic) => logic.columns(&changed, &changes(values, -1)?),
            None => Ok(changed),
        }
    };
    let within = |value: &Value| lift::columnwise(value, Over::Anything, changed);
    match call.arg(0) {
        Value::Tuple(tuple) => {
            Ok(Value::tuple(tuple.items.iter().map(within).collect::<Result<_>>()?))
        }
        other => within(other),
    }
}

fn turning_points(call: &Call, sign: f64) -> Result<Value> {
    let beats = if call.flag("strict")? { Comparison::Gt } else { Comparison::Ge };
    lift::columnwise(call.arg(0), Over::Numbers, |values| {
        let values = values.to_f64s()?;
        let at =
            |row: usize| values.get(row).filter(|value| !value.is_null()).map(|value| value * sign);
        let tops = |row: usize, other: usize| {
            at(row).zip(at(other)).is_some_and(|(own, other)| beats.holds(&own, &other))
        };
        Ok(Column::from_bools(
            (0..values.len()).map(|row| tops(row, row.wrapping_sub(1)) && tops(row, row + 1)),
        ))
    })
}

fn session_window(call: &mut Call) -> Result<Value> {
    let (times, gap) = (call.vector(0)?, call.positive(1)? as u64);
    let (mut start, mut latest) = (NO_ROW, i64::NULL);
    let mut starts = Vec::with_capacity(times.len());
    for (&time, row) in times.to_i64s()?.iter().zip(0..) {
        if time > latest {
            if start == NO_ROW || time.abs_diff(latest) >= gap {
                start = row;
            }
            latest = time;
        }
        starts.push(start);
    }
    Ok(times.take(&starts).into())
}

fn conditional_filter(call: &mut Call) -> Result<Value> {
    let Value::Dict(filters) = call.arg(2) else { return Err(call.wrong(2, "a dictionary")) };
    let filters = filters.read().clone();
    lift::apply(Shape::Window, Over::Anything, &call.args[..2], &mut |x| {
        let mut passes = vec![false; x[0].len()];
        for rows in rows_by_value(&x[1..])? {
            let values = x[0].take(&rows);
            let passing =
                match filters.entries.get(&x[1].get(rows[0] as usize).coerce(filters.key_type)?) {
                    Some(Value::Pair(range)) => {
                        between(&values, &range.slice(0..1), &range.slice(1..2))?
                    }
                    Some(allowed) => Column::from_bools(
                        find(&allowed.to_column()?, &values)?.iter().map(|&row| row != NO_ROW),
                    ),
                    None => continue,
                };
            for at in true_rows(&passing) {
                passes[rows[at as usize] as usize] = true;
            }
        }
        Ok(Column::from_bools(passes))
    })
}

fn coevent(call: &mut Call) -> Result<Value> {
    let (events, times) = (call.vector(0)?.clone(), call.vector(1)?.clone());
    let (window, ordered) = (call.count(2)? as u64, call.flag("orderSensitive")?);
    if events.len() != times.len() {
        return Err(call.wrong(1, "as long as event"));
    }
    let kinds = first_rows(std::slice::from_ref(&events))?;
    let mut rows = sort_rows(&[(times.clone(), true)])?;
    rows.retain(|&row| !times.is_null(row as usize));
    let times = times.to_i64s()?;
    let mut hits = indexmap::IndexMap::<(u32, u32), i32>::new();
    for (at, &row) in rows.iter().enumerate() {
        call.host.poll()?;
        let is_near =
            |later: &&u32| times[**later as usize].abs_diff(times[row as usize]) <= window;
        for &later in rows[at + 1..].iter().take_while(is_near) {
            let (a, b) = (kinds[row as usize], kinds[later as usize]);
            let count =
                hits.entry(if ordered { (a, b) } else { (a.min(b), a.max(b)) }).or_default();
            *count = count.saturating_add(1);
        }
    }
    let (first, second): (Vec<u32>, Vec<u32>) = hits.keys().copied().unzip();
    let counts = Column::from(hits.into_values().collect::<Vec<_>>());
    Ok(Frame::from_pairs([
        ("event1", events.take(&first)),
        ("event2", events.take(&second)),
        ("hits", counts),
    ])?
    .into())
}
