//! Reading objects.
//!
//! An error means that the place in the stream is lost. A value that is well formed and still
//! cannot be taken, such as a table with one name for two columns, is only noted as a refusal, so
//! that the connection can go on.

use std::borrow::Cow;
use std::sync::Arc;

use ahash::AHashMap;

use super::input::Input;
use super::{MAX_NESTING, compressed, form, tag};
use crate::column::{
    Arrays, Buf, Column, ColumnType, Duration, Frame, NULL_I64, Native, Texts, Type, Unit, Wide,
    foreign, memory, symbols, with_native,
};
use crate::error::{Error, Result, bail, unsupported};
use crate::value::{Dict, Matrix, Set, Value};

const MAX_STRING_BYTES: usize = 64 << 20;
/// The rows of a VOID vector take no bytes, so nothing else bounds them.
const MAX_VOID_ROWS: usize = 1 << 20;

/// An object that a client sent: a value, or script text that stands for one.
#[derive(Debug)]
pub enum Argument {
    Value(Value),
    /// A function or metacode, as text that only a session can give a meaning.
    Source(String),
}

/// A reader of the objects in one request.
pub struct Decoder<'a> {
    pub input: Input<'a>,
    pub refusal: Option<Error>,
    scalars_only: bool,
    /// The symbol code of each index, by the id of the dictionary.
    dictionaries: AHashMap<i32, Vec<u32>>,
    void_rows: usize,
    text: Vec<u8>,
}

impl<'a> Decoder<'a> {
    pub fn new(input: Input<'a>, scalars_only: bool) -> Decoder<'a> {
        Decoder {
            input,
            refusal: None,
            scalars_only,
            dictionaries: AHashMap::new(),
            void_rows: 0,
            text: Vec::new(),
        }
    }

    pub fn argument(&mut self) -> Result<Argument> {
        match self.input.number::<[u8; 2]>()? {
            [tag @ (tag::FUNCTION | tag::CODE), form::SCALAR] => {
                self.source(tag).map(Argument::Source)
            }
            head => self.object(head, 0).map(Argument::Value),
        }
    }

    fn refuse(&mut self, cause: impl Into<String>) {
        self.refusal.get_or_insert_with(|| Error::new(cause));
    }

    fn source(&mut self, tag: u8) -> Result<String> {
        if tag == tag::FUNCTION {
            self.input.number::<u8>()?;
        }
        let text = self.string()?;
        Ok(if tag == tag::CODE && !text.starts_with('<') {
            format!("< {text} >")
        } else {
            text.into_owned()
        })
    }

    fn string(&mut self) -> Result<Cow<'_, str>> {
        self.input.until(0, MAX_STRING_BYTES, &mut self.text)?;
        Ok(foreign::from_bytes(&self.text))
    }

    fn object(&mut self, [tag, form]: [u8; 2], depth: usize) -> Result<Value> {
        if depth > MAX_NESTING {
            bail!("the value is nested too deeply: the limit is {MAX_NESTING} levels");
        }
        if self.scalars_only && form != form::SCALAR {
            bail!("log in before sending anything but scalars");
        }
        Ok(match form {
            form::SCALAR => self.scalar(tag)?,
            form::VECTOR => self.vector(tag, depth)?.into(),
            form::PAIR => match self.vector(tag, depth)? {
                both if both.len() == 2 && both.is_flat() => Value::Pair(Arc::new(both)),
                _ => bail!("a pair must hold two scalars"),
            },
            form::MATRIX => self.matrix(depth)?,
            form::SET => Set::from_column(&self.keys(depth)?).into(),
            form::DICTIONARY => {
                let (keys, values) = (self.keys(depth)?, self.column(depth)?);
                if keys.len() != values.len() {
                    bail!("a dictionary has {} keys and {} values", keys.len(), values.len());
                }
                let is_typed = values.is_flat() && values.ty() != Type::Void;
                let mut dict = Dict::new(keys.ty(), if is_typed { values.ty() } else { Type::Any });
                dict.entries.extend(
                    keys.scalars().enumerate().map(|(row, key)| (key, Value::cell(&values, row))),
                );
                dict.into()
            }
            form::TABLE => self.table(depth)?,
            _ => unsupported!("the data form {form} is not supported"),
        })
    }

    fn scalar(&mut self, tag: u8) -> Result<Value> {
        if let tag::FUNCTION | tag::CODE = tag {
            self.refuse("a function or metacode inside another value is not supported");
            return self.source(tag).map(|_| Value::NULL);
        }
        Ok(match self.scaled(tag)? {
            ColumnType { array: true, .. } | ColumnType { element: Type::Any, .. } => {
                bail!("a scalar cannot have the type {tag}")
            }
            ColumnType { element: Type::Void, .. } if self.input.number::<u8>()? == 1 => {
                Value::NULL
            }
            ColumnType { element: Type::Void, .. } => Value::Nothing,
            ColumnType { element: Type::Symbol | Type::String, .. } => (&*self.string()?).into(),
            ColumnType { element, .. } => self.elements(element, 1, 0)?.get(0).into(),
        })
    }

