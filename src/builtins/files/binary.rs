//! Bytes, numbers, strings and whole objects in binary files.

use std::fs::File;
use std::io::{BufRead, BufReader};

use super::handle::{OpenFile, chosen, read_up_to};
use crate::column::{Column, Type, memory};
use crate::error::{Result, bail};
use crate::function::{Call, Property, builtins};
use crate::io::exchange::objects;
use crate::io::failure;
use crate::value::Value;

builtins! {
    /// The next bytes of a file, as CHAR. It is an error if there are fewer.
    /// > data = file(getHomeDir() + "/data.bin", "w+")
    /// > writeLine(data, "abc"); seek(data, 1, HEAD);
    /// > readBytes(data, 2)
    /// ['b','c']
    "readBytes(fileHandle: handle, sizeInByte: integer) -> CHAR", Volatile, read_bytes;
    /// Writes a CHAR or a vector of them, and returns how many.
    /// > writeBytes(file(getHomeDir() + "/data.bin", "w"), ['a', 'b'])
    /// 2
    "writeBytes(handle: handle, bytes: scalar|vector) -> INT", Effect, write_bytes;
    /// Writes `length` elements from `offset` on as they lie in memory, and returns how many. A
    /// zero byte ends each string.
    /// > data = file(getHomeDir() + "/data.bin", "w")
    /// > [write(data, 10 20 30, 1), seek(data, 0)]
    /// [2,8]
    "write(handle: handle, object: scalar|vector|pair|matrix, [offset: integer = 0], \
        [length: integer]) -> LONG", Effect, write;
    /// Reads up to `length` elements of the type of `holder` into it, from `offset` on, and returns
    /// how many there were.
    /// > data = file(getHomeDir() + "/data.bin", "w+")
    /// > write(data, 10 20); seek(data, 0, HEAD);
    /// > held = 1 2 3 4
    /// > read!(data, held, 1, 3) join held
    /// [2,1,10,20,4]
    "read!(handle: handle, holder: scalar|vector, [offset: integer = 0], [length: integer = 1]) \
        -> INT", Effect, read, properties = &[Property::Fills(1)];
    /// Writes a scalar, vector, matrix, set, dictionary or table, for `readObject`.
    /// > data = file(getHomeDir() + "/data.bin", "w")
    /// > writeObject(data, 7)
    /// > seek(data, 0)
    /// 6
    "writeObject(handle: handle, object) -> nothing", Effect, write_object;
    /// The next value that `writeObject` has put in a file.
    /// > data = file(getHomeDir() + "/data.bin", "w+")
    /// > writeObject(data, (1 2, "tea")); seek(data, 0, HEAD);
    /// > readObject(data)
    /// ([1,2],"tea")
    "readObject(handle: handle) -> any", Volatile, read_object;
}

/// The bytes that each value of a type takes in a file, if that is fixed.
pub fn fixed_width(ty: Type) -> Option<usize> {
    (!ty.is_text() && !matches!(ty, Type::Void | Type::Any)).then(|| ty.width())
}

/// Values of a type with a fixed width.
pub fn fixed_values(ty: Type, mut bytes: Vec<u8>, is_big_endian: bool) -> Result<Column> {
    if is_big_endian {
        let is_pair = matches!(ty, Type::Complex | Type::Point | Type::Duration);
        bytes.chunks_exact_mut(ty.width() / if is_pair { 2 } else { 1 }).for_each(<[u8]>::reverse);
    }
    objects::read_elements(&mut &bytes[..], ty, bytes.len() / ty.width())
}

/// Reads up to `count` items of `width` bytes. The start of one more is left in the file, whose
/// writer may yet finish it.
pub fn read_whole(
    open: &OpenFile,
    file: &mut BufReader<File>,
    count: usize,
    width: usize,
) -> Result<Vec<u8>> {
    let mut bytes = read_up_to(file, count.saturating_mul(width), &open.path)?;
    let rest = bytes.len() % width;
    file.seek_relative(-(rest as i64)).map_err(failure("read", &open.path))?;
    bytes.truncate(bytes.len() - rest);
    Ok(bytes)
}

