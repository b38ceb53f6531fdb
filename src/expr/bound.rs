//! Code bound to column positions, ready to run on any rows with those columns.

use std::fmt::Debug;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Site, chain};
use crate::column::{Column, PARALLEL_ROWS, Scalar, Type};
use crate::error::{Error, Result, bail};
use crate::function::{Builtin, Class, Function, Host, Intrinsic, Property, Purity};
use crate::ir::{Expr, ExprKind};
use crate::value::Value;

/// What a formula reads its columns from.
pub trait Input {
    fn rows(&self) -> usize;
    fn value(&self, position: usize) -> Value;

    /// A column that has not been gathered yet, as its source and the rows to take from it.
    fn ungathered(&self, _position: usize) -> Option<(&Column, &[u32])> {
        None
    }
}

impl Input for Vec<Column> {
    fn rows(&self) -> usize {
        self.iter().map(Column::len).max().unwrap_or(0)
    }

    fn value(&self, position: usize) -> Value {
        self[position].clone().into()
    }
}

/// A query or an analytic function inside a formula, whose value depends on the row.
pub trait Subquery: Debug + Send + Sync {
    /// The columns that it reads.
    fn columns(&self) -> &[usize];
    fn evaluate(&self, host: &mut dyn Host, input: &dyn Input) -> Result<Value>;
}

/// An expression whose names have been looked up. It runs over columns as it is, and over scalars
/// once it is compiled.
#[derive(Debug, Clone)]
pub enum BoundExpr {
    Const(Value),
    Column(usize),
    /// A value for each row, as in `count(*)`.
    EveryRow,
    Call {
        function: Function,
        args: Vec<BoundExpr>,
        site: Site,
    },
    /// Any other form, which the evaluator runs once `operands` have replaced the template's own.
    Form {
        template: Box<Expr>,
        operands: Vec<BoundExpr>,
    },
    Subquery(Arc<dyn Subquery>),
}

impl BoundExpr {
    pub fn evaluate(&self, host: &mut dyn Host, input: &dyn Input) -> Result<Value> {
        match self {
            BoundExpr::Const(value) => Ok(value.clone()),
            BoundExpr::Column(position) => Ok(input.value(*position)),
            BoundExpr::EveryRow => Ok(Column::repeat(&true.into(), input.rows())?.into()),
            BoundExpr::Subquery(subquery) => subquery.evaluate(host, input),
            BoundExpr::Call { .. }
                if input.rows() >= PARALLEL_ROWS
                    && let Some(column) = super::morsels::evaluate(host, self, input) =>
            {
                Ok(column.into())
            }
            BoundExpr::Call { .. } if input.rows() >= PARALLEL_ROWS => {
                chain::evaluate(host, self, &|host, operand| operand.evaluate(host, input))
            }
            BoundExpr::Call { .. } | BoundExpr::Form { .. } => {
                let mut operands: SmallVec<[Value; 3]> = SmallVec::new();
                for operand in self.operands() {
                    operands.push(operand.evaluate(host, input)?);
                }
                self.apply(host, &mut operands)
            }
        }
    }

    /// The value of this call or form, given those of its operands.
    #[inline]
    pub fn apply(&self, host: &mut dyn Host, operands: &mut [Value]) -> Result<Value> {
        match self {
            BoundExpr::Call { function: Function::Builtin(builtin), .. }
                if let Some(result) = builtin.on_scalars(operands) =>
            {
                Ok(result)
            }
            BoundExpr::Call { function, site, .. } => {
                host.call(function, operands).map_err(|error| site.locate(error))
            }
            BoundExpr::Form { template, .. } => {
                let mut code = Expr::clone(template);
                for (place, value) in code.operands_mut().into_iter().zip(operands) {
                    place.kind = ExprKind::Const(std::mem::take(value));
                }
                host.evaluate(&code)
            }
            _ => self.evaluate(host, &Vec::new()),
        }
    }

