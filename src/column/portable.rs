//! Scalars, columns and frames as exact bytes for another process of the same release. Nothing
//! that is stored may use this form.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::{Column, ColumnType, Data, Frame, Scalar, Type, Wide, symbols};
use crate::error::Result;

#[derive(Serialize, Deserialize)]
enum PortableScalar<'a> {
    Void,
    Int(Type, i64),
    Float(Type, f64),
    Wide(Type, Wide),
    String(&'a str),
    Blob(&'a [u8]),
}

impl Serialize for Scalar {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let portable = match self {
            Scalar::Void => PortableScalar::Void,
            Scalar::Int(ty, value) => PortableScalar::Int(*ty, *value),
            Scalar::Float(ty, value) => PortableScalar::Float(*ty, *value),
            Scalar::Wide(ty, value) => PortableScalar::Wide(*ty, *value),
            Scalar::Symbol(code) => PortableScalar::String(symbols::text(*code)),
            Scalar::String(text) => PortableScalar::String(text),
            Scalar::Blob(bytes) => PortableScalar::Blob(bytes),
        };
        portable.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Scalar, D::Error> {
        Ok(match PortableScalar::deserialize(deserializer)? {
            PortableScalar::Void => Scalar::Void,
            PortableScalar::Int(ty, value) => Scalar::Int(ty, value),
            PortableScalar::Float(ty, value) => Scalar::Float(ty, value),
            PortableScalar::Wide(ty, value) => Scalar::Wide(ty, value),
            PortableScalar::String(text) => text.into(),
            PortableScalar::Blob(bytes) => Scalar::Blob(bytes.into()),
        })
    }
}

/// Bytes that are written in one piece, and not one by one.
struct Bulk<'a>(&'a [u8]);

impl Serialize for Bulk<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

/// The distinct texts among some codes, and each row's place among them.
fn numbered(codes: &[u32]) -> (Vec<&'static str>, Vec<u32>) {
    let (mut texts, mut places) = (Vec::new(), ahash::AHashMap::new());
    let place = |&code: &u32| {
        *places.entry(code).or_insert_with(|| {
            texts.push(symbols::text(code));
            texts.len() as u32 - 1
        })
    };
    let rows = codes.iter().map(place).collect();
    (texts, rows)
}

impl Serialize for Column {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut texts, mut bytes) = (Vec::new(), Vec::new());
        if let Data::Symbol(codes) = self.data() {
            let places;
            (texts, places) = numbered(codes);
            bytes.extend(bytemuck::cast_slice::<_, u8>(&places));
        } else {
            self.write_raw(&mut bytes).map_err(ser::Error::custom)?;
        }
        (self.column_type(), self.len(), texts, Bulk(&bytes)).serialize(serializer)
    }
}

fn column(ty: ColumnType, rows: usize, texts: Vec<&str>, mut bytes: &[u8]) -> Result<Column> {
    if ty == Type::Symbol.into() {
        let distinct = Column::from_strings(texts)?.cast(Type::Symbol)?;
        return Ok(distinct.take(&bytemuck::pod_collect_to_vec(bytes)));
    }
    let mut column = Column::empty(ty);
    column.append_raw(&mut bytes, rows).map(|()| column)
}

impl<'de> Deserialize<'de> for Column {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Column, D::Error> {
        let (ty, rows, texts, bytes) = Deserialize::deserialize(deserializer)?;
        column(ty, rows, texts, bytes).map_err(de::Error::custom)
    }
}

impl Serialize for Frame {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.names(), self.columns()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Frame {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Frame, D::Error> {
        let (names, columns) = Deserialize::deserialize(deserializer)?;
        Frame::new(names, columns).map_err(de::Error::custom)
    }
}
