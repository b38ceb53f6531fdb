//! Writing objects.

use std::borrow::Cow;

use super::{MAX_NESTING, form, tag};
use crate::column::{Arrays, Column, Frame, Scalar, Type, Wide, foreign, memory, with_native};
use crate::error::{Result, bail, unsupported};
use crate::function::Function;
use crate::value::{Matrix, Value};

const MAX_REPLY_BYTES: usize = 2 << 30;
const ARRAY_BLOCK_ROWS: usize = 1024;

/// What the reader of the objects wants.
#[derive(Clone, Copy, Default)]
pub struct Style {
    pub decimals_as_doubles: bool,
    /// Refuses functions, metacode and handles, which are otherwise written as text, and writes
    /// the rows of a partitioned table, which otherwise goes as its columns.
    pub only_data: bool,
    /// For a reader that draws charts, what gives a chart's fields.
    pub chart_fields: Option<ChartFields>,
}

type ChartFields = fn(&Value) -> Option<Result<Value>>;

/// The bytes that the lengths of a block's arrays take. The Go client reads them as signed.
pub fn length_bytes(longest: usize) -> usize {
    match longest {
        0..0x80 => 1,
        0x80..0x8000 => 2,
        _ => 4,
    }
}

/// The bytes of a reply, as objects are written to it.
pub struct Encoder {
    bytes: Vec<u8>,
    style: Style,
    depth: usize,
}

