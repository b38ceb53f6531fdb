//! What the reactive engines share: metrics with state for each key, and the purging of keys.

use crate::column::calendar::NANOS_PER_SECOND;
use crate::column::{Column, Frame, NO_ROW, Scalar, gather};
use crate::error::{Result, bail};
use crate::expr::BoundExpr;
use crate::function::{Call, Host};
use crate::ir::Expr;
use crate::kernels::groups::Groups;
use crate::sql::Relation;
use crate::stream::operator::{
    Each, Flow, KeyId, KeyedRows, Keying, Keys, Metrics, Outlet, Output, RowId, RowMetrics, Rows,
    Step, Transactional,
};
use crate::stream::state::{Program, Registers};

struct Purge {
    /// A condition on the output's columns.
    filter: BoundExpr,
    parameter: &'static str,
    every_nanos: i64,
    checked_at: i64,
    /// Each key's last output row.
    latest: KeyedRows,
}

/// One way of dividing the input by key, with the metrics that are computed along each key.
pub struct Grouping {
    keys_parameter: &'static str,
    pub key_columns: Vec<usize>,
    pub keys: Keys,
    pub metrics: RowMetrics,
    /// Metrics that came later, and have seen only the rows since.
    pub added: Vec<RowMetrics>,
    /// It reads the registers of `metrics`.
    pub filter: Option<BoundExpr>,
    keeps_order: bool,
    purge: Option<Purge>,
}

pub fn bind(
    host: &mut dyn Host,
    codes: &[Expr],
    schema: &Frame,
    filter: Option<&mut BoundExpr>,
) -> Result<RowMetrics> {
    let items = Metrics::bind(host, codes, &Relation::new(schema, &[]))?.items;
    RowMetrics::new(host, items, schema.columns().to_vec(), filter)
}

impl Grouping {
    /// Reads `dummyTable`, the keys that a parameter names, and any `filter` and `keepOrder`.
    pub fn new(
        call: &mut Call,
        keys_parameter: &'static str,
        metrics: &[Expr],
    ) -> Result<Grouping> {
        let schema = call.schema("dummyTable")?;
        let key_columns = call.key_columns(keys_parameter, &schema)?;
        let keys = Keys::new(schema.project(&key_columns));
        let mut filter = call.condition("filter", &Relation::new(&schema, &[]))?;
        let metrics = bind(call.host, metrics, &schema, filter.as_mut())?;
        let has_time_key = keys.values().columns().iter().any(|key| key.ty().is_temporal());
        let keeps_order = call.optional("keepOrder", Call::bool)?.unwrap_or(has_time_key);
        let (added, purge) = (Vec::new(), None);
        Ok(Grouping {
            keys_parameter,
            key_columns,
            keys,
            metrics,
            added,
            filter,
            keeps_order,
            purge,
        })
    }

    /// Reads `keyPurgeFreqInSecond`, and the condition that a parameter may have.
    pub fn read_purge(
        &mut self,
        call: &mut Call,
        parameter: &'static str,
        output: &Output,
    ) -> Result<()> {
        let schema = output.named_result_columns();
        let Some(filter) = call.condition(parameter, &Relation::new(&schema, &[]))? else {
            return Ok(());
        };
        if self.key_columns.is_empty() {
            bail!("{parameter} needs keyColumn");
        }
        let seconds = call.get("keyPurgeFreqInSecond", Call::count)?.unwrap_or(0) as i64;
        self.purge = Some(Purge {
            filter,
            parameter,
            every_nanos: seconds.saturating_mul(NANOS_PER_SECOND),
            checked_at: call.runtime().clock.utc_nanos(),
            latest: KeyedRows::new(schema),
        });
        Ok(())
    }

    #[inline]
    pub fn purges(&self) -> bool {
        self.purge.is_some()
    }

    pub fn keeps_order(&self) -> bool {
        self.keeps_order
    }

    /// That of an engine that is made of these groupings.
    pub fn flow(groupings: &[Grouping], outlet: Outlet) -> Flow {
        let keying = |own: &Grouping| Keying {
            argument: own.keys_parameter,
            columns: own.key_columns.clone(),
            has_state: own.programs().any(Program::has_state),
            // Two groupings leave the rows as they came.
            keeps_order: own.keeps_order || own.key_columns.is_empty() || groupings.len() > 1,
        };
        let programs = groupings.iter().flat_map(Grouping::programs);
        Flow {
            obstacle: groupings.iter().any(Grouping::purges).then_some(
                "with keyPurgeFilter, a key is forgotten by the clock and by the share of all keys \
                 that pass",
            ),
            keyings: groupings.iter().map(keying).collect(),
            pairing: None,
            computations: programs.map(Program::computation).collect(),
            outlets: vec![outlet],
        }
    }

    fn programs(&self) -> impl Iterator<Item = &Program> {
        std::iter::once(&self.metrics).chain(&self.added).map(|metrics| &metrics.program)
    }

    /// Runs `metrics` on one row, whose results its program then holds.
    #[inline]
    pub fn run_row(&mut self, host: &mut dyn Host, row: &[Scalar]) -> Result<KeyId> {
        let key = self.keys.id(row, &self.key_columns)?;
        self.metrics.program.set_inputs(row);
        self.metrics.program.run_row(host, key).map(|()| key)
    }

    /// Each row's key, and the registers of `metrics`.
    pub fn run(&mut self, host: &mut dyn Host, rows: Rows) -> Result<(Each<KeyId>, Registers)> {
        let keys = self.keys.of(rows, &self.key_columns)?;
        run(host, &mut self.metrics, &keys, rows).map(|registers| (keys, registers))
    }

