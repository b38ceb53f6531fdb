//! A query on a partitioned table. It reads only the partitions and columns that it needs, one
//! partition at a time, and keeps of each only the rows that pass `where`, or only their subtotals.

use std::sync::Arc;

use super::prune::{is_per_row, leading_conditions, prune};
use super::{Binder, DataSource, Relation, Scope, Segments, aggregate, select, source};
use crate::column::Frame;
use crate::error::{Result, bail};
use crate::expr::{BoundExpr, Input};
use crate::function::{Class, Function, Host, Intrinsic, Merge};
use crate::ir::query::{Query, Select, Source};
use crate::ir::{Expr, ExprKind, Name};
use crate::kernels::groups::Groups;
use crate::value::{Partition, Partitions, Value};

/// The parts of one table that a query needs.
struct TableScan {
    names: Vec<Name>,
    columns: Vec<usize>,
    /// Those columns, with no rows.
    schema: Frame,
    parts: Vec<Arc<dyn Partition>>,
    /// The first conditions of `where`, bound to `schema`.
    conditions: Vec<BoundExpr>,
    /// The positions of the partition columns in `schema`, if it has them all.
    partition_columns: Option<Vec<usize>>,
}

impl TableScan {
    fn new(
        host: &mut dyn Host,
        scope: &Scope,
        select: &Select,
        table: Partitions,
        names: &[Name],
    ) -> Result<TableScan> {
        let Partitions { schema: whole, partition_columns, parts } = table;
        let mut conditions =
            leading_conditions(host, scope, &Relation::new(&whole, names), &select.filters);
        let (parts, columns) = (prune(host, parts, &conditions), used_columns(select, &whole));
        let moved = |position: usize| columns.partition_point(|&used| used < position);
        conditions.iter_mut().for_each(|condition| condition.move_columns(&moved));
        let partition_columns =
            partition_columns.iter().map(|column| columns.binary_search(column).ok()).collect();
        Ok(TableScan {
            partition_columns,
            names: names.to_vec(),
            schema: whole.project(&columns),
            columns,
            parts,
            conditions,
        })
    }

    fn relation(&self, rows: &Frame) -> Relation {
        Relation::new(rows, &self.names)
    }

    fn read(&self, host: &mut dyn Host, part: &dyn Partition) -> Result<Relation> {
        host.poll()?;
        let mut rows = self.relation(&part.read(&self.columns)?);
        for condition in &self.conditions {
            let kept = condition.true_rows(host, &rows)?;
            if kept.len() < rows.rows() {
                rows = rows.take(kept);
            }
        }
        Ok(rows)
    }

    /// Runs the clauses that `read` has not.
    fn finish(
        &self,
        host: &mut dyn Host,
        scope: &Scope,
        select: &Select,
        rows: Relation,
    ) -> Result<Value> {
        let rows = select::filter(host, scope, rows, &select.filters[self.conditions.len()..])?;
        select::run_on(host, scope, select, rows)
    }
}

/// The expressions that are evaluated once the rows are grouped.
fn results(select: &mut Select) -> impl Iterator<Item = &mut Expr> {
    select
        .items
        .iter_mut()
        .chain(&mut select.having)
        .chain(select.order_by.iter_mut().map(|sort| &mut sort.key))
}

/// The positions of the columns that a query may name: at least one, which carries the number of
/// rows.
fn used_columns(select: &Select, schema: &Frame) -> Vec<usize> {
    fn mark(code: &mut Expr, schema: &Frame, used: &mut [bool]) {
        match &code.kind {
            ExprKind::Name { name, .. } | ExprKind::Member { name, .. }
                if let Some(at) = schema.position(name) =>
            {
                used[at] = true
            }
            ExprKind::Call { args, .. }
                if matches!(args[..], [Expr { kind: ExprKind::Star(_), .. }]) =>
            {
                return;
            }
            ExprKind::Star(_)
            | ExprKind::Query(_)
            | ExprKind::Quote(_)
            | ExprKind::Const(Value::Code(_)) => used.fill(true),
            _ => {}
        }
        for operand in code.operands_mut() {
            mark(operand, schema, used);
        }
    }
    let (mut query, mut used) = (select.clone(), vec![false; schema.width()]);
    results(&mut query).for_each(|code| mark(code, schema, &mut used));
    let Select { filters, group_by, cgroup_by, context_by, pivot_by, csort, .. } = query;
    let keys = [filters, group_by, cgroup_by, context_by, pivot_by].into_iter().flatten();
    keys.chain(csort.into_iter().map(|sort| sort.key))
        .for_each(|mut code| mark(&mut code, schema, &mut used));
    let columns: Vec<usize> = (0..used.len()).filter(|&position| used[position]).collect();
    if columns.is_empty() { vec![0] } else { columns }
}

