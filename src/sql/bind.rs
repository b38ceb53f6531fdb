//! Binding code to the columns of a relation. A name is a column first, then a variable, then a
//! function.

use crate::expr::{Site, Subquery};
use std::sync::Arc;

use parking_lot::Mutex;

use super::isolation::Snapshots;
use super::{Relation, analytic, naming};
use crate::column::{Column, NO_ROW, same_name};
use crate::error::{Error, Result, Span, bail};
use crate::expr::{BoundExpr, Input, spread};
use crate::function::{Class, Function, Host, Intrinsic};
use crate::ir::query::Query;
use crate::ir::{Expr, ExprKind, Name};
use crate::kernels::groups::Groups;
use crate::value::Value;

/// What the enclosing queries have named.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    /// From `with`.
    pub tables: Vec<(Name, Value)>,
    outer_rows: Vec<Arc<OuterRow>>,
    pub(super) snapshots: Option<Arc<Snapshots>>,
}

impl Scope {
    pub(super) fn of_statement() -> Scope {
        Scope { snapshots: Some(Arc::default()), ..Scope::default() }
    }
}

/// The row of an enclosing query that a subquery is being run for.
#[derive(Debug)]
struct OuterRow {
    schema: Relation,
    values: Vec<Value>,
    used: Mutex<Vec<usize>>,
}

/// A subquery that names columns of the enclosing query. It runs once for each distinct value of
/// those.
#[derive(Debug, Clone)]
pub struct Correlated {
    query: Expr,
    scope: Scope,
    schema: Relation,
    pub columns: Vec<usize>,
    exists: bool,
}

impl Correlated {
    fn run(&self, host: &mut dyn Host, values: Vec<Value>) -> Result<(Value, Vec<usize>)> {
        let row =
            Arc::new(OuterRow { schema: self.schema.clone(), values, used: Mutex::default() });
        let mut scope = self.scope.clone();
        scope.outer_rows.push(row.clone());
        let value = match (super::evaluate(host, &scope, &self.query)?, self.exists) {
            (Value::Table(table), true) => (table.rows()? > 0).into(),
            (value, true) => (!value.items().is_empty()).into(),
            (Value::Table(table), false) if table.schema().width() == 1 => {
                match table.read()?.columns() {
                    [column] if column.len() == 1 => Value::cell(column, 0),
                    columns => columns[0].clone().into(),
                }
            }
            (value, false) => value,
        };
        Ok((value, row.used.lock().clone()))
    }
}

impl Subquery for Correlated {
    fn columns(&self) -> &[usize] {
        &self.columns
    }

    fn evaluate(&self, host: &mut dyn Host, input: &dyn Input) -> Result<Value> {
        let columns =
            self.columns.iter().map(|&position| spread(&input.value(position), input.rows()));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let groups = Groups::of(&columns)?;
        let mut results = Vec::new();
        for &row in &groups.firsts {
            host.poll()?;
            let mut values = vec![Value::NULL; self.schema.fields.len()];
            self.columns
                .iter()
                .zip(&columns)
                .for_each(|(&at, column)| values[at] = Value::cell(column, row as usize));
            results.push(match self.run(host, values)?.0 {
                Value::Vector(none) if none.is_empty() => Value::cell(&none, 0),
                Value::Scalar(scalar) => scalar.into(),
                _ => bail!("a subquery that names outer columns must give one value for each row"),
            });
        }
        Ok(super::aggregate::stack(results)?.take(&groups.ids).into())
    }
}

/// One entry of a select list or of an engine's metrics.
#[derive(Debug, Clone)]
pub struct Item {
    pub formula: BoundExpr,
    /// Several for a function with several results, where an empty name drops that result.
    pub names: Vec<String>,
    pub aliased: bool,
}

impl Item {
    pub fn name(&self) -> &str {
        &self.names[0]
    }

