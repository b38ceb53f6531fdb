//! Binary files of rows, in which each field has a fixed width.

use std::fs::File;
use std::io::{Seek, SeekFrom};

use super::binary::{fixed_values, fixed_width, holder_offset, overwrite, read_whole};
use super::handle::{OpenFile, chosen, read_up_to};
use crate::builtins::shared::columns_at;
use crate::column::{Column, Frame, TextWriter, Type, foreign, memory};
use crate::error::{Result, bail, error};
use crate::function::{Call, Property, builtins};
use crate::io::exchange::objects;
use crate::io::failure;
use crate::value::Value;

builtins! {
    /// Writes `length` rows of a table or a tuple of vectors from `offset` on, with no padding
    /// between their fields, and returns how many. Text has no fixed width, and is refused.
    /// > data = file(getHomeDir() + "/rows.bin", "w")
    /// > [writeRecord(data, table(1 2 as id, 0.5 1.5 as price)), seek(data, 0)]
    /// [2,24]
    "writeRecord(handle: handle, object: table|tuple, [offset: integer = 0], [length: integer]) \
        -> INT", Effect, write;
    /// Reads `length` rows, or all that are left, into a table or a tuple of vectors from `offset`
    /// on, and returns how many. It is an error if none is left.
    /// > data = file(getHomeDir() + "/rows.bin", "w+")
    /// > writeRecord(data, (1 2, 0.5 1.5)); seek(data, 0, HEAD);
    /// > rows = table(1:0, `id`price, [INT, DOUBLE])
    /// > readRecord!(data, rows);
    /// > rows.price
    /// [0.5,1.5]
    "readRecord!(handle: handle, holder: table|tuple, [offset: integer = 0], [length: integer]) \
        -> INT", Effect, read, properties = &[Property::Fills(1)];
    /// Loads a file of rows as a table. `schema` has a name and a type for each column, and for
    /// text also its width, which zero bytes fill up.
    /// > path = getHomeDir() + "/rows.bin"
    /// > writeRecord(file(path, "w"), (['a', 'b'], 3 5));
    /// > loadRecord(path, [("sym", SYMBOL, 1), ("lots", INT)])
    /// sym lots
    /// --- ----
    /// a   3
    /// b   5
    "loadRecord(filename: string, schema: tuple, [skipBytes: integer = 0], [count: integer]) \
        -> table", Volatile, load;
}

/// A column's type, and its bytes in each row.
type Field = (Type, usize);

fn fields_of(columns: &[Column]) -> Result<Vec<Field>> {
    let field = |column: &Column| match fixed_width(column.ty()).filter(|_| !column.is_array()) {
        Some(width) => Ok((column.ty(), width)),
        None => {
            Err(error!("a record cannot hold {}, which has no fixed width", column.column_type()))
        }
    };
    columns.iter().map(field).collect()
}

fn row_width(fields: &[Field]) -> usize {
    fields.iter().map(|field| field.1).sum()
}

/// The columns of the whole rows in some bytes.
fn split(bytes: &[u8], fields: &[Field], is_big_endian: bool) -> Result<Vec<Column>> {
    let (rows, mut start, mut columns) = (bytes.chunks_exact(row_width(fields)), 0, Vec::new());
    for &(ty, width) in fields {
        memory::check_rows(rows.len(), 2 * width)?;
        let cells = rows.clone().map(|row| &row[start..start + width]);
        columns.push(if ty.is_text() {
            let mut texts = TextWriter::with_rows(rows.len())?;
            for cell in cells {
                match ty {
                    Type::Blob => texts.push(cell)?,
                    _ => {
                        let text = &cell[..memchr::memchr(0, cell).unwrap_or(width)];
                        texts.push(&*foreign::from_bytes(text))?;
                    }
                }
            }
            texts.finish(ty)?
        } else {
            fixed_values(ty, cells.flatten().copied().collect(), is_big_endian)?
        });
        start += width;
    }
    Ok(columns)
}

