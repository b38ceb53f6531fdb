//! Values as a notebook shows them: tables in HTML, charts in SVG, and everything in text.

use crate::builtins::{chart_svg, escape_xml};
use crate::column::Frame;
use crate::error::Result;
use crate::value::{Fit, Value};

const FIT: Fit = Fit { rows: 100, width: 200 };
/// A long table shows so many rows from each end.
const END_ROWS: usize = 10;
const MOST_ROWS: usize = 60;
const MOST_COLUMNS: usize = 100;

/// The value under each of its media types.
pub fn media(value: &Value) -> Result<Vec<(&'static str, String)>> {
    if let Value::Table(table) = value {
        let rows = table.read()?;
        let html = html(&rows)?;
        return Ok(vec![("text/plain", Value::from(rows).show(FIT)?), ("text/html", html)]);
    }
    let mut media = vec![("text/plain", crate::cli::terminal::shown(value, FIT)?)];
    media.extend(chart_svg(value).map(|svg| ("image/svg+xml", svg)));
    Ok(media)
}

fn html(frame: &Frame) -> Result<String> {
    let (rows, width) = (frame.rows(), frame.width());
    let columns = &frame.columns()[..width.min(MOST_COLUMNS)];
    let line = |tag: &str, mut cells: Vec<String>| {
        cells.extend((width > MOST_COLUMNS).then(|| "…".to_owned()));
        let cells = cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", escape_xml(cell)));
        format!("<tr>{}</tr>\n", cells.collect::<String>())
    };
    let row = |row: usize| {
        let cells = columns.iter().map(|column| Value::cell(column, row).show(FIT));
        Ok(line("td", cells.collect::<Result<_>>()?))
    };
    let body = if rows <= MOST_ROWS {
        (0..rows).map(row).collect::<Result<String>>()?
    } else {
        (0..END_ROWS).map(row).collect::<Result<String>>()?
            + &line("td", vec!["…".to_owned(); columns.len()])
            + &(rows - END_ROWS..rows).map(row).collect::<Result<String>>()?
    };
    let head = line("th", frame.names()[..columns.len()].to_vec());
    // Without these classes, MathJax would typeset the text between two dollar signs.
    Ok(format!(
        "<table class=\"dataframe tex2jax_ignore mathjax_ignore\">\n<thead>{head}</thead>\n\
         <tbody>\n{body}</tbody>\n</table>\n<p>{rows} × {width}</p>"
    ))
}
