//! Listing the partitions of every table, which DolphinDB calls chunks.

use md5::{Digest, Md5};

use crate::builtins::files::databases::handle;
use crate::builtins::streams::status::{Record, table as record_table};
use crate::column::{Scalar, Type, Wide};
use crate::error::Result;
use crate::function::{Call, builtins};
use crate::io::database::{self, Database, PartitionSize, path_of};
use crate::kernels::wildcards::Wildcards;
use crate::stream::subscription::NODE_ALIAS;
use crate::value::Value;

builtins! {
    /// A table of the partitions of `dfs://` tables, with their rows and, on request, their bytes
    /// in Parquet files. `chunkPath` is one or more paths with `%`, `*` and `?`, and a `top` of -1
    /// lists all.
    /// > db = database("dfs://shop", VALUE, `A`B)
    /// > rows = table(`A`B`B as sym, 3 5 8 as lots)
    /// > trades = createPartitionedTable(db, rows, `trades, `sym).append!(rows)
    /// > select dfsPath, rowNum from getTabletsMeta("/shop/%")
    /// dfsPath        rowNum
    /// -------------- ------
    /// /shop/A/trades 1
    /// /shop/B/trades 2
    "getTabletsMeta([chunkPath: strings], [tableName: string], [diskUsage: bool = false], \
        [top: integer = 1024]) -> table", Volatile, |call| list(call, tablet);
    /// As `getTabletsMeta`, with each partition's node, and a `type` of 1 and a `state` of 0, which
    /// mean a table's chunk that is complete.
    /// > db = database("dfs://shop", VALUE, `A`B)
    /// > rows = table(`A`B as sym, 3 5 as lots)
    /// > trades = createPartitionedTable(db, rows, `trades, `sym).append!(rows)
    /// > getChunksMeta("%/B/%").dfsPath
    /// ["/shop/B/trades"]
    "getChunksMeta([chunkPath: strings], [top: integer = 1024]) -> table", Volatile,
        |call| list(call, chunk);
    /// A table of every partition of every `dfs://` table, each with its one replica.
    /// > db = database("dfs://shop", VALUE, `A`B)
    /// > rows = table(`A`B as sym, 3 5 as lots)
    /// > trades = createPartitionedTable(db, rows, `trades, `sym).append!(rows)
    /// > exec file from getClusterChunksStatus() where state = "COMPLETE"
    /// ["/shop/A/trades","/shop/B/trades"]
    "getClusterChunksStatus() -> table", Volatile, |call| list(call, chunk_status);
    /// The path of every table of a database.
    /// > db = database("dfs://shop", VALUE, `A`B)
    /// > createDimensionTable(db, table(1:0, [`sym], [SYMBOL]), `names)
    /// > getDFSTablesByDatabase("dfs://shop")
    /// ["dfs://shop/names"]
    "getDFSTablesByDatabase(directory: string) -> STRING", Volatile, table_paths;
}

/// A partition's path ends in its table's `physicalIndex`, which is the table's name.
pub fn chunk_path(database: &str, partition: &str, table: &str) -> String {
    format!("{database}{partition}/{table}")
}

/// The same for a path in every process, and in backups.
pub fn chunk_id(path: &str) -> Scalar {
    Scalar::Wide(Type::Uuid, Wide::from_bits(u128::from_be_bytes(Md5::digest(path).into())))
}

#[derive(Default)]
struct Chunk {
    path: String,
    table: String,
    size: PartitionSize,
}

impl Chunk {
    fn dfs_path(&self) -> &str {
        self.path.trim_start_matches("dfs:/")
    }

    fn names(&self) -> Record {
        vec![
            ("chunkId", chunk_id(&self.path).to_string().into()),
            ("path", self.size.folder.display().to_string().into()),
            ("dfsPath", self.dfs_path().into()),
        ]
    }
}

fn tablet(chunk: &Chunk, has_bytes: bool) -> Record {
    let mut record = chunk.names();
    record.push(("tableName", chunk.table.as_str().into()));
    record.push(("rowNum", (chunk.size.rows as i64).into()));
    record.extend(has_bytes.then(|| ("diskUsage", (chunk.size.bytes as i64).into())));
    record
}

fn chunk(chunk: &Chunk, _: bool) -> Record {
    let state = vec![("type", 1.into()), ("state", 0.into())];
    [vec![("site", NODE_ALIAS.into())], chunk.names(), state].concat()
}

fn chunk_status(chunk: &Chunk, _: bool) -> Record {
    vec![
        ("chunkId", chunk_id(&chunk.path).to_string().into()),
        ("file", chunk.dfs_path().into()),
        ("state", "COMPLETE".into()),
        ("replicas", NODE_ALIAS.into()),
        ("replicaCount", 1.into()),
        ("permission", "READ_WRITE".into()),
    ]
}

fn list(call: &mut Call, record: fn(&Chunk, bool) -> Record) -> Result<Value> {
    let patterns = call.optional("chunkPath", Call::strings)?.unwrap_or_else(|| vec!["%".into()]);
    let patterns: Vec<_> = patterns.iter().map(|pattern| pattern.replace('*', "%")).collect();
    let patterns: Vec<_> = patterns.iter().map(|pattern| Wildcards::new(pattern)).collect();
    let is_limited = call.takes("top") && call.int("top")? != -1;
    let most = if is_limited { call.positive("top")? } else { usize::MAX };
    let (only, has_bytes) = (call.optional("tableName", Call::string)?, call.flag("diskUsage")?);
    let mut records = Vec::new();
    for url in database::urls(call.host)? {
        let database = Database::open(call.host, &url)?;
        let mut names = database.table_names();
        names.retain(|name| only.as_ref().is_none_or(|only| only == name));
        for table in names {
            call.host.poll()?;
            for (key, size) in database.table(&table)?.partition_sizes()? {
                let path = chunk_path(&url, &path_of(&database.site.scheme(), &key), &table);
                let chunk = Chunk { path, table: table.clone(), size };
                if records.len() < most && patterns.iter().any(|own| own.matches(chunk.dfs_path()))
                {
                    records.push(record(&chunk, has_bytes));
                }
            }
        }
    }
    record_table(&record(&Chunk::default(), has_bytes), &records)
}

fn table_paths(call: &mut Call) -> Result<Value> {
    let database = handle(call, 0)?;
    Value::strings(
        database.table_names().iter().map(|name| format!("{}/{name}", database.site.url)),
    )
}
