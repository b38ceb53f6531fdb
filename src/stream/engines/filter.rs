//! `streamFilter`: sends each row to the handlers whose conditions it meets, unpacking the rows of
//! a merged replay.

use smallvec::SmallVec;

use crate::column::{Column, Frame, NO_ROW, Scalar};
use crate::error::{Result, bail, error};
use crate::expr::BoundExpr;
use crate::function::{Call, Host, Intrinsic, builtins};
use crate::sql::{Binder, Relation, Scope};
use crate::stream::operator::{
    self, Computation, Definition, Engine, Flow, Formula, KeyId, Outlet, Receiver, Step,
};
use crate::stream::packed;
use crate::stream::port::Row;
use crate::stream::state::{Flat, Program};
use crate::value::{Dict, Value};

builtins! {
    /// Makes an engine that passes rows on. Each of `filter` is a dictionary with a `handler` (a
    /// function, table or engine) and optionally a `condition` and a `timeRange`. With `msgSchema`,
    /// the input is a merged `replay` and a condition is the key of one of its tables. Handlers get
    /// the rows in the order that they came.
    /// > trades = table(3 1 4 as qty); large = table(1:0, [`qty], [INT])
    /// > route = dict(`condition`handler, (<qty > 2>, large))
    /// > e = streamFilter("e", trades, route); e.append!(trades); large.qty
    /// [3,4]
    "streamFilter(name: string, dummyTable: table, filter, [msgSchema], [timeColumn], \
        [conditionColumn]) -> table", Effect, create;
}

struct Route {
    condition: BoundExpr,
    /// The table that the rows are packed rows of, for a merged replay.
    packed_as: Option<Frame>,
    handler: Value,
}

struct Filter {
    schema: Frame,
    routes: Vec<Route>,
    row_tests: Option<RowTests>,
    /// The conditions and time ranges as they were given.
    conditions: String,
    rows: usize,
}

/// The routes' conditions as one program, which runs on scalars.
struct RowTests {
    program: Program,
    /// These read its registers.
    conditions: Vec<BoundExpr>,
    schema: Frame,
}

impl RowTests {
    /// `None` if rows have to be unpacked, or some condition looks beyond its own row.
    fn new(host: &mut dyn Host, routes: &[Route], schema: &Frame) -> Option<RowTests> {
        if !routes.iter().all(|route| route.packed_as.is_none() && route.condition.is_row_wise()) {
            return None;
        }
        let mut flat = Flat::new(schema.width());
        let conditions = routes.iter().map(|route| flat.add(host, &route.condition).ok());
        let conditions = conditions.collect::<Option<_>>()?;
        let (program, _) = Program::with_inputs(host, flat, schema.columns().to_vec()).ok()?;
        Some(RowTests { program, conditions, schema: schema.clone() })
    }
}

fn create(call: &mut Call) -> Result<Value> {
    let schema = call.schema("dummyTable")?;
    let (mut routes, mut conditions) = (Vec::new(), Vec::new());
    for filter in call.arg("filter").items() {
        let Value::Dict(filter) = filter else {
            return Err(call.wrong(2, "a dictionary or a tuple of dictionaries"));
        };
        let filter = filter.read().clone();
        routes.push(route(call, &schema, &filter)?);
        let given = ["condition", "timeRange"].map(|name| filter.entries.get(&Scalar::from(name)));
        let given = given.into_iter().flatten().filter(|value| !value.is_void());
        conditions.push(given.map(Value::to_string).collect::<Vec<_>>().join(" in "));
    }
    let row_tests = RowTests::new(call.host, &routes, &schema);
    operator::register(
        call,
        Definition {
            kind: "StreamFilter",
            inputs: vec![schema.clone()],
            engine: Box::new(Filter {
                schema,
                routes,
                row_tests,
                conditions: conditions.join("; "),
                rows: 0,
            }),
        },
    )
}

fn route(call: &mut Call, schema: &Frame, filter: &Dict) -> Result<Route> {
    let entry =
        |name: &str| filter.entries.get(&Scalar::from(name)).filter(|value| !value.is_void());
    let Some(handler @ (Value::Function(_) | Value::Table(_))) = entry("handler") else {
        bail!("each filter needs a handler: a function, a table or an engine")
    };
    let packed_as = match (call.arg("msgSchema"), entry("condition").and_then(Value::as_scalar)) {
        (Value::Dict(tables), key) if schema.width() >= 3 => {
            match tables
                .read()
                .entries
                .iter()
                .find(|(own, _)| Some(own.to_string()) == key.map(Scalar::to_string))
            {
                Some((_, Value::Table(table))) => Some(table.schema()),
                _ => bail!("with msgSchema, each filter's condition must be one of its keys"),
            }
        }
        _ if call.given("msgSchema") => {
            bail!(
                "msgSchema must be a dictionary of tables, and dummyTable the output of a merged \
                 replay"
            )
        }
        _ => None,
    };
    let time = call.columns("timeColumn", schema)?.first().copied().unwrap_or(0);
    let tested = if packed_as.is_some() {
        Some(1)
    } else {
        call.columns("conditionColumn", schema)?.first().copied()
    };
    let (scope, rows) = (Scope::default(), Relation::new(schema, &[]));
    let mut binder = Binder::new(call.host, &scope, &rows);
    let mut tests =
        match (entry("condition"), tested) {
            (Some(code), _) if let Some(codes) = crate::sql::metric_list(code) => {
                codes.iter().map(|code| binder.bind(code)).collect::<Result<_>>()?
            }
            (Some(values), Some(column)) => {
                let texts =
                    Value::strings(values.to_column()?.scalars().map(|value| value.to_string()))?;
                vec![binder.builtin(
                    Intrinsic::In,
                    vec![BoundExpr::Column(column), BoundExpr::Const(texts)],
                )?]
            }
            _ => Vec::new(),
        };
    if let Some(ranges) = entry("timeRange") {
        let mut within = BoundExpr::Const(false.into());
        for range in if let Value::Tuple(ranges) = ranges {
            ranges.items.clone()
        } else {
            vec![ranges.clone()]
        } {
            let Value::Pair(ends) = &range else {
                bail!("timeRange must be a pair of times or a tuple of pairs")
            };
            let times = binder.builtin(
                Intrinsic::Cast,
                vec![BoundExpr::Column(time), BoundExpr::Const(ends.column_type().code().into())],
            )?;
            let inside =
                binder.builtin(Intrinsic::Between, vec![times, BoundExpr::Const(range.clone())])?;
            within = binder.builtin(Intrinsic::Or, vec![within, inside])?;
        }
        tests.push(within);
    }
    let condition = tests.into_iter().try_fold(BoundExpr::Const(true.into()), |all, test| {
        binder.builtin(Intrinsic::And, vec![all, test])
    })?;
    Ok(Route { condition, packed_as, handler: handler.clone() })
}

