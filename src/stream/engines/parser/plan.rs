//! Which engine computes each call.
//!
//! `row` functions are computed across keys, `rolling` over windows of time, and other window
//! functions along each key. Every call goes to the first engine of its kind that comes no earlier
//! than its operands.

use crate::column::{Column, ColumnType, Frame, Scalar, Type};
use crate::error::{Result, bail};
use crate::expr::BoundExpr;
use crate::function::{Function, Host, Intrinsic};
use crate::ir::{Expr, ExprKind};
use crate::sql::{Item, Relation};
use crate::stream::operator::{Metrics, SoleInput};
use crate::stream::state::{self, Flat, Program};
use crate::value::Value;

/// The engine of one stage.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Kind {
    State,
    Across,
    Rolling {
        window: i64,
        step: i64,
        fill: Option<Scalar>,
    },
    /// A state engine without keys, which only puts the columns in another order.
    Arrange,
}

/// The metrics as single calls. A register is an input column or, numbered on from those, a call.
pub struct Calls {
    pub input: SoleInput,
    /// The time column's name in every stage after the first.
    pub time_name: String,
    /// Each call as its engine has it, with that engine if it matters.
    list: Vec<(Option<Kind>, BoundExpr)>,
    /// The type of each register, where a trial shows it.
    types: Vec<Option<ColumnType>>,
    /// The first register whose type is a guess.
    first_guess: Option<usize>,
    pub results: Vec<Item>,
}

/// The stages, and the stage of each call.
#[derive(Default)]
pub struct Plan {
    pub stages: Vec<Kind>,
    stage_of_call: Vec<usize>,
}

/// The items of a tuple that is written out.
fn items(call: &BoundExpr) -> Option<&[BoundExpr]> {
    let BoundExpr::Form { template, operands } = call else { return None };
    matches!(template.kind, ExprKind::Tuple(_) | ExprKind::Vector(_)).then_some(operands)
}

fn rolling(args: &[BoundExpr]) -> Result<Kind> {
    let scalar = |index: usize| match args.get(index) {
        None | Some(BoundExpr::Const(Value::Nothing)) => Ok(None),
        Some(BoundExpr::Const(Value::Scalar(value))) => Ok(Some(value.clone())),
        _ => bail!("the window, step and fill of rolling must be constant scalars"),
    };
    let step = scalar(3)?.map_or(Some(1), |step| step.as_i64());
    match (scalar(2)?.and_then(|window| window.as_i64()), step) {
        _ if args.len() > 5 => bail!("rolling takes func, funcArgs, window, step and fill"),
        (Some(window), Some(step)) => Ok(Kind::Rolling { window, step, fill: scalar(4)? }),
        _ => bail!("the window and step of rolling must be integers"),
    }
}

/// The engine that a call needs, if any, and the call as that engine has it.
fn classify(flat: &Flat, call: &BoundExpr) -> Result<(Option<Kind>, BoundExpr)> {
    let BoundExpr::Call { function: Function::Builtin(builtin), args, site } = call else {
        return Ok((None, call.clone()));
    };
    let applying = |function: &Function, args: &[BoundExpr]| BoundExpr::Call {
        function: function.clone(),
        args: args.to_vec(),
        site: site.clone(),
    };
    let across = builtin.of_row.and_then(|link| link()).map(Function::Builtin);
    Ok(match (builtin.intrinsic, &args[..], across) {
        (Some(Intrinsic::ByRow), [BoundExpr::Const(Value::Function(function)), args @ ..], _) => {
            (Some(Kind::Across), applying(function, args))
        }
        (
            Some(Intrinsic::Rolling),
            [BoundExpr::Const(Value::Function(function)), series, ..],
            _,
        ) => {
            let series =
                flat.call_in(series).and_then(items).unwrap_or(std::slice::from_ref(series));
            (Some(rolling(args)?), applying(function, series))
        }
        (Some(Intrinsic::Count), ..) => (Some(Kind::Across), call.clone()),
        (_, _, Some(function)) => (Some(Kind::Across), applying(&function, args)),
        _ => (state::is_stateful(call).then_some(Kind::State), call.clone()),
    })
}

