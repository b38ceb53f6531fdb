//! Loading and saving delimited text.

use super::progress::Progress;
use crate::column::{Column, Frame, Type, bail, fault};
use crate::io;
use crate::io::text::{ColumnSpec, Dialect, Options, SaveOptions, TextFile};
use crate::value::{Call, Host, Result, Value, builtins};

builtins! {
    /// Loads a delimited UTF-8 or UTF-16 text file as a table. Without a `schema` (a table of `name`, `type` and
    /// optionally `format` and `col`), names come from the header and types from the values.
    "loadText(filename, [delimiter], [schema], [skipRows=0], [arrayDelimiter], [containHeader], [arrayMarker])", Volatile, load_text, aliases = "ploadText";
    /// The names and types that `loadText` would give a file, as a table to edit and pass back as its `schema`.
    "extractTextSchema(filename, [delimiter], [skipRows=0])", Volatile, |call| type_table(&load(call)?);
    /// Writes a table, matrix, vector or the result of SQL metacode as delimited text, quoted so that it reads back the same.
    "saveText(obj, filename, [delimiter=','], [append=false], [header=true], [bom=''])", Effect, |call| save_text(call, false, false);
    /// As `saveText`, for a spreadsheet: with a byte order mark, and an apostrophe before any text that starts with
    /// `=`, `+`, `-` or `@`, so that it is not run as a formula.
    "vaquita::saveSpreadsheetText(obj, filename, [delimiter=','], [append=false], [header=true])", Effect, |call| save_text(call, true, true);
}

fn separator(call: &Call, name: &str) -> Result<String> {
    let index = call.builtin.position(name);
    let given = call.optional(index, |call, index| match call.scalar(index)?.as_i64() {
        Some(code @ 1..128) => Ok(char::from(code as u8).to_string()),
        _ => call.string(index),
    })?;
    match given.filter(|text| !text.is_empty()) {
        Some(text) if text.contains(['\n', '\r', '"']) => Err(call.wrong(index, "free of quotes and line ends")),
        given => Ok(given.unwrap_or_else(|| ",".into())),
    }
}

pub fn open(call: &Call) -> Result<TextFile> {
    let at = |name| call.builtin.position(name);
    let marker = call.optional(at("arrayMarker"), Call::strings)?.map(|marks| marks.concat());
    let array_marker = match marker.as_deref().map(str::as_bytes) {
        None | Some(b"\"\"") => None,
        Some(&[open, close]) if [open, close].iter().all(|mark| mark.is_ascii_punctuation() && *mark != b'"') => {
            Some((open, close))
        }
        Some(_) => return Err(call.wrong(at("arrayMarker"), "two punctuation marks, such as \"[]\"")),
    };
    let dialect = Dialect {
        delimiter: separator(call, "delimiter")?,
        array_delimiter: separator(call, "arrayDelimiter")?,
        array_marker,
    };
    let skip_rows = call.optional(at("skipRows"), Call::count)?.unwrap_or(0);
    if skip_rows > 1024 {
        return Err(call.wrong(at("skipRows"), "from 0 to 1024"));
    }
    let as_loaded =
        |spec: ColumnSpec| if has_pattern(&spec) { ColumnSpec { ty: Type::String.into(), ..spec } } else { spec };
    let schema = given_schema(call)?.map(|specs| specs.into_iter().map(as_loaded).collect());
    let options = Options { dialect, schema, skip_rows, has_header: call.optional(at("containHeader"), Call::bool)? };
    TextFile::open(&io::resolve(call.host, &call.string(at("filename"))?)?, &options)
}

/// Reads a `schema` argument. Its first two columns are the names and the types, whatever they are called.
pub fn column_specs(schema: &Frame) -> Result<Vec<ColumnSpec>> {
    let column = |name: &str, position: usize| schema.column(name).ok().or(schema.columns().get(position));
    let (Some(names), Some(types), 1..) = (column("name", 0), column("type", 1), schema.rows()) else {
        bail!("schema must be a table with the columns name and type, and at least one row")
    };
    let spec = |row: usize| {
        let cell = |name: &str| schema.column(name).ok().map(|column| column.get(row));
        Ok(ColumnSpec {
            name: names.get(row).to_string(),
            ty: Value::cell(types, row).to_data_type().map_err(|error| error.context("schema"))?,
            format: cell("format").unwrap_or_default().to_string(),
            field: cell("col")
                .map(|field| field.as_i64().and_then(|field| usize::try_from(field).ok()).unwrap_or(usize::MAX)),
        })
    };
    let specs = (0..schema.rows()).map(spec).collect::<Result<Vec<_>>>()?;
    if !specs.is_sorted_by(|a, b| a.field.is_none() || a.field < b.field) {
        bail!("the col column of schema must ascend");
    }
    Ok(specs)
}

