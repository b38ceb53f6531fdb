//! Finding and filling nulls, and choosing between values.

use crate::builtins::shared::in_form_of;
use crate::builtins::shared::in_place;
use crate::builtins::stats::forward_filling;
use crate::column::{Arrays, Column, Native, Scalar};
use crate::error::{Result, bail, unsupported};
use crate::function::lift::matrices::{all_rows, submatrix};
use crate::function::lift::{self, Over};
use crate::function::{Call, Intrinsic, Property, builtins};
use crate::kernels::compare::{Comparison, true_rows};
use crate::kernels::elementwise::common_type;
use crate::kernels::interpolate::{Area, Interpolation, Method, interpolate};
use crate::kernels::select::{
    are_null, choose, extreme, fill_forward, fill_nulls, has_null, mask, reversed,
};
use crate::value::Value;

builtins! {
    /// `trueResult` where `cond` is true, `falseResult` where it is false, and null where it is null.
    "iif(cond, trueResult, falseResult)", Elementwise, iif, intrinsic = Intrinsic::Iif;
    /// Whether each element is null.
    "isNull(X)", Elementwise, |call| nulls(call.arg(0), true);
    /// Whether each element is not null.
    "isValid(X)", Elementwise, |call| nulls(call.arg(0), false), intrinsic = Intrinsic::IsValid;
    /// Whether any element is null.
    "hasNull(X)", Aggregate, |call| Ok(match call.arg(0) {
        Value::Table(table) => table.read()?.columns().iter().any(has_null),
        Value::Tuple(tuple) => tuple.items.iter().any(|item| item.as_scalar().is_some_and(Scalar::is_null)),
        other => other.is_void() || has_null(&super::flat_values(call.column(0)?)),
    }.into());
    /// Whether each element is NaN or infinite.
    "isNanInf(X, [includeNull=false])", Elementwise, |call| {
        let include_null = call.optional(1, Call::bool)?.unwrap_or(false);
        lift::numbers(&call.args[..1], |x| not_finite(&x[0], include_null))
    };
    /// How many elements are NaN or infinite.
    "countNanInf(X, [includeNull=false])", Aggregate, |call| {
        let include_null = call.optional(1, Call::bool)?.unwrap_or(false);
        lift::reduce(&call.args[..1], Over::Numbers, |x| Ok(true_rows(&not_finite(&x[0], include_null)?).len().into()))
    };
    /// Replaces NaN and infinities with `Y`.
    "nanInfFill(X, Y)", Elementwise, |call| lift::numbers(call.args, |x| {
        choose(&not_finite(&x[0], false)?, &x[1].coerce(x[0].ty())?, &x[0])
    });
    /// Replaces nulls with `Y`, which is converted to the type of `X`.
    "nullFill(X, Y)", Elementwise, null_fill, intrinsic = Intrinsic::NullFill,
        properties = &[Property::AfterPivot];
    /// As `nullFill`, in place.
    "nullFill!(X, Y)", Mutating, |call| in_place(call, null_fill);
    /// `X` where it is not null, else `Y`.
    "ifValid(X, Y)", Elementwise, |call| keep_where(call, false);
    /// In each row, the first argument that is not null.
    "coalesce(X1, X2, [args...])", Elementwise, |call| lift::zip(call.args, |x| {
        x[1..].iter().try_fold(x[0].clone(), |found, next| choose(&are_null(&found, false), &found, next))
    });
    /// Null where `X` equals `Y`, else `X`.
    "nullIf(X, Y)", Elementwise, |call| lift::zip(call.args, |x| mask(&x[0], &Comparison::Eq.columns(&x[0], &x[1])?));
    /// Null where `X` is null, else `Y`.
    "ifNull(X, Y)", Elementwise, |call| keep_where(call, true);
    /// Null where `Y` is true, else `X`.
    "mask(X, Y)", Elementwise, |call| lift::zip(call.args, |x| mask(&x[0], &x[1]));
    /// Replaces each `oldValue` with `newValue`.
    "replace(X, oldValue, newValue)", Elementwise, replace;
    /// As `replace`, in place.
    "replace!(X, oldValue, newValue)", Mutating, |call| in_place(call, replace);
    /// The greater of each pair, or the one that is not null.
    "maxIgnoreNull(X, Y)", Elementwise, |call| lift::zip(call.args, |x| extreme(&x[0], &x[1], true, true));
    /// The lesser of each pair, or the one that is not null.
    "minIgnoreNull(X, Y)", Elementwise, |call| lift::zip(call.args, |x| extreme(&x[0], &x[1], false, true));
    /// Limits `X` to between `Y` and `Z`. A null scalar sets no limit; a null in a vector of limits gives null.
    "clip(X, Y, Z)", Elementwise, clip;
    /// As `clip`, in place.
    "clip!(X, Y, Z)", Mutating, |call| in_place(call, clip);
    /// Fills up to `limit` nulls in a row with the value before them.
    "ffill(obj, [limit])", Window, |call| fill(call, true), incremental = forward_filling,
        properties = &[Property::AfterPivot, Property::KeepsLastResult];
    /// As `ffill`, in place.
    "ffill!(obj, [limit])", Mutating, |call| in_place(call, |call| fill(call, true));
    /// Fills up to `limit` nulls in a row with the value after them.
    "bfill(obj, [limit])", Window, |call| fill(call, false), properties = &[Property::AfterPivot];
    /// As `bfill`, in place.
    "bfill!(obj, [limit])", Mutating, |call| in_place(call, |call| fill(call, false));
    /// Fills the nulls between two values along a straight line.
    "lfill(obj)", Window, linear_fill, properties = &[Property::AfterPivot];
    /// As `lfill`, in place.
    "lfill!(obj)", Mutating, |call| in_place(call, linear_fill);
    /// Fills nulls by `method`: "linear", "pad", "nearest" or "krogh".
    "interpolate(X, [method='linear'], [limit], [inplace=false], [limitDirection='forward'], [limitArea], [index])", Window, interpolate_nulls;
    /// Drops the nulls of a vector, or the rows or columns of a matrix that have any, or fewer than `thresh` values.
    "dropna(X, [byRow=true], [thresh])", General, dropna;
    /// Makes every vector null up to the first row at which all have a value.
    "talibNull(args...)", General, talib_null;
}

