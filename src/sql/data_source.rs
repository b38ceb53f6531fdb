//! A data source: one piece of a large input, read only when it is asked for.

use std::fmt;
use std::sync::Arc;

use super::plan::{self, Planner, Step};
use super::{Relation, Scope, prune, select};
use crate::column::Frame;
use crate::error::{Result, bail};
use crate::function::Host;
use crate::ir::query::{Query, Select, Source};
use crate::ir::{Expr, ExprKind};
use crate::value::{Object, Partition, Snapshot, Table, Value};

type Read = dyn Fn(&mut dyn Host) -> Result<Value> + Send + Sync;

/// A piece of a large input, with the function that reads it.
pub struct DataSource {
    description: String,
    read: Box<Read>,
}

impl DataSource {
    /// The sources in an argument that is one source or a tuple of them.
    pub fn list(sources: &Value) -> Vec<Value> {
        match sources {
            Value::Tuple(tuple) => tuple.items.clone(),
            source => vec![source.clone()],
        }
    }

    pub fn value(
        description: String,
        read: impl Fn(&mut dyn Host) -> Result<Value> + Send + Sync + 'static,
    ) -> Value {
        Value::Object(Arc::new(DataSource { description, read: Box::new(read) }))
    }

    /// What a data source holds. Any other value stands for itself.
    pub fn read(host: &mut dyn Host, source: &Value) -> Result<Value> {
        match source.as_object::<DataSource>() {
            Some(source) => (source.read)(host),
            None => Ok(source.clone()),
        }
    }

    pub fn rows_of(host: &mut dyn Host, source: &Value) -> Result<Frame> {
        match DataSource::read(host, source)? {
            Value::Table(table) => table.read(),
            other => bail!("expected a table or a data source, not {}", other.describe()),
        }
    }
}

impl fmt::Debug for DataSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DataSource< {} >", self.description)
    }
}

impl Object for DataSource {
    fn type_name(&self) -> &'static str {
        "DATASOURCE"
    }

    fn describe(&self) -> String {
        format!("{self:?}")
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
        && let Some((table, names)) = plan::single_table(host, &scope, from)?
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

/// The table that a query reads, unless it has a join.
pub fn table_of_query(host: &mut dyn Host, code: &Expr) -> Result<Option<Table>> {
    let Some(from) = select_of(code)?.from else { return Ok(None) };
    Ok(plan::single_table(host, &Scope::default(), &from)?.map(|(table, _)| table))
}

/// A data source for each partition that a query reads, or one for a query on any other table.
pub fn data_sources(host: &mut dyn Host, code: &Expr, force: bool) -> Result<Vec<Value>> {
    Ok(partition_sources(host, code, force)?.into_iter().map(|(_, source)| source).collect())
}

/// A data source, with the partition that it reads if it reads one.
type PartitionSource = (Option<Arc<dyn Partition>>, Value);

/// As [`data_sources`], with their partitions.
pub fn partition_sources(
    host: &mut dyn Host,
    code: &Expr,
    force: bool,
) -> Result<Vec<PartitionSource>> {
    let (scope, mut select) = (Scope::default(), select_of(code)?);
    let found = select
        .from
        .as_ref()
        .map(|from| plan::single_table(host, &scope, from))
        .transpose()?
        .flatten();
    let (handle, table, names) = match &found {
        Some((table, names)) if let Some(partitioned) = table.partitioned() => {
            (table.clone(), partitioned.parts()?, names.clone())
        }
        _ => return Ok(vec![(None, restricted_source(host, code, Vec::new())?)]),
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
    let conditions =
        prune::leading_conditions(host, &scope, &Relation::new(&schema, &names), &select.filters);
    let parts = prune::prune(host, &table, &conditions);
    let query = Arc::new((select, handle, names, table));
    let source = |(index, part): (usize, Arc<dyn Partition>)| {
        let query = query.clone();
        DataSource::value(format!("{code} [partition = {index}]"), move |host| {
            let ((select, handle, names, table), scope) = (&*query, Scope::default());
            let mut node =
                plan::Node::scan(handle.clone(), Some(Snapshot::Partitions(table.clone())), names);
            if let Step::Scan(scan) = &mut node.step {
                scan.only = Some(part.clone());
            }
            let mut planner = Planner::new(host, &scope);
            let mut planned = planner.select_from(select, node)?;
            select::finish(&mut planner, select, &mut planned)
        })
    };
    Ok(parts.iter().cloned().map(Some).zip(parts.iter().cloned().enumerate().map(source)).collect())
}