    /// The type that a tag stands for, with the scale that comes next if it is a decimal.
    fn scaled(&mut self, tag: u8) -> Result<ColumnType> {
        let mut ty = column_type(tag)?;
        if ty.element.is_decimal() {
            ty.element = ty.element.with_scale(self.input.number::<i32>()?.into())?;
        }
        Ok(ty)
    }

    /// A whole vector object.
    fn column(&mut self, depth: usize) -> Result<Column> {
        match self.input.number::<[u8; 2]>()? {
            [tag, form::VECTOR] => self.vector(tag, depth),
            [_, form] => bail!("expected a vector, not the data form {form}"),
        }
    }

    /// A vector that is to be the keys of a hash table, or labels.
    fn keys(&mut self, depth: usize) -> Result<Column> {
        let keys = self.column(depth)?;
        memory::check_rows(keys.len(), 3 * size_of::<Value>())?;
        if keys.is_flat() {
            return Ok(keys);
        }
        self.refuse(format!(
            "keys and labels must be scalars of one type, not {}",
            keys.column_type()
        ));
        Column::nulls(Type::Int, keys.len())
    }

    /// What follows a vector's two bytes.
    fn vector(&mut self, tag: u8, depth: usize) -> Result<Column> {
        if tag == tag::COMPRESSED {
            let (ty, rows, bytes) = compressed::expand(&mut self.input)?;
            let mut rest = &bytes[..];
            let mut inner = Decoder::new(Input::new(&mut rest, usize::MAX), false);
            let column = inner.rows(ty, rows, depth)?;
            self.refusal = self.refusal.take().or(inner.refusal);
            return Ok(column);
        }
        let (rows, _columns) = (self.input.length()?, self.input.number::<i32>()?);
        self.cells(tag, rows, depth)
    }

    fn cells(&mut self, tag: u8, count: usize, depth: usize) -> Result<Column> {
        if tag == tag::INDEXED_SYMBOLS {
            return self.indexed_symbols(count);
        }
        let ty = self.scaled(tag)?;
        self.rows(ty, count, depth)
    }

    fn rows(&mut self, ty: ColumnType, rows: usize, depth: usize) -> Result<Column> {
        if ty.array {
            self.arrays(ty.element, rows)
        } else {
            self.elements(ty.element, rows, depth)
        }
    }

    pub fn elements(&mut self, ty: Type, count: usize, depth: usize) -> Result<Column> {
        Ok(match ty {
            Type::Void => {
                self.void_rows = self.void_rows.saturating_add(count);
                if self.void_rows > MAX_VOID_ROWS {
                    bail!("the VOID vectors are too long: the limit is {MAX_VOID_ROWS} rows");
                }
                Column::nulls(ty, count)?
            }
            Type::Symbol => Column::from_codes(self.symbols(count)?),
            Type::String | Type::Blob => {
                let mut texts = Texts::default();
                for _ in 0..count {
                    if ty == Type::String {
                        texts.push(&*self.string()?)?;
                    } else {
                        let length = self.input.length()?;
                        texts.push(self.input.numbers::<u8>(length)?)?;
                    }
                }
                Column::from_texts(ty, texts)
            }
            Type::Any => {
                let mut items = Vec::new();
                for _ in 0..count {
                    memory::check(size_of_val(&items[..]))?;
                    let head = self.input.number()?;
                    items.push(self.object(head, depth + 1)?);
                }
                Value::any_column(&items)
            }
            Type::Bool => {
                let truth = |byte: i8| if byte.is_null() { byte } else { i8::from(byte != 0) };
                Column::new(
                    ty,
                    self.input.numbers(count)?.into_iter().map(truth).collect::<Vec<_>>(),
                )
            }
            Type::Uuid | Type::IpAddr | Type::Int128 => {
                wide(ty, self.input.numbers(count)?.into_iter().map(Wide::from_bits))
            }
            Type::Complex | Type::Point => wide(
                ty,
                self.input
                    .numbers::<[f64; 2]>(count)?
                    .into_iter()
                    .map(|[x, y]| Wide::from_pair(x, y)),
            ),
            Type::Duration => {
                let durations = self.input.numbers::<[i32; 2]>(count)?;
                Column::new(
                    ty,
                    durations
                        .into_iter()
                        .map(|duration| self.duration(duration))
                        .collect::<Vec<_>>(),
                )
            }
            _ => {
                fn read<T: Native>(
                    input: &mut Input,
                    ty: Type,
                    count: usize,
                    _storage: &Buf<T>,
                ) -> Result<Column> {
                    Ok(Column::new(ty, input.numbers::<T>(count)?))
                }
                with_native!(Column::empty(ty).data(),
                    storage => read(&mut self.input, ty, count, storage)?,
                    _ => bail!("{ty} is not a number"),
                )
            }
        })
    }

