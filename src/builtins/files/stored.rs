//! The tables of a database.

use std::sync::Arc;

use super::databases::{handle, per_level, plain_settings, scheme_fields};
use crate::column::{Column, Frame, Type};
use crate::error::{Result, bail};
use crate::function::{Call, builtins};
use crate::io::database::{self, Database, Definition, Keep, Kind, PartitionColumn, StoredTable};
use crate::ir::{Expr, ExprKind};
use crate::value::{Table, TableProvider, Value};

builtins! {
    /// Makes an empty partitioned table with the columns of `table`. A partition column may be a call such as
    /// `"f(id)"`. `compressMethods` and the arguments from `sortKeyMappingFunction` to `compressHashSortKey` have no effect.
    "createPartitionedTable(dbHandle, table, [tableName], [partitionColumns], [compressMethods], [sortColumns|primaryKey], [keepDuplicates=ALL], [sortKeyMappingFunction], [softDelete=false], [indexes], [latestKeyCache=false], [compressHashSortKey=true], [encryptMode='plaintext'])", Effect, create_like;
    /// Makes an empty database table that is not partitioned.
    "createDimensionTable(dbHandle, table, tableName, [compressMethods], [sortColumns|primaryKey], [keepDuplicates=ALL], [softDelete=false], [indexes], [encryptMode='plaintext'])", Effect, create_like, aliases = "createTable";
    /// A handle on a database table. From a database in a folder, a table that is not partitioned, or one with
    /// `partitions` or `memoryMode`, is copied into memory.
    "loadTable(database, tableName, [partitions], [memoryMode=false])", Volatile, load;
    /// Runs a query on a database table, and gives its rows as a table in memory.
    "loadTableBySQL(sql)", Volatile, |call| match call.arg(0).clone() {
        Value::Code(query) if matches!(query.kind, ExprKind::Query(_)) => call.host.evaluate(&query),
        _ => Err(call.wrong(0, "SQL metacode")),
    };
    /// Saves a table, not partitioned, to a database in a folder. `compression` has no effect.
    "saveTable(dbHandle, table, [tableName], [append=false], [compression=false])", Effect, save;
    /// Whether a database has a table.
    "existsTable(dbUrl, tableName)", Volatile, |call| {
        let (url, name) = (call.string(0)?, call.string(1)?);
        Ok((database::exists(call.host, &url) && Database::open(call.host, &url)?.has_table(&name)).into())
    };
    /// Deletes a database table.
    "dropTable(dbHandle, tableName)", Effect, |call| handle(call, 0)?.drop_table(&call.string(1)?).map(|()| Value::Nothing);
    /// Deletes every row of a database table.
    "truncate(dbUrl, tableName)", Effect, |call| named(call, 1)?.drop_partitions(call.host, &|_| true).map(|()| Value::Nothing);
    /// Renames a database table, and returns a handle on it. Older handles stop working.
    "renameTable(dbHandle, tableName, newTableName)", Effect, |call| {
        let (name, new_name) = (call.string(1)?, call.string(2)?);
        handle(call, 0)?.rename_table(&name, &new_name)?;
        Ok(Table::new(named(call, 2)?).into())
    };
    /// Sets comments on a database table's columns, from a dictionary by column name. `schema` shows them.
    "setColumnComment(table, columnComments)", Effect, |call| {
        let table = stored(call)?;
        let (change, comments) = (table.begin_change(call.host)?, by_column(call, 1, &table.schema())?);
        table.annotate(&change, |own| comments.into_iter().for_each(|(at, text)| own.columns[at].comment = text)).map(|()| Value::Nothing)
    };
    /// Sets the `tableComment` that `schema` shows for a database table.
    "setTableComment(table, comment)", Effect, |call| {
        let (table, comment) = (stored(call)?, call.string(1)?);
        table.annotate(&table.begin_change(call.host)?, |own| own.comment = comment).map(|()| Value::Nothing)
    };
}

fn stored(call: &Call) -> Result<Arc<StoredTable>> {
    call.table(0)?.store().ok_or_else(|| call.wrong(0, "a database table"))
}

/// The table that an argument names, in the database of argument 0.
fn named(call: &Call, index: usize) -> Result<Arc<StoredTable>> {
    let name = call.string(index)?;
    handle(call, 0)?.table(&name)
}

/// A dictionary of texts by column name, as positions and texts.
fn by_column(call: &Call, index: usize, schema: &Frame) -> Result<Vec<(usize, String)>> {
    let Value::Dict(dict) = call.arg(index) else {
        return Err(call.wrong(index, "a dictionary by column name"));
    };
    let entry = |(name, text): (&crate::column::Scalar, &Value)| match text.as_str() {
        Some(text) => Ok((schema.find(&name.to_string())?, text.to_owned())),
        None => Err(call.wrong(index, "a dictionary of strings")),
    };
    dict.read().entries.iter().map(entry).collect()
}