/// The type that a call gives for empty registers, of which an unknown one is taken for a DOUBLE.
fn trial(
    host: &mut dyn Host,
    call: &BoundExpr,
    types: &[Option<ColumnType>],
) -> Option<ColumnType> {
    let columns: Vec<Column> = types.iter().copied().map(empty_column).collect();
    let named = columns.iter().enumerate().map(|(at, column)| (at.to_string(), column.clone()));
    let registers = Relation::new(&Frame::from_pairs(named).ok()?, &[]);
    let mut flat = Flat::new(columns.len());
    let streamed = flat.add(host, call).and_then(|value| {
        let (_, trial) = Program::new(host, flat, &registers)?;
        value.evaluate(host, &trial)
    });
    let column = streamed.or_else(|_| call.evaluate(host, &columns)).ok()?.to_column().ok()?;
    (!matches!(column.ty(), Type::Void | Type::Any)).then(|| column.column_type())
}

pub fn empty_column(ty: Option<ColumnType>) -> Column {
    Column::empty(ty.unwrap_or(Type::Double.into()))
}

impl Calls {
    pub fn new(
        host: &mut dyn Host,
        input: SoleInput,
        time_name: String,
        metrics: &[Expr],
    ) -> Result<Calls> {
        let mut flat = Flat::new(input.schema.width()).writing_out_all();
        let mut results = Metrics::bind(host, metrics, &input.relation())?.items;
        for item in &mut results {
            item.formula = flat.add(host, &item.formula)?;
        }
        let list =
            flat.calls.iter().map(|call| classify(&flat, call)).collect::<Result<Vec<_>>>()?;
        let mut types: Vec<_> =
            input.schema.columns().iter().map(|column| Some(column.column_type())).collect();
        for (_, call) in &list {
            types.push(trial(host, call, &types));
        }
        let is_guess = |((_, call), ty): (&(_, BoundExpr), &Option<_>)| {
            items(call).is_none() && (ty.is_none() || call.builtin().is_none())
        };
        let inputs = input.schema.width();
        let first_guess =
            list.iter().zip(&types[inputs..]).position(is_guess).map(|at| at + inputs);
        Ok(Calls { input, time_name, list, types, first_guess, results })
    }

    /// The position in the list of the call that a register holds; `None` for an input column.
    fn position(&self, register: usize) -> Option<usize> {
        register.checked_sub(self.input.schema.width())
    }

    pub fn type_of(&self, register: usize) -> Option<ColumnType> {
        self.types[register]
    }

    /// Whether a register's type rests on no guess.
    fn is_certain(&self, register: usize) -> bool {
        self.first_guess.is_none_or(|guess| register < guess)
    }

    /// The call whose value a metric has.
    fn call_of(&self, item: &Item) -> Option<&BoundExpr> {
        let BoundExpr::Column(register) = item.formula else { return None };
        Some(&self.list[self.position(register)?].1)
    }

    /// Whether a metric may give more columns than [`result_types`](Self::result_types) lists.
    pub fn may_have_more_results(&self) -> bool {
        self.results
            .iter()
            .any(|item| self.call_of(item).is_some() && self.result_types(item) == [None])
    }

    /// The type of each column that a metric gives, where it is known.
    pub fn result_types(&self, item: &Item) -> Vec<Option<ColumnType>> {
        let type_of = |formula: &BoundExpr| match formula {
            BoundExpr::Column(register) if self.is_certain(*register) => self.type_of(*register),
            _ => None,
        };
        match self.call_of(item).and_then(items) {
            _ if item.names.len() > 1 => vec![None; item.names.len()],
            Some(parts) => parts.iter().map(type_of).collect(),
            None => vec![type_of(&item.formula)],
        }
    }

    /// Whether a register is a key or the time, which every engine passes on under its own name.
    pub fn is_carried(&self, register: usize) -> bool {
        self.input.key_columns.contains(&register)
            || self.input.schema.position(&self.time_name) == Some(register)
    }

    /// The engine of the first call in the metrics, read from left to right through operators.
    pub fn first_met(&self) -> Kind {
        let mut met: Vec<Option<Kind>> = Vec::new();
        let first_among = |met: &[Option<Kind>], registers: Vec<usize>| {
            registers.into_iter().find_map(|register| met[self.position(register)?].clone())
        };
        for (kind, call) in &self.list {
            let is_operator =
                call.function().is_none() || call.intrinsic().is_some_and(Intrinsic::is_operator);
            met.push(match kind {
                None if is_operator => first_among(&met, call.columns()),
                _ => Some(kind.clone().unwrap_or(Kind::State)),
            });
        }
        let results = self.results.iter().flat_map(|item| item.formula.columns());
        first_among(&met, results.collect()).unwrap_or(Kind::State)
    }

