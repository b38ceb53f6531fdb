//! The tables and engines that the inputs' rows reach, and the ways between them.

use std::sync::Arc;

use super::reader::{Reader, Sending};
use super::{Culprit, Read};
use crate::column::{ColumnType, Frame};
use crate::error::{Error, Result, bail, error};
use crate::function::Host;
use crate::stream::operator::{Flow, Handle, Receiver};
use crate::stream::port::Port;
use crate::stream::subscription::{Filter, Handler, Options, Subscription};
use crate::stream::{StreamTable, Streams};
use crate::value::{MemoryTable, Table, Value};

/// No chain of stages is longer, which bounds the recursion.
const MAX_DEPTH: usize = 1000;

/// What rows pass through.
pub enum Stage {
    Table(Table),
    Engine(Arc<Handle>, Flow),
}

/// A stage, with the ways out of it.
pub struct Node {
    pub stage: Stage,
    /// As messages have it.
    pub name: String,
    pub edges: Vec<Edge>,
}

/// A way that rows take to a table or to an engine's input.
pub struct Edge {
    pub target: Table,
    /// For each of the target's columns, the one that it repeats of the rows that came into the
    /// stage, if it does.
    pub sources: Vec<Option<usize>>,
    /// The subscription that holds the rows back for its `batchSize`, if one does.
    pub held_by: Option<String>,
}

/// A pipeline that has no cycle, and in which no stage is at fault by itself.
pub struct Network {
    /// Upstream first.
    pub nodes: Vec<Node>,
    pub inputs: Vec<Table>,
    /// Those that no input reaches. They hold nothing, so they will output nothing.
    pub idle_engines: Vec<Arc<Handle>>,
}

impl Node {
    /// Whether rows that are appended to a table come here.
    pub fn takes(&self, table: &Table) -> bool {
        match (&self.stage, Handle::behind(table)) {
            (Stage::Engine(own, _), Some((engine, _))) => Arc::ptr_eq(own, &engine),
            (Stage::Table(own), None) => own.is(table),
            _ => false,
        }
    }
}

/// Says whose fault it is.
pub fn blame(name: &str, cause: Error) -> Error {
    cause.context(format!("{name} cannot be sharded"))
}

/// Whether keys stay as they are, and so apart, when they are converted.
fn converts_exactly(from: ColumnType, to: ColumnType) -> bool {
    let (a, b) = (from.element, to.element);
    let widens = a.is_integral() && b.is_integral() && a.width() <= b.width();
    from.array == to.array && (a == b || a.is_text() && b.is_text() || widens)
}

/// The sources of the columns of `to`, given those of the values that are put there.
fn surviving(from: &Frame, sources: &[Option<usize>], to: &Frame) -> Vec<Option<usize>> {
    let source = |position: usize| {
        let source = (*sources.get(position)?)?;
        let types =
            (from.columns().get(source)?.column_type(), to.columns()[position].column_type());
        converts_exactly(types.0, types.1).then_some(source)
    };
    (0..to.width()).map(source).collect()
}

fn edge(from: &Frame, Sending { target, sources }: Sending) -> Edge {
    Edge { sources: surviving(from, &sources, &target.input_schema()), target, held_by: None }
}

fn engine_name(engine: &Handle) -> String {
    format!("engine '{}'", engine.name)
}

fn subscription_name(options: &Options) -> String {
    format!("subscription '{}' on '{}'", options.action, options.table_name)
}

/// Only engines' state outlasts a batch, so a table must do no more than take rows.
fn check_store(table: &Table) -> Result<()> {
    match table.store::<StreamTable>() {
        None if table.store::<MemoryTable>().is_none() => {
            bail!(
                "the pipeline writes to it, and it is not a plain table or stream table in memory"
            )
        }
        _ if !table.keys().is_empty() => {
            bail!("its keys are state that is kept outside any engine")
        }
        Some(stream) if stream.has_timestamp_column() => {
            bail!("its timestamp column is filled in from the clock")
        }
        _ => Ok(()),
    }
}

fn check_options(options: &Options) -> Result<()> {
    if options.time_trigger {
        bail!("with timeTrigger, the clock calls its handler");
    }
    Ok(())
}

