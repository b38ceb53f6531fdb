//! Chains of element-wise calls on long vectors and matrices.
//!
//! A call whose result goes straight to another is put off. The last one then works out the whole
//! chain a morsel at a time, on every core, and only its own result is written to memory.

use std::sync::Arc;

use smallvec::SmallVec;

use super::morsels::{self, Source};
use super::{BoundExpr, Input, Site};
use crate::column::{Column, PARALLEL_ROWS, Type};
use crate::error::Result;
use crate::function::{Builtin, Class, Function, Host, Property, lift};
use crate::value::{Matrix, Object, Value};

/// The shape of the matrices that a call is tried on. Rows and columns differ in number, so that a
/// function which does not go cell by cell shows it.
const SAMPLE_ROWS: usize = 2;
const SAMPLE_COLS: usize = 3;
const SAMPLE_CELLS: usize = SAMPLE_ROWS * SAMPLE_COLS;

/// Calls that have been put off. Only the next call of the chain ever sees this value.
#[derive(Debug)]
struct Chain {
    /// Its columns are the operands.
    formula: BoundExpr,
    operands: Operands,
    /// An operand that has the shape and the labels of the result.
    like: Value,
    /// What the calls give for a few cells, which has shown that they take such operands.
    sample: Value,
    depth: usize,
}

#[derive(Debug)]
struct Operands(Vec<Value>);

impl Input for Operands {
    /// They are not rows to be split.
    fn rows(&self) -> usize {
        0
    }

    fn value(&self, position: usize) -> Value {
        self.0[position].clone()
    }
}

impl Object for Chain {
    fn type_name(&self) -> &'static str {
        "CHAIN"
    }

    fn describe(&self) -> String {
        self.type_name().into()
    }
}

impl Builtin {
    /// Whether a call with so many arguments may be part of a chain.
    #[inline]
    pub fn can_link(&self, arguments: usize) -> bool {
        self.class_with(arguments) == Class::Elementwise
            && self.of_row.is_none()
            && !self.properties.iter().any(|own| matches!(own, Property::TakesWhole(_)))
    }
}

impl BoundExpr {
    pub(super) fn can_link(&self) -> bool {
        self.builtin().is_some_and(|builtin| builtin.can_link(self.operands().len()))
    }
}

/// The cells of a vector or a matrix. Functions of symbols are left out: they work on each symbol
/// only once if they see all the rows.
#[inline]
fn cells(value: &Value) -> Option<&Column> {
    let column = lift::matrix(value).map(|matrix| &matrix.values).or(value.as_vector())?;
    (column.is_flat() && column.ty() != Type::Symbol).then_some(column)
}

/// The result of a call, or with `put_off` a value for the next call to take. `None` if it must be
/// made in the usual way, and then none of `args` is a chain any more.
#[inline]
pub fn call(
    host: &mut dyn Host,
    builtin: &'static Builtin,
    site: &Site,
    args: &mut [Value],
    put_off: bool,
) -> Result<Option<Value>> {
    let may_link = |arg: &Value| match arg {
        Value::Object(_) => true,
        _ => cells(arg).is_some_and(is_long),
    };
    if !args.iter().any(may_link) || !builtin.can_link(args.len()) {
        return Ok(None);
    }
    match Chain::link(host, builtin, site, args) {
        Some(chain) if put_off => Ok(Some(Value::Object(Arc::new(chain)))),
        Some(chain) if chain.repays_morsels(builtin) => chain.finish(host).map(Some),
        _ => {
            for arg in args {
                if let Some(chain) = arg.as_object::<Chain>() {
                    *arg = chain.finish(host)?;
                }
            }
            Ok(None)
        }
    }
}

/// The value of a formula, with the element-wise calls at its top as a chain. `value_of` evaluates
/// whatever is below those.
pub fn evaluate(
    host: &mut dyn Host,
    formula: &BoundExpr,
    value_of: &dyn Fn(&mut dyn Host, &BoundExpr) -> Result<Value>,
) -> Result<Value> {
    linked(host, formula, &mut Below { value_of, known: Vec::new() }, false)
}

