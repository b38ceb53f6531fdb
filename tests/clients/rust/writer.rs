//! The client's `TableWriter`.

use chrono::NaiveDate;
use dolphindb::client::TableWriter;
use dolphindb::types::PrimitiveType;

use crate::harness::{admin, assert_holds, int, run, serve};

#[test]
fn rows_are_sent_in_batches() {
    serve(None, async |address| {
        let mut reader = admin(address).await;
        run(&mut reader, "share streamTable(1:0, `sym`qty, [SYMBOL, INT]) as fills").await;
        let mut writer = TableWriter::new(admin(address).await, "fills", 2).await;
        let row = |sym: &str, qty: i32| vec![sym.to_owned().into(), qty.into()];

        assert_eq!(writer.append_row(&mut row("ORE", 1)).await.unwrap(), None);
        assert_eq!(writer.append_row(&mut row("TIN", 2)).await.unwrap(), Some(int(2)));
        assert_eq!(writer.append_row(&mut row("ORE", 3)).await.unwrap(), None);
        assert_eq!(writer.flush().await.unwrap(), Some(int(1)));
        assert_eq!(writer.flush().await.unwrap(), Some(int(0)));
        writer.append_row(&mut row("ZINC", 4)).await.unwrap();
        drop(writer);
        assert_holds(&mut reader, "eqObj(fills.sym, `ORE`TIN`ORE`ZINC) and eqObj(fills.qty, 1..4)")
            .await;
    });
}

/// The writer sends each temporal column as plain integers, which the table must convert.
#[test]
fn columns_of_every_type() {
    let moment =
        NaiveDate::from_ymd_opt(2024, 2, 29).unwrap().and_hms_milli_opt(9, 30, 15, 250).unwrap();
    let columns: [(&str, PrimitiveType, &str); _] = [
        ("BOOL", true.into(), "true"),
        ("CHAR", 113_i8.into(), "'q'"),
        ("SHORT", 300_i16.into(), "300h"),
        ("INT", 70_000.into(), "70000"),
        ("LONG", 5_000_000_000_i64.into(), "5000000000l"),
        ("FLOAT", 1.5_f32.into(), "1.5f"),
        ("DOUBLE", 0.1.into(), "0.1"),
        ("STRING", "note".to_owned().into(), "'note'"),
        ("SYMBOL", "ORE".to_owned().into(), "'ORE'"),
        ("DATE", moment.date().into(), "2024.02.29"),
        ("MONTH", moment.date().into(), "2024.02M"),
        ("TIME", moment.time().into(), "09:30:15.250"),
        ("MINUTE", moment.time().into(), "09:30m"),
        ("SECOND", moment.time().into(), "09:30:15"),
        ("NANOTIME", moment.time().into(), "09:30:15.250000000"),
        ("DATETIME", moment.into(), "2024.02.29T09:30:15"),
        ("TIMESTAMP", moment.into(), "2024.02.29T09:30:15.250"),
        ("NANOTIMESTAMP", moment.into(), "2024.02.29T09:30:15.250000000"),
        ("DATEHOUR", moment.into(), "datehour(2024.02.29T09:30:15)"),
    ];
    serve(None, async move |address| {
        let mut reader = admin(address).await;
        let types = columns.each_ref().map(|(name, ..)| *name).join(", ");
        let names = format!("'col' + string(0..{})", columns.len() - 1);
        run(&mut reader, &format!("share table(1:0, {names}, [{types}]) as wide")).await;

        let mut writer = TableWriter::new(admin(address).await, "wide", 2).await;
        let mut values = columns.iter().map(|(_, value, _)| value.clone()).collect();
        writer.append_row(&mut values).await.unwrap();
        let mut nulls = vec![PrimitiveType::None; columns.len()];
        assert_eq!(writer.append_row(&mut nulls).await.unwrap(), Some(int(2)));
        for (number, (.., literal)) in columns.iter().enumerate() {
            assert_holds(&mut reader, &format!("eqObj(wide.col{number}, [{literal}, NULL])")).await;
        }
    });
}

#[test]
fn array_columns() {
    serve(None, async |address| {
        let mut reader = admin(address).await;
        run(&mut reader, "share table(1:0, `sizes`bids, [INT[], DOUBLE[]]) as book").await;
        let mut writer = TableWriter::new(admin(address).await, "book", 10).await;
        writer.append_row(&mut vec![vec![1, 2].into(), vec![9.5].into()]).await.unwrap();
        writer.append_row(&mut vec![vec![3].into(), vec![9.25, 9.0].into()]).await.unwrap();
        assert_eq!(writer.flush().await.unwrap(), Some(int(2)));
        assert_holds(&mut reader, "eqObj(book.sizes, arrayVector(2 3, 1 2 3))").await;
        assert_holds(&mut reader, "eqObj(book.bids, arrayVector(1 3, 9.5 9.25 9.0))").await;
    });
}