    /// Puts each call as early as it can be, in stages that begin with `first` if it is given.
    pub fn plan(&self, first: Option<Kind>) -> Plan {
        let mut plan = Plan { stages: first.into_iter().collect(), ..Plan::default() };
        for (kind, call) in &self.list {
            let operands = call.columns().into_iter();
            let ready = operands.filter_map(|register| self.stage_of(&plan, register)).max();
            // What a rolling stage computes is there only for the stages after it.
            let is_rolling = |stage| matches!(plan.stages.get(stage), Some(Kind::Rolling { .. }));
            let earliest =
                ready.map_or(0, |stage| stage + usize::from(kind.is_some() && is_rolling(stage)));
            let stage = kind.as_ref().map_or(earliest, |kind| {
                let known = (earliest..plan.stages.len()).find(|&at| plan.stages[at] == *kind);
                known.unwrap_or_else(|| {
                    plan.stages.push(kind.clone());
                    plan.stages.len() - 1
                })
            });
            plan.stage_of_call.push(stage);
        }
        if plan.stages.is_empty() {
            plan.stages.push(Kind::State);
        }
        plan
    }

    /// The shortest plan whose last stage is a state or a cross-sectional engine, as `last` says.
    pub fn plan_ending_in(&self, last: Kind) -> Plan {
        let mut plan = self.plan(None);
        if plan.last() == &last {
            return plan;
        }
        // Where the two kinds alternate, starting with the other ends with the other.
        if plan.stages.iter().all(|kind| matches!(kind, Kind::State | Kind::Across)) {
            let first = if plan.stages[0] == Kind::State { Kind::Across } else { Kind::State };
            let other = self.plan(Some(first));
            if other.last() == &last && other.stages.len() <= plan.stages.len() {
                return other;
            }
        }
        plan.stages.push(last);
        plan
    }

    fn stage_of(&self, plan: &Plan, register: usize) -> Option<usize> {
        self.position(register).map(|call| plan.stage_of_call[call])
    }

    /// The registers that the stages after `stage` need from it or before it.
    pub fn passed_on(&self, plan: &Plan, stage: usize) -> Vec<usize> {
        let calls = self.list.iter().zip(&plan.stage_of_call);
        let later = calls.filter(|(_, own)| **own > stage).map(|((_, call), _)| call);
        let mut needed: Vec<usize> = later
            .chain(self.results.iter().map(|item| &item.formula))
            .flat_map(BoundExpr::columns)
            .filter(|&register| {
                self.stage_of(plan, register) <= Some(stage) && !self.is_carried(register)
            })
            .collect();
        needed.sort_unstable();
        needed.dedup();
        needed
    }

    /// A formula as code for a stage, which is given the registers `received` as `col_0_` and so
    /// on.
    pub fn code(&self, formula: &BoundExpr, received: &[usize]) -> Expr {
        let operands = || formula.operands().iter().map(|operand| self.code(operand, received));
        match formula {
            BoundExpr::Column(register) => {
                match (received.iter().position(|own| own == register), self.position(*register)) {
                    (Some(position), _) => Expr::name(&format!("col_{position}_")),
                    (None, Some(call)) => self.code(&self.list[call].1, received),
                    (None, None) => Expr::name(&self.input.schema.names()[*register]),
                }
            }
            BoundExpr::Call { function, .. } => Expr::call(function.clone(), operands().collect()),
            BoundExpr::Form { template, .. } => {
                let mut code = Expr::clone(template);
                code.operands_mut()
                    .into_iter()
                    .zip(operands())
                    .for_each(|(place, operand)| *place = operand);
                code
            }
            BoundExpr::Const(value) => Expr::constant(value.clone()),
            _ => Expr::omitted(),
        }
    }
}

impl Plan {
    pub fn last(&self) -> &Kind {
        self.stages.last().unwrap_or(&Kind::State)
    }
}
