use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{pack, unpack};
use crate::column::{Arrays, Column, ColumnType, Frame, Scalar, Texts, Type, Wide};

fn frame(columns: Vec<Column>) -> Frame {
    Frame::new((0..columns.len()).map(|at| format!("c{at}")).collect(), columns).unwrap()
}

fn one(value: impl Into<Scalar>, ty: Type) -> Column {
    Column::repeat(&value.into().cast(ty).unwrap(), 1).unwrap()
}

fn blobs(rows: &[&[u8]]) -> Column {
    let mut texts = Texts::default();
    rows.iter().for_each(|row| texts.push(row).unwrap());
    Column::from_texts(Type::Blob, texts)
}

fn shown(rows: &Frame) -> Vec<Vec<String>> {
    let cell = |column, row| crate::value::Value::cell(column, row).to_string();
    (0..rows.rows()).map(|row| rows.columns().iter().map(|own| cell(own, row)).collect()).collect()
}

#[test]
fn cells_are_as_clients_read_them() {
    let lots = Column::from_arrays(Arrays::new(vec![2], Column::from(vec![3_i32, 5])).unwrap());
    let price = one(2, ColumnType::from_name("DECIMAL32(1)").unwrap().element);
    let rows = frame(vec![
        one(7, Type::Short),
        one("ore", Type::Symbol),
        one("ab", Type::Blob),
        price,
        lots,
    ]);
    let expected: [&[u8]; 5] = [
        &[7, 0],
        b"ore\0",
        b"\x02\0\0\0ab",
        &[20, 0, 0, 0],
        &[1, 0, 1, 0, 2, 3, 0, 0, 0, 5, 0, 0, 0],
    ];
    let expected = expected.concat();
    assert_eq!(pack(&rows).unwrap().bytes(0), expected);
    assert_eq!(shown(&unpack(&blobs(&[&expected]), &rows).unwrap()), shown(&rows));
    for wrong in [&expected[..expected.len() - 1], &[&expected[..], &[2]].concat()] {
        assert!(unpack(&blobs(&[wrong]), &rows).is_err());
    }
}

/// A cell, and its bytes in version 1. Small numbers and short texts make the layouts look alike.
fn random_cell(random: &mut Xoshiro256PlusPlus, kind: u32) -> (Column, Vec<u8>) {
    let number = random.random_range(0..5);
    let text = "\x01ab\x02"[..number as usize].to_owned();
    let after_length = [&i32::to_le_bytes(number), text.as_bytes()].concat();
    match kind {
        0 => (one(number, Type::Char), vec![number as u8]),
        1 => (one(number, Type::Int), number.to_le_bytes().into()),
        2 => (one(text, Type::String), after_length),
        3 => (one(text, Type::Blob), after_length),
        4 => (
            one(number, ColumnType::from_name("DECIMAL32(0)").unwrap().element),
            number.to_le_bytes().into(),
        ),
        5 => {
            let id = Wide::from_bits(number as u128);
            (one(Scalar::Wide(Type::Uuid, id), Type::Uuid), id.get().to_le_bytes().into())
        }
        _ => {
            let values =
                Column::new(Type::Char, text.bytes().map(|byte| byte as i8).collect::<Vec<_>>());
            (Column::from_arrays(Arrays::new(vec![number as u32], values).unwrap()), after_length)
        }
    }
}

#[test]
fn neither_layout_is_taken_for_the_other() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    for _ in 0..5000 {
        let kinds: Vec<u32> =
            (0..random.random_range(1..5)).map(|_| random.random_range(0..7)).collect();
        let (columns, old): (Vec<_>, Vec<_>) =
            kinds.iter().map(|&kind| random_cell(&mut random, kind)).unzip();
        let (row, old) = (frame(columns), old.concat());
        let new = pack(&row).unwrap();
        let read = unpack(&blobs(&[&old, new.bytes(0), &old]), &row).unwrap();
        assert_eq!(shown(&read), vec![shown(&row).remove(0); 3], "{kinds:?}");
    }
}