pub fn given_schema(call: &Call) -> Result<Option<Vec<ColumnSpec>>> {
    call.optional(call.builtin.position("schema"), Call::frame)?.map(|schema| column_specs(&schema)).transpose()
}

fn has_pattern(spec: &ColumnSpec) -> bool {
    spec.ty.element.is_temporal() && !spec.format.is_empty()
}

/// Parses the columns that were loaded as text because the schema gives them a pattern.
pub fn apply_patterns(host: &mut dyn Host, mut rows: Frame, specs: &[ColumnSpec]) -> Result<Frame> {
    for spec in specs.iter().filter(|spec| has_pattern(spec)) {
        let (text, parse) = (rows.column(&spec.name)?.clone(), host.function("temporalParse"));
        let parse = parse.ok_or_else(|| fault!("there is no function 'temporalParse'"))?;
        let times = host.call(&parse, &mut [text.clone().into(), spec.format.as_str().into()])?.to_column()?;
        let is_unread = |&row: &usize| times.is_null(row) && text.bytes(row).iter().any(u8::is_ascii_digit);
        if let Some(row) = (0..text.len()).find(is_unread) {
            bail!(
                "column '{}' has {:?} in row {row}, which does not match the format {:?}",
                spec.name,
                text.text(row),
                spec.format
            );
        }
        rows.set_column(&spec.name, times.cast(spec.ty.element)?)?;
    }
    Ok(rows)
}

pub fn load(call: &mut Call) -> Result<Frame> {
    let mut file = open(call)?;
    let (progress, rows) = (Progress::new(call.string(call.builtin.position("filename"))?.as_ref()), file.body());
    let (loaded, specs) = (file.load(rows.clone(), &|bytes| progress.add(bytes, rows.len()))?, given_schema(call)?);
    apply_patterns(call.host, loaded, &specs.unwrap_or_default())
}

fn load_text(call: &mut Call) -> Result<Value> {
    let rows = load(call)?;
    warn_of_oddities(call, &rows)?;
    Ok(rows.into())
}

/// Points out what has loaded without an error, but probably not as the user expects.
pub fn warn_of_oddities(call: &mut Call, rows: &Frame) -> Result<()> {
    const SAMPLE_ROWS: usize = 200;
    let name = call.string(call.builtin.position("filename"))?;
    let is_empty = |row: &usize| rows.columns().iter().all(|column| column.is_null(*row));
    if let Some(row) = (0..rows.rows()).find(is_empty).filter(|_| rows.width() > 1) {
        call.host.warn(&format!("{name} has empty rows, which load as rows of nulls; the first is row {row}"));
    }
    let is_guessed = !call.has(call.builtin.position("schema"));
    let is_number = |text: &str| text.trim().parse::<f64>().is_ok_and(f64::is_finite);
    for (title, column) in rows.iter().filter(|(_, column)| is_guessed && column.ty().is_text()) {
        if column.texts().take(SAMPLE_ROWS).filter(|text| is_number(text)).count() * 2 > rows.rows().min(SAMPLE_ROWS)
            && let Some(row) = column.texts().position(|text| !text.is_empty() && !is_number(text))
        {
            let stray = column.text(row);
            call.host.warn(&format!(
                "{name}: column '{title}' is mostly numbers, but loads as text because of {stray:?} in row {row}"
            ));
        }
    }
    Ok(())
}

/// A table of each column's `name` and `type`.
pub fn type_table(schema: &Frame) -> Result<Value> {
    let types = schema.columns().iter().map(|column| column.column_type().to_string());
    Ok(Frame::from_pairs([("name", Column::from_strings(schema.names())?), ("type", Column::from_strings(types)?)])?
        .into())
}

fn save_text(call: &mut Call, byte_order_mark: bool, guard_formulas: bool) -> Result<Value> {
    let value = match call.arg(0).clone() {
        Value::Code(query) => call.host.evaluate(&query)?,
        value => value,
    };
    let numbered = |columns: Vec<Column>| {
        Frame::new((0..columns.len()).map(|position| format!("col{position}")).collect(), columns)
    };
    let (rows, has_names) = match &value {
        Value::Table(table) => (table.read()?, true),
        Value::Matrix(matrix) => (numbered((0..matrix.cols).map(|col| matrix.column(col)).collect())?, false),
        _ => (
            numbered(vec![value.to_column().map_err(|_| call.wrong(0, "a table, matrix, vector or SQL metacode"))?])?,
            false,
        ),
    };
    let options = SaveOptions {
        delimiter: separator(call, "delimiter")?,
        append: call.flag(3, false)?,
        header: has_names && call.flag(4, true)?,
        byte_order_mark: byte_order_mark || call.has(5) && call.choice(5, &[("", false), ("UTF-8", true)])?,
        guard_formulas,
    };
    io::text::save(&io::resolve(call.host, &call.string(1)?)?, &rows, &options).map(|()| Value::Nothing)
}
