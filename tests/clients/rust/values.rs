//! Every type and form that the client has, in both directions.

use std::collections::HashMap;

use dolphindb::client::Client;
use dolphindb::types::*;

use crate::harness::{assert_holds, int, run, session, text};

/// A value of one type.
pub struct Sample {
    /// The type's name in a script.
    pub name: &'static str,
    /// The value in a script.
    pub literal: &'static str,
    pub value: ConstantImpl,
    pub null: ConstantImpl,
    /// The value and then a null.
    pub vector: VectorImpl,
}

fn sample<T>(name: &'static str, literal: &'static str, value: T) -> Sample
where
    T: Clone + Default + Into<ConstantImpl>,
    Vector<T>: Into<VectorImpl>,
{
    let vector = Vector::from(vec![value.clone(), T::default()]).into();
    Sample { name, literal, value: value.into(), null: T::default().into(), vector }
}

pub fn samples() -> Vec<Sample> {
    let date = Date::from_ymd(2024, 2, 29).unwrap();
    let second = Second::from_hms(9, 30, 15).unwrap();
    let time = Time::from_hms_milli(9, 30, 15, 250).unwrap();
    let nanotime = NanoTime::from_hms_nano(9, 30, 15, 123_456_789).unwrap();
    let datetime = DateTime::from_date_second(date, second).unwrap();
    let timestamp = Timestamp::from_date_time(date, time).unwrap();
    let nanotimestamp = NanoTimestamp::from_date_nanotime(date, nanotime).unwrap();
    let datehour = DateHour::from_ymd_h(2024, 2, 29, 9).unwrap();
    let wide = Decimal128::from_raw(123_456_789_012_345_678_901, 6).unwrap();
    vec![
        sample("BOOL", "true", Bool::new(true)),
        sample("CHAR", "'q'", Char::new(113)),
        sample("SHORT", "-300h", Short::new(-300)),
        sample("INT", "70000", Int::new(70_000)),
        sample("LONG", "5000000000l", Long::new(5_000_000_000)),
        sample("FLOAT", "1.5f", Float::new(1.5)),
        sample("DOUBLE", "-0.1", Double::new(-0.1)),
        sample("DATE", "2024.02.29", date),
        sample("MONTH", "2024.02M", Month::from_ym(2024, 2).unwrap()),
        sample("TIME", "09:30:15.250", time),
        sample("MINUTE", "09:30m", Minute::from_hm(9, 30).unwrap()),
        sample("SECOND", "09:30:15", second),
        sample("DATETIME", "2024.02.29T09:30:15", datetime),
        sample("TIMESTAMP", "2024.02.29T09:30:15.250", timestamp),
        sample("NANOTIME", "09:30:15.123456789", nanotime),
        sample("NANOTIMESTAMP", "2024.02.29T09:30:15.123456789", nanotimestamp),
        sample("DATEHOUR", "datehour(2024.02.29T09:30:15)", datehour),
        sample("STRING", "'小头鼠海豚'", DolphinString::new("小头鼠海豚".into())),
        sample("BLOB", "blob('raw')", Blob::new(b"raw".to_vec())),
        sample("DECIMAL32(2)", "decimal32('-1.25', 2)", Decimal32::from_raw(-125, 2).unwrap()),
        sample("DECIMAL64(4)", "decimal64('3.5', 4)", Decimal64::from_raw(35_000, 4).unwrap()),
        sample("DECIMAL128(6)", "decimal128('123456789012345.678901', 6)", wide),
    ]
}

/// A script that makes `t`, with a column for each sample: a row of values and a row of nulls.
pub fn sample_table(constructor: &str) -> String {
    let samples = samples();
    let list = |item: fn(&Sample) -> &str| samples.iter().map(item).collect::<Vec<_>>().join(", ");
    format!(
        "share {constructor}(1:0, 'col' + string(1..{}), [{}]) as t
        insert into t values ({})
        insert into t values ({})",
        samples.len(),
        list(|sample| sample.name),
        list(|sample| sample.literal),
        list(|_| "NULL"),
    )
}

async fn upload(client: &mut Client, value: ConstantImpl) {
    client.upload(&HashMap::from([("sent".into(), value)])).await.unwrap();
}

/// Asserts that `script` arrives as `value`, and that `value` reaches the server as `script`.
async fn assert_travels(client: &mut Client, script: &str, value: impl Into<ConstantImpl>) {
    let value = value.into();
    assert_eq!(run(client, script).await.as_ref(), Some(&value), "{script}");
    upload(client, value).await;
    let same = format!("eqObj(sent, {script}) and typestr(sent) == typestr({script})");
    assert_holds(client, &same).await;
}

fn symbols(words: &[&str]) -> SymbolVector {
    words.iter().map(|&word| Symbol::new(word.into())).collect()
}

