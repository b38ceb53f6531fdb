//! One shard's run of the script: rows in, rows out, and a state to go on from.

use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};

use super::merge::{Merge, Stretch};
use super::{Plan, Request, spark_types};
use crate::column::{Column, Frame, same_name};
use crate::error::{Result, bail};
use crate::function::Host;
use crate::io::checksummed::{self, Format};
use crate::scale::wire;
use crate::stream::port::Row;
use crate::stream::sharding::{self, Ascending, Graph};
use crate::stream::{self, StreamTable, Streams};
use crate::value::Table;

const STATE: Format = Format { magic: *b"VQSH", version: 1, name: "shard's state" };
/// Output is handed over when there are this many rows.
const OUTPUT_ROWS: usize = 1 << 16;
/// Fewer rows than this are quicker one at a time than as a batch.
const FEWEST_IN_BATCH: usize = 8;

/// The script's pipeline, once the script has run.
pub(super) struct Running {
    pub inputs: Vec<(String, Table)>,
    output: Table,
    graph: Graph,
}

impl Running {
    pub fn start(host: &mut dyn Host, request: &Request) -> Result<Running> {
        host.session_mut().run_script("<pipeline>", request.script.as_bytes())?;
        Streams::settle(host)?;
        let table = |name: &String| sharding::named_table(host, name);
        let inputs = request.inputs.iter().map(table).collect::<Result<Vec<_>>>()?;
        let output = table(&request.output)?;
        let graph = sharding::check(host, &inputs, &output, &request.key)?;
        for Ascending { input, column, engine } in &graph.ascending {
            if !request.order.first().is_some_and(|first| same_name(first, column)) {
                bail!(
                    "engine '{engine}' cannot be sharded unless order starts with '{column}': a row of \
                     '{}' with any key tells it that the earlier ones have all come",
                    request.inputs[*input]
                );
            }
        }
        // A table that let rows go by itself could lose some before they are taken.
        graph
            .tables
            .iter()
            .filter_map(Table::store::<StreamTable>)
            .for_each(|own| own.set_purge(None));
        Ok(Running { inputs, output: output.1, graph })
    }

    fn feed(&self, host: &mut dyn Host, stretch: Stretch) -> Result<()> {
        let without_order = |((_, table), rows): (&(String, Table), Frame)| {
            rows.project(&Vec::from_iter(0..table.input_schema().width()))
        };
        let rows: Vec<Frame> = self.inputs.iter().zip(stretch.rows).map(without_order).collect();
        let (mut fed, mut row) = (vec![0; rows.len()], Row::new());
        for run in stretch.inputs.chunk_by(u32::eq) {
            let input = run[0] as usize;
            let (table, rows, next) =
                (&self.inputs[input].1, &rows[input], fed[input]..fed[input] + run.len());
            fed[input] = next.end;
            if run.len() >= FEWEST_IN_BATCH && !self.graph.is_order_sensitive {
                table.append(host, rows.slice(next).into_columns())?;
                continue;
            }
            for place in next {
                if rows.columns().iter().all(Column::is_flat) {
                    row.clear();
                    row.extend(rows.columns().iter().map(|column| column.get(place)));
                    table.append_row(host, &mut row)?;
                } else {
                    table.append(host, rows.slice(place..place + 1).into_columns())?;
                }
            }
        }
        Ok(())
    }

    /// Releases what the engines still hold, as at the end of the data.
    pub fn flush(&self, host: &mut dyn Host) -> Result<()> {
        for engine in &self.graph.engines {
            Streams::settle(host)?;
            engine.flush(host)?;
        }
        Ok(())
    }

    /// The output's rows since the last call. Every table that the pipeline writes is left empty,
    /// so that memory does not grow with the input.
    pub fn take_output(&self, host: &mut dyn Host) -> Result<Frame> {
        Streams::settle(host)?;
        let rows = self.output.read()?;
        for table in &self.graph.tables {
            match table.store::<StreamTable>() {
                Some(stream) => stream.forget_delivered()?,
                None => table.edit(&table.begin_change(host)?, &mut |rows| {
                    *rows = rows.schema();
                    Ok(())
                })?,
            }
        }
        Ok(rows)
    }
}

/// What decides which shard has a key. It is stored before the engines' snapshot.
#[derive(PartialEq, Serialize, Deserialize)]
struct Division {
    key: String,
    shards: u32,
}

/// A pipeline that gets the rows of some keys.
pub struct Shard {
    plan: Arc<Plan>,
    running: Running,
    merge: Merge,
}

impl Shard {
    /// Runs the script, and goes on from a state if there is one.
    pub fn open(host: &mut dyn Host, plan: Arc<Plan>, state: Option<&[u8]>) -> Result<Shard> {
        let running = Running::start(host, &plan.request)?;
        let shard = Shard { merge: Merge::new(plan.clone()), plan, running };
        if let Some(state) = state {
            shard
                .restore(host, state)
                .map_err(|cause| cause.context("the checkpoint is of another pipeline"))?;
        }
        Ok(shard)
    }

    fn division(&self) -> Division {
        Division { key: self.plan.request.key.to_lowercase(), shards: self.plan.request.shards }
    }

    fn restore(&self, host: &mut dyn Host, state: &[u8]) -> Result<()> {
        let body = checksummed::unseal(Path::new("<checkpoint>"), &STATE, state)?;
        let (saved, snapshot): (Division, _) = wire::split_plain(&body)?;
        if saved != self.division() {
            bail!("its number of shards is {}, and its key '{}'", saved.shards, saved.key);
        }
        stream::restore(host, snapshot)
    }

    /// Takes a block from [`Plan::divide`]. Each input's must come in their order.
    pub fn add(&mut self, input: usize, block: &[u8]) -> Result<()> {
        self.merge.add(input, wire::split_plain(block)?.0)
    }

    /// Feeds the rows that have been added until there is some output. `None` once all are fed.
    pub fn advance(&mut self, host: &mut dyn Host) -> Result<Option<RecordBatch>> {
        let (mut parts, mut count) = (Vec::new(), 0);
        // A handler's error does not reach the append, and must not go unnoticed until the end.
        while count < OUTPUT_ROWS
            && !host.runtime().has_failed()
            && let Some(stretch) = self.merge.next()?
        {
            host.poll()?;
            self.running.feed(host, stretch)?;
            let rows = self.running.take_output(host)?;
            count += rows.rows();
            if rows.rows() > 0 {
                parts.push(rows);
            }
        }
        (count > 0).then(|| spark_types::batch(&Frame::concat(&parts)?)).transpose()
    }

    /// The last rows of a back-test.
    pub fn flush(&self, host: &mut dyn Host) -> Result<RecordBatch> {
        self.running.flush(host)?;
        spark_types::batch(&self.running.take_output(host)?)
    }

    pub fn state(&self, host: &mut dyn Host) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        wire::append_plain(&mut body, &self.division())?;
        body.extend(stream::snapshot(host)?);
        Ok(checksummed::seal(&STATE, &body))
    }
}