fn create_like(call: &mut Call) -> Result<Value> {
    let database = handle(call, 0)?;
    let is_in_memory = database.site.url.is_empty();
    // A database in memory can be given its partitions as tables.
    let (schema, rows) = match call.arg(1).clone() {
        Value::Tuple(ref tables)
            if is_in_memory && let Some(Value::Table(first)) = tables.items.first() =>
        {
            (first.schema(), tables.items.to_vec())
        }
        _ => (call.table(1)?.schema(), Vec::new()),
    };
    let table = Table::new(create(call, &database, &schema)?);
    rows.chunks(1).try_for_each(|rows| table.insert(call.host, rows).map(drop))?;
    Ok(table.into())
}

fn partition_column(call: &mut Call, text: &str, schema: &Frame) -> Result<PartitionColumn> {
    fn columns(code: &mut Expr, schema: &Frame) -> Vec<String> {
        match &code.kind {
            ExprKind::Name { name, .. } if schema.position(name).is_some() => {
                vec![name.to_string()]
            }
            _ => code
                .operands_mut()
                .into_iter()
                .flat_map(|operand| columns(operand, schema))
                .collect(),
        }
    }
    if schema.position(text).is_some() || !text.contains('(') {
        return Ok(PartitionColumn {
            name: schema.names()[schema.find(text)?].clone(),
            call: None,
        });
    }
    match &columns(&mut call.host.session_mut().parse(text, &[])?, schema)[..] {
        [name] => Ok(PartitionColumn { name: name.clone(), call: Some(text.into()) }),
        _ => bail!("the partition function {text} must be given exactly one column"),
    }
}

/// Makes a table from whichever of the arguments of `createPartitionedTable` this function has.
pub fn create(call: &mut Call, database: &Database, schema: &Frame) -> Result<Arc<StoredTable>> {
    let (builtin, settings) = (call.builtin, database.settings()?);
    let at = |name| builtin.position(name);
    let mut definition = Definition {
        soft_delete: call.optional(at("softDelete"), Call::bool)?.unwrap_or(false),
        ..Definition::default()
    };
    definition.set_columns(schema);
    call.optional(at("encryptMode"), |call, index| call.choice(index, &[("plaintext", ())]))?;
    if call.has(at("compressMethods")) {
        for (position, method) in by_column(call, at("compressMethods"), schema)? {
            if !["lz4", "delta", "zstd", "chimp"].contains(&method.as_str()) {
                bail!("compressMethods must be lz4, delta, zstd or chimp, not '{method}'");
            }
            definition.columns[position].compression = method;
        }
    }
    let mut columns = call.optional(at("partitionColumns"), Call::strings)?.unwrap_or_default();
    columns.retain(|text| !text.is_empty());
    let levels = settings.levels.iter().filter(|level| level.kind != Kind::Seq).count();
    if columns.len() != levels && at("partitionColumns") != crate::function::Builtin::ABSENT {
        bail!(
            "partitionColumns must name a column for each level of the scheme: {levels}, not {}",
            columns.len()
        );
    }
    definition.partition_columns =
        columns.iter().map(|text| partition_column(call, text, schema)).collect::<Result<_>>()?;
    for name in call.optional(at("sortColumns"), Call::strings)?.unwrap_or_default() {
        let column = schema.column(&name)?;
        if !column.is_flat() || column.ty().is_floating() || column.ty() == Type::Blob {
            bail!("the sort or key column '{name}' cannot be of type {}", column.column_type());
        }
        definition.sort_columns.push(schema.names()[schema.find(&name)?].clone());
    }
    let keep = call.optional(at("keepDuplicates"), Call::count)?.unwrap_or(0);
    let keep = [Keep::All, Keep::First, Keep::Last].get(keep).copied();
    let keep = keep.ok_or_else(|| call.wrong(at("keepDuplicates"), "ALL, FIRST or LAST"))?;
    let is_key = |column: &PartitionColumn| {
        definition.sort_columns.iter().any(|key| key.eq_ignore_ascii_case(&column.name))
    };
    match (settings.engine.as_str(), definition.sort_columns.is_empty()) {
        ("TSDB", true) => bail!("a table of the TSDB engine needs sortColumns"),
        ("TSDB", false) => definition.keep = keep,
        ("PKEY", false) if definition.partition_columns.iter().all(is_key) => {
            definition.keep = Keep::Last
        }
        ("PKEY", _) => bail!(
            "a table of the PKEY engine needs a primaryKey that includes its partition columns"
        ),
        (_, true)
            if settings.url.is_empty()
                && let Ok(keys @ [_, ..]) =
                    call.table(at("table")).map(|table| table.keys()).as_deref() =>
        {
            (definition.sort_columns, definition.keep) =
                (schema.project(keys).names().to_vec(), Keep::Last);
        }
        (_, true) if keep == Keep::All => {}
        _ => {
            call.host.warn("sortColumns and keepDuplicates have no effect unless the database has engine=\"TSDB\"");
            definition.sort_columns.clear();
        }
    }
    let name = call.optional(at("tableName"), Call::string)?.unwrap_or_default();
    database.create_table(call.host, &name, definition)
}

