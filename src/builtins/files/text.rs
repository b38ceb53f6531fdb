//! Loading and saving delimited text.

use super::{path, path_to_change};
use crate::column::{Column, ColumnType, Frame, Type, memory};
use crate::error::{Result, bail, error};
use crate::function::{Call, Progress, builtins};
use crate::io;
use crate::io::text::{ColumnSpec, Options, Pattern, SaveOptions, TextFile};
use crate::value::Value;

builtins! {
    /// Loads a delimited UTF-8 or UTF-16 text file as a table. Without a `schema` (a table of
    /// `name`, `type` and optionally `format` and `col`), names come from the header and types from
    /// the values. Without a `delimiter`, it is whichever of a comma, a tab, a semicolon and a bar
    /// fits the file.
    /// > path = getHomeDir() + "/trades.csv"
    /// > saveText(table(`A`B as sym, 3 5 as lots), path)
    /// > loadText(path)
    /// sym lots
    /// --- ----
    /// A   3
    /// B   5
    "loadText(filename: string, [delimiter: scalar], [schema: table], [skipRows: integer = 0], \
        [arrayDelimiter: scalar], [containHeader: bool], [arrayMarker: strings]) -> table",
        Volatile, load_text, aliases = "ploadText";
    /// The names and types that `loadText` would give a file, as a table to edit and pass back as
    /// its `schema`.
    /// > path = getHomeDir() + "/prices.csv"
    /// > saveText(table([2024.05.17] as day, [9.5] as price), path)
    /// > extractTextSchema(path)
    /// name  type
    /// ----- ------
    /// day   DATE
    /// price DOUBLE
    "extractTextSchema(filename: string, [delimiter: scalar], [skipRows: integer = 0]) -> table",
        Volatile, extract_schema;
    /// Writes a table, matrix, vector or the result of SQL metacode as delimited text, quoted so
    /// that it reads back the same.
    /// > path = getHomeDir() + "/notes.csv"
    /// > saveText(table(["late, partial"] as note, [3] as lots), path)
    /// > print(concat(readLines(file(path)), "\n"))
    /// note,lots
    /// "late, partial",3
    "saveText(obj, filename: string, [delimiter: scalar = ','], [append: bool = false], \
        [header = true], [bom: string = '']) -> nothing",
        Effect, |call| save_text(call, Reader::Program);
    /// As `saveText`, for a spreadsheet: with a byte order mark, and an apostrophe before any text
    /// that starts with `=`, `+`, `-` or `@`, so that it is not run as a formula.
    /// > path = getHomeDir() + "/notes.csv"
    /// > vaquita::saveSpreadsheetText(table(["=1+1"] as note), path)
    /// > readLines(file(path))[1]
    /// '=1+1
    "vaquita::saveSpreadsheetText(obj, filename: string, [delimiter: scalar = ','], \
        [append: bool = false], [header = true]) -> nothing",
        Effect, |call| save_text(call, Reader::Spreadsheet);
    /// The bytes that `saveText` would write for `count` rows from `offset`, as a CHAR vector.
    /// `reserved` must be 0.
    /// > bytes = generateTextFromTable(table(3 1 4 as qty), 1, 2, 0, ',', true)
    /// > concat(bytes).split("\n")
    /// ["qty","1","4",]
    "generateTextFromTable(table: table, offset: integer, count: integer, [reserved: integer = 0], \
        [delimiter: scalar = ','], [header: bool = true]) -> CHAR", Volatile, text_of_rows;
}

/// How much of a file a function holds at once, if it need not hold it all.
pub const CHUNK_BYTES: usize = 32 << 20;

/// A chunk's rows and their copies take several times its size, and must fit the memory limit.
pub fn within_memory(chunk_bytes: usize) -> usize {
    chunk_bytes.min(memory::limit() / 32).max(1 << 16)
}

fn separator(call: &Call, name: &str) -> Result<Option<String>> {
    if !call.has(name) {
        return Ok(None);
    }
    let text = match call.scalar(name)?.as_i64() {
        Some(code @ 1..128) => char::from(code as u8).to_string(),
        _ => call.string(name)?,
    };
    if text.contains(['\n', '\r', '"']) {
        return Err(call.wrong(name, "free of quotes and line ends"));
    }
    Ok(if text.is_empty() { None } else { Some(text) })
}

/// Opens the file that the arguments name. `destination` has the types of the table that its rows
/// are for, if any.
pub fn open(call: &Call, destination: Vec<ColumnType>) -> Result<TextFile> {
    let marker = call.optional("arrayMarker", Call::strings)?.map(|marks| marks.concat());
    let array_marker = match marker.as_deref().map(str::as_bytes) {
        None | Some(b"\"\"") => None,
        Some(&[open, close])
            if [open, close].iter().all(|mark| mark.is_ascii_punctuation() && *mark != b'"') =>
        {
            Some((open, close))
        }
        Some(_) => {
            return Err(call.wrong("arrayMarker", "two punctuation marks, such as \"[]\""));
        }
    };
    let skip_rows = call.count("skipRows")?;
    if skip_rows > 1024 {
        return Err(call.wrong("skipRows", "from 0 to 1024"));
    }
    let options = Options {
        delimiter: separator(call, "delimiter")?,
        array_delimiter: separator(call, "arrayDelimiter")?.unwrap_or_else(|| ",".into()),
        array_marker,
        schema: call
            .optional("schema", Call::frame)?
            .map(|schema| column_specs(&schema))
            .transpose()?,
        destination,
        skip_rows,
        has_header: call.optional("containHeader", Call::bool)?,
    };
    TextFile::open(&path(call, "filename")?, &options)
}