pub fn run(
    host: &mut dyn Host,
    scope: &Scope,
    select: &Select,
    table: Partitions,
    names: &[Name],
) -> Result<Value> {
    let scan = TableScan::new(host, scope, select, table, names)?;
    let is_filtered = scan.conditions.len() == select.filters.len();
    let subtotals = if is_filtered && scan.parts.len() > 1 {
        PartialAggregate::plan(host, scope, select, &scan)
    } else {
        None
    };
    let enough = if is_filtered { rows_needed(host, scope, select, &scan)? } else { usize::MAX };
    let mut kept: Option<Frame> = None;
    for part in &scan.parts {
        let rows = scan.read(host, &**part)?;
        if rows.rows() > 0 {
            let rows = match &subtotals {
                Some(plan) => plan.reduce(host, &rows)?,
                None => rows.to_frame()?,
            };
            match &mut kept {
                Some(kept) => kept.append(&rows)?,
                None => kept = Some(rows),
            }
        }
        if kept.as_ref().is_some_and(|kept| kept.rows() >= enough) {
            break;
        }
    }
    match (kept, &subtotals) {
        (Some(rows), Some(subtotals)) => {
            scan.finish(host, scope, &subtotals.total, scan.relation(&rows))
        }
        (rows, _) => {
            scan.finish(host, scope, select, scan.relation(rows.as_ref().unwrap_or(&scan.schema)))
        }
    }
}

/// How many rows settle the result: all of them, unless the query only takes the first few.
fn rows_needed(
    host: &mut dyn Host,
    scope: &Scope,
    select: &Select,
    scan: &TableScan,
) -> Result<usize> {
    let is_plain = [&select.group_by, &select.cgroup_by, &select.context_by, &select.pivot_by]
        .iter()
        .all(|keys| keys.is_empty());
    if !is_plain || select.distinct || !select.order_by.is_empty() {
        return Ok(usize::MAX);
    }
    let Some(end) = select::limit_end(host, scope, select)? else { return Ok(usize::MAX) };
    let items = Binder::new(host, scope, &scan.relation(&scan.schema)).items(&select.items);
    Ok(if items.is_ok_and(|items| items.iter().all(|item| is_per_row(&item.formula))) {
        end
    } else {
        usize::MAX
    })
}

/// A query whose aggregates can be taken in each partition and then combined.
struct PartialAggregate {
    keys: Vec<BoundExpr>,
    aggregates: Vec<BoundExpr>,
    /// The query to run on the subtotals, where each group has the table's columns from its first
    /// row.
    total: Select,
}

impl PartialAggregate {
    fn plan(
        host: &mut dyn Host,
        scope: &Scope,
        select: &Select,
        scan: &TableScan,
    ) -> Option<PartialAggregate> {
        if [&select.cgroup_by, &select.context_by, &select.pivot_by]
            .iter()
            .any(|keys| !keys.is_empty())
        {
            return None;
        }
        let schema = scan.relation(&scan.schema);
        let mut binder = Binder::new(host, scope, &schema);
        let key = |code: &Expr| {
            binder.bind(code).ok().filter(|key| is_per_row(key) && !key.columns().is_empty())
        };
        let keys = select.group_by.iter().map(key).collect::<Option<Vec<_>>>()?;
        let (items, mut total) = (binder.items(&select.items).ok()?, select.clone());
        let is_key = |column: &usize| {
            keys.iter().any(|key| matches!(key, BoundExpr::Column(own) if own == column))
        };
        let has_whole_groups =
            scan.partition_columns.as_ref().is_some_and(|columns| columns.iter().all(is_key));
        let mut splitter = Splitter {
            binder,
            has_whole_groups,
            schema: &schema,
            is_grouped: !keys.is_empty(),
            aggregates: Vec::new(),
        };
        results(&mut total).try_for_each(|code| splitter.split(code))?;
        // A column is named after the code that was written, not after what replaced it.
        for (code, item) in total.items.iter_mut().zip(items) {
            if !item.aliased && item.formula.has_class(Class::Aggregate) {
                *code = ExprKind::Alias {
                    value: Box::new(code.clone()),
                    names: vec![item.name().into()],
                }
                .into();
            }
        }
        (!splitter.aggregates.is_empty()).then_some(PartialAggregate {
            keys,
            aggregates: splitter.aggregates,
            total,
        })
    }