/// Fails if writing from `offset` on would leave a gap after so many elements.
pub fn holder_offset(call: &Call, held: usize) -> Result<usize> {
    match call.count("offset")? {
        offset if offset <= held => Ok(offset),
        _ => Err(call.wrong("offset", &format!("at most {held}, the size of holder"))),
    }
}

/// Writes over a column from `offset` on, and past its end.
pub fn overwrite(holder: &mut Column, offset: usize, values: &Column) -> Result<()> {
    let within = values.len().min(holder.len() - offset);
    holder.append(&values.slice(within..values.len()))?;
    let rows: Vec<u32> = (offset as u32..).take(within).collect();
    holder.put(&rows, &values.slice(0..within))
}

/// Fills the argument `holder` with what `read` gives for its type and at most some count.
pub fn fill_holder(
    call: &mut Call,
    read: impl FnOnce(&OpenFile, Type, usize) -> Result<Column>,
) -> Result<Value> {
    let (ty, length) = (call.type_of("holder")?, call.count("length")?);
    let held = call.arg("holder").as_vector().map(Column::len);
    let offset = holder_offset(call, held.unwrap_or(0))?;
    if ty.array || ty.element == Type::Void {
        return Err(call.wrong("holder", "a scalar or a plain vector, of the type to read"));
    }
    if held.is_none() && length > 1 {
        return Err(call.wrong("length", "1 when holder is a scalar"));
    }
    let values = read(OpenFile::of(call)?, ty.element, length)?;
    match &mut call.args[1] {
        Value::Vector(holder) => overwrite(std::sync::Arc::make_mut(holder), offset, &values)?,
        holder if !values.is_empty() => *holder = Value::cell(&values, 0),
        _ => {}
    }
    Ok(values.len().into())
}

fn read(call: &mut Call) -> Result<Value> {
    fill_holder(call, |open, ty, count| {
        open.read(|file| {
            if let Some(width) = fixed_width(ty) {
                return fixed_values(ty, read_whole(open, file, count, width)?, open.is_big_endian);
            }
            let mut texts = Column::empty(ty);
            while texts.len() < count && !is_at_end(open, file)? {
                memory::check(0)?;
                texts.append(&objects::read_elements(file, ty, 1)?)?;
            }
            Ok(texts)
        })
    })
}

fn is_at_end(open: &OpenFile, file: &mut BufReader<File>) -> Result<bool> {
    file.fill_buf().map(<[u8]>::is_empty).map_err(failure("read", &open.path))
}

fn read_bytes(call: &mut Call) -> Result<Value> {
    let (open, count) = (OpenFile::of(call)?, call.count("sizeInByte")?);
    open.read(|file| {
        let bytes = read_up_to(file, count, &open.path)?;
        if bytes.len() < count {
            bail!("{} ends after {} of the {count} bytes", open.path.display(), bytes.len());
        }
        Ok(fixed_values(Type::Char, bytes, false)?.into())
    })
}

fn write_bytes(call: &mut Call) -> Result<Value> {
    if call.type_of("bytes")? != Type::Char.into() {
        return Err(call.wrong("bytes", "a CHAR or a vector of them"));
    }
    let bytes = objects::element_bytes(&call.column("bytes")?)?;
    OpenFile::of(call)?.write(&bytes).map(|()| bytes.len().into())
}

fn write(call: &mut Call) -> Result<Value> {
    let values = call.column("object")?;
    if !values.is_flat() || values.ty() == Type::Void {
        return Err(call.wrong("object", "a scalar or a plain vector"));
    }
    let values = values.slice(chosen(call, values.len(), "elements")?);
    OpenFile::of(call)?.write(&objects::element_bytes(&values)?)?;
    Ok((values.len() as i64).into())
}

fn write_object(call: &mut Call) -> Result<Value> {
    OpenFile::of(call)?.write(&objects::object_bytes(call.arg("object"))?).map(|()| Value::Nothing)
}

fn read_object(call: &mut Call) -> Result<Value> {
    let open = OpenFile::of(call)?;
    open.read(|file| {
        if is_at_end(open, file)? {
            bail!("{} has no more objects", open.path.display());
        }
        objects::read_object(file).map_err(|error| error.context(open.path.display()))
    })
}