fn nulls(value: &Value, wanted: bool) -> Result<Value> {
    match value {
        Value::Scalar(scalar) => Ok((scalar.is_null() == wanted).into()),
        Value::Function(_) | Value::Code(_) | Value::Object(_) => Ok((!wanted).into()),
        _ => lift::map(value, |column| Ok(are_null(column, wanted))),
    }
}

fn not_finite(column: &Column, include_null: bool) -> Result<Column> {
    Ok(Column::from_bools(
        column.to_f64s()?.iter().map(|value| !value.is_finite() || include_null && value.is_null()),
    ))
}

fn iif(call: &mut Call) -> Result<Value> {
    if let Some(truth) = call.arg(0).as_scalar().and_then(Scalar::as_i64) {
        let (chosen, other) =
            if truth == 0 { (call.arg(2), call.arg(1)) } else { (call.arg(1), call.arg(2)) };
        let ty =
            |value: &Value| value.as_scalar().map(Scalar::ty).or(value.as_vector().map(Column::ty));
        return match ty(chosen).zip(ty(other)).and_then(|(a, b)| common_type(a, b)) {
            Some(common) if Some(common) != ty(chosen) => {
                lift::map(chosen, |column| column.cast(common))
            }
            _ => Ok(chosen.clone()),
        };
    }
    if let [Value::Vector(condition), Value::Vector(yes), Value::Vector(no)] = &*call.args
        && condition.is_flat()
        && yes.is_array()
        && no.is_array()
    {
        return Ok(choose(condition, yes, no)?.into());
    }
    lift::zip(call.args, |x| choose(&x[0], &x[1], &x[2]))
}

/// `X` where it is null, or where it is not, and `Y` elsewhere. A vector stays one beside a matrix.
fn keep_where(call: &mut Call, null: bool) -> Result<Value> {
    if let [Value::Vector(_), other @ Value::Matrix(_)] = call.args {
        *other = other.to_column()?.into();
    }
    lift::zip(call.args, |x| choose(&are_null(&x[0], null), &x[0], &x[1]))
}

fn null_fill(call: &mut Call) -> Result<Value> {
    let is_table = matches!(call.arg(0), Value::Table(_));
    lift::zip(call.args, |x| {
        if is_table && !has_null(&x[0]) { Ok(x[0].clone()) } else { fill_nulls(&x[0], &x[1]) }
    })
}

fn replace(call: &mut Call) -> Result<Value> {
    let (old, new) = (Column::repeat(call.scalar(1)?, 1)?, Column::repeat(call.scalar(2)?, 1)?);
    lift::map(call.arg(0), |values| {
        choose(&Comparison::Eq.columns(values, &old)?, &new.coerce(values.ty())?, values)
    })
}

fn clip(call: &mut Call) -> Result<Value> {
    let is_open = [1, 2]
        .map(|index| !call.has(index) || call.arg(index).as_scalar().is_some_and(Scalar::is_null));
    lift::zip(call.args, |x| {
        let mut values = x[0].clone();
        if values.ty().is_text() {
            return Ok(values);
        }
        for (side, limit) in x[1..].iter().enumerate().filter(|(side, _)| !is_open[*side]) {
            if values.ty().is_integral() && !limit.ty().is_integral() {
                bail!("the limits of integers must be integers, not {}", limit.ty());
            }
            let limited = extreme(&values, &limit.coerce(values.ty())?, side == 0, false)?;
            values = mask(&mask(&limited, &are_null(limit, true))?, &are_null(&values, true))?;
        }
        Ok(values)
    })
}