    fn reduce(&self, host: &mut dyn Host, rows: &Relation) -> Result<Frame> {
        let keys =
            self.keys.iter().map(|key| key.column(host, rows)).collect::<Result<Vec<_>>>()?;
        let groups = if keys.is_empty() {
            Groups::from_ids(vec![0; rows.rows()])
        } else {
            Groups::of(&keys)?
        };
        let (segments, mut reduced) =
            (Segments::groups(rows, &groups), rows.take(groups.firsts.clone()).to_frame()?);
        for (index, formula) in self.aggregates.iter().enumerate() {
            reduced.set_column(&subtotal_name(index), aggregate(host, formula, &segments)?)?;
        }
        Ok(reduced)
    }
}

/// A name that no script can write.
fn subtotal_name(index: usize) -> String {
    format!("\0{index}")
}

struct Splitter<'a> {
    binder: Binder<'a>,
    schema: &'a Relation,
    is_grouped: bool,
    /// Whether no group spans partitions, so that any aggregate is complete within one.
    has_whole_groups: bool,
    aggregates: Vec<BoundExpr>,
}

impl Splitter<'_> {
    /// Replaces each aggregate by code that combines its subtotals, or gives `None` if some part
    /// cannot be split.
    fn split(&mut self, code: &mut Expr) -> Option<()> {
        match &mut code.kind {
            ExprKind::Const(Value::Scalar(_) | Value::Nothing) => return Some(()),
            ExprKind::Alias { value, names } if names.len() == 1 => return self.split(value),
            ExprKind::Name { .. } | ExprKind::Member { .. } => {
                return self.is_grouped.then_some(());
            }
            ExprKind::Call { .. } => {}
            _ => return None,
        }
        let formula = self.binder.bind(code).ok()?;
        match (formula.class()?, &mut code.kind) {
            (Class::Elementwise, ExprKind::Call { args, .. }) => {
                args.iter_mut().try_for_each(|arg| self.split(arg))
            }
            (Class::Aggregate, _) => {
                self.combined(&formula).map(|combined| code.kind = combined.kind)
            }
            _ => None,
        }
    }

    fn combined(&mut self, formula: &BoundExpr) -> Option<Expr> {
        let (Some(Function::Builtin(builtin)), args) = (formula.function(), formula.operands())
        else {
            return None;
        };
        if self.has_whole_groups
            && formula.find(&|part| matches!(part, BoundExpr::Subquery(_))).is_none()
        {
            return Some(self.subtotal(self.intrinsic(Intrinsic::First), formula.clone()));
        }
        let mut is_number = true;
        for arg in args {
            let column =
                arg.column(self.binder.host, self.schema).ok().filter(|column| column.is_flat())?;
            is_number &= column.ty().is_integral() || column.ty().is_floating();
            let reads_rows = !arg.columns().is_empty() || matches!(arg, BoundExpr::EveryRow);
            if !is_per_row(arg) || !reads_rows {
                return None;
            }
        }
        match (builtin.merge?, args) {
            (Merge::Itself, [_]) => {
                Some(self.subtotal(Function::Builtin(builtin), formula.clone()))
            }
            (Merge::Sum, _) => Some(self.summed(formula.clone())),
            (Merge::Count, [_]) => {
                let total = self.summed(formula.clone());
                Some(Expr::call(self.intrinsic(Intrinsic::ToInt), vec![total]))
            }
            (Merge::Mean, [values]) if is_number => {
                let values = self.bound(Intrinsic::ToDouble, vec![values.clone()])?;
                let sum = self.bound(Intrinsic::Sum, vec![values.clone()])?;
                let count = self.bound(Intrinsic::Count, vec![values])?;
                Some(self.ratio_of_sums(sum, count))
            }
            (Merge::WeightedMean, [values, weights]) if is_number => {
                let is_valid = self.bound(Intrinsic::IsValid, vec![values.clone()])?;
                let [sum, weight] = [values.clone(), is_valid].map(|values| {
                    let values = self.bound(Intrinsic::ToDouble, vec![values])?;
                    self.bound(Intrinsic::WeightedSum, vec![values, weights.clone()])
                });
                Some(self.ratio_of_sums(sum?, weight?))
            }
            _ => None,
        }
    }

    /// Has `formula` taken in each partition, and gives the call of `combine` on the results.
    fn subtotal(&mut self, combine: Function, formula: BoundExpr) -> Expr {
        self.aggregates.push(formula);
        Expr::call(combine, vec![Expr::name(&subtotal_name(self.aggregates.len() - 1))])
    }

    fn summed(&mut self, formula: BoundExpr) -> Expr {
        self.subtotal(self.intrinsic(Intrinsic::Sum), formula)
    }

    fn ratio_of_sums(&mut self, above: BoundExpr, below: BoundExpr) -> Expr {
        let sums = vec![self.summed(above), self.summed(below)];
        Expr::call(self.intrinsic(Intrinsic::Ratio), sums)
    }

    fn intrinsic(&self, intrinsic: Intrinsic) -> Function {
        self.binder.host.intrinsic(intrinsic)
    }

    fn bound(&mut self, intrinsic: Intrinsic, args: Vec<BoundExpr>) -> Option<BoundExpr> {
        self.binder.builtin(intrinsic, args).ok()
    }
}