    /// The item's value as one value for each name.
    pub fn split(&self, value: Value) -> Result<Vec<Value>> {
        let parts = match &value {
            _ if self.names.len() == 1 => return Ok(vec![value]),
            Value::Table(table) => {
                table.read()?.into_columns().into_iter().map(Value::from).collect()
            }
            Value::Matrix(matrix) => {
                (0..matrix.cols).map(|col| matrix.column(col).into()).collect()
            }
            Value::Dict(dict) => dict.read().entries.values().cloned().collect(),
            // A row of an array vector holds one value for each name.
            Value::Vector(column) if let Some(arrays) = column.arrays() => (0..self.names.len())
                .map(|part| {
                    let position = |row| {
                        arrays.range(row).nth(part).map_or(NO_ROW, |position| position as u32)
                    };
                    arrays
                        .values()
                        .take(&(0..arrays.len()).map(position).collect::<Vec<_>>())
                        .into()
                })
                .collect(),
            _ => value.items(),
        };
        if parts.len() != self.names.len() {
            bail!(
                "{} names were given ({}), but there are {} results",
                self.names.len(),
                self.names.join(", "),
                parts.len()
            );
        }
        Ok(parts)
    }
}

/// The expressions in metacode such as `<[a, b]>`, or in a tuple of metacode.
pub fn metric_list(value: &Value) -> Option<Vec<Expr>> {
    match value {
        Value::Code(code) => Some(match &code.kind {
            ExprKind::Vector(items) | ExprKind::Tuple(items) => items.clone(),
            ExprKind::Const(list @ (Value::Vector(_) | Value::Tuple(_))) => {
                list.items().into_iter().map(Expr::constant).collect()
            }
            _ => vec![Expr::clone(code)],
        }),
        Value::Tuple(tuple) => {
            let one = |item: &Value| match item {
                Value::Code(code) if matches!(code.kind, ExprKind::Const(_)) => {
                    Some(vec![Expr::clone(code)])
                }
                Value::Scalar(_) | Value::Vector(_) => Some(vec![Expr::constant(item.clone())]),
                _ => metric_list(item),
            };
            tuple.items.iter().map(one).collect::<Option<Vec<_>>>().map(|lists| lists.concat())
        }
        _ => None,
    }
}

pub fn is_statement(query: &Query) -> bool {
    !matches!(
        query,
        Query::Case { .. } | Query::Exists(_) | Query::Quantified { .. } | Query::Over(_)
    )
}

pub struct Binder<'a> {
    pub host: &'a mut dyn Host,
    pub(super) scope: &'a Scope,
    pub(super) relation: &'a Relation,
    /// Whether the formula will run on exactly the relation's rows, as `over` needs.
    pub(super) sees_all_rows: bool,
}

impl<'a> Binder<'a> {
    pub fn new(host: &'a mut dyn Host, scope: &'a Scope, relation: &'a Relation) -> Binder<'a> {
        Binder { host, scope, relation, sees_all_rows: false }
    }

    pub(super) fn on_all_rows(self) -> Binder<'a> {
        Binder { sees_all_rows: true, ..self }
    }

    /// Binds a select list, expanding `*`.
    pub fn items(&mut self, codes: &[Expr]) -> Result<Vec<Item>> {
        let mut items: Vec<Item> = Vec::with_capacity(codes.len());
        let fields = &self.relation.fields;
        for code in codes {
            let taken = |items: &[Item], name: &str| {
                items.iter().any(|item| item.names.iter().any(|own| same_name(own, name)))
            };
            let add = |items: &mut Vec<Item>, formula: BoundExpr, name: String| {
                let name = match formula {
                    BoundExpr::Column(position) if taken(items, &name) => {
                        fields[position].qualified_name()
                    }
                    _ => name,
                };
                items.push(Item {
                    formula,
                    names: vec![naming::unused(name, |name| taken(items, name))],
                    aliased: false,
                });
            };
            match &code.kind {
                ExprKind::Star(table) => {
                    let before = items.len();
                    for (position, field) in fields.iter().enumerate() {
                        let name = table.as_ref().map_or(field.shown_as.as_ref(), |table| {
                            field.is_from(table).then_some(&field.name)
                        });
                        name.inspect(|name| {
                            add(&mut items, BoundExpr::Column(position), name.to_string())
                        });
                    }
                    if let (Some(table), true) = (table, items.len() == before) {
                        bail!("there is no table '{table}' in this query");
                    }
                }
                ExprKind::Alias { value, names } => {
                    let names = names.iter().map(ToString::to_string).collect();
                    items.push(Item { formula: self.bind(value)?, names, aliased: true });
                }
                _ => add(&mut items, self.bind(code)?, naming::automatic(code)),
            }
        }
        Ok(items)
    }