fn write(call: &mut Call) -> Result<Value> {
    let columns = columns_at(call, 1)?;
    let (fields, rows) = (fields_of(&columns)?, chosen(call, columns[0].len(), "rows")?);
    let (row_width, mut start) = (row_width(&fields), 0);
    memory::check_rows(rows.len(), row_width)?;
    let mut bytes = vec![0; rows.len() * row_width];
    for (column, (_, width)) in columns.iter().zip(fields) {
        let cells = objects::element_bytes(&column.slice(rows.clone()))?;
        for (row, cell) in bytes.chunks_exact_mut(row_width).zip(cells.chunks_exact(width)) {
            row[start..start + width].copy_from_slice(cell);
        }
        start += width;
    }
    OpenFile::of(call)?.write(&bytes).map(|()| rows.len().into())
}

fn read(call: &mut Call) -> Result<Value> {
    let table = call.table("holder").ok().cloned();
    let change = table.as_ref().map(|table| table.begin_change(call.host)).transpose()?;
    let (open, mut columns) = (OpenFile::of(call)?, columns_at(call, 1)?);
    let (fields, held) = (fields_of(&columns)?, columns[0].len());
    let (offset, count) = (holder_offset(call, held)?, call.optional("length", Call::count)?);
    let rows = open.read(|file| {
        let bytes = read_whole(open, file, count.unwrap_or(usize::MAX), row_width(&fields))?;
        if bytes.is_empty() && count != Some(0) {
            bail!("{} has no more records", open.path.display());
        }
        for (column, values) in columns.iter_mut().zip(split(&bytes, &fields, open.is_big_endian)?)
        {
            overwrite(column, offset, &values)?;
        }
        if let Some((table, change)) = table.as_ref().zip(change.as_ref()) {
            table.edit(change, &mut |frame| {
                frame.with_columns(columns.clone()).map(|filled| *frame = filled)
            })?;
        }
        Ok(bytes.len() / row_width(&fields))
    })?;
    if table.is_none() {
        call.args[1] = Value::tuple(columns.into_iter().map(Value::from).collect());
    }
    Ok(rows.into())
}

/// One entry of a schema.
fn named_field(entry: &Value) -> Result<(String, Field)> {
    let parts = entry.items();
    let Some((name, ty)) = parts.first().and_then(Value::as_str).zip(parts.get(1)) else {
        bail!("each entry of schema must be a name and a type, and for text also a width")
    };
    let ty = ty.to_data_type()?;
    let given = parts.get(2).and_then(|width| u32::try_from(width.as_scalar()?.as_i64()?).ok());
    let width = match (fixed_width(ty.element), given.map(|width| width as usize)) {
        (Some(width), given) if !ty.array && given.is_none_or(|given| given == width) => width,
        (None, Some(width @ 1..)) if ty.element.is_text() && !ty.array => width,
        _ if ty.element.is_text() => bail!("the text column '{name}' needs a positive width"),
        _ => bail!("the column '{name}' must have a type of fixed width, and no other width"),
    };
    Ok((name.to_owned(), (ty.element, width)))
}

fn load(call: &mut Call) -> Result<Value> {
    let entries = call.arg("schema").items();
    let (names, fields): (Vec<_>, Vec<_>) =
        entries.iter().map(named_field).collect::<Result<_>>()?;
    if fields.is_empty() {
        return Err(call.wrong("schema", "a tuple with an entry for each column"));
    }
    let (path, skipped) = (super::path(call, "filename")?, call.count("skipBytes")? as u64);
    let (count, width) = (call.optional("count", Call::positive)?, row_width(&fields));
    let mut file = File::open(&path).map_err(failure("open", &path))?;
    if skipped > file.metadata().map_err(failure("read", &path))?.len() {
        return Err(call.wrong("skipBytes", "at most the size of the file"));
    }
    file.seek(SeekFrom::Start(skipped)).map_err(failure("read", &path))?;
    let bytes = read_up_to(&mut file, count.unwrap_or(usize::MAX).saturating_mul(width), &path)?;
    if let rest @ 1.. = bytes.len() % width {
        call.host.warn(&format!(
            "{}: the last {rest} bytes are left out, as a row takes {width}: check the schema",
            path.display()
        ));
    }
    Ok(Frame::new(names, split(&bytes, &fields, false)?)?.into())
}