    fn duration(&mut self, [count, unit]: [i32; 2]) -> i64 {
        match Unit::from_code(unit) {
            _ if count.is_null() => NULL_I64,
            Some(unit) => Duration { count, unit }.pack(),
            None => {
                self.refuse("a duration has a unit that is not supported");
                NULL_I64
            }
        }
    }

    /// The process's dictionary is locked for one text at a time, because reading the next may wait
    /// for the client.
    fn symbols(&mut self, count: usize) -> Result<Vec<u32>> {
        let mut codes = Vec::new();
        for _ in 0..count {
            memory::check(size_of_val(&codes[..]))?;
            codes.push(symbols::intern(&self.string()?)?);
        }
        Ok(codes)
    }

    fn indexed_symbols(&mut self, rows: usize) -> Result<Column> {
        let (id, count) = (self.input.number()?, self.input.length()?);
        if count > 0 {
            let codes = self.symbols(count)?;
            self.dictionaries.insert(id, codes);
        }
        let codes = self.dictionaries.get(&id).map_or(&[symbols::NULL][..], Vec::as_slice);
        let mut indexes = self.input.numbers::<u32>(rows)?;
        for index in &mut indexes {
            let Some(&code) = codes.get(*index as usize) else {
                bail!("the symbol {index} is not in its dictionary")
            };
            *index = code;
        }
        Ok(Column::from_codes(indexes))
    }

    fn arrays(&mut self, ty: Type, rows: usize) -> Result<Column> {
        let (mut ends, mut values) = (Vec::new(), Column::empty(ty));
        while ends.len() < rows {
            let (count, [width, _spare]) =
                (usize::from(self.input.number::<u16>()?), self.input.number::<[u8; 2]>()?);
            if count == 0 || count > rows - ends.len() {
                bail!("a block of {count} rows does not fit an array vector of {rows}");
            }
            let lengths: Vec<u32> = match width {
                1 => self.input.numbers::<u8>(count)?.into_iter().map(u32::from).collect(),
                2 => self.input.numbers::<u16>(count)?.into_iter().map(u32::from).collect(),
                4 => self.input.numbers(count)?,
                _ => bail!("the lengths in an array vector cannot be {width} bytes wide"),
            };
            let mut end = values.len();
            for length in lengths {
                end += length as usize;
                ends.push(end as u32);
            }
            memory::check(size_of_val(&ends[..]))?;
            values.append(&self.elements(ty, end - values.len(), 0)?)?;
        }
        Ok(Column::from_arrays(Arrays::new(ends, values)?))
    }

    fn matrix(&mut self, depth: usize) -> Result<Value> {
        let labelled = self.input.number::<u8>()?;
        let row_labels = (labelled & 1 != 0).then(|| self.keys(depth)).transpose()?;
        let col_labels = (labelled & 2 != 0).then(|| self.keys(depth)).transpose()?;
        let ([tag, _form], rows, cols) =
            (self.input.number::<[u8; 2]>()?, self.input.length()?, self.input.length()?);
        let values = self.cells(tag, rows.saturating_mul(cols), depth)?;
        let fits = |labels: &Option<Column>, count| {
            labels.as_ref().is_none_or(|labels| labels.len() == count)
        };
        if !fits(&row_labels, rows) || !fits(&col_labels, cols) {
            bail!("the labels do not fit a matrix of {rows} rows and {cols} columns");
        }
        if !values.is_flat() {
            self.refuse(format!("a matrix of {} is not supported", values.column_type()));
        }
        Ok(Matrix { row_labels, col_labels, ..Matrix::new(values, rows, cols)? }.into())
    }

    fn table(&mut self, depth: usize) -> Result<Value> {
        let (rows, width) = (self.input.length()?, self.input.length()?);
        let (mut names, mut columns) = (Vec::new(), Vec::new());
        self.string()?;
        for _ in 0..width {
            memory::check(size_of_val(&names[..]))?;
            names.push(self.string()?.into_owned());
        }
        for name in &names {
            memory::check(size_of_val(&columns[..]))?;
            let column = self.column(depth)?;
            if column.len() != rows {
                bail!("the column '{name}' has {} rows, and its table has {rows}", column.len());
            }
            columns.push(column);
        }
        let frame = Frame::new(names, columns).map_err(|cause| self.refuse(cause.to_string()));
        Ok(frame.map_or(Value::NULL, Value::from))
    }
}

pub fn column_type(tag: u8) -> Result<ColumnType> {
    ColumnType::from_code(tag.into())
        .map_err(|_| Error::unsupported(format!("the data type {tag} is not supported")))
}

fn wide(ty: Type, values: impl Iterator<Item = Wide>) -> Column {
    Column::new(ty, values.map(Wide::get).collect::<Vec<_>>())
}