fn checked_flow(engine: &Handle) -> Result<Flow> {
    let flow = engine.flow()?;
    if let Some(obstacle) = flow.obstacle {
        bail!("{obstacle}");
    }
    if flow.outlets.iter().any(|outlet| outlet.is_timed) {
        bail!("it outputs the time that it takes");
    }
    Ok(flow)
}

struct Explorer {
    /// A session like a handler's, which has no variables.
    host: Box<dyn Host + Send>,
    /// The names that the caller and the script have for tables.
    names: Vec<(String, Table)>,
    /// Those that have not been reached yet.
    subscriptions: Vec<Arc<Subscription>>,
    /// The stages on the way from an input to the one being explored.
    path: Vec<Node>,
    /// Downstream first.
    done: Vec<Node>,
    /// Each with the name of the stage that reads it.
    reads: Vec<(String, Read)>,
}

impl Network {
    pub fn explore(
        host: &dyn Host,
        inputs: &[(String, Table)],
        output: &(String, Table),
    ) -> Result<Network> {
        let streams = Streams::of(host);
        let variables = host.session().variables().into_iter().filter_map(|(name, value)| {
            let Value::Table(table) = value else { return None };
            Some((name.to_string(), table))
        });
        let mut explorer = Explorer {
            host: host.fork(),
            names: inputs.iter().chain([output]).cloned().chain(variables).collect(),
            subscriptions: streams.subscriptions.lock().values().cloned().collect(),
            path: Vec::new(),
            done: Vec::new(),
            reads: Vec::new(),
        };
        for (name, input) in inputs.iter().rev() {
            explorer.visit(input)?;
            let is_dead_end = |node: &Node| node.takes(input) && node.edges.is_empty();
            if explorer.done.iter().any(is_dead_end) {
                bail!("the input '{name}' feeds no engine and no table");
            }
        }
        let (name, output) = output;
        if Handle::behind(output).is_some() {
            bail!("the output '{name}' is an engine, and not a table");
        }
        if !explorer.reaches(output) {
            bail!("no input's rows reach the output '{name}'");
        }
        explorer.check_reads()?;
        let mut idle_engines: Vec<_> = streams.engines.lock().values().cloned().collect();
        idle_engines.retain(|engine| !explorer.reaches(&engine.table()));
        explorer.check_idle(&idle_engines)?;
        let inputs = inputs.iter().map(|(_, table)| table.clone()).collect();
        Ok(Network { nodes: explorer.done.into_iter().rev().collect(), inputs, idle_engines })
    }
}

impl Explorer {
    fn reaches(&self, table: &Table) -> bool {
        self.done.iter().any(|node| node.takes(table))
    }

    fn name(&self, table: &Table) -> String {
        let given = self.names.iter().find(|(_, own)| own.is(table)).map(|(name, _)| name.clone());
        match (Handle::behind(table), table.shared_name().map(|own| own.to_string()).or(given)) {
            (Some((engine, _)), _) => engine_name(&engine),
            (None, Some(name)) => format!("table '{name}'"),
            (None, None) => format!("a table of {}", table.schema().names().join(", ")),
        }
    }

    fn visit(&mut self, table: &Table) -> Result<()> {
        let name = self.name(table);
        if self.path.iter().any(|node| node.takes(table)) {
            return Err(blame(&name, error!("its rows come back to it in a cycle")));
        }
        if self.reaches(table) {
            return Ok(());
        }
        if self.path.len() == MAX_DEPTH {
            bail!("the pipeline is more than {MAX_DEPTH} stages long");
        }
        let (stage, edges) = match Handle::behind(table) {
            Some((engine, _)) => {
                let flow = checked_flow(&engine).map_err(|cause| blame(&name, cause))?;
                let edges = self.read(&name, |reader| engine_edges(reader, &engine, &flow))?;
                (Stage::Engine(engine, flow), edges)
            }
            None => {
                check_store(table).map_err(|cause| blame(&name, cause))?;
                (Stage::Table(table.clone()), self.table_edges(table)?)
            }
        };
        let targets: Vec<Table> = edges.iter().map(|edge| edge.target.clone()).collect();
        self.path.push(Node { stage, name, edges });
        // Backwards, so that branches end up in the order in which they were made.
        targets.iter().rev().try_for_each(|target| self.visit(target))?;
        self.done.extend(self.path.pop());
        Ok(())
    }