    pub fn bind(&mut self, code: &Expr) -> Result<BoundExpr> {
        self.bind_kind(code).map_err(|error| error.at(&code.span))
    }

    /// Binds code and evaluates it on the relation, for one value a row.
    pub(super) fn column(&mut self, code: &Expr) -> Result<Column> {
        self.bind(code)?.column(self.host, self.relation).map_err(|error| error.at(&code.span))
    }

    fn bind_kind(&mut self, code: &Expr) -> Result<BoundExpr> {
        match &code.kind {
            ExprKind::Const(Value::Code(inner)) if inner.label().is_some() => self.bind(inner),
            ExprKind::Const(value) => Ok(BoundExpr::Const(value.clone())),
            ExprKind::Alias { value, .. } => self.bind(value),
            ExprKind::Star(_) => Ok(BoundExpr::EveryRow),
            ExprKind::Name { name, .. } => {
                self.column_named(None, name).map_or_else(|| self.variable(code, name), Ok)
            }
            ExprKind::Member { base, name }
                if let ExprKind::Name { name: table, .. } = &base.kind =>
            {
                match self.column_named(Some(table), name) {
                    Some(column) => Ok(column),
                    None if self.relation.fields.iter().any(|field| field.is_from(table)) => {
                        bail!("table '{table}' has no column '{name}'")
                    }
                    None => self.form(code),
                }
            }
            ExprKind::Call { callee, args, .. } => match self.callee(callee)? {
                Some(function) => {
                    let args = args.iter().map(|arg| self.bind(arg)).collect::<Result<_>>()?;
                    self.call(function, args, &code.span)
                }
                None => self.form(code),
            },
            ExprKind::Query(query) => self.query(code, query),
            _ => self.form(code),
        }
    }

    fn column_named(&self, table: Option<&str>, name: &str) -> Option<BoundExpr> {
        let outer = |row: &Arc<OuterRow>| {
            let position = row.schema.position(table, name)?;
            row.used.lock().push(position);
            Some(BoundExpr::Const(row.values[position].clone()))
        };
        self.relation
            .position(table, name)
            .map(BoundExpr::Column)
            .or_else(|| self.scope.outer_rows.iter().rev().find_map(outer))
    }

    fn variable(&mut self, code: &Expr, name: &str) -> Result<BoundExpr> {
        if let Some((_, table)) = self.scope.tables.iter().rev().find(|(own, _)| **own == *name) {
            return Ok(BoundExpr::Const(table.clone()));
        }
        match self.host.evaluate(code) {
            Err(_) if !self.relation.fields.is_empty() => {
                bail!(
                    "there is no column or variable '{name}'; the columns are {}",
                    self.relation.name_list()
                )
            }
            value => value.map(BoundExpr::Const),
        }
    }

    /// A called name is a function even if a column has it too.
    fn callee(&mut self, callee: &Expr) -> Result<Option<Function>> {
        let value = match &callee.kind {
            ExprKind::Name { name, .. } => match self.host.function(name) {
                Some(function) => return Ok(Some(function)),
                None => BoundExpr::Const(self.host.evaluate(callee)?),
            },
            _ => self.bind(callee)?,
        };
        Ok(if let BoundExpr::Const(Value::Function(function)) = value {
            Some(function)
        } else {
            None
        })
    }

    fn call(
        &mut self,
        function: Function,
        mut args: Vec<BoundExpr>,
        span: &Span,
    ) -> Result<BoundExpr> {
        // A subquery of one row is a scalar, but `in` wants its values whatever their number.
        if let (
            Some(Intrinsic::In | Intrinsic::NotIn),
            [_, BoundExpr::Const(values @ Value::Scalar(_))],
        ) = (function.intrinsic(), &mut args[..])
        {
            *values = values.to_column()?.into();
        }
        let pure = matches!(function, Function::Builtin(_))
            && matches!(
                function.class(),
                Class::Elementwise | Class::General | Class::Window | Class::Aggregate
            );
        let call = BoundExpr::Call { function, args, site: Site::at(span) };
        if pure { self.folded(call) } else { Ok(call) }
    }

    pub fn builtin(&mut self, intrinsic: Intrinsic, args: Vec<BoundExpr>) -> Result<BoundExpr> {
        self.call(self.host.intrinsic(intrinsic), args, &Span::default())
    }

