use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{Access, Argument, Command, Options, Request, check_requests};
use crate::column::{Arrays, Column, Frame, Scalar, Type, Wide};
use crate::error::Result;
use crate::io::exchange::objects::Encoder;
use crate::value::{Dict, Matrix, Set, Value};

const CALL: &[u8] = b"API2 1 14 / 32_1_4_64__0\nfunction\nf\n1\n1";

fn call_with(value: &Value) -> Vec<u8> {
    let mut encoder = Encoder::new(CALL.to_vec(), Options::default().style());
    encoder.object(value).unwrap();
    encoder.finish()
}

fn argument(request: &[u8]) -> Result<Value> {
    let mut rest = request;
    let command = Request::read(&mut rest, Access::Full)?.command?;
    assert!(rest.is_empty(), "{} bytes were left", rest.len());
    match &command {
        Command::Call { arguments, .. } if let [Argument::Value(value)] = &arguments[..] => {
            Ok(value.clone())
        }
        other => panic!("not a call: {other:?}"),
    }
}

/// A value and a null of a type.
fn sample(ty: Type) -> Column {
    let value = match ty {
        Type::Duration => {
            crate::column::Duration { count: -3, unit: crate::column::Unit::Week }.into()
        }
        Type::Complex | Type::Point => Scalar::Wide(ty, Wide::from_pair(1.5, -2.0)),
        Type::Uuid | Type::IpAddr | Type::Int128 => {
            Scalar::Wide(ty, Wide::from_bits(u128::MAX / 7))
        }
        _ if ty.is_text() => "a text of some léngth".into(),
        _ if ty.is_temporal() => Scalar::Int(ty, 77),
        _ => Scalar::from(1).cast(ty).unwrap(),
    };
    Column::from_scalars(ty, [value, Scalar::null(ty)]).unwrap()
}

fn values() -> Vec<Value> {
    let mut all =
        vec![Value::NULL, Value::tuple(Vec::new()), Column::nulls(Type::Void, 3).unwrap().into()];
    for ty in Type::all().filter(|ty| !matches!(ty, Type::Void | Type::Any)) {
        let column = sample(ty.with_scale(2).unwrap());
        let labelled = Matrix {
            row_labels: Some(column.clone()),
            ..Matrix::new(column.clone(), 2, 1).unwrap()
        };
        let nested =
            Value::tuple(vec![column.get(0).into(), Value::tuple(vec![column.clone().into()])]);
        all.extend([
            column.get(0).into(),
            column.get(1).into(),
            column.slice(0..0).into(),
            column.clone().into(),
        ]);
        all.extend([
            Value::Pair(Arc::new(column.clone())),
            Set::from_column(&column).into(),
            labelled.into(),
        ]);
        all.push(Dict::of(column.clone(), column.clone().into()).unwrap().into());
        all.push(
            Frame::from_pairs([("a", column.clone()), ("b", nested.to_column().unwrap())])
                .unwrap()
                .into(),
        );
        all.push(Dict::record([("nested", nested)]).into());
        if !ty.is_text() {
            all.push(Column::from_arrays(Arrays::new(vec![0, 2], column).unwrap()).into());
        }
    }
    all
}

fn compressed(method: u8, ty: Type, rows: i32, block: &[u8]) -> Vec<u8> {
    let length = block.len() as i32;
    let head = [26, 1].into_iter().chain([length + 24, 1].into_iter().flat_map(i32::to_le_bytes));
    let rest = [-1, rows, -1, length].into_iter().flat_map(i32::to_le_bytes);
    let header = head.chain([0, 1, 255, method, ty.id(), ty.width() as u8, 0, 0]).chain(rest);
    CALL.iter().copied().chain(header).chain(block.iter().copied()).collect()
}

/// Requests in the encodings that only clients write, each with its value as text.
fn client_encodings() -> [(Vec<u8>, &'static str); 3] {
    let indexed =
        b"\x91\x01\x03\0\0\0\x01\0\0\0\x07\0\0\0\x02\0\0\0\0ORE\0\x01\0\0\0\0\0\0\0\x01\0\0\0";
    // Two literal bytes, a match of ten at a distance of two, and six more literals.
    let lz4 = b"\x26\x07\0\x02\0\x60\x07\0\x07\0\x09\0";
    // A null, 5, a difference of 2, no change, a null, a change of -1, and the end.
    let fields =
        "0 1 0000000000001010 1 0000000000000100 0 111111 10 0000000 111110".replace(' ', "");
    let bits = format!("{fields}{}", "1".repeat(64)) + &"0".repeat(64 - fields.len() % 64);
    let word = |bits: &[u8]| {
        u64::from_str_radix(std::str::from_utf8(bits).unwrap(), 2).unwrap().to_le_bytes()
    };
    let deltas: Vec<u8> = bits.as_bytes().chunks(64).flat_map(word).collect();
    [
        ([CALL, indexed].concat(), r#"["ORE",,"ORE"]"#),
        (compressed(1, Type::Short, 9, lz4), "[7,7,7,7,7,7,7,7,9]"),
        (compressed(2, Type::Short, 6, &deltas), "[,5,7,9,,10]"),
    ]
}

fn requests() -> Vec<Vec<u8>> {
    let texts = [
        "API 0 8\nconnect\n",
        "API2 0 26\nconnect\nlogin\nadmin\n123456",
        "API2 7 10 / 0_1_4_64\nscript\n1+1",
    ];
    let upload = b"API2 1 17\nvariable\na,b\n2\n1\n\x14\0\0abs\0\x16\0< 1 >\0".to_vec();
    let own = values()
        .iter()
        .map(call_with)
        .chain(client_encodings().map(|(bytes, _)| bytes))
        .collect::<Vec<_>>();
    own.into_iter().chain(texts.map(Vec::from)).chain([upload]).collect()
}

#[test]
fn every_type_and_form_survives_a_round_trip() {
    for value in values() {
        let again = argument(&call_with(&value)).unwrap();
        assert_eq!((again.describe(), again.to_string()), (value.describe(), value.to_string()));
    }
}

#[test]
fn the_encodings_of_clients_are_read() {
    for (request, shown) in client_encodings() {
        assert_eq!(argument(&request).unwrap().to_string(), shown);
    }
}

#[test]
fn a_request_that_is_cut_short_anywhere_is_an_error() {
    for request in requests() {
        assert!(Request::read(&mut &request[..], Access::Full).is_ok(), "{request:?}");
        assert!(
            (0..request.len())
                .all(|length| Request::read(&mut &request[..length], Access::Full).is_err())
        );
    }
}

#[test]
fn damaged_requests_end_in_a_value_or_an_error() {
    let (requests, mut random) = (requests(), Xoshiro256PlusPlus::seed_from_u64(1));
    if let Some(folder) = std::env::var_os("FUZZ_SEEDS").map(std::path::PathBuf::from) {
        std::fs::create_dir_all(&folder).unwrap();
        requests
            .iter()
            .enumerate()
            .for_each(|(at, bytes)| std::fs::write(folder.join(at.to_string()), bytes).unwrap());
    }
    for mut request in requests.into_iter().cycle().take(10_000) {
        let at = random.random_range(0..request.len());
        request[at] = if random.random() { random.random() } else { random.random_range(0..8) };
        check_requests(&request);
    }
}