    /// Reads the code of the stage with this name.
    fn read<T>(&mut self, name: &str, work: impl FnOnce(&mut Reader) -> Result<T>) -> Result<T> {
        let mut reader = Reader::new(&mut *self.host);
        let result = work(&mut reader).map_err(|cause| blame(name, cause))?;
        self.reads.extend(reader.reads.into_iter().map(|read| (name.to_owned(), read)));
        Ok(result)
    }

    fn table_edges(&mut self, table: &Table) -> Result<Vec<Edge>> {
        let Some(stream) = table.store::<StreamTable>() else { return Ok(Vec::new()) };
        let is_own = |each: &mut Arc<Subscription>| Arc::ptr_eq(&each.table, &stream);
        let subscriptions: Vec<_> = self.subscriptions.extract_if(.., is_own).collect();
        let (schema, mut edges) = (table.schema(), Vec::new());
        for subscription in subscriptions {
            let (options, name) = (&subscription.options, subscription_name(&subscription.options));
            let sendings = self.read(&name, |reader| subscribed(reader, options, &schema));
            for sending in sendings.map_err(|error| error.at(&options.span))? {
                let held_by = (options.batch_size > 1).then(|| format!("the batchSize of {name}"));
                edges.push(Edge { held_by, ..edge(&schema, sending) });
            }
        }
        Ok(edges)
    }

    fn check_reads(&self) -> Result<()> {
        let Some((stage, read)) = self.reads.iter().find(|(_, read)| self.reaches(&read.table))
        else {
            return Ok(());
        };
        let reason = format!("reads {}, which the pipeline changes", self.name(&read.table));
        Err(blame(stage, Culprit::at(&read.span).refusal(&reason)))
    }

    /// What no input reaches must stay still, since every shard would repeat what it did.
    fn check_idle(&self, engines: &[Arc<Handle>]) -> Result<()> {
        const HOLDS_ROWS: &str = "no input feeds it, and it holds back rows of the script's own";
        let check_engine = |engine: &Handle| {
            checked_flow(engine)?;
            let waiting = engine.inspect(|engine, _| engine.waiting())?;
            if waiting.is_some_and(|keys| keys.rows() > 0) { bail!("{HOLDS_ROWS}") } else { Ok(()) }
        };
        let check_subscription = |subscription: &Subscription| {
            check_options(&subscription.options)?;
            if subscription.backlog() > 0 { bail!("{HOLDS_ROWS}") } else { Ok(()) }
        };
        for engine in engines {
            check_engine(engine).map_err(|cause| blame(&engine_name(engine), cause))?;
        }
        for own in &self.subscriptions {
            check_subscription(own)
                .map_err(|cause| blame(&subscription_name(&own.options), cause))?;
        }
        Ok(())
    }
}

fn engine_edges(reader: &mut Reader, engine: &Handle, flow: &Flow) -> Result<Vec<Edge>> {
    flow.computations.iter().try_for_each(|computation| reader.computation(computation))?;
    let (input, mut edges) = (engine.input_schema(0), Vec::new());
    for outlet in &flow.outlets {
        let sources = surviving(input, &outlet.sources, &outlet.schema);
        let sendings = match &outlet.receiver {
            Receiver::Table(table) => vec![Sending { target: table.clone(), sources }],
            Receiver::Function { function, as_table } => reader.handler(
                function,
                Reader::message(&outlet.schema, &sources),
                *as_table,
                false,
            )?,
        };
        edges.extend(sendings.into_iter().map(|sending| edge(input, sending)));
    }
    Ok(edges)
}

/// Where a subscription sends the rows of a table.
fn subscribed(reader: &mut Reader, options: &Options, schema: &Frame) -> Result<Vec<Sending>> {
    check_options(options)?;
    let mut message = Reader::message(schema, &(0..schema.width()).map(Some).collect::<Vec<_>>());
    match &options.filter {
        Some(Filter::Rows(condition)) => reader.formula_of_key(condition)?,
        Some(Filter::Function(function)) => message = reader.filter(function, message)?,
        None => {}
    }
    let target = match &options.handler {
        Handler::Function(function) => {
            return reader.handler(function, message, options.as_table, options.needs_id);
        }
        Handler::Port(Port::Table(table)) => table.clone(),
        Handler::Port(Port::Engine { engine, input, .. }) => engine.input_table(Some(*input)),
        Handler::Client(_) => bail!("it is a client's, whose handler cannot be read"),
    };
    Ok(vec![Sending { target, sources: message.sources() }])
}
