//! What the server sends: results, errors, printed text, and the rows of a subscription.

use super::Options;
use crate::error::{Error, Result};
use crate::io::exchange::objects::{Encoder, Style};
use crate::value::Value;

/// A message that quotes a huge value is cut to this many characters.
const MESSAGE_LENGTH: usize = 2000;

pub fn result(session: i64, value: &Value, options: Options) -> Result<Vec<u8>> {
    let objects = u8::from(!matches!(value, Value::Nothing));
    let head = format!("{session} {objects} 1\nOK\n").into_bytes();
    let mut encoder = Encoder::new(head, options.style());
    match value {
        Value::Nothing => {}
        Value::Table(table) if options.fetch_size > 0 => {
            let rows = if table.partitioned().is_some() { table.schema() } else { table.read()? };
            let block = |first: usize| {
                rows.slice(first..rows.rows().min(first.saturating_add(options.fetch_size)))
            };
            let starts = (0..rows.rows().max(1)).step_by(options.fetch_size);
            crate::column::memory::check_rows(starts.len(), 256 * rows.width())?;
            encoder.object(&Value::tuple(starts.map(|first| block(first).into()).collect()))?;
        }
        _ => encoder.object(value)?,
    }
    Ok(encoder.finish())
}

/// Clients keep one line of it. They take `OK` for success, and a leading tag such as `<NotLeader>`
/// for an order.
pub fn error(session: i64, error: &Error) -> Vec<u8> {
    let mut line: String = error.message.chars().take(MESSAGE_LENGTH).collect();
    if line.is_empty() || line == "OK" || line.starts_with('<') {
        line.insert_str(0, "error: ");
    }
    line.extend(error.help.iter().map(|help| format!("; {help}")));
    if let Some(source) = &error.span.source {
        line += &format!(" ({}:{})", source.name, source.line_at(error.span.bytes.start as usize));
    }
    format!("{session} 0 1\n{}\n", line.replace(['\n', '\r', '\0'], " ")).into_bytes()
}

pub fn print(text: &str) -> Vec<u8> {
    format!("MSG\n{}\0", text.replace('\0', "\u{fffd}")).into_bytes()
}

/// `last` is the offset of the last row that the message covers.
pub fn published(topic: &str, sent_nanos: i64, last: i64, value: &Value) -> Result<Vec<u8>> {
    const LITTLE_ENDIAN: &[u8] = &[1];
    let head =
        [LITTLE_ENDIAN, &sent_nanos.to_le_bytes(), &last.to_le_bytes(), topic.as_bytes(), &[0]]
            .concat();
    let mut encoder = Encoder::new(head, Style::default());
    encoder.object(value).map(|()| encoder.finish())
}