fn load(call: &mut Call) -> Result<Value> {
    let (table, in_memory) = (named(call, 1)?, call.optional(3, Call::bool)?.unwrap_or(false));
    if table.site.is_dfs() && (call.has(2) || in_memory) {
        bail!(
            "partitions and memoryMode are for a database in a folder: query a dfs:// table with select"
        );
    }
    if let Some(values) = call.optional(2, Call::column)? {
        let [level] = &table.site.scheme()[..] else {
            bail!("partitions needs a scheme of one level")
        };
        let wanted: Vec<_> =
            level.place(&values)?.scalars().map(|place| vec![database::Atom::of(&place)]).collect();
        return Ok(table.parts_where(|key| wanted.contains(key))?.read()?.into());
    }
    let is_copied = !table.site.is_dfs() && (in_memory || table.site.scheme().is_empty());
    Ok(if is_copied { table.read()?.into() } else { Table::new(table).into() })
}

fn save(call: &mut Call) -> Result<Value> {
    let rows = call.frame(1)?;
    let Some(name) =
        call.optional(2, Call::string)?.or_else(|| call.label(1).map(ToString::to_string))
    else {
        return Err(call.wrong(2, "a name"));
    };
    let database = match call.arg(0).as_str() {
        Some(url) if !url.contains("://") && !database::exists(call.host, url) => {
            Database::open_or_create(call.host, plain_settings(url.into()))?
        }
        _ => handle(call, 0)?,
    };
    if !database.site.scheme().is_empty() {
        bail!(
            "saveTable needs a database with no partitions: use createPartitionedTable and append!"
        );
    }
    let append = call.optional(3, Call::bool)?.unwrap_or(false);
    database.save_table(call.host, &name, rows, append).map(|()| Value::Nothing)
}

/// What `schema` says of a database table, beyond its columns.
pub fn describe(table: &StoredTable) -> Result<Vec<(&'static str, Value)>> {
    let layout = table.layout();
    let (definition, columns) = (&layout.definition, &layout.partition_columns);
    let methods = Frame::from_pairs([
        ("name", Column::from_strings(layout.schema.names())?),
        (
            "compressMethods",
            Column::from_strings(definition.columns.iter().map(|column| &column.compression))?,
        ),
    ])?;
    let mut fields = vec![
        ("engineType", table.site.engine.as_str().into()),
        ("dbUrl", table.site.url.as_str().into()),
        ("tableName", table.name.as_str().into()),
        ("tableOwner", "admin".into()),
        ("tableComment", definition.comment.as_str().into()),
        ("compressMethods", methods.into()),
    ];
    if table.site.engine == "PKEY" {
        fields.push(("primaryKey", Value::strings(&definition.sort_columns)?));
    } else if !definition.sort_columns.is_empty() {
        fields.push(("sortColumns", Value::strings(&definition.sort_columns)?));
        fields.push(("keepDuplicates", format!("{:?}", definition.keep).to_uppercase().into()));
        fields.push(("softDelete", definition.soft_delete.into()));
    }
    if !columns.is_empty() {
        let each = |field: &dyn Fn(usize) -> Value| {
            per_level(columns.iter().copied().map(field).collect())
        };
        let calls = definition
            .partition_columns
            .iter()
            .map(|column| column.call.as_deref().unwrap_or("asis"));
        fields.extend([
            ("partitionColumnIndex", each(&Value::from)?),
            ("partitionColumnName", each(&|at| layout.schema.names()[at].as_str().into())?),
            (
                "partitionColumnType",
                each(&|at| i32::from(layout.schema.columns()[at].ty().id()).into())?,
            ),
            ("partitionFunction", Value::strings(calls)?),
        ]);
        fields.extend(scheme_fields(&table.site.scheme(), &table.partition_keys()?)?);
    }
    Ok(fields)
}