    #[inline]
    pub fn operands(&self) -> &[BoundExpr] {
        match self {
            BoundExpr::Call { args: operands, .. } | BoundExpr::Form { operands, .. } => operands,
            _ => &[],
        }
    }

    pub fn operands_mut(&mut self) -> &mut [BoundExpr] {
        match self {
            BoundExpr::Call { args: operands, .. } | BoundExpr::Form { operands, .. } => operands,
            _ => &mut [],
        }
    }

    pub fn function(&self) -> Option<&Function> {
        if let BoundExpr::Call { function, .. } = self { Some(function) } else { None }
    }

    pub fn intrinsic(&self) -> Option<Intrinsic> {
        self.function()?.intrinsic()
    }

    pub fn builtin(&self) -> Option<&'static Builtin> {
        self.function()?.as_builtin()
    }

    pub fn class(&self) -> Option<Class> {
        let varies = |arg: &BoundExpr| !matches!(arg, BoundExpr::Const(_));
        Some(match self.function()? {
            Function::Builtin(_) if self.whole_operands().any(varies) => Class::General,
            Function::Builtin(builtin) => builtin.class_with(self.operands().len()),
            Function::Script(function)
                if function.purity() == Purity::Elementwise
                    && !self.operands().iter().any(BoundExpr::is_shaped) =>
            {
                Class::Elementwise
            }
            function => function.class(),
        })
    }

    /// Whether it is a call in which each row of the operand at this position goes by itself.
    pub fn takes_by_row(&self, position: usize) -> bool {
        match self.builtin() {
            Some(builtin) => {
                builtin.class_with(self.operands().len()) == Class::Elementwise
                    && !self.takes_whole(position)
            }
            None => self.class() == Some(Class::Elementwise),
        }
    }

    fn takes_whole(&self, position: usize) -> bool {
        self.builtin().is_some_and(|builtin| builtin.has(Property::TakesWhole(position)))
    }

    /// The operands that an element-wise call sets each row against, such as the list of `in`.
    fn whole_operands(&self) -> impl Iterator<Item = &BoundExpr> {
        let operands = self.operands().iter().enumerate();
        operands.filter(|(position, _)| self.takes_whole(*position)).map(|(_, operand)| operand)
    }

    /// Whether an operand is a constant whose elements each go with a row.
    pub fn pairs_rows_with_constant(&self) -> bool {
        let mut operands = self.operands().iter().enumerate();
        operands.any(|(position, operand)| operand.is_shaped() && !self.takes_whole(position))
    }

    /// Whether it is a constant other than a scalar.
    pub fn is_shaped(&self) -> bool {
        match self {
            BoundExpr::Const(value) => !matches!(value, Value::Nothing | Value::Scalar(_)),
            _ => false,
        }
    }

    /// Whether it is a call of a script function, as it is or written out.
    pub fn is_script_call(&self) -> bool {
        matches!(self, BoundExpr::Call { function, site, .. }
            if function.as_builtin().is_none() || site.inlined_from.is_some())
    }

    /// The first part, outermost first, that passes a test.
    pub fn find(&self, test: &dyn Fn(&BoundExpr) -> bool) -> Option<&BoundExpr> {
        if test(self) {
            Some(self)
        } else {
            self.operands().iter().find_map(|operand| operand.find(test))
        }
    }

    pub fn has_class(&self, class: Class) -> bool {
        self.find(&|part| part.class() == Some(class)).is_some()
    }

    /// The columns that it reads, in order of use.
    pub fn columns(&self) -> Vec<usize> {
        match self {
            BoundExpr::Column(position) => vec![*position],
            BoundExpr::Subquery(subquery) => subquery.columns().to_vec(),
            _ => self.operands().iter().flat_map(BoundExpr::columns).collect(),
        }
    }

    /// Makes it read each column from another position.
    pub fn move_columns(&mut self, moved: &dyn Fn(usize) -> usize) {
        self.substitute(&|position| BoundExpr::Column(moved(position)));
    }

    /// Puts a formula in the place of each column.
    pub fn substitute(&mut self, formula: &dyn Fn(usize) -> BoundExpr) {
        match self {
            BoundExpr::Column(position) => *self = formula(*position),
            _ => self.operands_mut().iter_mut().for_each(|operand| operand.substitute(formula)),
        }
    }

    /// Points an error at this call.
    pub fn locate(&self, error: Error) -> Error {
        if let BoundExpr::Call { site, .. } = self { site.locate(error) } else { error }
    }

    /// Whether each row's value depends on that row alone.
    pub fn is_row_wise(&self) -> bool {
        match self {
            BoundExpr::Call { args, .. } => {
                self.class() == Some(Class::Elementwise) && args.iter().all(BoundExpr::is_row_wise)
            }
            BoundExpr::Form { .. } => false,
            _ => true,
        }
    }

    /// Whether it has no effects, and depends on nothing but its input.
    pub fn is_pure(&self) -> bool {
        self.find(&|part| !part.is_pure_itself()).is_none()
    }

    /// As [`is_pure`](Self::is_pure), leaving its operands aside.
    pub(super) fn is_pure_itself(&self) -> bool {
        match self {
            BoundExpr::Call { function: Function::Builtin(builtin), .. } => builtin.is_pure(),
            BoundExpr::Call { function, .. } | BoundExpr::Const(Value::Function(function)) => {
                function.is_pure()
            }
            BoundExpr::Const(value) => !matches!(value, Value::Code(_)),
            BoundExpr::Column(_) | BoundExpr::EveryRow => true,
            BoundExpr::Form { .. } | BoundExpr::Subquery(_) => false,
        }
    }

    /// Whether two formulas are written alike, so that they have the same value.
    pub fn same_as(&self, other: &BoundExpr) -> bool {
        match (self, other) {
            (BoundExpr::Column(a), BoundExpr::Column(b)) => a == b,
            (BoundExpr::Const(Value::Nothing), BoundExpr::Const(Value::Nothing)) => true,
            (BoundExpr::Const(Value::Scalar(a)), BoundExpr::Const(Value::Scalar(b))) => {
                a == b && a.ty() == b.ty()
            }
            (
                BoundExpr::Call { function: Function::Builtin(f), args: a, .. },
                BoundExpr::Call { function: Function::Builtin(g), args: b, .. },
            ) => {
                std::ptr::eq(*f, *g)
                    && a.len() == b.len()
                    && a.iter().zip(b).all(|(a, b)| a.same_as(b))
            }
            _ => false,
        }
    }

    /// A value for each row of the input, a scalar being repeated.
    pub fn column(&self, host: &mut dyn Host, input: &dyn Input) -> Result<Column> {
        spread(&self.evaluate(host, input)?, input.rows())
    }

    /// The rows where this condition holds.
    pub fn true_rows(&self, host: &mut dyn Host, input: &dyn Input) -> Result<Vec<u32>> {
        true_rows(&self.column(host, input)?)
    }
}

pub fn true_rows(condition: &Column) -> Result<Vec<u32>> {
    if !condition.is_flat() || !(condition.ty().is_numeric() || condition.ty() == Type::Void) {
        bail!("a condition must be true or false for each row, not {}", condition.column_type());
    }
    Ok(crate::kernels::compare::true_rows(&condition.cast(Type::Bool)?))
}

/// A value as a column of `rows` rows. A scalar, or a vector of one, is repeated.
pub fn spread(value: &Value, rows: usize) -> Result<Column> {
    let column = match value {
        Value::Scalar(scalar) => return Column::repeat(scalar, rows),
        Value::Nothing => return Column::repeat(&Scalar::Void, rows),
        Value::Table(table) if table.schema().width() == 1 => table.read()?.columns()[0].clone(),
        Value::Vector(_) | Value::Tuple(_) | Value::Matrix(_) => value.to_column()?,
        _ => Value::any_column(std::slice::from_ref(value)),
    };
    match column.len() {
        len if len == rows => Ok(column),
        1 => Ok(column.repeat_row(0, rows)?),
        len => bail!("expected one value or {rows}, one for each row, but there are {len}"),
    }
}
