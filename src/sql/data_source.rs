//! A data source: one piece of a large input, read only when it is asked for.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use super::plan::{self, Planner, Step};
use super::{Relation, Scope, prune, select};
use crate::column::Frame;
use crate::error::{Result, bail};
use crate::function::{Function, Host};
use crate::ir::query::{Query, Select, Source};
use crate::ir::{Expr, ExprKind, Name};
use crate::value::{Object, Partition, Partitions, Snapshot, Table, Value};

/// What reads one piece of a large input.
pub trait Reader: Any + Send + Sync {
    fn read(&self, host: &mut dyn Host) -> Result<Value>;
}

/// A piece of a large input, with what reads it.
#[derive(Clone)]
pub struct DataSource {
    pub description: String,
    reader: Arc<dyn Reader>,
}

/// Runs a whole query.
pub struct QueryReader(pub Query);

impl Reader for QueryReader {
    fn read(&self, host: &mut dyn Host) -> Result<Value> {
        super::execute(host, &self.0)
    }
}

/// A query on a partitioned table, with the table as it was when the query was split.
pub struct SplitQuery {
    pub select: Select,
    pub table: Table,
    /// Those that the query has for the table.
    pub names: Vec<Name>,
    pub partitions: Partitions,
}

/// Runs a query on one partition.
pub struct PartitionReader {
    pub query: Arc<SplitQuery>,
    pub partition: Arc<dyn Partition>,
}

impl Reader for PartitionReader {
    fn read(&self, host: &mut dyn Host) -> Result<Value> {
        let (SplitQuery { select, table, names, partitions }, scope) =
            (&*self.query, Scope::default());
        let snapshot = Some(Snapshot::Partitions(partitions.clone()));
        let mut node = plan::Node::scan(table.clone(), snapshot, names);
        if let Step::Scan(scan) = &mut node.step {
            scan.only = Some(self.partition.clone());
        }
        let mut planner = Planner::new(host, &scope);
        let mut planned = planner.select_from(select, node)?;
        select::finish(&mut planner, select, &mut planned)
    }
}

/// Applies a function to what another source reads.
pub struct TransformingReader {
    pub source: Value,
    pub function: Function,
}

impl Reader for TransformingReader {
    fn read(&self, host: &mut dyn Host) -> Result<Value> {
        let data = DataSource::read(host, &self.source)?;
        host.call(&self.function, &mut [data])
    }
}

impl DataSource {
    /// The sources in an argument that is one source or a tuple of them.
    pub fn list(sources: &Value) -> Vec<Value> {
        match sources {
            Value::Tuple(tuple) => tuple.items.clone(),
            source => vec![source.clone()],
        }
    }

    pub fn value(description: String, reader: impl Reader) -> Value {
        Value::Object(Arc::new(DataSource { description, reader: Arc::new(reader) }))
    }

    /// Its reader, if that is a `T`.
    pub fn reader<T: Reader>(&self) -> Option<&T> {
        (&*self.reader as &dyn Any).downcast_ref()
    }

    /// What a data source holds. Any other value stands for itself.
    pub fn read(host: &mut dyn Host, source: &Value) -> Result<Value> {
        match source.as_object::<DataSource>() {
            Some(source) => source.reader.read(host),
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
    Ok(DataSource::value(code.to_string(), QueryReader(Query::Select(select.into()))))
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
    let query = Arc::new(SplitQuery { select, table: handle, names, partitions: table });
    let source = |(index, partition): (usize, Arc<dyn Partition>)| {
        let reader = PartitionReader { query: query.clone(), partition };
        DataSource::value(format!("{code} [partition = {index}]"), reader)
    };
    Ok(parts.iter().cloned().map(Some).zip(parts.iter().cloned().enumerate().map(source)).collect())
}
