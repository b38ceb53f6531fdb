//! The one rule that lifts a function of columns over the other forms.
//!
//! Containers are taken apart from the outside in: tables by column, dictionaries by key, tuples by
//! item, matrices by column. What is left are scalars and vectors, which the kernel gets as
//! columns, a scalar as a column of one row.

pub mod matrices;

use std::sync::Arc;

use smallvec::SmallVec;

use self::matrices::{aligned, end_to_end, side_by_side, transposed};
use crate::column::{Arrays, Column, Frame, Offsets, Scalar, Type};
use crate::error::{Result, bail};
use crate::kernels::labels::Keep;
use crate::value::{Dict, Matrix, Tuple, Value};

/// Deeper tuples are refused rather than left to overflow the stack.
const MAX_DEPTH: usize = 200;

/// What a function makes of a column, which decides how it extends to other forms.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Each value gives one value.
    Elementwise,
    /// Each column gives a column as long.
    Window,
    /// Each column gives one value.
    Aggregate,
}

/// Which columns of a table a function applies to. The others are kept, or aggregate to null.
#[derive(Clone, Copy, PartialEq)]
pub enum Over {
    Numbers,
    Anything,
}

/// A function of columns, each of which has so many series of one length end to end.
type Kernel<'a> = &'a mut dyn FnMut(&[Column], usize) -> Result<Column>;

pub fn apply(
    shape: Shape,
    over: Over,
    args: &[Value],
    kernel: &mut dyn FnMut(&[Column]) -> Result<Column>,
) -> Result<Value> {
    let kernel = &mut |columns: &[Column], _| kernel(columns);
    Lift { shape, over, kernel, takes_series: false, depth: 0 }.values(args)
}

/// As [`apply`], for a kernel that takes all the columns of a matrix at once, as series that lie
/// end to end.
pub fn series(
    shape: Shape,
    over: Over,
    args: &[Value],
    kernel: &mut dyn FnMut(&[Column], &Offsets) -> Result<Column>,
) -> Result<Value> {
    let kernel = &mut |columns: &[Column], count| {
        kernel(columns, &Offsets::regular(count, columns[0].len() / count))
    };
    Lift { shape, over, kernel, takes_series: true, depth: 0 }.values(args)
}

/// Lifts an element-wise function of one column.
pub fn map(value: &Value, mut kernel: impl FnMut(&Column) -> Result<Column>) -> Result<Value> {
    zip(std::slice::from_ref(value), |columns| kernel(&columns[0]))
}

/// Lifts an element-wise function of several columns, each of which has one row or as many as the
/// result.
pub fn zip(args: &[Value], mut kernel: impl FnMut(&[Column]) -> Result<Column>) -> Result<Value> {
    apply(Shape::Elementwise, Over::Anything, args, &mut |columns| kernel(columns))
}

/// As [`zip`], leaving alone the columns of a table that are not numbers.
pub fn numbers(
    args: &[Value],
    mut kernel: impl FnMut(&[Column]) -> Result<Column>,
) -> Result<Value> {
    apply(Shape::Elementwise, Over::Numbers, args, &mut |columns| kernel(columns))
}

/// Lifts a function that turns a whole column into another.
pub fn columnwise(
    value: &Value,
    over: Over,
    mut kernel: impl FnMut(&Column) -> Result<Column>,
) -> Result<Value> {
    apply(Shape::Window, over, std::slice::from_ref(value), &mut |columns| kernel(&columns[0]))
}

/// Lifts a function that turns whole columns into one value.
pub fn reduce(
    args: &[Value],
    over: Over,
    mut kernel: impl FnMut(&[Column]) -> Result<Scalar>,
) -> Result<Value> {
    apply(Shape::Aggregate, over, args, &mut |columns| Column::repeat(&kernel(columns)?, 1))
}