fn fill(call: &mut Call, forward: bool) -> Result<Value> {
    let limit = call.optional(1, Call::positive)?.unwrap_or(usize::MAX);
    let fill = |column: &Column| {
        let filled = fill_forward(column, limit);
        filled.arrays().map_or(filled.clone(), fill_within_arrays)
    };
    lift::columnwise(call.arg(0), Over::Anything, |column| {
        Ok(if forward { fill(column) } else { reversed(&fill(&reversed(column))) })
    })
}

/// Fills each null with the last value that an earlier row had in the same position.
fn fill_within_arrays(arrays: &Arrays) -> Column {
    let mut sources = all_rows(arrays.values().len());
    let mut last_valid: Vec<Option<u32>> = Vec::new();
    for range in (0..arrays.len()).map(|row| arrays.range(row)) {
        last_valid.resize(last_valid.len().max(range.len()), None);
        for (at, last) in range.zip(&mut last_valid) {
            if arrays.values().is_null(at) {
                sources[at] = last.unwrap_or(sources[at]);
            } else {
                *last = Some(at as u32);
            }
        }
    }
    Column::from_arrays(arrays.with_values(arrays.values().take(&sources)))
}

fn linear_fill(call: &mut Call) -> Result<Value> {
    let how = Interpolation {
        method: Method::Linear,
        limit: usize::MAX,
        forward: true,
        backward: false,
        area: Area::Inside,
    };
    lift::columnwise(call.arg(0), Over::Numbers, |column| {
        let filled = Column::from(interpolate(&column.to_f64s()?, None, how)?);
        fill_nulls(column, &filled.cast(column.ty())?)
    })
}

fn interpolate_nulls(call: &mut Call) -> Result<Value> {
    let methods = [
        ("linear", Method::Linear),
        ("pad", Method::Pad),
        ("nearest", Method::Nearest),
        ("krogh", Method::Polynomial),
    ];
    let directions =
        [("forward", (true, false)), ("backward", (false, true)), ("both", (true, true))];
    let areas = [("", Area::Anywhere), ("inside", Area::Inside), ("outside", Area::Outside)];
    let (forward, backward) =
        if call.has(4) { call.choice(4, &directions)? } else { (true, false) };
    let how = Interpolation {
        method: if call.has(1) { call.choice(1, &methods)? } else { Method::Linear },
        limit: call.optional(2, Call::positive)?.unwrap_or(usize::MAX),
        forward,
        backward,
        area: call.choice(5, &areas)?,
    };
    let index = call.optional(6, Call::vector)?;
    if index.is_some_and(has_null) {
        return Err(call.wrong(6, "a vector without nulls"));
    }
    let index = index.map(Column::to_f64s).transpose()?;
    if call.optional(3, Call::bool)?.unwrap_or(false) {
        unsupported!("inplace=true is not supported; assign the result instead");
    }
    lift::columnwise(call.arg(0), Over::Numbers, |column| {
        Ok(interpolate(&column.to_f64s()?, index.as_deref(), how)?.into())
    })
}

fn dropna(call: &mut Call) -> Result<Value> {
    let Value::Matrix(matrix) = call.arg(0) else {
        let values = call.column(0)?;
        return in_form_of(call.arg(0), values.take(&true_rows(&are_null(&values, false))));
    };
    let by_row = call.optional(1, Call::bool)?.unwrap_or(true);
    let (lines, line_len) =
        if by_row { (matrix.rows, matrix.cols) } else { (matrix.cols, matrix.rows) };
    let least = call.optional(2, Call::positive)?.unwrap_or(line_len);
    let mut counts = vec![0; lines];
    for cell in (0..matrix.values.len()).filter(|&cell| !matrix.values.is_null(cell)) {
        counts[if by_row { cell % matrix.rows } else { cell / matrix.rows }] += 1;
    }
    let kept: Vec<u32> =
        (0..).zip(counts).filter(|(_, count)| *count >= least).map(|(line, _)| line).collect();
    Ok(submatrix(matrix, by_row.then_some(&kept), (!by_row).then_some(&kept))?.into())
}

fn talib_null(call: &mut Call) -> Result<Value> {
    let blanked = |index: usize| {
        lift::apply(lift::Shape::Window, Over::Anything, call.args, &mut |columns| {
            let len = columns[0].len();
            let start = (0..len)
                .find(|&row| columns.iter().all(|column| !column.is_null(row)))
                .unwrap_or(len);
            mask(&columns[index], &Column::from_bools((0..len).map(|row| row < start)))
        })
    };
    Ok(Value::tuple((0..call.args.len()).map(blanked).collect::<Result<_>>()?))
}
