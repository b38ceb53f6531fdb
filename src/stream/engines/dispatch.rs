//! The broadcast and dispatch engines, which pass rows on to several tables. A broadcast is a
//! dispatch in which each copy of the rows has one table.

use std::time::Instant;

use smallvec::SmallVec;

use crate::column::{Column, Frame, Scalar, Type};
use crate::error::{Result, bail};
use crate::function::{Call, builtins};
use crate::kernels::groups::Members;
use crate::kernels::hash::bucket;
use crate::kernels::keys::KeyIndex;
use crate::stream::operator::{self, Definition, Engine, Flow, Handle, Outlet, Receiver, Step};
use crate::value::{Table, Value};

builtins! {
    /// Makes an engine that writes every row to each of several tables or engines, in their order.
    /// > trades = table(3 1 as qty); a = table(1:0, [`qty], [INT]); b = table(1:0, [`qty], [LONG])
    /// > createStreamBroadcastEngine("e", trades, [a, b]).append!(trades); a.qty + b.qty
    /// [6,2]
    "createStreamBroadcastEngine(name: string, dummyTable: table, outputTables) -> table", Effect,
        create_broadcast;
    /// Makes an engine that divides rows among tables or engines, so that each key stays with one.
    /// `dispatchType` is `hash` (as `hashBucket`), `saltedHash` (by the engine's name too) or
    /// `uniform` (new keys take turns). With `hashByBatch`, a batch follows its first row. Each
    /// tuple in a tuple of outputs gets its own copy of the rows. `outputElapsedTime` adds the
    /// microseconds taken and the time. `outputLock`, `queueDepth` and `mode` have no effect.
    /// > trades = table(7 4 9 7 as id); a = table(1:0, [`id], [INT]); b = table(1:0, [`id], [INT])
    /// > createStreamDispatchEngine("e", trades, `id, [a, b], "uniform").append!(trades); a.id
    /// [7,9,7]
    "createStreamDispatchEngine(name: string, dummyTable: table, keyColumn: string, outputTable, \
        [dispatchType: string = 'hash'], [hashByBatch: bool = false], [outputLock: bool = true], \
        [queueDepth: integer = 4096], [outputElapsedTime: bool = false], \
        [mode: string = 'buffer']) -> table", Effect, create_dispatch;
}

const MAX_OUTPUTS: usize = 100;

/// How the value of the key column chooses a share of the rows.
#[derive(Clone)]
enum Rule {
    Hash,
    HashOfFirst,
    SaltedHash(u32),
    /// Keys take turns in the order that they came.
    Uniform(KeyIndex, Column),
}

struct Target {
    table: Table,
    schema: Frame,
    /// Which share of the rows it gets.
    share: u32,
    /// How messages name it.
    label: String,
}

struct Dispatch {
    /// The key column and its rule, unless every target gets every row.
    routing: Option<(usize, Rule)>,
    shares: u32,
    targets: Vec<Target>,
    is_timed: bool,
    /// Whether every target has just the input's types, so that no value can fail to convert.
    is_alike: bool,
    rows: usize,
}

fn create_broadcast(call: &mut Call) -> Result<Value> {
    let tables = tables_in(call.arg("outputTables")).filter(|tables| tables.len() > 1);
    let tables = tables.ok_or_else(|| call.wrong(2, "a tuple of two or more tables or engines"))?;
    let copies = tables.into_iter().map(|table| vec![table]).collect();
    register(call, "StreamBroadcastEngine", copies, None)
}

fn create_dispatch(call: &mut Call) -> Result<Value> {
    let (schema, outputs) = (call.schema("dummyTable")?, call.arg("outputTable"));
    let copies = tables_in(outputs).map(|tables| vec![tables]);
    let copies = copies.or_else(|| outputs.items().iter().map(tables_in).collect());
    let Some(copies) = copies.filter(|copies| {
        let (shares, all) = (copies.first().map_or(0, Vec::len), copies.concat().len());
        (1..=MAX_OUTPUTS).contains(&all) && copies.iter().all(|copy| copy.len() == shares)
    }) else {
        let wanted = "1 to 100 tables or engines, as a tuple or as a tuple of equally long tuples";
        return Err(call.wrong("outputTable", wanted));
    };
    call.pick("mode", &[("buffer", ()), ("queue", ())])?;
    call.get("queueDepth", Call::positive)?;
    let [key] = call.key_columns("keyColumn", &schema)?[..] else {
        return Err(call.wrong("keyColumn", "the name of a column"));
    };
    let (keys, salt) = (&schema.columns()[key], crc32fast::hash(call.string(0)?.as_bytes()));
    let uniform = Rule::Uniform(KeyIndex::new([keys.ty()]), keys.clone());
    let rules =
        [("hash", &Rule::Hash), ("saltedHash", &Rule::SaltedHash(salt)), ("uniform", &uniform)];
    let rule = match (call.pick("dispatchType", &rules)?, call.flag("hashByBatch")?) {
        (rule, false) => rule.clone(),
        (Rule::Hash, true) => Rule::HashOfFirst,
        _ => bail!("hashByBatch needs dispatchType 'hash'"),
    };
    register(call, "StreamDispatchEngine", copies, Some((key, rule)))
}

