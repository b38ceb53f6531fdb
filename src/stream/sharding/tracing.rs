//! Following the key, and the order of each key's rows, from the inputs through a network.

use super::Ascending;
use super::network::{Edge, Network, Stage, blame};
use crate::column::Frame;
use crate::error::{Result, bail};
use crate::stream::operator::{Flow, Handle, Keying, LEFT, Pairing, RIGHT};
use crate::value::Table;

const CLOSING: &str = "a right row of any key closes its windows after maxDelayedTime, so the \
    right rows must come in the order of one input, with that input's times";
const EXPIRING: &str = "it drops a key's rows by the number and the times of all keys' rows: feed \
    both sides in their inputs' order, or give it garbageSize=2147483647 to keep them all";

/// What a column is known to be.
#[derive(Clone, Copy, PartialEq)]
enum Trace {
    Key,
    /// Another column of an input, as it came.
    Given {
        input: usize,
        column: usize,
    },
    Unknown,
}

/// What is known of the rows that come to some place.
#[derive(Clone)]
struct Stream {
    columns: Vec<Trace>,
    /// Whether they come by several ways, so that their order depends on the size of batches.
    is_merged: bool,
    /// The columns other than the key by which an engine has grouped them. Their order holds only
    /// among rows that agree in these.
    grouped_by: Vec<Trace>,
    /// Whether they are still in their input's order, across keys too.
    is_as_given: bool,
    /// What makes the moment at which a row comes depend on the rows of other keys.
    held_by: Option<String>,
}

impl Stream {
    fn along(&self, edge: &Edge) -> Stream {
        let trace = |source: &Option<usize>| source.map_or(Trace::Unknown, |own| self.column(own));
        Stream {
            columns: edge.sources.iter().map(trace).collect(),
            held_by: self.held_by.clone().or_else(|| edge.held_by.clone()),
            ..self.clone()
        }
    }

    fn column(&self, position: usize) -> Trace {
        self.columns.get(position).copied().unwrap_or(Trace::Unknown)
    }

    fn merge(&mut self, other: Stream) {
        for (own, other) in self.columns.iter_mut().zip(other.columns) {
            if *own != other {
                *own = Trace::Unknown;
            }
        }
        (self.is_merged, self.is_as_given) = (true, false);
        self.held_by = self.held_by.take().or(other.held_by);
    }

    /// Whether the rows that agree in some columns come in one order, however they are batched.
    fn is_ordered_within(&self, columns: &[usize]) -> bool {
        let is_among = |trace: &Trace| {
            *trace != Trace::Unknown && columns.iter().any(|&own| self.column(own) == *trace)
        };
        !self.is_merged && self.grouped_by.iter().all(is_among)
    }

    fn group_by(&mut self, columns: &[usize]) {
        let traces: Vec<Trace> = columns.iter().map(|&own| self.column(own)).collect();
        self.grouped_by.extend(traces.into_iter().filter(|&trace| trace != Trace::Key));
        self.is_as_given = false;
    }
}

/// What a pipeline that can be sharded needs of whoever feeds it.
#[derive(Default)]
pub struct Traced {
    pub is_order_sensitive: bool,
    pub ascending: Vec<Ascending>,
    pub join_times: Vec<String>,
}

/// Where each input has the key.
pub fn key_columns(inputs: &[(String, Table)], key: &str) -> Result<Vec<usize>> {
    let (mut positions, mut first) = (Vec::new(), None);
    for (name, table) in inputs {
        let schema = table.schema();
        let Some(position) = schema.position(key) else {
            bail!("the input '{name}' has no column '{key}'")
        };
        let ty = schema.columns()[position].column_type();
        let (other_name, other) = *first.get_or_insert((name, ty));
        let (a, b) = (ty.element, other.element);
        if !(a == b || a.is_text() && b.is_text() || a.is_integral() && b.is_integral()) {
            bail!("the key '{key}' is {other} in '{other_name}' and {ty} in '{name}'");
        }
        positions.push(position);
    }
    Ok(positions)
}

struct Tracer<'a> {
    network: &'a Network,
    key: &'a str,
    /// For each node, what comes to each of its inputs.
    arrivals: Vec<[Option<Stream>; 2]>,
    traced: Traced,
}

/// Fails at the first engine whose state would mix the rows of several shards.
pub fn follow(network: &Network, key_columns: &[usize], key: &str) -> Result<Traced> {
    let arrivals = vec![[None, None]; network.nodes.len()];
    let mut tracer = Tracer { network, key, arrivals, traced: Traced::default() };
    for (input, (table, &key_column)) in network.inputs.iter().zip(key_columns).enumerate() {
        let trace =
            |column| if column == key_column { Trace::Key } else { Trace::Given { input, column } };
        let stream = Stream {
            columns: (0..table.schema().width()).map(trace).collect(),
            is_merged: false,
            grouped_by: Vec::new(),
            is_as_given: true,
            held_by: None,
        };
        tracer.send(table, stream)?;
    }
    for (position, node) in network.nodes.iter().enumerate() {
        let arrived = std::mem::take(&mut tracer.arrivals[position]);
        let leaving = match (&node.stage, arrived) {
            (Stage::Engine(engine, flow), arrived) => {
                tracer.through(engine, flow, arrived).map_err(|cause| blame(&node.name, cause))?
            }
            (Stage::Table(_), [Some(stream), _]) => stream,
            (Stage::Table(_), _) => continue,
        };
        node.edges.iter().try_for_each(|edge| tracer.send(&edge.target, leaving.along(edge)))?;
    }
    Ok(tracer.traced)
}