    fn form(&mut self, code: &Expr) -> Result<BoundExpr> {
        let mut template = Box::new(code.clone());
        let mut operands = Vec::new();
        for operand in template.operands_mut() {
            operands.push(self.bind(operand)?);
            operand.kind = ExprKind::Const(Value::Nothing);
        }
        self.folded(BoundExpr::Form { template, operands })
    }

    fn folded(&mut self, formula: BoundExpr) -> Result<BoundExpr> {
        let constant =
            formula.operands().iter().all(|operand| matches!(operand, BoundExpr::Const(_)));
        Ok(if constant {
            BoundExpr::Const(formula.evaluate(self.host, self.relation)?)
        } else {
            formula
        })
    }

    fn query(&mut self, code: &Expr, query: &Query) -> Result<BoundExpr> {
        match query {
            Query::Case { operand, branches, otherwise } => {
                let mut rest = otherwise
                    .as_ref()
                    .map_or(Ok(BoundExpr::Const(Value::NULL)), |value| self.bind(value))?;
                for (condition, value) in branches.iter().rev() {
                    let mut condition = self.bind(condition)?;
                    if let Some(operand) = operand {
                        let operand = self.bind(operand)?;
                        condition = self.builtin(Intrinsic::Eq, vec![operand, condition])?;
                    }
                    let condition = self.builtin(
                        Intrinsic::NullFill,
                        vec![condition, BoundExpr::Const(false.into())],
                    )?;
                    let value = self.bind(value)?;
                    rest = self.builtin(Intrinsic::Iif, vec![condition, value, rest])?;
                }
                Ok(rest)
            }
            Query::Quantified { left, compare, all, values } => {
                self.quantified(left, compare, *all, values)
            }
            Query::Over(over) if self.sees_all_rows => {
                Ok(BoundExpr::Const(analytic::evaluate(self, over)?.into()))
            }
            Query::Over(_) => {
                bail!("'over' cannot be used with grouping, or in an engine's metrics")
            }
            Query::Exists(subquery) => self.subquery(subquery, true),
            _ => self.subquery(code, false),
        }
    }

    /// A trial on a row of nulls shows which outer columns the subquery names. If none, the trial
    /// was the answer.
    fn subquery(&mut self, query: &Expr, exists: bool) -> Result<BoundExpr> {
        let schema = self.relation.take(Vec::new());
        let nulls = schema.fields.iter().map(|field| Value::cell(field.column(), 0)).collect();
        let mut subquery = Correlated {
            query: query.clone(),
            scope: self.scope.clone(),
            schema,
            columns: Vec::new(),
            exists,
        };
        let (value, used) = subquery.run(self.host, nulls)?;
        subquery.columns = used;
        Ok(if subquery.columns.is_empty() {
            BoundExpr::Const(value)
        } else {
            BoundExpr::Subquery(Arc::new(subquery))
        })
    }

    /// `= any` and `!= all` are membership. Every other case is decided by the least and the
    /// greatest value.
    fn quantified(
        &mut self,
        left: &Expr,
        compare: &Expr,
        all: bool,
        values: &Expr,
    ) -> Result<BoundExpr> {
        let compare = self
            .callee(compare)?
            .ok_or_else(|| Error::new("any and all need a comparison before them"))?;
        let left = self.bind(left)?;
        let BoundExpr::Const(values) = self.bind(values)? else {
            bail!("any and all need a vector or a subquery of one column")
        };
        let values = values.to_column()?;
        if values.is_empty() {
            return Ok(BoundExpr::Const(all.into()));
        }
        let values = BoundExpr::Const(values.into());
        match (compare.intrinsic(), all) {
            (Some(Intrinsic::Eq), false) => self.builtin(Intrinsic::In, vec![left, values]),
            (Some(Intrinsic::Ne), true) => {
                let member = self.builtin(Intrinsic::In, vec![left, values])?;
                self.builtin(Intrinsic::Not, vec![member])
            }
            _ => {
                let mut tests = Vec::new();
                for extreme in [Intrinsic::Min, Intrinsic::Max] {
                    let extreme = self.builtin(extreme, vec![values.clone()])?;
                    tests.push(self.call(
                        compare.clone(),
                        vec![left.clone(), extreme],
                        &Span::default(),
                    )?);
                }
                self.builtin(if all { Intrinsic::And } else { Intrinsic::Or }, tests)
            }
        }
    }
}
