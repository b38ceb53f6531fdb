//! Preparing a bound formula: whatever does not depend on the row is worked out once.
//!
//! Binding runs nothing. This is the first step that does, since a subquery's tables, and so the
//! meaning of its names, are values that only running it gives.

use std::sync::Arc;

use super::bind::is_statement;
use super::subquery::{Correlated, Quantifier};
use super::{Binder, analytic};
use crate::error::{Result, bail};
use crate::expr::{BoundExpr, Repeats, Site};
use crate::function::{Builtin, Class, Function, Intrinsic};
use crate::ir::query::Query;
use crate::ir::{Expr, ExprKind};
use crate::value::Value;

impl Binder<'_> {
    pub(super) fn prepare(&mut self, mut formula: BoundExpr) -> Result<BoundExpr> {
        let membership = match formula.intrinsic() {
            Some(Intrinsic::In) => Some((Intrinsic::Eq, Quantifier::Any)),
            Some(Intrinsic::NotIn) => Some((Intrinsic::Ne, Quantifier::All)),
            _ => None,
        };
        if let Some((compare, quantifier)) = membership
            && let [left, values] = formula.operands_mut()
            && let BoundExpr::Form { template, .. } = values
            && let Some(subquery) = self.subquery(template)
        {
            match subquery
                .value_if_independent(self.host)
                .map_err(|error| error.at(&template.span))?
            {
                Some(value) => *values = BoundExpr::Const(value),
                None => {
                    let left = self.prepare(left.clone())?;
                    return subquery.quantified(left, self.host.intrinsic(compare), quantifier);
                }
            }
        }
        for operand in formula.operands_mut() {
            let bound = std::mem::replace(operand, BoundExpr::EveryRow);
            *operand = self.prepare(bound)?;
        }
        match formula {
            BoundExpr::Call { function, args, site } => self.call(function, args, site),
            BoundExpr::Form { template, operands } => {
                let span = template.span.clone();
                self.prepare_form(template, operands).map_err(|error| error.at(&span))
            }
            _ => Ok(formula),
        }
    }

    fn prepare_form(&mut self, template: Box<Expr>, operands: Vec<BoundExpr>) -> Result<BoundExpr> {
        match (&template.kind, &operands[..]) {
            (ExprKind::Query(query), _) => self.query(&template, query),
            // What was called has turned out to be a function, as `f{1}` is.
            (ExprKind::Call { .. }, [BoundExpr::Const(Value::Function(function)), args @ ..]) => {
                self.call(function.clone(), args.to_vec(), Site::at(&template.span))
            }
            _ => self.folded(BoundExpr::Form { template, operands }),
        }
    }

    /// A call of a built-in with prepared arguments.
    pub fn builtin(&mut self, intrinsic: Intrinsic, args: Vec<BoundExpr>) -> Result<BoundExpr> {
        self.call(self.host.intrinsic(intrinsic), args, Site::default())
    }

    fn call(
        &mut self,
        function: Function,
        mut args: Vec<BoundExpr>,
        site: Site,
    ) -> Result<BoundExpr> {
        // A subquery of one row is a scalar, but `in` wants its values whatever their number.
        if let (
            Some(Intrinsic::In | Intrinsic::NotIn),
            [_, BoundExpr::Const(values @ Value::Scalar(_))],
        ) = (function.intrinsic(), &mut args[..])
        {
            *values = values.to_column()?.into();
        }
        let call = BoundExpr::Call { function, args, site };
        if self.counts_in_long && call.intrinsic() == Some(Intrinsic::Count) {
            let call = self.folded(call)?;
            return self.builtin(Intrinsic::ToLong, vec![call]);
        }
        // In an engine, `cumsum(1)` counts the rows.
        let counts_rows = !self.inlines
            && call.builtin().is_some_and(|builtin| builtin.incremental.is_some())
            && !call.operands().iter().any(BoundExpr::is_shaped);
        if call.builtin().is_some_and(Builtin::is_pure) && !counts_rows {
            return self.folded(call);
        }
        let may_inline = self.inlines && call.class() == Some(Class::Elementwise);
        Ok(may_inline.then(|| call.inlined(Repeats::Never)).flatten().unwrap_or(call))
    }

    fn folded(&mut self, formula: BoundExpr) -> Result<BoundExpr> {
        if formula.operands().iter().all(|operand| matches!(operand, BoundExpr::Const(_))) {
            return formula.evaluate(self.host, self.relation).map(BoundExpr::Const);
        }
        Ok(formula)
    }

    fn query(&mut self, code: &Expr, query: &Query) -> Result<BoundExpr> {
        let (subquery, exists) = match query {
            Query::Quantified { left, compare, all, values } => {
                let quantifier = if *all { Quantifier::All } else { Quantifier::Any };
                return self.quantified(left, compare, quantifier, values);
            }
            Query::Over(over) => return analytic::bind(self, over),
            Query::Exists(subquery) => (subquery, true),
            _ => (code, false),
        };
        let subquery = Correlated::new(self, subquery, exists);
        Ok(match subquery.value_if_independent(self.host)? {
            Some(value) => BoundExpr::Const(value),
            None => BoundExpr::Subquery(Arc::new(subquery)),
        })
    }

    fn subquery(&mut self, code: &Expr) -> Option<Correlated> {
        matches!(&code.kind, ExprKind::Query(query) if is_statement(query))
            .then(|| Correlated::new(self, code, false))
    }

    fn quantified(
        &mut self,
        left: &Expr,
        compare: &Expr,
        quantifier: Quantifier,
        values: &Expr,
    ) -> Result<BoundExpr> {
        let Some(compare) = self.callee(compare)? else {
            bail!("any and all need a comparison before them")
        };
        let left = self.bind(left)?;
        let values = if let Some(subquery) = self.subquery(values) {
            match subquery.value_if_independent(self.host)? {
                Some(values) => values,
                None => return subquery.quantified(left, compare, quantifier),
            }
        } else if let BoundExpr::Const(values) = self.bind(values)? {
            values
        } else {
            bail!("any and all need a vector or a subquery of one column")
        };
        self.compared_with(left, &compare, quantifier, &values)
    }

    /// `= any` and `!= all` are membership. Every other case is decided by the least and the
    /// greatest value.
    pub(super) fn compared_with(
        &mut self,
        left: BoundExpr,
        compare: &Function,
        quantifier: Quantifier,
        values: &Value,
    ) -> Result<BoundExpr> {
        let all = quantifier == Quantifier::All;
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
                        Site::default(),
                    )?);
                }
                self.builtin(if all { Intrinsic::And } else { Intrinsic::Or }, tests)
            }
        }
    }
}