/// The values below a chain. One that is written several times is worked out once.
struct Below<'a> {
    value_of: &'a dyn Fn(&mut dyn Host, &BoundExpr) -> Result<Value>,
    known: Vec<(&'a BoundExpr, Value)>,
}

impl<'a> Below<'a> {
    fn value(&mut self, host: &mut dyn Host, formula: &'a BoundExpr) -> Result<Value> {
        if let Some((_, value)) = self.known.iter().find(|(own, _)| own.same_as(formula)) {
            return Ok(value.clone());
        }
        let value = (self.value_of)(host, formula)?;
        if formula.builtin().is_some() && formula.is_pure() && cells(&value).is_some() {
            self.known.push((formula, value.clone()));
        }
        Ok(value)
    }
}

fn linked<'a>(
    host: &mut dyn Host,
    formula: &'a BoundExpr,
    below: &mut Below<'a>,
    put_off: bool,
) -> Result<Value> {
    // A chain of columns alone is better off gathering them a morsel at a time.
    let goes_on = |operand: &BoundExpr| {
        formula.can_link()
            && operand.can_link()
            && operand.find(&|part| part.function().is_some() && !part.can_link()).is_some()
            && !operand.operands().iter().any(|own| matches!(own, BoundExpr::Form { .. }))
    };
    let mut args: SmallVec<[Value; 3]> = SmallVec::new();
    for (position, operand) in formula.operands().iter().enumerate() {
        // No effect may come before an error that has been put off.
        let later = &formula.operands()[position + 1..];
        args.push(if goes_on(operand) && later.iter().all(BoundExpr::is_pure) {
            linked(host, operand, below, true)?
        } else {
            below.value(host, operand)?
        });
    }
    if let BoundExpr::Call { function: Function::Builtin(builtin), site, .. } = formula
        && let Some(result) = call(host, builtin, site, &mut args, put_off)?
    {
        return Ok(result);
    }
    formula.apply(host, &mut args)
}

impl Chain {
    #[inline(never)]
    fn link(
        host: &mut dyn Host,
        builtin: &'static Builtin,
        site: &Site,
        args: &[Value],
    ) -> Option<Chain> {
        let shapes = || args.iter().map(|arg| arg.as_object().map_or(arg, |own: &Chain| &own.like));
        let matrix = shapes().find(|shape| lift::matrix(shape).is_some());
        let like = matrix.or_else(|| shapes().find(|shape| cells(shape).is_some()))?;
        let like_sample = sample_of(like, like).filter(|_| cells(like).is_some_and(is_long))?;
        let (mut formulas, mut operands, mut samples) = (Vec::new(), Vec::new(), Vec::new());
        let mut depth = 1;
        for arg in args {
            let first = operands.len();
            if let Value::Nothing | Value::Scalar(_) = arg {
                formulas.push(BoundExpr::Const(arg.clone()));
                samples.push(arg.clone());
            } else if let Some(chain) = arg.as_object::<Chain>() {
                has_shape(&chain.like, like).then_some(())?;
                formulas.push_mut(chain.formula.clone()).move_columns(&|own| first + own);
                operands.extend_from_slice(&chain.operands.0);
                samples.push(chain.sample.clone());
                depth = depth.max(chain.depth + 1);
            } else {
                formulas.push(BoundExpr::Column(first));
                operands.push(arg.clone());
                samples.push(sample_of(arg, like)?);
            }
        }
        let function = Function::Builtin(builtin);
        let sample = host.call(&function, &mut samples.clone()).ok()?;
        // A cast that changes no value shares its operand's memory.
        let is_given =
            |own: &Value| cells(own).zip(cells(&sample)).is_some_and(|(a, b)| a.is_same_view(b));
        let is_free = depth == 1 && samples.iter().any(is_given);
        if is_free || depth > morsels::MAX_DEPTH || !has_shape(&sample, &like_sample) {
            return None;
        }
        let formula = BoundExpr::Call { function, args: formulas, site: site.clone() };
        Some(Chain { formula, operands: Operands(operands), like: like.clone(), sample, depth })
    }

