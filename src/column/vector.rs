//! A typed column: making one, and reading and writing its elements.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

use super::{
    Arrays, Buf, ColumnType, Native, Scalar, TextWriter, Texts, Type, map, memory, symbols,
    with_native,
};
use crate::error::{Result, bail};

/// A cell of an ANY column. It holds a `Value`, which this layer cannot name; `None` is null.
pub type Opaque = Option<Arc<dyn Any + Send + Sync>>;

/// A column's elements, by storage type.
#[derive(Debug, Clone)]
pub enum Data {
    I8(Buf<i8>),
    I16(Buf<i16>),
    I32(Buf<i32>),
    I64(Buf<i64>),
    I128(Buf<i128>),
    F32(Buf<f32>),
    F64(Buf<f64>),
    /// Codes from [`symbols`].
    Symbol(Buf<u32>),
    Text(Box<Texts>),
    Array(Box<Arrays>),
    Any(Arc<Vec<Opaque>>),
}

/// A sequence of values of one type. Cloning and slicing share the elements and take constant time.
#[derive(Debug, Clone)]
pub struct Column {
    pub(super) ty: Type,
    pub(super) data: Data,
}

impl Column {
    /// A column of `ty`, whose storage type must be `T`.
    #[inline]
    pub fn new<T: Native>(ty: Type, values: impl Into<Buf<T>>) -> Column {
        debug_assert_eq!(ty.width(), size_of::<T>(), "storage of {ty}");
        Column { ty, data: T::wrap(values.into()) }
    }

    pub fn empty(ty: impl Into<ColumnType>) -> Column {
        let ColumnType { element: ty, array } = ty.into();
        let data = match ty {
            _ if array => Data::Array(Box::new(Arrays::empty(ty))),
            Type::Float => Data::F32(Buf::default()),
            Type::Double => Data::F64(Buf::default()),
            Type::Symbol => Data::Symbol(Buf::default()),
            Type::String | Type::Blob => Data::Text(Box::default()),
            Type::Any => Data::Any(Arc::default()),
            _ => match ty.width() {
                1 => Data::I8(Buf::default()),
                2 => Data::I16(Buf::default()),
                4 => Data::I32(Buf::default()),
                8 => Data::I64(Buf::default()),
                _ => Data::I128(Buf::default()),
            },
        };
        Column { ty, data }
    }

    pub fn nulls(ty: impl Into<ColumnType>, len: usize) -> Result<Column> {
        Column::empty(ty).repeat_row(0, len)
    }

    /// `len` copies of a scalar.
    pub fn repeat(value: &Scalar, len: usize) -> Result<Column> {
        let one = Column::from_scalars(value.ty(), [value.clone()])?;
        if len == 1 { Ok(one) } else { one.repeat_row(0, len) }
    }

    /// `len` copies of one row, or nulls if there is no such row.
    pub fn repeat_row(&self, row: usize, len: usize) -> Result<Column> {
        memory::check_rows(len, self.ty.width() + 4)?;
        Ok(with_native!(&self.data,
            values => {
                let value = values.get(row).copied().unwrap_or(Native::NULL);
                Column::new(self.ty, vec![value; len])
            },
            _ => self.take(&vec![row as u32; len]),
        ))
    }

    /// A column of `ty`. Each scalar is converted as an append would convert it.
    pub fn from_scalars(ty: Type, scalars: impl IntoIterator<Item = Scalar>) -> Result<Column> {
        let mut scalars = scalars.into_iter();
        let mut column = Column::empty(ty);
        column.reserve(scalars.size_hint().0)?;
        scalars.try_for_each(|scalar| column.push(&scalar))?;
        Ok(column)
    }

    /// Integers, null being `NULL_I64`, narrowed to the storage of `ty`.
    pub fn from_i64s(ty: Type, values: Vec<i64>) -> Column {
        fn narrow<T: Native>(ty: Type, values: &[i64], _storage: &Buf<T>) -> Column {
            Column::new(ty, map(values, T::from_i64))
        }
        let empty = Column::empty(ty);
        if let Data::I64(_) = empty.data {
            return Column::new(ty, values);
        }
        with_native!(&empty.data,
            storage => narrow(ty, &values, storage),
            _ => Column::new(Type::Long, values),
        )
    }

    pub fn from_bools(values: impl IntoIterator<Item = bool>) -> Column {
        Column::new(Type::Bool, values.into_iter().map(i8::from).collect::<Vec<_>>())
    }

    pub fn from_strings<S: AsRef<str>>(values: impl IntoIterator<Item = S>) -> Result<Column> {
        let mut texts = TextWriter::default();
        values.into_iter().try_for_each(|value| texts.push(value.as_ref()))?;
        texts.finish(Type::String)
    }

    /// A STRING or BLOB column.
    pub fn from_texts(ty: Type, texts: Texts) -> Column {
        Column { ty, data: Data::Text(Box::new(texts)) }
    }