/// A table, or the tables of a tuple that holds nothing else.
fn tables_in(value: &Value) -> Option<Vec<Table>> {
    let table = |item: &Value| if let Value::Table(own) = item { Some(own.clone()) } else { None };
    match value {
        Value::Tuple(tuple) => tuple.items.iter().map(table).collect(),
        _ => table(value).map(|only| vec![only]),
    }
}

fn register(
    call: &mut Call,
    kind: &'static str,
    copies: Vec<Vec<Table>>,
    routing: Option<(usize, Rule)>,
) -> Result<Value> {
    let (input, is_timed) = (call.schema("dummyTable")?, call.flag("outputElapsedTime")?);
    let mut columns = input.columns().to_vec();
    if is_timed {
        columns.extend([Type::Long, Type::NanoTimestamp].map(Column::empty));
    }
    let (shares, mut targets) = (copies.first().map_or(0, Vec::len) as u32, Vec::new());
    for (table, share) in copies.into_iter().flat_map(|copy| copy.into_iter().zip(0..)) {
        let (schema, label) = (table.schema(), format!("output {}", targets.len()));
        if let Some((_, None)) = Handle::behind(&table) {
            bail!("{label} is a join engine: give getLeftStream or getRightStream of it");
        }
        schema.conform(columns.clone()).map_err(|cause| cause.context(&label))?;
        targets.push(Target { table, schema, share, label });
    }
    let is_alike = targets.iter().all(|target| {
        let types = target.schema.columns().iter().map(Column::column_type);
        types.eq(input.columns().iter().map(Column::column_type))
    });
    let engine = Box::new(Dispatch { routing, shares, targets, is_timed, is_alike, rows: 0 });
    operator::register(call, Definition { kind, inputs: vec![input], engine })
}