/// Lines up two indexed matrices by their labels. Other arguments need no lining up.
pub fn align_indexed(args: &[Value], keep: Keep) -> Result<Option<Vec<Value>>> {
    let mut indexed = args
        .iter()
        .enumerate()
        .filter_map(|(at, arg)| Some((at, matrix(arg).filter(|found| found.indexed)?)));
    let (Some((left_at, left)), Some((right_at, right))) = (indexed.next(), indexed.next()) else {
        return Ok(None);
    };
    let differ = |a: &Option<Column>, b: &Option<Column>| match (a, b) {
        (Some(a), Some(b)) if !a.scalars().eq(b.scalars()) => Some(keep),
        _ => None,
    };
    let rows = differ(&left.row_labels, &right.row_labels);
    let cols =
        differ(&left.col_labels, &right.col_labels).filter(|_| left.cols > 1 && right.cols > 1);
    if rows.is_none() && cols.is_none() {
        return Ok(None);
    }
    let mut args = args.to_vec();
    [args[left_at], args[right_at]] = aligned(left, right, rows, cols)?.map(Value::from);
    Ok(Some(args))
}

pub fn matrix(value: &Value) -> Option<&Matrix> {
    if let Value::Matrix(matrix) = value { Some(matrix) } else { None }
}

pub fn tuple(value: &Value) -> Option<&Tuple> {
    if let Value::Tuple(tuple) = value { Some(tuple) } else { None }
}

pub fn dict_values(dict: &Dict) -> Result<Value> {
    let values = dict.entries.values();
    Ok(match dict.value_type {
        Type::Any => Value::tuple(values.cloned().collect()),
        ty => Column::from_scalars(ty, values.filter_map(Value::as_scalar).cloned())?.into(),
    })
}

/// A tuple or vector of rows as an array vector's storage, whatever the type of the values.
pub fn as_arrays(rows: &[Value]) -> Result<(Vec<u32>, Column)> {
    let rows = rows.iter().map(Value::to_column).collect::<Result<Vec<_>>>()?;
    let values = end_to_end(&rows)?;
    let ends = rows.iter().scan(0, |end, row| {
        *end += row.len() as u32;
        Some(*end)
    });
    Ok((ends.collect(), values))
}

/// For each value of an array vector, the row that holds it.
pub fn owning_rows(arrays: &Arrays) -> Vec<u32> {
    (0..arrays.len()).flat_map(|row| arrays.range(row).map(move |_| row as u32)).collect()
}

struct Lift<'a> {
    shape: Shape,
    over: Over,
    kernel: Kernel<'a>,
    takes_series: bool,
    depth: usize,
}