    pub fn from_symbols<S: AsRef<str>>(values: impl IntoIterator<Item = S>) -> Result<Column> {
        /// Fewer rows do not repay a table of their own.
        const FEW: usize = 4096;
        let mut recent = symbols::Recent::default();
        let values = values.into_iter();
        let mut codes = Vec::with_capacity(values.size_hint().0);
        for text in values {
            codes.push(match text.as_ref() {
                text if codes.len() < FEW => symbols::intern(text)?,
                text => recent.intern_start(text.as_bytes(), text.len())?,
            });
        }
        Ok(Column::from_codes(codes))
    }

    pub fn from_codes(codes: impl Into<Buf<u32>>) -> Column {
        Column { ty: Type::Symbol, data: Data::Symbol(codes.into()) }
    }

    pub fn from_arrays(arrays: Arrays) -> Column {
        Column { ty: arrays.values().ty, data: Data::Array(Box::new(arrays)) }
    }

    pub fn from_cells(cells: Vec<Opaque>) -> Column {
        Column { ty: Type::Any, data: Data::Any(Arc::new(cells)) }
    }

    /// The type of the elements; for an array vector, of the values in its rows.
    #[inline]
    pub fn ty(&self) -> Type {
        self.ty
    }

    #[inline]
    pub fn column_type(&self) -> ColumnType {
        ColumnType { element: self.ty, array: self.is_array() }
    }

    #[inline]
    pub fn data(&self) -> &Data {
        &self.data
    }

    #[inline]
    pub fn is_array(&self) -> bool {
        matches!(self.data, Data::Array(_))
    }

    pub fn arrays(&self) -> Option<&Arrays> {
        if let Data::Array(arrays) = &self.data { Some(arrays) } else { None }
    }

    pub fn arrays_mut(&mut self) -> Option<&mut Arrays> {
        if let Data::Array(arrays) = &mut self.data { Some(arrays) } else { None }
    }

    /// Whether each row is one scalar, unlike those of array vectors and ANY columns.
    #[inline]
    pub fn is_flat(&self) -> bool {
        !matches!(self.data, Data::Array(_) | Data::Any(_))
    }

    /// The same stored values under another type of the same storage.
    pub fn retyped(mut self, ty: Type) -> Column {
        debug_assert_eq!(ty.width(), self.ty.width());
        self.ty = ty;
        self
    }

    #[inline]
    pub fn len(&self) -> usize {
        with_native!(&self.data, values => values.len(),
            Data::Symbol(codes) => codes.len(),
            Data::Text(texts) => texts.len(),
            Data::Array(arrays) => arrays.len(),
            Data::Any(cells) => cells.len(),
        )
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The stored values, if their storage type is `T`.
    #[inline]
    pub fn values<T: Native>(&self) -> Option<&[T]> {
        T::unwrap(&self.data).map(|values| &values[..])
    }

    /// The stored values for overwriting, copied first if they are shared.
    #[inline]
    pub fn values_mut<T: Native>(&mut self) -> Option<&mut [T]> {
        T::unwrap_mut(&mut self.data).map(Buf::make_mut)
    }

    /// Numeric or temporal values as doubles, null being `NULL_F64`.
    pub fn to_f64s(&self) -> Result<Cow<'_, [f64]>> {
        self.widened(Type::Double)
    }