    /// One operator on numbers is so quick that it takes many more cells to repay waking the
    /// threads.
    fn repays_morsels(&self, last: &Builtin) -> bool {
        let is_quick = |operand: &Value| {
            cells(operand).is_some_and(|own| {
                own.len() < 6 * PARALLEL_ROWS && !own.ty().is_text() && !own.ty().is_decimal()
            })
        };
        self.depth > 1 || last.intrinsic.is_none() || !self.operands.0.iter().all(is_quick)
    }

    #[inline(never)]
    fn finish(&self, host: &mut dyn Host) -> Result<Value> {
        match (self.in_morsels(host), &self.like) {
            (Some(values), Value::Matrix(like)) => Ok(lift::refilled(like, values)?.into()),
            (Some(values), _) => Ok(values.into()),
            // A value has made a call fail, or has changed the type of its result.
            (None, _) => host.poll().and_then(|()| self.formula.evaluate(host, &self.operands)),
        }
    }

    fn in_morsels(&self, host: &mut dyn Host) -> Option<Column> {
        let len = cells(&self.like)?.len();
        let source = |(position, operand): (usize, &Value)| match cells(operand)? {
            whole if whole.len() == len => Some((position, Source::Whole(whole.clone()))),
            column => Some((position, Source::cycled(column).ok()?)),
        };
        let sources: Vec<_> =
            self.operands.0.iter().enumerate().map(source).collect::<Option<_>>()?;
        morsels::run(host, &self.formula, &sources, len)
    }
}

fn is_long(cells: &Column) -> bool {
    cells.len() >= PARALLEL_ROWS
}

/// Whether two values are vectors of one length, or matrices of one shape with the same labels.
fn has_shape(value: &Value, like: &Value) -> bool {
    let same_labels = |a: &Option<Column>, b: &Option<Column>| match (a, b) {
        (Some(a), Some(b)) => {
            a.ty() == b.ty() && (a.is_same_view(b) || a.scalars().eq(b.scalars()))
        }
        _ => a.is_none() && b.is_none(),
    };
    let is_as_long = cells(value).zip(cells(like)).is_some_and(|(a, b)| a.len() == b.len());
    match (lift::matrix(value), lift::matrix(like)) {
        (Some(a), Some(b)) => {
            is_as_long
                && (a.rows, a.indexed) == (b.rows, b.indexed)
                && same_labels(&a.row_labels, &b.row_labels)
                && same_labels(&a.col_labels, &b.col_labels)
        }
        (a, b) => is_as_long && a.is_none() && b.is_none(),
    }
}

/// A few cells of an operand, if it has the shape of `like` or a value for each row of that matrix.
fn sample_of(operand: &Value, like: &Value) -> Option<Value> {
    let values = cells(operand)?;
    match (operand, like) {
        (_, Value::Matrix(like)) if like.rows < SAMPLE_ROWS || like.cols < SAMPLE_COLS => None,
        (Value::Vector(_), Value::Matrix(like)) if values.len() == like.rows => {
            Some(values.slice(0..SAMPLE_ROWS).into())
        }
        _ if !has_shape(operand, like) || values.len() < SAMPLE_CELLS => None,
        (Value::Matrix(matrix), _) => Some(Value::from(Matrix {
            values: values.slice(0..SAMPLE_CELLS),
            rows: SAMPLE_ROWS,
            cols: SAMPLE_COLS,
            row_labels: matrix.row_labels.as_ref().map(|labels| labels.slice(0..SAMPLE_ROWS)),
            col_labels: matrix.col_labels.as_ref().map(|labels| labels.slice(0..SAMPLE_COLS)),
            indexed: matrix.indexed,
        })),
        _ => Some(values.slice(0..SAMPLE_CELLS).into()),
    }
}
