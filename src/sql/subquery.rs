//! Subqueries inside formulas, which may name the columns of the query around them.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Binder, Relation, Scope};
use crate::column::{Column, Type};
use crate::error::{Result, bail, unsupported};
use crate::expr::{BoundExpr, Input, Subquery, spread};
use crate::function::{Function, Host};
use crate::ir::Expr;
use crate::kernels::groups::Groups;
use crate::value::Value;

/// The row of an enclosing query that a subquery is being run for.
#[derive(Debug)]
pub(super) struct OuterRow {
    schema: Relation,
    values: Vec<Value>,
    used: Mutex<Vec<usize>>,
}

impl OuterRow {
    pub fn value(&self, table: Option<&str>, name: &str) -> Option<Value> {
        let position = self.schema.position(table, name)?;
        self.used.lock().push(position);
        Some(self.values[position].clone())
    }
}

/// A subquery that names columns of the enclosing query. It runs once for each distinct value of
/// those.
#[derive(Debug, Clone)]
pub(super) struct Correlated {
    query: Expr,
    scope: Scope,
    schema: Relation,
    columns: Vec<usize>,
    exists: bool,
}

impl Correlated {
    pub fn new(query: &Expr, scope: &Scope, outer: &Relation, exists: bool) -> Correlated {
        let schema = outer.take(Vec::new());
        Correlated { query: query.clone(), scope: scope.clone(), schema, columns: vec![], exists }
    }

    /// Runs the subquery for a row of nulls. If it names no outer column, that is its value for
    /// every row.
    pub fn value_if_independent(&mut self, host: &mut dyn Host) -> Result<Option<Value>> {
        let nulls = self.schema.fields.iter().map(|field| Value::cell(field.column(), 0));
        let (value, used) = self.run(host, nulls.collect())?;
        self.columns = used;
        Ok(self.columns.is_empty().then_some(value))
    }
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

    /// The rows in groups that agree in the outer columns, and the subquery's result for each.
    fn results(&self, host: &mut dyn Host, input: &dyn Input) -> Result<(Groups, Vec<Value>)> {
        let columns =
            self.columns.iter().map(|&position| spread(&input.value(position), input.rows()));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let groups = Groups::of(&columns)?;
        let mut results = Vec::new();
        for &row in &groups.firsts {
            host.poll()?;
            let mut values = vec![Value::NULL; self.schema.fields.len()];
            for (&position, column) in self.columns.iter().zip(&columns) {
                values[position] = Value::cell(column, row as usize);
            }
            results.push(self.run(host, values)?.0);
        }
        Ok((groups, results))
    }

    /// `left > any (self)`, and the like.
    pub fn quantified(
        self,
        left: BoundExpr,
        compare: Function,
        quantifier: Quantifier,
    ) -> Result<BoundExpr> {
        if !left.is_row_wise() {
            unsupported!(
                "comparing a function of several rows with the values of a subquery that names \
                 outer columns is not supported"
            );
        }
        let columns = [left.columns(), self.columns.clone()].concat();
        let test = Quantified { left, compare, quantifier, values: self, columns };
        Ok(BoundExpr::Subquery(Arc::new(test)))
    }
}

impl Subquery for Correlated {
    fn columns(&self) -> &[usize] {
        &self.columns
    }

    fn evaluate(&self, host: &mut dyn Host, input: &dyn Input) -> Result<Value> {
        let one_value = |result: Value| match result {
            Value::Vector(none) if none.is_empty() => Ok(Value::cell(&none, 0)),
            Value::Scalar(_) => Ok(result),
            _ => bail!("a subquery that names outer columns must give one value for each row"),
        };
        let (groups, results) = self.results(host, input)?;
        let results = results.into_iter().map(one_value).collect::<Result<_>>()?;
        Ok(super::aggregate::stack(results)?.take(&groups.ids).into())
    }
}

/// For how many of some values a comparison must hold.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Quantifier {
    Any,
    All,
}

/// A comparison of each row with the values that a correlated subquery gives for it.
#[derive(Debug)]
struct Quantified {
    left: BoundExpr,
    compare: Function,
    quantifier: Quantifier,
    values: Correlated,
    columns: Vec<usize>,
}

impl Subquery for Quantified {
    fn columns(&self) -> &[usize] {
        &self.columns
    }

    fn evaluate(&self, host: &mut dyn Host, input: &dyn Input) -> Result<Value> {
        let left = self.left.column(host, input)?;
        let (groups, results) = self.values.results(host, input)?;
        let members = groups.members();
        let mut outcomes = Column::nulls(Type::Bool, left.len())?;
        for (group, values) in (0..).zip(&results) {
            let rows = &members.rows[members.range(group)];
            let own = BoundExpr::Const(left.take(rows).into());
            let test = Binder::new(host, &self.values.scope, &self.values.schema).compared_with(
                own,
                &self.compare,
                self.quantifier,
                values,
            )?;
            outcomes.put(rows, &spread(&test.evaluate(host, input)?, rows.len())?)?;
        }
        Ok(outcomes.into())
    }
}