impl Engine for Filter {
    fn append(&mut self, step: &mut Step, _input: usize, rows: &Frame) -> Result<()> {
        let columns: Vec<Column> = rows.columns().to_vec();
        let chosen = self
            .routes
            .iter()
            .map(|route| route.condition.true_rows(step.host, &columns))
            .collect::<Result<Vec<_>>>()?;
        let unpack = |(route, chosen): (&Route, &Vec<u32>)| match &route.packed_as {
            Some(schema) => packed::unpack(&columns[2].take(chosen), schema)
                .map_err(|cause| error!("a row does not match msgSchema: {cause}")),
            None => Ok(rows.take(chosen)),
        };
        let messages =
            self.routes.iter().zip(&chosen).map(unpack).collect::<Result<Vec<_>, _>>()?;
        // A handler gets a run of its rows only up to the next row of another, so that no handler
        // runs ahead.
        let mut sent = vec![0; self.routes.len()];
        let next = |sent: &[usize], route: usize| {
            chosen[route].get(sent[route]).copied().unwrap_or(NO_ROW)
        };
        while let Some(route) = (0..sent.len())
            .min_by_key(|&route| next(&sent, route))
            .filter(|&route| next(&sent, route) != NO_ROW)
        {
            let others = (0..sent.len())
                .filter(|&other| other != route)
                .map(|other| next(&sent, other))
                .min()
                .unwrap_or(NO_ROW);
            let run = sent[route]
                ..sent[route]
                    + chosen[route][sent[route]..].partition_point(|&row| row < others).max(1);
            sent[route] = run.end;
            let message = messages[route].slice(run);
            step.note_written(message.rows());
            match &self.routes[route].handler {
                Value::Table(table) => drop(table.append(step.host, message.into_columns())?),
                Value::Function(function) => drop(step.host.call(function, &mut [message.into()])?),
                _ => {}
            }
        }
        self.rows += rows.rows();
        Ok(())
    }

    fn append_row(&mut self, step: &mut Step, _input: usize, row: &[Scalar]) -> Result<bool> {
        let Some(tests) = &mut self.row_tests else { return Ok(false) };
        tests.program.set_inputs(row);
        tests.program.run_row(step.host, KeyId::FIRST)?;
        let mut chosen: SmallVec<[&Route; 4]> = SmallVec::new();
        for (route, condition) in self.routes.iter().zip(&tests.conditions) {
            if tests.program.holds(step.host, condition)? {
                chosen.push(route);
            }
        }
        for route in chosen {
            step.note_written(1);
            match &route.handler {
                Value::Table(table) => {
                    table.append_row(step.host, &mut row.iter().cloned().collect::<Row>())?;
                }
                Value::Function(function) => {
                    let mut message = tests.schema.clone();
                    message.push_row(row)?;
                    step.host.call(function, &mut [message.into()])?;
                }
                _ => {}
            }
        }
        self.rows += 1;
        Ok(true)
    }

    fn save(&mut self) -> Result<Vec<Frame>> {
        Ok(Vec::new())
    }

    fn restore(&mut self, _step: &mut Step, state: Vec<Frame>) -> Result<()> {
        operator::parts(state).map(|[]| ())
    }

    fn flow(&self) -> Flow {
        let outlet = |route: &Route| {
            let receiver = match route.handler.clone() {
                Value::Table(table) => Receiver::Table(table),
                Value::Function(function) => Receiver::Function { function, as_table: true },
                _ => return None,
            };
            let (schema, sources) = match &route.packed_as {
                Some(unpacked) => (unpacked.clone(), Vec::new()),
                None => (self.schema.clone(), (0..self.schema.width()).map(Some).collect()),
            };
            Some(Outlet { receiver, schema, sources, is_timed: false })
        };
        let conditions = self.routes.iter().map(|route| Formula::OfBatch(route.condition.clone()));
        let inputs = self.schema.columns().to_vec();
        Flow {
            obstacle: None,
            keyings: Vec::new(),
            pairing: None,
            computations: vec![Computation { inputs, formulas: conditions.collect() }],
            outlets: self.routes.iter().filter_map(outlet).collect(),
        }
    }

    fn statistics(&mut self) -> Result<Vec<(&'static str, Scalar)>> {
        Ok(vec![("numRows", self.rows.into()), ("filters", self.conditions.as_str().into())])
    }
}
