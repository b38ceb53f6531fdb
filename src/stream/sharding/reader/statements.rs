//! The bodies of script functions: variables, branches and loops.

use std::rc::Rc;

use super::known::{Cells, Known, Rows, Selection};
use super::{Culprit, KEEPS_STATE, NOT_FOLLOWED, Reader, Variables, mixed, refusal};
use crate::column::Scalar;
use crate::error::Result;
use crate::function::ScriptFunction;
use crate::ir::{Expr, ExprKind, Notation, Slot, Stmt, StmtKind};
use crate::value::Value;

/// Calls are read in place and loops unrolled, so both need a bound.
const MAX_DEPTH: usize = 32;
const MAX_STATEMENTS: usize = 100_000;

/// How a block ends.
enum Ending {
    Next,
    Continue,
    Return(Known),
}

fn slot_of(code: &Expr) -> Option<usize> {
    match code.kind {
        ExprKind::Name { slot: Slot::Local(slot), .. } => Some(slot as usize),
        _ => None,
    }
}

impl Reader<'_> {
    /// Reads a call. The variables that a lambda has captured follow its arguments.
    pub(super) fn script(
        &mut self,
        function: &ScriptFunction,
        mut args: Vec<Known>,
        culprit: Culprit,
    ) -> Result<Known> {
        let is_plain = self.depth < MAX_DEPTH && function.class.is_none();
        let Some(body) = function.body().filter(|_| is_plain) else {
            return Err(culprit.refusal(NOT_FOLLOWED));
        };
        let count = function.parameters.len();
        let mut variables = Variables {
            names: body.variables.clone(),
            values: vec![None; body.variables.len()],
            mutable: Vec::new(),
            // A handler's message is its own.
            borrowed: if self.depth == 0 { 0 } else { count },
        };
        args.resize(count + body.captures.len(), Known::NOTHING);
        let formals = function.parameters.iter().enumerate();
        let formals = formals.map(|(slot, own)| (slot, own.mutable, own.default.clone()));
        let captures = body.captures.iter().map(|&(slot, changed)| (slot as usize, changed, None));
        for ((slot, is_mutable, default), arg) in formals.chain(captures).zip(args) {
            if is_mutable && (self.depth > 0 || arg.fixed().is_some()) {
                variables.mutable.push(slot);
            }
            variables.values[slot] = Some(Rc::new(match (arg, default) {
                (Known::Fixed(Value::Nothing), Some(default)) => Known::Fixed(default),
                (arg, _) => arg,
            }));
        }
        let statements = body.statements.clone();
        drop(body);
        let (outer, guards) =
            (std::mem::replace(&mut self.variables, variables), self.guards.len());
        self.depth += 1;
        let ending = self.block(&statements);
        self.depth -= 1;
        self.variables = outer;
        // A guard that is left over is from a branch that has returned something else.
        let has_branched = !self.guards.split_off(guards).is_empty();
        Ok(match ending? {
            _ if has_branched => mixed(&[], culprit),
            Ending::Return(value) => value,
            _ => Known::NOTHING,
        })
    }

    fn block(&mut self, statements: &[Stmt]) -> Result<Ending> {
        for statement in statements {
            match self.statement(statement)? {
                Ending::Next => {}
                ending => return Ok(ending),
            }
        }
        Ok(Ending::Next)
    }

    fn statement(&mut self, statement: &Stmt) -> Result<Ending> {
        let culprit = Culprit::at(&statement.span);
        self.statements += 1;
        match &statement.kind {
            _ if self.statements > MAX_STATEMENTS => return Err(culprit.refusal(NOT_FOLLOWED)),
            StmtKind::Expr(code) | StmtKind::Assert { condition: code, .. } => {
                self.expression(code, None)?;
            }
            StmtKind::Assign { target, value } | StmtKind::Update { target, result: value } => {
                let value = self.expression(value, None)?;
                self.assign(target, value, culprit)?;
            }
            StmtKind::Unpack { targets, value } => {
                let items = match self.expression(value, None)? {
                    Known::Tuple(items) => items,
                    Known::Fixed(value) => value.items().into_iter().map(Known::Fixed).collect(),
                    other => vec![mixed(&[other], culprit); targets.len()],
                };
                if items.len() != targets.len() {
                    return Err(culprit.refusal(NOT_FOLLOWED));
                }
                for (target, item) in targets.iter().zip(items) {
                    self.assign(target, item, culprit)?;
                }
            }
            StmtKind::If { arms, otherwise } => return self.branch(arms, otherwise),
            StmtKind::For { slot, over, body } => {
                return self.repeat(*slot as usize, over, body, culprit);
            }
            // A throw fails the run, so it gives no wrong rows.
            StmtKind::Return(code) | StmtKind::Throw(code) => {
                return self.expression(code, None).map(Ending::Return);
            }
            StmtKind::Continue => return Ok(Ending::Continue),
            StmtKind::Try { .. } => {
                return Err(culprit.refusal("lets one row's error decide for its whole message"));
            }
            StmtKind::Reference { .. }
            | StmtKind::DoWhile { .. }
            | StmtKind::Timer { .. }
            | StmtKind::Break => return Err(culprit.refusal(NOT_FOLLOWED)),
        }
        Ok(Ending::Next)
    }

    fn assign(&mut self, target: &Expr, value: Known, culprit: Culprit) -> Result<()> {
        if let Some(slot) = slot_of(target).filter(|slot| !self.variables.mutable.contains(slot)) {
            self.variables.values[slot] = Some(Rc::new(value));
            return Ok(());
        }
        let ExprKind::Call { args, notation: Notation::INDEX, .. } = &target.kind else {
            return Err(culprit.refusal(KEEPS_STATE));
        };
        let [table, name] = &args[..] else { return Err(culprit.refusal(KEEPS_STATE)) };
        let name = self.expression(name, None)?;
        self.change_table(table, culprit, |_, rows| {
            let name = name.fixed().and_then(Value::as_str);
            let name = name.ok_or_else(|| culprit.refusal(NOT_FOLLOWED))?;
            rows.set_column(name, Reader::cells(value, &rows.selection, culprit)?);
            Ok(())
        })
    }

    /// Changes a variable that holds rows of the message, and that no other function can see.
    pub(super) fn change_table(
        &mut self,
        table: &Expr,
        culprit: Culprit,
        change: impl FnOnce(&mut Self, &mut Rows) -> Result<()>,
    ) -> Result<()> {
        let slot = slot_of(table).filter(|&slot| slot >= self.variables.borrowed);
        let slot = slot.filter(|slot| !self.variables.mutable.contains(slot));
        let (Some(slot), Known::Table(mut rows)) = (slot, self.expression(table, None)?) else {
            return Err(culprit.refusal(KEEPS_STATE));
        };
        // In a loop over rows, it would be changed as many times as there are rows.
        if self.guards.iter().any(|guard| guard.is_one_row && !rows.selection.is_within(guard)) {
            return Err(refusal(&[], culprit));
        }
        change(self, &mut rows)?;
        self.variables.values[slot] = Some(Rc::new(Known::Table(rows)));
        Ok(())
    }

    fn branch(&mut self, arms: &[(Expr, Vec<Stmt>)], otherwise: &[Stmt]) -> Result<Ending> {
        let [(condition, body), rest @ ..] = arms else { return self.block(otherwise) };
        let culprit = Culprit::at(&condition.span);
        // No rows are within this, so a branch that is for an empty message can append none.
        let never = self.narrowed(&Selection::default());
        let (guards, row) = match self.expression(condition, None)? {
            Known::Fixed(value) if value.is_true()? => return self.block(body),
            Known::Fixed(_) => return self.branch(rest, otherwise),
            Known::Count(rows) | Known::HasRows(rows, true) => ([rows, never], None),
            Known::HasRows(rows, false) => ([never, rows], None),
            Known::Column(Cells { selection, .. }) if selection.is_one_row => {
                ([selection.clone(), selection.clone()], Some(selection))
            }
            other => return Err(refusal(&[other], culprit)),
        };
        let before = self.variables.values.clone();
        let taken = self.guarded(&guards[0], |reader| reader.block(body))?;
        let if_taken = std::mem::replace(&mut self.variables.values, before);
        let skipped = self.guarded(&guards[1], |reader| reader.branch(rest, otherwise))?;
        // After a branch that leaves, the rest runs on the terms of the other.
        let [guard_if_taken, guard_if_skipped] = guards;
        match (taken, skipped) {
            (Ending::Next, Ending::Next) => self.reconcile(if_taken, row.as_ref(), culprit),
            (Ending::Return(_), _) | (_, Ending::Return(_)) if row.is_some() => {
                return Err(culprit.refusal("decides on a return within a loop over rows"));
            }
            (Ending::Next, _) => {
                self.variables.values = if_taken;
                self.guards.push(guard_if_taken);
            }
            (_, Ending::Next) => self.guards.push(guard_if_skipped),
            (Ending::Continue, Ending::Continue) => {
                self.reconcile(if_taken, row.as_ref(), culprit);
                return Ok(Ending::Continue);
            }
            (Ending::Return(_), Ending::Return(_)) => {
                return Ok(Ending::Return(mixed(&[], culprit)));
            }
            _ => return Err(culprit.refusal(NOT_FOLLOWED)),
        }
        Ok(Ending::Next)
    }

    /// Guards that the work leaves behind stay.
    fn guarded(
        &mut self,
        guard: &Selection,
        work: impl FnOnce(&mut Self) -> Result<Ending>,
    ) -> Result<Ending> {
        let position = self.guards.len();
        self.guards.push(guard.clone());
        let ending = work(self)?;
        self.guards.remove(position);
        Ok(ending)
    }

    /// Joins the variables with those of another branch. `row` is the row that chose between them,
    /// if one did.
    fn reconcile(
        &mut self,
        others: Vec<Option<Rc<Known>>>,
        row: Option<&Selection>,
        culprit: Culprit,
    ) {
        for (own, other) in self.variables.values.iter_mut().zip(others) {
            if own.as_ref().map(Rc::as_ptr) == other.as_ref().map(Rc::as_ptr) {
                continue;
            }
            let both: Vec<Known> = own.iter().chain(&other).map(|own| Known::clone(own)).collect();
            let is_of = |row: &Selection, value: &Known| {
                value.is_scalar() || matches!(value, Known::Column(own) if own.selection == *row)
            };
            *own = Some(Rc::new(match row {
                Some(row) if both.iter().all(|value| is_of(row, value)) => {
                    Known::Column(Cells::computed(row))
                }
                _ => mixed(&both, culprit),
            }));
        }
    }

    fn repeat(
        &mut self,
        slot: usize,
        over: &Expr,
        body: &[Stmt],
        culprit: Culprit,
    ) -> Result<Ending> {
        let items = match self.expression(over, None)? {
            Known::Table(rows) => return self.for_each_row(slot, rows, body, culprit),
            Known::Tuple(items) => items,
            Known::Fixed(list @ (Value::Vector(_) | Value::Tuple(_))) => {
                list.items().into_iter().map(Known::Fixed).collect()
            }
            Known::Fixed(Value::Pair(ends))
                if let (Some(from), Some(to)) = (ends.get(0).as_i64(), ends.get(1).as_i64())
                    && (0..=MAX_STATEMENTS as i64).contains(&to.saturating_sub(from)) =>
            {
                let item = |at| Known::Fixed(Scalar::Int(ends.ty(), at).into());
                (from..to).map(item).collect()
            }
            _ => return Err(culprit.refusal(NOT_FOLLOWED)),
        };
        let guards = self.guards.len();
        for item in items {
            self.variables.values[slot] = Some(Rc::new(item));
            let (before, ending) = (self.variables.values.clone(), self.block(body)?);
            if let Ending::Return(_) = ending {
                return Ok(ending);
            }
            // A pass that may have been cut short may or may not have made its assignments.
            if self.guards.len() > guards {
                self.reconcile(before, None, culprit);
            }
        }
        Ok(Ending::Next)
    }

    fn for_each_row(
        &mut self,
        slot: usize,
        rows: Rows,
        body: &[Stmt],
        culprit: Culprit,
    ) -> Result<Ending> {
        let guards = self.guards.len();
        let row = Selection { is_one_row: true, ..self.narrowed(&rows.selection) };
        let mut assigned = vec![slot];
        list_assigned(body, &mut assigned);
        let carried = culprit.refusal("has a variable that outlasts its row");
        let forget = |variables: &mut Variables| {
            for &slot in &assigned {
                variables.values[slot] = Some(Rc::new(Known::Mixed(carried.clone())));
            }
        };
        forget(&mut self.variables);
        self.variables.values[slot] = Some(Rc::new(Known::Record(rows.of(row.clone()))));
        self.guards.push(row);
        let has_returned = matches!(self.block(body)?, Ending::Return(_));
        if has_returned || self.guards.split_off(guards).iter().any(|guard| !guard.is_one_row) {
            return Err(culprit.refusal("may stop before the last row"));
        }
        forget(&mut self.variables);
        Ok(Ending::Next)
    }
}

/// Adds the variables that some statements assign to as a whole.
fn list_assigned(statements: &[Stmt], slots: &mut Vec<usize>) {
    for statement in statements {
        match &statement.kind {
            StmtKind::Assign { target, .. } | StmtKind::Update { target, .. } => {
                slots.extend(slot_of(target));
            }
            StmtKind::Unpack { targets, .. } => slots.extend(targets.iter().filter_map(slot_of)),
            StmtKind::If { arms, otherwise } => {
                arms.iter().for_each(|(_, body)| list_assigned(body, slots));
                list_assigned(otherwise, slots);
            }
            StmtKind::For { slot, body, .. } => {
                slots.push(*slot as usize);
                list_assigned(body, slots);
            }
            _ => {}
        }
    }
}