#[test]
fn scalars() {
    session(async |mut client| {
        for Sample { literal, value, .. } in samples() {
            assert_travels(&mut client, literal, value).await;
        }
    });
}

#[test]
fn nulls_keep_their_type() {
    session(async |mut client| {
        for Sample { name, literal, null, .. } in samples() {
            let script = format!("array({name}, 0).append!({literal})[1]");
            assert_eq!(run(&mut client, &script).await.as_ref(), Some(&null), "{name}");
            upload(&mut client, null).await;
            assert_holds(&mut client, &format!("isNull(sent) and type(sent) == type({literal})"))
                .await;
        }
    });
}

#[test]
fn vectors() {
    session(async |mut client| {
        for Sample { name, literal, vector, .. } in samples() {
            let script = format!("array({name}, 0).append!({literal})[0 1]");
            assert_travels(&mut client, &script, vector).await;
        }
        assert_travels(&mut client, "array(INT, 0)", IntVector::new()).await;
        assert_travels(&mut client, "symbol(`ORE`TIN`ORE)", symbols(&["ORE", "TIN", "ORE"])).await;
    });
}

#[test]
fn long_vectors() {
    session(async |mut client| {
        let numbers: IntVector = (1..=100_000).map(Int::new).collect();
        assert_travels(&mut client, "1..100000", numbers).await;
        let names = symbols(&["ORE", "TIN"].repeat(20_000));
        assert_travels(&mut client, "symbol(take(`ORE`TIN, 40000))", names).await;
    });
}

#[test]
fn array_vectors() {
    session(async |mut client| {
        let mut prices = DoubleArrayVector::new();
        prices.push(vec![1.5, 2.5]);
        prices.push(vec![4.0]);
        assert_travels(&mut client, "arrayVector(2 3, 1.5 2.5 4.0)", prices).await;

        // A row of more than 255 values needs a wider count.
        let mut sizes = IntArrayVector::new();
        sizes.push(vec![1]);
        sizes.push((2..=300).collect());
        assert_travels(&mut client, "arrayVector(1 300, 1..300)", sizes).await;
    });
}

#[test]
fn tuples_pairs_and_sets() {
    session(async |mut client| {
        let items = [int(1), text("two"), IntVector::from_raw(&[3, 4]).into()];
        let tuple: AnyVector = items.into_iter().map(Any::new).collect();
        assert_travels(&mut client, "(1, 'two', 3 4)", VectorImpl::from(tuple)).await;

        let pair = Pair::new((Int::new(2), Int::new(5)));
        assert_travels(&mut client, "2:5", PairImpl::from(pair)).await;

        let set = Set::from(IntVector::from_raw(&[3, 1, 2]));
        assert_travels(&mut client, "set(1 2 3)", SetImpl::from(set)).await;
    });
}

#[test]
fn dictionaries() {
    session(async |mut client| {
        let mut entries = Dictionary::new();
        entries.insert_any(DolphinString::new("qty".into()), int(7).into());
        entries.insert_any(DolphinString::new("sym".into()), text("ORE").into());
        let dictionary = ConstantImpl::from(DictionaryImpl::from(entries));
        let received = run(&mut client, "dict(`qty`sym, (7, 'ORE'))").await;
        assert_eq!(received.as_ref(), Some(&dictionary));

        upload(&mut client, dictionary).await;
        assert_holds(&mut client, "size(sent) == 2 and sent.qty == 7 and sent.sym == 'ORE'").await;
    });
}

#[test]
fn tables() {
    session(async |mut client| {
        let mut columns: Vec<_> = samples().into_iter().map(|sample| sample.vector).collect();
        let mut names: Vec<_> = (1..=columns.len()).map(|number| format!("col{number}")).collect();
        columns.extend([symbols(&["ORE", "TIN"]).into(), symbols(&["TIN", "TIN"]).into()]);
        names.extend(["sym".into(), "hedge".into()]);

        run(&mut client, &sample_table("table")).await;
        let script = "u = select *, symbol(`ORE`TIN) as sym, symbol(`TIN`TIN) as hedge from t; u";
        let received = Table::try_from(run(&mut client, script).await.unwrap()).unwrap();
        assert_eq!((received.column_names(), received.columns()), (&names, &columns));

        let mut table = TableBuilder::new();
        table.with_contents(columns, names);
        upload(&mut client, table.build().unwrap().into()).await;
        assert_holds(&mut client, "all(each(eqObj, sent.values(), u.values()))").await;
        for field in ["name", "typeString"] {
            let same = format!("eqObj(schema(sent).colDefs.{field}, schema(u).colDefs.{field})");
            assert_holds(&mut client, &same).await;
        }
    });
}