impl Encoder {
    /// Objects will follow `head`.
    pub fn new(head: Vec<u8>, style: Style) -> Encoder {
        Encoder { bytes: head, style, depth: 0 }
    }

    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        if self.bytes.capacity() - self.bytes.len() < bytes.len() {
            self.grow(bytes.len())?;
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    #[cold]
    fn grow(&mut self, more: usize) -> Result<()> {
        const SMALL: usize = 1 << 16;
        let needed = self.bytes.len() + more;
        if needed > MAX_REPLY_BYTES {
            bail!("the result is too large to send: the limit is {} GiB", MAX_REPLY_BYTES >> 30);
        }
        let capacity = needed.max(2 * self.bytes.capacity()).min(MAX_REPLY_BYTES);
        // A server that is out of memory must still answer the scripts that free some.
        if capacity > SMALL {
            memory::check(capacity)?;
        }
        self.bytes.reserve_exact(capacity - self.bytes.len());
        Ok(())
    }

    fn shape(&mut self, rows: usize, columns: usize) -> Result<()> {
        self.put(bytemuck::bytes_of(&[rows as i32, columns as i32]))
    }

    fn string(&mut self, text: &str) -> Result<()> {
        if text.contains('\0') {
            bail!(
                "a string that holds a zero byte cannot be sent or written: convert it with blob"
            );
        }
        self.put(&foreign::to_bytes(text)).and_then(|()| self.put(&[0]))
    }

    pub fn object(&mut self, value: &Value) -> Result<()> {
        match value {
            Value::Nothing => self.put(&[Type::Void.id(), form::SCALAR, 0]),
            Value::Scalar(Scalar::Void) => self.put(&[Type::Void.id(), form::SCALAR, 1]),
            Value::Scalar(scalar) => {
                let column = Column::repeat(scalar, 1)?;
                let column = self.as_wanted(&column)?;
                self.put(&[column.ty().id(), form::SCALAR]).and_then(|()| self.cells(&column))
            }
            Value::Vector(column) => self.vector(form::VECTOR, column),
            Value::Pair(column) => self.vector(form::PAIR, column),
            Value::Tuple(tuple) => {
                self.put(&[Type::Any.id(), form::VECTOR])?;
                self.shape(tuple.items.len(), 1)?;
                tuple.items.iter().try_for_each(|item| self.item(item))
            }
            Value::Matrix(matrix) => self.matrix(matrix),
            Value::Set(set) => {
                let items = self.as_wanted(&set.read().to_column()?)?.into_owned();
                self.put(&[items.ty().id(), form::SET])
                    .and_then(|()| self.vector(form::VECTOR, &items))
            }
            Value::Dict(dict) => {
                // The lock is given up first, because a dictionary may hold itself.
                let (keys, values) = {
                    let dict = dict.read();
                    (dict.keys()?, dict.values()?.to_column()?)
                };
                let values = self.as_wanted(&values)?;
                self.put(&[values.ty().id(), form::DICTIONARY])?;
                self.vector(form::VECTOR, &keys).and_then(|()| self.vector(form::VECTOR, &values))
            }
            Value::Table(table) => {
                let is_handle = table.partitioned().is_some() && !self.style.only_data;
                let rows = if is_handle { table.schema() } else { table.read()? };
                self.table(&rows, &table.shared_name().unwrap_or_default())
            }
            Value::Function(_) | Value::Code(_) | Value::Object(_) if self.style.only_data => {
                unsupported!("writing {} to a file is not supported", value.describe())
            }
            Value::Function(function) => {
                let kind = match function {
                    Function::Builtin(_) => 0,
                    Function::Script(_) => 3,
                    Function::Partial(_) => 4,
                };
                self.put(&[tag::FUNCTION, form::SCALAR, kind])?;
                self.string(&function.to_string())
            }
            Value::Code(_) => {
                self.put(&[tag::CODE, form::SCALAR]).and_then(|()| self.string(&value.to_string()))
            }
            Value::Object(_)
                if let Some(fields) = self.style.chart_fields.and_then(|fields| fields(value)) =>
            {
                // A chart is a dictionary under another form.
                let start = self.bytes.len();
                self.object(&fields?).map(|()| self.bytes[start + 1] = form::CHART)
            }
            Value::Object(object) => self.object(&object.describe().into()),
        }
    }

    /// An object inside another.
    fn item(&mut self, value: &Value) -> Result<()> {
        if self.depth == MAX_NESTING {
            bail!("the result is nested too deeply to send: the limit is {MAX_NESTING} levels");
        }
        self.depth += 1;
        self.object(value)?;
        self.depth -= 1;
        Ok(())
    }

    fn as_wanted<'c>(&self, column: &'c Column) -> Result<Cow<'c, Column>> {
        Ok(match column.arrays() {
            _ if !self.style.decimals_as_doubles || !column.ty().is_decimal() => {
                Cow::Borrowed(column)
            }
            Some(arrays) => Cow::Owned(Column::from_arrays(
                arrays.with_values(arrays.values().cast(Type::Double)?),
            )),
            None => Cow::Owned(column.cast(Type::Double)?),
        })
    }

    fn vector(&mut self, form: u8, column: &Column) -> Result<()> {
        let column = self.as_wanted(column)?;
        self.put(&[column.column_type().id(), form])?;
        self.shape(column.len(), column.arrays().map_or(1, |arrays| arrays.values().len()))?;
        self.cells(&column)
    }

    /// The scale of decimals, and the values.
    fn cells(&mut self, column: &Column) -> Result<()> {
        if column.ty().is_decimal() {
            self.put(&i32::from(column.ty().scale()).to_le_bytes())?;
        }
        self.elements(column)
    }

    pub fn elements(&mut self, column: &Column) -> Result<()> {
        if let Some(arrays) = column.arrays() {
            return self.arrays(arrays);
        }
        let mut rows = 0..column.len();
        let mut wide =
            column.values::<i128>().unwrap_or_default().iter().map(|&value| Wide::new(value));
        match column.ty() {
            Type::Void => Ok(()),
            Type::Symbol | Type::String => rows.try_for_each(|row| self.string(column.text(row))),
            Type::Blob => rows.map(|row| column.bytes(row)).try_for_each(|blob| {
                self.put(&(blob.len() as u32).to_le_bytes()).and_then(|()| self.put(blob))
            }),
            Type::Any => rows.try_for_each(|row| self.item(&Value::cell(column, row))),
            Type::Uuid | Type::IpAddr | Type::Int128 => {
                wide.try_for_each(|value| self.put(&value.bits().to_le_bytes()))
            }
            Type::Complex | Type::Point => wide.try_for_each(|value| {
                self.put(bytemuck::bytes_of(&<[f64; 2]>::from(value.pair())))
            }),
            Type::Duration => column.scalars().try_for_each(|scalar| {
                let parts = scalar
                    .as_duration()
                    .map_or([i32::MIN, 0], |span| [span.count, span.unit.code()]);
                self.put(bytemuck::bytes_of(&parts))
            }),
            ty => with_native!(column.data(),
                values => self.put(bytemuck::cast_slice(&values[..])),
                _ => bail!("{ty} is not a number"),
            ),
        }
    }

    fn arrays(&mut self, arrays: &Arrays) -> Result<()> {
        if arrays.values().ty().is_text() || arrays.values().ty() == Type::Void {
            bail!("an array vector of {} cannot be sent", arrays.values().ty());
        }
        for first in (0..arrays.len()).step_by(ARRAY_BLOCK_ROWS) {
            let rows = first..arrays.len().min(first + ARRAY_BLOCK_ROWS);
            let lengths = rows.clone().map(|row| arrays.range(row).len());
            let width = length_bytes(lengths.clone().max().unwrap_or(0));
            self.put(&(rows.len() as u16).to_le_bytes())?;
            self.put(&[width as u8, 0])?;
            lengths.into_iter().try_for_each(|length| self.put(&length.to_le_bytes()[..width]))?;
            self.elements(
                &arrays.values().slice(arrays.range(first).start..arrays.range(rows.end - 1).end),
            )?;
        }
        Ok(())
    }

    fn matrix(
        &mut self,
        Matrix { values, rows, cols, row_labels, col_labels, .. }: &Matrix,
    ) -> Result<()> {
        let values = self.as_wanted(values)?;
        let head = [values.ty().id(), form::MATRIX];
        self.put(&head)?;
        self.put(&[u8::from(row_labels.is_some()) | u8::from(col_labels.is_some()) << 1])?;
        row_labels
            .iter()
            .chain(col_labels)
            .try_for_each(|labels| self.vector(form::VECTOR, labels))?;
        self.put(&head)?;
        self.shape(*rows, *cols).and_then(|()| self.cells(&values))
    }

    fn table(&mut self, rows: &Frame, name: &str) -> Result<()> {
        self.put(&[0, form::TABLE])?;
        self.shape(rows.rows(), rows.width())?;
        self.string(name)?;
        rows.names().iter().try_for_each(|name| self.string(name))?;
        rows.columns().iter().try_for_each(|column| self.vector(form::VECTOR, column))
    }
}