fn names(schema: &Frame, columns: &[usize]) -> String {
    columns.iter().map(|&own| schema.names()[own].as_str()).collect::<Vec<_>>().join(", ")
}

impl Tracer<'_> {
    fn send(&mut self, target: &Table, stream: Stream) -> Result<()> {
        let input = match Handle::behind(target) {
            Some((engine, None)) => {
                bail!("engine '{}' is a join, and rows are sent to neither side of it", engine.name)
            }
            behind => behind.and_then(|(_, input)| input).unwrap_or(0),
        };
        if let Some(node) = self.network.nodes.iter().position(|node| node.takes(target)) {
            match &mut self.arrivals[node][input] {
                Some(earlier) => earlier.merge(stream),
                first => *first = Some(stream),
            }
        }
        Ok(())
    }

    /// What leaves an engine, still with the columns of its only or left input.
    fn through(
        &mut self,
        engine: &Handle,
        flow: &Flow,
        [left, right]: [Option<Stream>; 2],
    ) -> Result<Stream> {
        let Some(mut stream) = left else {
            bail!("no input feeds its left side, so every shard would have all the left rows")
        };
        let (mut is_sensitive, mut held_by) = (false, None);
        for keying in flow.keyings.iter().filter(|keying| keying.has_state || right.is_some()) {
            self.check_keyed(engine, keying, &stream)?;
            is_sensitive |= !stream.is_ordered_within(&keying.columns);
        }
        if let Some(Pairing { times: Some(times), expires_all_keys: true, .. }) = flow.pairing {
            let Some(right) = &right else { bail!("{EXPIRING}") };
            self.require_ascending(engine, &stream, times[LEFT], EXPIRING)?;
            self.require_ascending(engine, right, times[RIGHT], EXPIRING)?;
        }
        if let (Some(right), Some(pairing), [keying]) = (&right, &flow.pairing, &flow.keyings[..]) {
            self.check_matched(engine, keying, pairing, [&stream, right])?;
            is_sensitive |=
                pairing.depends_on_arrival || !right.is_ordered_within(&pairing.right_columns);
            for (side, time) in
                [&stream, right].into_iter().zip(pairing.times.into_iter().flatten())
            {
                self.traced.join_times.extend(self.name_of(side.column(time)));
            }
            if let Some(times) = pairing.times.filter(|_| pairing.closes_all_keys) {
                self.require_ascending(engine, right, times[RIGHT], CLOSING)?;
                held_by = Some(format!("the maxDelayedTime of engine '{}'", engine.name));
            }
            stream.held_by = stream.held_by.or_else(|| right.held_by.clone());
        }
        if let (true, Some(holder)) = (is_sensitive, &stream.held_by) {
            bail!(
                "its results depend on the order in which rows arrive, and {holder} makes that \
                 depend on other keys"
            );
        }
        self.traced.is_order_sensitive |= is_sensitive;
        stream.held_by = stream.held_by.or(held_by);
        for keying in flow.keyings.iter().filter(|keying| !keying.keeps_order || right.is_some()) {
            stream.group_by(&keying.columns);
        }
        Ok(stream)
    }

    /// The name of the input's column that a column is known to be.
    fn name_of(&self, trace: Trace) -> Option<String> {
        let Trace::Given { input, column } = trace else { return None };
        Some(self.network.inputs[input].schema().names()[column].clone())
    }

    fn check_keyed(&self, engine: &Handle, keying: &Keying, stream: &Stream) -> Result<()> {
        let (Keying { argument, columns, .. }, key) = (keying, self.key);
        if columns.is_empty() {
            bail!("it has no {argument}, so its state is that of all keys together");
        }
        if !columns.iter().any(|&column| stream.column(column) == Trace::Key) {
            bail!(
                "its {argument} ({}) has no column that is the inputs' '{key}' passed on unchanged",
                names(engine.input_schema(LEFT), columns)
            );
        }
        Ok(())
    }

    fn check_matched(
        &self,
        engine: &Handle,
        keying: &Keying,
        pairing: &Pairing,
        [left, right]: [&Stream; 2],
    ) -> Result<()> {
        let mut pairs = keying.columns.iter().zip(&pairing.right_columns);
        if !pairs.any(|(&a, &b)| left.column(a) == Trace::Key && right.column(b) == Trace::Key) {
            bail!(
                "its right matchingColumn ({}) does not have the inputs' '{}' where the left \
                 one has",
                names(engine.input_schema(RIGHT), &pairing.right_columns),
                self.key
            );
        }
        Ok(())
    }

    /// Another key's row does no harm by its time only if the rows are in time order.
    fn require_ascending(
        &mut self,
        engine: &Handle,
        rows: &Stream,
        time: usize,
        why: &str,
    ) -> Result<()> {
        let (true, Trace::Given { input, column }) = (rows.is_as_given, rows.column(time)) else {
            bail!("{why}")
        };
        let column = self.network.inputs[input].schema().names()[column].clone();
        self.traced.ascending.push(Ascending { input, column, engine: engine.name.clone() });
        Ok(())
    }
}