    /// The results of `added`.
    pub fn run_added(
        &mut self,
        host: &mut dyn Host,
        keys: &[KeyId],
        rows: Rows,
    ) -> Result<Vec<Column>> {
        let mut columns = Vec::new();
        for metrics in &mut self.added {
            let registers = run(host, metrics, keys, rows)?;
            columns.extend(metrics.results.per_row(host, &registers)?);
        }
        Ok(columns)
    }

    /// Remembers rows of the output, before any filter, for the purge to test.
    pub fn note_output(&mut self, keys: &Each<KeyId>, columns: &[Column]) -> Result<()> {
        let Some(Purge { latest, .. }) = &mut self.purge else { return Ok(()) };
        let results = latest.rows().conform(columns.to_vec())?;
        let results = Rows::Batch(&results);
        let stored = latest.store(results, keys.clone(), results.repeat(0))?;
        latest.admit_new(stored);
        Ok(())
    }

    /// The rows that pass the filter, in the order of the output.
    pub fn chosen(
        &self,
        host: &mut dyn Host,
        keys: &[KeyId],
        registers: &Registers,
        columns: Vec<Column>,
    ) -> Result<Vec<Column>> {
        let filter = self.filter.as_ref();
        let mut chosen = filter.map(|filter| filter.true_rows(host, registers)).transpose()?;
        if !self.keeps_order && keys.len() > 2 && self.keys.count() > 1 {
            let numbers = KeyId::numbers(keys);
            let kept = match &chosen {
                Some(chosen) => gather(numbers, chosen, NO_ROW),
                None => numbers.to_vec(),
            };
            let grouped = Groups::of(&[Column::from_codes(kept)])?.members().rows;
            chosen = Some(match chosen {
                Some(chosen) => gather(&chosen, &grouped, NO_ROW),
                None => grouped,
            });
        }
        Ok(match chosen {
            Some(chosen) => columns.iter().map(|column| column.take(&chosen)).collect(),
            None => columns,
        })
    }

    /// Between steps, forgets the keys whose last row passes the purge filter, if they are at least
    /// a tenth of all.
    #[inline]
    pub fn purge_keys(&mut self, step: &mut Step) -> Result<()> {
        if self.purges() { self.purge_now(step) } else { Ok(()) }
    }

    fn purge_now(&mut self, step: &mut Step) -> Result<()> {
        let Some(Purge { filter, parameter, every_nanos, checked_at, latest }) = &mut self.purge
        else {
            return Ok(());
        };
        latest.keep_latest();
        if step.now().saturating_sub(*checked_at) < *every_nanos {
            return Ok(());
        }
        *checked_at = step.now();
        let count = self.keys.count();
        let last_rows = self.keys.all().map(|key| latest.last(key)).collect();
        let last_rows = Relation::new(latest.rows(), &[]).take(RowId::into_numbers(last_rows));
        let stale =
            filter.true_rows(step.host, &last_rows).map_err(|error| error.context(*parameter))?;
        let stale = KeyId::from_numbers(stale);
        if stale.is_empty() || stale.len() * 10 < count {
            return Ok(());
        }
        let kept: Vec<KeyId> =
            self.keys.all().filter(|key| stale.binary_search(key).is_err()).collect();
        for metrics in std::iter::once(&mut self.metrics).chain(&mut self.added) {
            metrics.program.retain_keys(&kept, count)?;
        }
        latest.renumber(&self.keys.retain(&kept)?);
        Ok(())
    }

    pub fn byte_size(&self) -> usize {
        self.programs().map(Program::byte_size).sum::<usize>()
            + self.keys.values().byte_size()
            + self.purge.as_ref().map_or(0, |purge| purge.latest.byte_size())
    }

    /// The state of all but `added`.
    pub fn save(&self) -> Result<[Frame; 3]> {
        let latest = match &self.purge {
            Some(purge) => purge.latest.save()?,
            None => Frame::default(),
        };
        Ok([self.keys.values().clone(), self.metrics.program.save_all(self.keys.count())?, latest])
    }

    pub fn restore(&mut self, host: &mut dyn Host, state: [Frame; 3]) -> Result<()> {
        let [keys, program, latest] = state;
        self.keys.restore(&keys)?;
        if let Some(purge) = &mut self.purge {
            purge.latest.restore(latest, self.keys.count())?;
        }
        self.metrics.program.restore_all(host, &program)
    }

    /// When keys were last tested for a purge.
    pub fn checked_at(&self) -> i64 {
        self.purge.as_ref().map_or(0, |purge| purge.checked_at)
    }

    pub fn set_checked_at(&mut self, time: i64) {
        if let Some(purge) = &mut self.purge {
            purge.checked_at = time;
        }
    }
}

fn run(
    host: &mut dyn Host,
    metrics: &mut RowMetrics,
    keys: &[KeyId],
    rows: Rows,
) -> Result<Registers> {
    let program = &mut metrics.program;
    match rows {
        Rows::Batch(rows) => program.run(host, keys, rows.columns()),
        Rows::One(row) => {
            program.set_inputs(row);
            program.run_row(host, keys[0])?;
            program.row_as_batch()
        }
    }
}

impl Transactional for Grouping {
    #[inline]
    fn commit(&mut self) {
        self.metrics.commit();
        self.added.iter_mut().for_each(RowMetrics::commit);
        self.purge.iter_mut().for_each(|purge| purge.latest.commit());
    }

    fn rollback(&mut self) {
        self.metrics.rollback();
        self.added.iter_mut().for_each(RowMetrics::rollback);
        self.purge.iter_mut().for_each(|purge| purge.latest.rollback());
    }
}