/// A hash that says nothing about the hash of the same key under another salt.
fn salted(key: &Scalar, salt: u32, shares: u32) -> u32 {
    let mut mixed = u64::from(bucket(key, i32::MAX as u32) as u32) | u64::from(salt) << 32;
    for _ in 0..2 {
        mixed = (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    }
    (mixed >> 32) as u32 % shares
}

impl Rule {
    /// The share of a key, unless finding it would change the rule.
    fn share(&self, key: &Scalar, shares: u32) -> Option<u32> {
        match self {
            // A null goes with the first share.
            Rule::Hash | Rule::HashOfFirst => Some(bucket(key, shares).max(0) as u32),
            Rule::SaltedHash(salt) => Some(salted(key, *salt, shares)),
            Rule::Uniform(index, known) => {
                let id = index.find_row(std::slice::from_ref(key), &[0]);
                ((id as usize) < known.len()).then(|| id % shares)
            }
        }
    }

    /// The share of each key, and the keys that [`learn`](Self::learn) must be given if the rows
    /// are written.
    fn shares(&self, keys: &Column, shares: u32) -> Result<(Vec<u32>, Column)> {
        let mut distinct = KeyIndex::new([keys.ty()]).sized_for(keys.len());
        let ids = match self {
            Rule::HashOfFirst => vec![0; keys.len()],
            _ => distinct.insert(std::slice::from_ref(keys))?,
        };
        let known = self.known().map_or(0, Column::len);
        let (mut share_of, mut new) = (Vec::new(), Vec::new());
        let mut share = |(&id, row): (&u32, u32)| {
            if id as usize == share_of.len() {
                share_of.push(self.share(&keys.get(row as usize), shares).unwrap_or_else(|| {
                    new.push(row);
                    (known + new.len() - 1) as u32 % shares
                }));
            }
            share_of[id as usize]
        };
        let of_rows = ids.iter().zip(0..).map(&mut share).collect();
        Ok((of_rows, keys.take(&new)))
    }

    fn learn(&mut self, keys: &Column) -> Result<()> {
        let Rule::Uniform(index, known) = self else { return Ok(()) };
        known.append(keys)?;
        index.insert(std::slice::from_ref(keys)).map(drop)
    }

    fn known(&self) -> Option<&Column> {
        if let Rule::Uniform(_, known) = self { Some(known) } else { None }
    }
}

impl Dispatch {
    /// Gives each target its share. Nothing is written unless every share converts.
    fn write(&self, step: &mut Step, shares: &[Frame], started: Option<Instant>) -> Result<()> {
        let clock = &step.host.runtime().clock;
        let timing = started.map(|started| {
            let micros = if clock.is_virtual() { 0 } else { started.elapsed().as_micros() as i64 };
            [micros.into(), Scalar::Int(Type::NanoTimestamp, clock.local_nanos())]
        });
        let mut messages = Vec::with_capacity(self.targets.len());
        for target in &self.targets {
            let rows = &shares[target.share as usize];
            let mut columns = rows.columns().to_vec();
            for value in timing.iter().flatten() {
                columns.push(Column::repeat(value, rows.rows())?);
            }
            messages
                .push(target.schema.conform(columns).map_err(|own| own.context(&target.label))?);
        }
        for (target, rows) in self.targets.iter().zip(messages) {
            let count = rows.rows();
            if count > 0 && !step.is_muted() {
                let appended = target.table.append(step.host, rows.into_columns());
                appended.map_err(|cause| cause.context(&target.label))?;
                step.note_written(count);
            }
        }
        Ok(())
    }

    fn known_keys(&self) -> Option<&Column> {
        self.routing.as_ref()?.1.known()
    }
}

impl Engine for Dispatch {
    fn append(&mut self, step: &mut Step, _input: usize, rows: &Frame) -> Result<()> {
        let started = self.is_timed.then(Instant::now);
        let Some((key, rule)) = &self.routing else {
            self.write(step, std::slice::from_ref(rows), started)?;
            self.rows += rows.rows();
            return Ok(());
        };
        let (shares, new_keys) = rule.shares(&rows.columns()[*key], self.shares)?;
        let members = Members::new(&shares, self.shares as usize);
        let rows_of = |share| match members.of(share) {
            own if own.len() == rows.rows() => rows.clone(),
            own => rows.take(own),
        };
        self.write(step, &(0..self.shares).map(rows_of).collect::<Vec<_>>(), started)?;
        self.rows += rows.rows();
        self.routing.as_mut().map_or(Ok(()), |(_, rule)| rule.learn(&new_keys))
    }

    fn append_row(&mut self, step: &mut Step, _input: usize, row: &[Scalar]) -> Result<bool> {
        let share = match &self.routing {
            Some((key, rule)) => rule.share(&row[*key], self.shares),
            None => Some(0),
        };
        let Some(share) = share.filter(|_| self.is_alike && !step.is_muted()) else {
            return Ok(false);
        };
        for target in self.targets.iter().filter(|target| target.share == share) {
            let mut own: SmallVec<[Scalar; 12]> = row.iter().cloned().collect();
            let appended = target.table.append_row(step.host, &mut own);
            appended.map_err(|cause| cause.context(&target.label))?;
            step.note_written(1);
        }
        self.rows += 1;
        Ok(true)
    }

    fn flow(&self) -> Flow {
        let obstacle = self.routing.as_ref().and_then(|(_, rule)| match rule {
            Rule::Hash | Rule::SaltedHash(_) => None,
            Rule::HashOfFirst => Some("with hashByBatch, a row follows the first of its batch"),
            Rule::Uniform(..) => {
                Some("with dispatchType 'uniform', where a key goes depends on the keys before it")
            }
        });
        let outlet = |target: &Target| Outlet {
            receiver: Receiver::Table(target.table.clone()),
            schema: target.schema.clone(),
            sources: (0..target.schema.width()).map(Some).collect(),
            is_timed: self.is_timed,
        };
        let outlets = self.targets.iter().map(outlet).collect();
        Flow { obstacle, keyings: Vec::new(), pairing: None, computations: Vec::new(), outlets }
    }

    fn statistics(&mut self) -> Result<Vec<(&'static str, Scalar)>> {
        let bytes = self.known_keys().map_or(0, Column::byte_size) as i64;
        Ok(vec![("numRows", (self.rows as i64).into()), ("memoryUsed", bytes.into())])
    }

    fn save(&mut self) -> Result<Vec<Frame>> {
        self.known_keys().into_iter().map(|keys| operator::unnamed(vec![keys.clone()])).collect()
    }

    fn restore(&mut self, _step: &mut Step, state: Vec<Frame>) -> Result<()> {
        match &mut self.routing {
            Some((_, Rule::Uniform(index, known))) => {
                let [keys] = operator::parts(state)?;
                let schema = operator::unnamed(vec![known.slice(0..0)])?;
                *known = schema.conform(keys.into_columns())?.into_columns().swap_remove(0);
                *index = KeyIndex::new([known.ty()]);
                index.insert(std::slice::from_ref(known)).map(drop)
            }
            _ => operator::parts::<0>(state).map(drop),
        }
    }
}