fn select_of(code: &Expr) -> Result<Select> {
    match &code.kind {
        ExprKind::Query(query) if let Query::Select(select) = &**query => Ok(Select::clone(select)),
        _ => bail!("expected a select statement as metacode, such as <select * from t>"),
    }
}

/// Lets a query run in any session, by replacing its variables with their values.
fn freeze(host: &mut dyn Host, select: &mut Select, schema: &Frame) {
    let codes =
        select.filters.iter_mut().chain(&mut select.items).filter(|code| code.label().is_none());
    codes.for_each(|code| super::freeze_variables(host, code, schema));
}

/// A data source that runs a query on just the rows that pass some conditions.
pub fn restricted_source(host: &mut dyn Host, code: &Expr, conditions: Vec<Expr>) -> Result<Value> {
    let (scope, mut select) = (Scope::default(), select_of(code)?);
    if let Some(from) = &select.from
        && let Some((table, names)) = source::single_table(host, &scope, from)?
    {
        freeze(host, &mut select, &table.schema());
        select.from =
            Some(Source::Table { table: Expr::constant(table), alias: names.first().cloned() });
    }
    select.filters.splice(0..0, conditions);
    Ok(DataSource::value(code.to_string(), move |host| {
        select::run(host, &Scope::of_statement(), &select)
    }))
}

/// A data source for each partition that a query reads, or one for a query on any other table.
pub fn data_sources(host: &mut dyn Host, code: &Expr, force: bool) -> Result<Vec<Value>> {
    let (scope, mut select) = (Scope::default(), select_of(code)?);
    let found = select
        .from
        .as_ref()
        .map(|from| source::single_table(host, &scope, from))
        .transpose()?
        .flatten();
    let (table, names) = match &found {
        Some((table, names)) if let Some(partitioned) = table.partitioned() => {
            (partitioned.parts()?, names)
        }
        _ => return Ok(vec![restricted_source(host, code, Vec::new())?]),
    };
    let schema = table.schema.clone();
    let is_key = |column: &usize| {
        select
            .group_by
            .iter()
            .any(|key| key.label().and_then(|name| schema.position(name)) == Some(*column))
    };
    let splits_groups = !select.group_by.is_empty() && !table.partition_columns.iter().all(is_key);
    if !force && (splits_groups || !select.order_by.is_empty()) {
        bail!(
            "a query with order by, or with a group by that lacks a partition column, \
             cannot be split: set forcePartition=true"
        );
    }
    freeze(host, &mut select, &schema);
    let mut scan = TableScan::new(host, &scope, &select, table, names)?;
    let (parts, plan) = (std::mem::take(&mut scan.parts), Arc::new((scan, select)));
    let source = |(index, part): (usize, Arc<dyn Partition>)| {
        let plan = plan.clone();
        DataSource::value(format!("{code} [partition = {index}]"), move |host| {
            let rows = plan.0.read(host, &*part)?;
            plan.0.finish(host, &Scope::default(), &plan.1, rows)
        })
    };
    Ok(parts.into_iter().enumerate().map(source).collect())
}