/// Reads a `schema` argument. Its first two columns are the names and the types, whatever they are
/// called.
pub fn column_specs(schema: &Frame) -> Result<Vec<ColumnSpec>> {
    let column =
        |name: &str, position: usize| schema.column(name).ok().or(schema.columns().get(position));
    let (Some(names), Some(types), 1..) = (column("name", 0), column("type", 1), schema.rows())
    else {
        bail!("schema must be a table with the columns name and type, and at least one row")
    };
    let spec = |row: usize| {
        let cell = |name: &str| schema.column(name).ok().map(|column| column.get(row));
        let name = names.get(row).to_string();
        let ty = Value::cell(types, row).to_data_type().map_err(|error| error.context("schema"))?;
        let pattern = pattern(&cell("format").unwrap_or_default().to_string(), ty);
        Ok(ColumnSpec {
            pattern: pattern.map_err(|error| error.context(format!("schema, column '{name}'")))?,
            name,
            ty,
            field: cell("col").map(|field| {
                field.as_i64().and_then(|field| usize::try_from(field).ok()).unwrap_or(usize::MAX)
            }),
        })
    };
    let specs = (0..schema.rows()).map(spec).collect::<Result<Vec<_>>>()?;
    if !specs.is_sorted_by(|a, b| a.field.is_none() || a.field < b.field) {
        bail!("the col column of schema must ascend");
    }
    Ok(specs)
}

fn pattern(format: &str, ColumnType { element: ty, .. }: ColumnType) -> Result<Option<Pattern>> {
    if format.is_empty() || !ty.is_temporal() {
        return Ok(None);
    }
    Pattern::new(format.to_owned(), ty).map(Some)
}

fn load_text(call: &mut Call) -> Result<Value> {
    let (mut file, name) = (open(call, Vec::new())?, call.string(0)?);
    let (progress, body) = (Progress::new(format!("loading {name}")), file.body());
    let rows = file.load(&body, &|bytes| progress.add(bytes, body.bytes.len()))?;
    warn_of_guesses(call, &file);
    warn_of_empty_row(call, &name, first_empty_row(&rows));
    Ok(rows.into())
}

fn extract_schema(call: &mut Call) -> Result<Value> {
    let mut file = open(call, Vec::new())?;
    file.settle(&file.chunks(within_memory(CHUNK_BYTES))?, &mut |_| call.host.poll())?;
    warn_of_guesses(call, &file);
    type_table(&file.schema()?)
}

pub fn warn_of_guesses(call: &mut Call, file: &TextFile) {
    for warning in file.warnings() {
        call.host.warn(&warning);
    }
}

pub fn first_empty_row(rows: &Frame) -> Option<usize> {
    (0..rows.rows())
        .find(|&row| rows.columns().iter().all(|column| column.is_null(row)))
        .filter(|_| rows.width() > 1)
}

pub fn warn_of_empty_row(call: &mut Call, name: &str, first: Option<usize>) {
    if let Some(row) = first {
        call.host.warn(&format!(
            "{name} has empty rows, which load as rows of nulls; the first is row {row}"
        ));
    }
}

/// A table of each column's `name` and `type`.
pub fn type_table(schema: &Frame) -> Result<Value> {
    let types = schema.columns().iter().map(|column| column.column_type().to_string());
    Ok(Frame::from_pairs([
        ("name", Column::from_strings(schema.names())?),
        ("type", Column::from_strings(types)?),
    ])?
    .into())
}

/// What a text file is written for.
#[derive(Clone, Copy, PartialEq)]
enum Reader {
    Program,
    Spreadsheet,
}

fn save_text(call: &mut Call, reader: Reader) -> Result<Value> {
    let value = match call.arg(0).clone() {
        Value::Code(query) => call.host.evaluate(&query)?,
        value => value,
    };
    let numbered = |columns: Vec<Column>| {
        Frame::new((0..columns.len()).map(|position| format!("col{position}")).collect(), columns)
    };
    let (rows, has_names) = match &value {
        Value::Table(table) => (table.read()?, true),
        Value::Matrix(matrix) => {
            (numbered((0..matrix.cols).map(|col| matrix.column(col)).collect())?, false)
        }
        _ => (
            numbered(vec![
                value
                    .to_column()
                    .map_err(|_| call.wrong(0, "a table, matrix, vector or SQL metacode"))?,
            ])?,
            false,
        ),
    };
    let options = SaveOptions {
        delimiter: separator(call, "delimiter")?.unwrap_or_else(|| ",".into()),
        append: call.flag("append")?,
        header: has_names && call.flag("header")?,
        byte_order_mark: reader == Reader::Spreadsheet
            || call.choice("bom", &[("", false), ("UTF-8", true)])?,
        guard_formulas: reader == Reader::Spreadsheet,
    };
    io::text::save(&path_to_change(call, "filename")?, &rows, &options).map(|()| Value::Nothing)
}

fn text_of_rows(call: &mut Call) -> Result<Value> {
    if call.int("reserved")? != 0 {
        call.unsupported("reserved")?;
    }
    let (rows, first) = (call.frame("table")?, call.count("offset")?);
    let end = first.saturating_add(call.count("count")?).min(rows.rows());
    let options = SaveOptions {
        delimiter: separator(call, "delimiter")?.unwrap_or_else(|| ",".into()),
        append: false,
        header: call.flag("header")?,
        byte_order_mark: false,
        guard_formulas: false,
    };
    let (rows, mut bytes) = (rows.slice(first.min(end)..end), Vec::new());
    // Text takes a few times the room of the values that it spells.
    memory::check(4 * rows.byte_size())?;
    options.write(&mut bytes, &rows, true).map_err(|cause| error!("{cause}"))?;
    Ok(Column::new(Type::Char, bytemuck::cast_vec::<u8, i8>(bytes)).into())
}