    /// Numeric or temporal values as integers, null being `NULL_I64`. Fractions are rounded.
    pub fn to_i64s(&self) -> Result<Cow<'_, [i64]>> {
        self.widened(Type::Long)
    }

    /// As [`to_i64s`](Self::to_i64s), sharing the values if they are stored that way.
    pub fn to_i64_buf(&self) -> Result<Buf<i64>> {
        match &self.data {
            Data::I64(values) if !self.ty.is_decimal() => Ok(values.clone()),
            _ => Ok(self.to_i64s()?.into_owned().into()),
        }
    }

    fn widened<T: Native>(&self, ty: Type) -> Result<Cow<'_, [T]>> {
        if !self.is_flat()
            || !(self.ty.is_numeric() || self.ty.is_temporal() || self.ty == Type::Void)
        {
            bail!("expected numbers, not {}", self.column_type());
        }
        Ok(match self.values::<T>() {
            _ if self.ty.is_decimal() => {
                Cow::Owned(self.cast(ty)?.values::<T>().unwrap_or_default().to_vec())
            }
            Some(values) => Cow::Borrowed(values),
            None => Cow::Owned(self.converted()),
        })
    }

    /// An element, or null past the end. Rows of array vectors and ANY columns are not scalars, and
    /// read as `Void`.
    #[inline]
    pub fn get(&self, row: usize) -> Scalar {
        with_native!(&self.data,
            values => match values.get(row) {
                Some(value) if self.ty != Type::Void => value.to_scalar(self.ty),
                _ => Scalar::null(self.ty),
            },
            Data::Symbol(codes) => Scalar::Symbol(codes.get(row).copied().unwrap_or(symbols::NULL)),
            Data::Text(texts) => match self.ty {
                _ if row >= texts.len() => Scalar::null(self.ty),
                Type::Blob => Scalar::Blob(texts.bytes(row).into()),
                _ => texts.text(row).into(),
            },
            _ => Scalar::Void,
        )
    }

    pub fn scalars(&self) -> impl DoubleEndedIterator<Item = Scalar> + ExactSizeIterator + '_ {
        (0..self.len()).map(|row| self.get(row))
    }

    /// The text of a row of a SYMBOL, STRING or BLOB column; empty for other types.
    #[inline(always)]
    pub fn text(&self, row: usize) -> &str {
        match &self.data {
            Data::Symbol(codes) => symbols::text(codes[row]),
            Data::Text(texts) => texts.text(row),
            _ => "",
        }
    }

    /// As [`text`](Self::text), without the cost of checking UTF-8. Bytes order as their text does.
    #[inline(always)]
    pub fn bytes(&self, row: usize) -> &[u8] {
        if let Data::Text(texts) = &self.data {
            texts.bytes(row)
        } else {
            self.text(row).as_bytes()
        }
    }

    /// The values of a SYMBOL, STRING or BLOB column as the last two store them.
    pub fn to_texts(&self) -> Result<Cow<'_, Texts>> {
        if let Data::Text(texts) = &self.data {
            return Ok(Cow::Borrowed(texts));
        }
        Ok(Cow::Owned(Column::from_strings(self.texts())?.to_texts()?.into_owned()))
    }

    pub fn texts(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        (0..self.len()).map(|row| self.text(row))
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        with_native!(&self.data, values => values[row].is_null(),
            Data::Symbol(codes) => codes[row] == symbols::NULL,
            Data::Text(texts) => texts.bytes(row).is_empty(),
            Data::Array(arrays) => arrays.is_null(row),
            Data::Any(cells) => cells[row].is_none(),
        )
    }

    /// Appends a scalar, converting it. To an array vector it adds a row of one value.
    #[inline]
    pub fn push(&mut self, value: &Scalar) -> Result<()> {
        if !self.ty.holds(value) {
            return self.push_converted(value);
        }
        with_native!(&mut self.data, values => values.push(Native::from_scalar(value)),
            Data::Symbol(codes) => codes.push(value.symbol_code()?),
            Data::Text(texts) => texts.push(value.as_bytes().unwrap_or_default()),
            Data::Array(arrays) => arrays.push(&Column::repeat(value, 1)?),
            Data::Any(_) => bail!("cannot put {} into an ANY column here", value.ty()),
        )
    }

    #[cold]
    fn push_converted(&mut self, value: &Scalar) -> Result<()> {
        self.push(&value.coerce(self.ty)?)
    }

    /// Overwrites an element, converting the value.
    pub fn set(&mut self, row: usize, value: &Scalar) -> Result<()> {
        if row >= self.len() {
            bail!("index {row} is out of range for a vector of {} elements", self.len());
        }
        if self.ty.holds(value) {
            return self.set_conformed(row, value);
        }
        self.set_conformed(row, &value.coerce(self.ty)?)
    }

    /// Makes room for a value of this column's type, so that overwriting with it cannot fail.
    #[inline]
    pub(super) fn reserve_to_set(&mut self, value: &mut Scalar) -> Result<()> {
        match (&mut self.data, &*value) {
            (Data::Symbol(_), Scalar::String(text)) => {
                *value = Scalar::Symbol(symbols::intern(text)?)
            }
            (Data::Text(texts), _) => texts.reserve_for(value.as_bytes().unwrap_or_default())?,
            _ => {}
        }
        Ok(())
    }

    /// Overwrites an element that is there with a value of this column's type.
    #[inline(always)]
    pub(super) fn set_conformed(&mut self, row: usize, value: &Scalar) -> Result<()> {
        with_native!(&mut self.data, values => values.make_mut()[row] = Native::from_scalar(value),
            Data::Symbol(codes) => codes.make_mut()[row] = value.symbol_code()?,
            Data::Text(texts) => texts.set(row, value.as_bytes().unwrap_or_default())?,
            _ => self.put(&[row as u32], &Column::repeat(value, 1)?)?,
        );
        Ok(())
    }

    /// Roughly the memory that the elements take.
    pub fn byte_size(&self) -> usize {
        match &self.data {
            Data::Text(texts) => texts.len() * self.ty.width() + texts.heap_bytes(),
            Data::Array(arrays) => arrays.len() * size_of::<u32>() + arrays.values().byte_size(),
            _ => self.len() * self.ty.width(),
        }
    }
}

impl From<Vec<i32>> for Column {
    fn from(values: Vec<i32>) -> Column {
        Column::new(Type::Int, values)
    }
}

impl From<Vec<i64>> for Column {
    fn from(values: Vec<i64>) -> Column {
        Column::new(Type::Long, values)
    }
}

impl From<Vec<f64>> for Column {
    fn from(values: Vec<f64>) -> Column {
        Column::new(Type::Double, values)
    }
}