impl Lift<'_> {
    fn values(&mut self, args: &[Value]) -> Result<Value> {
        let nesting = |value: &&Value| match value {
            Value::Table(_) => 5,
            Value::Dict(_) => 4,
            Value::Tuple(_) => 3,
            Value::Matrix(matrix) => 2 - i32::from(matrix.cols == 1),
            Value::Vector(column) => i32::from(column.is_array()) - 1,
            Value::Set(_) => -2,
            Value::Pair(_) => -1,
            _ => -3,
        };
        let Some(outer) = args.iter().rev().max_by_key(nesting) else {
            bail!("there is nothing to compute with")
        };
        if self.depth > MAX_DEPTH {
            bail!("the value is nested more than {MAX_DEPTH} deep");
        }
        self.depth += 1;
        let result = match outer {
            Value::Table(table) => self.table(args, &table.read()?),
            Value::Dict(dict) => {
                let dict = dict.read().clone();
                self.dict(args, dict)
            }
            Value::Tuple(tuple) => self.tuple(args, tuple),
            Value::Matrix(matrix) => self.matrix(args, matrix),
            Value::Vector(column)
                if self.shape != Shape::Window
                    && let Some(arrays) = column.arrays() =>
            {
                self.arrays(args, arrays)
            }
            _ => self.plain(args, outer),
        };
        self.depth -= 1;
        result
    }

    fn plain(&mut self, args: &[Value], outer: &Value) -> Result<Value> {
        let mut columns = SmallVec::<[Column; 3]>::new();
        let mut len = None;
        for arg in args {
            let column =
                if arg.is_void() { Column::nulls(Type::Void, 1)? } else { arg.to_column()? };
            if !matches!(arg, Value::Scalar(_) | Value::Nothing)
                && *len.get_or_insert(column.len()) != column.len()
            {
                bail!(
                    "the vectors must have the same length, not {} and {}",
                    len.unwrap_or_default(),
                    column.len()
                );
            }
            columns.push(column);
        }
        if let Some(len) = len.filter(|_| self.shape != Shape::Elementwise) {
            for column in columns.iter_mut().filter(|column| column.len() != len) {
                *column = column.repeat_row(0, len)?;
            }
        }
        let result = (self.kernel)(&columns, 1)?;
        Ok(match outer {
            _ if self.shape == Shape::Aggregate || len.is_none() && result.len() == 1 => {
                Value::cell(&result, 0)
            }
            Value::Pair(_) if result.len() == 2 && result.is_flat() => {
                Value::Pair(Arc::new(result))
            }
            _ => result.into(),
        })
    }

    fn table(&mut self, args: &[Value], first: &Frame) -> Result<Value> {
        let frame = |arg: &Value| {
            if let Value::Table(table) = arg { table.read().map(Some) } else { Ok(None) }
        };
        let frames = args.iter().map(frame).collect::<Result<Vec<_>>>()?;
        let widths = frames
            .iter()
            .flatten()
            .map(Frame::width)
            .chain(args.iter().filter_map(matrix).map(|found| found.cols));
        if let Some(other) = { widths }.find(|&width| width != first.width()) {
            bail!(
                "the tables must have the same number of columns, not {} and {other}",
                first.width()
            );
        }
        let mut results = Vec::with_capacity(first.width());
        for (position, own) in first.columns().iter().enumerate() {
            let mut columns = frames.iter().flatten().map(|frame| &frame.columns()[position]);
            if self.over == Over::Numbers && columns.any(|column| !column.ty().is_numeric()) {
                results.push(if self.shape == Shape::Aggregate {
                    Column::nulls(Type::Double, 1)?
                } else {
                    own.clone()
                });
                continue;
            }
            let part = |(arg, frame): (&Value, &Option<Frame>)| match (frame, arg) {
                (Some(frame), _) => frame.columns()[position].clone().into(),
                (_, Value::Matrix(matrix)) => matrix.column(position).into(),
                _ => arg.clone(),
            };
            let result = self.values(&args.iter().zip(&frames).map(part).collect::<Vec<_>>());
            results.push(
                result
                    .map_err(|error| {
                        error.context(format!("column '{}'", first.names()[position]))
                    })?
                    .to_column()?,
            );
        }
        Ok(first.with_columns(results)?.into())
    }

    /// Dictionaries pair up by key. A key that only one of them has keeps its value.
    fn dict(&mut self, args: &[Value], mut first: Dict) -> Result<Value> {
        let dicts: Vec<_> = args
            .iter()
            .map(|arg| if let Value::Dict(dict) = arg { Some(dict.read().clone()) } else { None })
            .collect();
        let mut lone = Vec::new();
        for dict in dicts.iter().flatten() {
            let is_lone =
                |key: &Scalar| dicts.iter().flatten().any(|other| !other.entries.contains_key(key));
            lone.extend(
                dict.entries
                    .iter()
                    .filter(|(key, _)| is_lone(key))
                    .map(|(key, value)| (key.clone(), value.clone())),
            );
        }
        first
            .entries
            .retain(|key, _| dicts.iter().flatten().all(|other| other.entries.contains_key(key)));
        let part = |(arg, dict): (&Value, &Option<Dict>)| match dict {
            Some(dict) => {
                let entries = first
                    .entries
                    .keys()
                    .map(|key| (key.clone(), dict.entries[key].clone()))
                    .collect();
                dict_values(&Dict::with_entries(dict.key_type, dict.value_type, entries))
            }
            None => Ok(arg.clone()),
        };
        let parts = args.iter().zip(&dicts).map(part).collect::<Result<Vec<_>>>()?;
        let results = match first.entries.values().any(|value| value.as_scalar().is_none()) {
            true => self.items(&parts, first.entries.len()).map(Value::tuple)?,
            false if self.shape == Shape::Aggregate => return self.values(&parts),
            false => self.values(&parts)?,
        };
        first.value_type = results.as_vector().map_or(Type::Any, Column::ty);
        first.entries.values_mut().zip(results.items()).for_each(|(slot, result)| *slot = result);
        for (key, value) in lone {
            let value = match value.as_scalar() {
                Some(scalar) if first.value_type != Type::Any => {
                    scalar.cast(first.value_type)?.into()
                }
                _ => value,
            };
            first.entries.insert(key, value);
        }
        Ok(first.into())
    }

    fn items(&mut self, args: &[Value], len: usize) -> Result<Vec<Value>> {
        let spread = |arg: &Value| match arg {
            Value::Tuple(tuple) => Some(tuple.items.clone()),
            Value::Vector(_) if self.shape == Shape::Elementwise => Some(arg.items()),
            _ => None,
        };
        let lists: Vec<_> = args.iter().map(spread).collect();
        if let Some(other) = lists.iter().flatten().find(|items| items.len() != len) {
            bail!("the vectors must have the same length, not {len} and {}", other.len());
        }
        let item = |at: usize| {
            args.iter()
                .zip(&lists)
                .map(move |(arg, items)| items.as_ref().map_or(arg, |items| &items[at]).clone())
        };
        (0..len).map(|at| self.values(&item(at).collect::<Vec<_>>())).collect()
    }

    /// A tuple is a column whose rows are its items, so aggregates and windows run from item to
    /// item.
    fn tuple(&mut self, args: &[Value], first: &Tuple) -> Result<Value> {
        if self.shape == Shape::Elementwise {
            let items = self.items(args, first.items.len())?;
            return Ok(Value::Tuple(Arc::new(Tuple { items, columnar: first.columnar })));
        }
        let is_scalar = |item: &&Value| item.as_scalar().is_some();
        let leading_scalars = first.items.iter().take_while(is_scalar).count();
        let wide = first
            .items
            .get(leading_scalars)
            .filter(|_| !(first.columnar && self.shape == Shape::Aggregate));
        let untupled = |arg: &Value| match (tuple(arg), wide) {
            (None, _) => Ok(arg.clone()),
            (Some(tuple), None) => Ok(as_arrays(&tuple.items)?.1.into()),
            (Some(tuple), Some(wide)) => {
                let width = wide.to_column()?.len();
                let row = |item: &Value| {
                    item.as_scalar()
                        .map_or_else(|| item.to_column(), |value| Column::repeat(value, width))
                };
                Ok(transposed(&side_by_side(
                    &tuple.items.iter().map(row).collect::<Result<Vec<_>>>()?,
                )?)?
                .into())
            }
        };
        let result = self.values(&args.iter().map(untupled).collect::<Result<Vec<_>>>()?)?;
        let shaped = |row: Column| match wide {
            Some(Value::Matrix(like)) => refilled(like, row).map(Value::from),
            _ => Ok(row.into()),
        };
        match &result {
            Value::Matrix(rows) => {
                let item = |at| {
                    if at < leading_scalars {
                        Ok(rows.values.get(at).into())
                    } else {
                        shaped(rows.row(at))
                    }
                };
                let items = (0..rows.rows).map(item).collect::<Result<_>>()?;
                Ok(Value::Tuple(Arc::new(Tuple { items, columnar: first.columnar })))
            }
            Value::Vector(row) => shaped(Column::clone(row)),
            _ => Ok(result),
        }
    }

    fn matrix(&mut self, args: &[Value], first: &Matrix) -> Result<Value> {
        let keep = if self.shape == Shape::Window { Keep::Left } else { Keep::Either };
        if let Some(args) = align_indexed(args, keep)? {
            return self.values(&args);
        }
        let (rows, cols) = (first.rows, first.cols);
        if let Some(other) = args
            .iter()
            .filter_map(matrix)
            .find(|other| other.rows != rows || other.cols != cols && other.cols != 1)
        {
            bail!(
                "the matrices must have the same shape, not {rows} by {cols} and {} by {}",
                other.rows,
                other.cols
            );
        }
        let like = args
            .iter()
            .filter_map(matrix)
            .find(|other| other.cols == cols && other.row_labels.is_some())
            .unwrap_or(first);
        let flat = |arg: &Value| {
            matrix(arg).map_or_else(|| arg.clone(), |matrix| matrix.values.clone().into())
        };
        let flats: Vec<Value> = args.iter().map(flat).collect();
        let is_whole =
            |arg: &Value| arg.as_vector().is_none_or(|column| column.len() == rows * cols);
        if self.shape == Shape::Elementwise && flats.iter().all(is_whole) {
            return Ok(refilled(like, self.values(&flats)?.to_column()?)?.into());
        }
        // A vector is repeated for every column, if the result takes as much memory anyway.
        let repeats = self.shape == Shape::Window;
        let fits = |arg: &Value| {
            let is_series = |own: &Column| {
                own.is_flat() && (own.len() == rows * cols || repeats && own.len() == rows)
            };
            arg.as_vector().is_some_and(is_series)
        };
        if self.takes_series && cols > 1 && flats.iter().all(fits) {
            let for_every_column = |own: &Column| match own.len() {
                len if len == rows * cols => Ok(own.clone()),
                _ => Column::concat(&vec![own.clone(); cols]),
            };
            let columns = flats.iter().filter_map(Value::as_vector).map(for_every_column);
            let result = (self.kernel)(&columns.collect::<Result<Vec<_>>>()?, cols)?;
            return Ok(match self.shape {
                // One value of a SYMBOL is a STRING.
                Shape::Aggregate if result.ty() == Type::Symbol => {
                    result.cast(Type::String)?.into()
                }
                Shape::Aggregate => result.into(),
                _ => refilled(like, result)?.into(),
            });
        }
        let mut results = Vec::with_capacity(cols);
        for col in 0..cols {
            let part = |arg: &Value| match arg.as_vector() {
                Some(column) if is_whole(arg) => column.slice(col * rows..(col + 1) * rows).into(),
                _ => arg.clone(),
            };
            results.push(self.values(&flats.iter().map(part).collect::<Vec<_>>())?.to_column()?);
        }
        Ok(match self.shape {
            Shape::Aggregate if first.indexed && cols == 1 && first.col_labels.is_none() => {
                Value::cell(&results[0], 0)
            }
            Shape::Aggregate => end_to_end(&results)?.into(),
            _ => refilled(like, end_to_end(&results)?)?.into(),
        })
    }

    /// Works on the values of all rows at once. A plain vector has one value for each row.
    fn arrays(&mut self, args: &[Value], first: &Arrays) -> Result<Value> {
        let flat = |arg: &Value| -> Result<Value> {
            let Some(column) = arg.as_vector() else { return Ok(arg.clone()) };
            Ok(match column.arrays() {
                _ if column.len() != first.len() => {
                    bail!(
                        "the vectors must have the same length, not {} and {}",
                        first.len(),
                        column.len()
                    )
                }
                Some(arrays) if arrays.offsets() == first.offsets() => {
                    arrays.values().clone().into()
                }
                Some(_) => bail!("the rows of the array vectors must have the same lengths"),
                None => column.take(&owning_rows(first)).into(),
            })
        };
        let result = self.values(&args.iter().map(flat).collect::<Result<Vec<_>>>()?)?;
        Ok(match result.as_vector() {
            _ if self.shape == Shape::Aggregate => result,
            Some(values) if values.len() != first.values().len() || !values.is_flat() => {
                bail!("this function does not apply to array vectors")
            }
            Some(values) if !values.ty().is_text() => {
                Column::from_arrays(first.with_values(values.clone())).into()
            }
            _ => {
                let values = result.to_column()?;
                let items =
                    (0..first.len()).map(|row| values.slice(first.range(row)).into()).collect();
                Value::Tuple(Arc::new(Tuple { items, columnar: true }))
            }
        })
    }
}

/// Other values in the shape, and with the labels, of a matrix.
pub fn refilled(like: &Matrix, values: Column) -> Result<Matrix> {
    if !values.is_flat() {
        bail!("a matrix cannot hold {}", values.column_type());
    }
    Ok(Matrix { values: Matrix::new(values, like.rows, like.cols)?.values, ..like.clone() })
}
