//! Feeds Arrow batches to an as-of join and receives the joined rows: `cargo run --example
//! embedding`.

use std::sync::Arc;

use vaquita::Session;
use vaquita::arrow::array::{
    ArrayRef, AsArray, Float64Array, RecordBatch, StringArray, Time32SecondArray,
};
use vaquita::arrow::datatypes::Float64Type;
use vaquita::arrow::error::ArrowError;

const PIPELINE: &str = r#"
    trades = table(1:0, `time`sym`price, [SECOND, SYMBOL, DOUBLE])
    quotes = table(1:0, `time`sym`bid, [SECOND, SYMBOL, DOUBLE])
    share streamTable(1:0, `time`sym`price`bid, [SECOND, SYMBOL, DOUBLE, DOUBLE]) as priced
    engine = createAsofJoinEngine("pricing", trades, quotes, priced, <[price, bid]>, `sym, `time)
"#;

/// Prices of one symbol, each with its second of the day.
fn ticks(ticks: &[(i32, f64)]) -> Result<RecordBatch, ArrowError> {
    RecordBatch::try_from_iter([
        (
            "time",
            Arc::new(Time32SecondArray::from_iter_values(ticks.iter().map(|tick| tick.0)))
                as ArrayRef,
        ),
        ("sym", Arc::new(StringArray::from(vec!["ORE"; ticks.len()]))),
        ("price", Arc::new(Float64Array::from_iter_values(ticks.iter().map(|tick| tick.1)))),
    ])
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut session = Session::new()?;
    session.run(PIPELINE)?;
    let priced = session.subscribe("priced")?;

    session.append("getLeftStream(engine)", &ticks(&[(2, 10.5), (6, 10.75)])?)?;
    session.append("getRightStream(engine)", &ticks(&[(1, 10.25), (4, 10.5), (9, 11.0)])?)?;

    for batch in priced.try_iter() {
        let [prices, bids] =
            ["price", "bid"].map(|name| batch[name].as_primitive::<Float64Type>().values());
        for (price, bid) in prices.iter().zip(bids) {
            println!("traded at {price} against a bid of {bid}");
        }
    }

    let cost = session.get("exec avg(price - bid) from priced")?;
    println!("mean cost {}", cost["value"].as_primitive::<Float64Type>().value(0));
    Ok(session.close()?)
}
