//! What the first lines of a file show: its delimiter, its header, and a sample of its rows.

use std::borrow::Cow;

use super::records::{Dialect, Malformed, Records};
use super::{ColumnSpec, Options, infer};

pub const SAMPLE_ROWS: usize = 1000;
const DELIMITERS: [(&str, &str); 4] =
    [(",", "commas"), ("\t", "tabs"), (";", "semicolons"), ("|", "bars")];

/// One record of a sample, split into cells.
pub struct Row<'a> {
    pub at: usize,
    pub cells: Vec<Cow<'a, str>>,
}

/// The first records of a text, as one dialect reads them.
pub struct Layout<'a> {
    text: &'a str,
    pub dialect: Dialect,
    /// With the header, if there is one.
    pub rows: Vec<Row<'a>>,
    /// Where the sample ends, and the fault that ended it early.
    pub end: usize,
    pub fault: Option<Malformed>,
}

impl<'a> Layout<'a> {
    /// Reads the start of a file with the delimiter that is given, or else with the one that fits
    /// it.
    pub fn find(text: &'a str, options: &Options) -> Result<Layout<'a>, Malformed> {
        let mut lines = Records::new(text, 0, &dialect(",", options));
        (0..options.skip_rows).for_each(|_| lines.skip_line());
        while lines.skip_blank_line() {}
        let after_line =
            |at: usize| text[at..].find(['\n', '\r']).map_or(text.len(), |end| at + end + 1);
        if let Some(at) = text[..after_line(after_line(lines.at))].find('\0') {
            let cause = "the text has a zero character, as binary files and UTF-16 without a byte \
                order mark do";
            return Err(Malformed::new(at, cause));
        }
        // Excel's way to name the delimiter.
        let first_line = text[lines.at..after_line(lines.at)].trim_end_matches(['\n', '\r']);
        let named = DELIMITERS
            .iter()
            .map(|entry| entry.0)
            .find(|&own| first_line.strip_prefix("sep=") == Some(own));
        if named.is_some() {
            lines.skip_line();
        }
        let read = |delimiter: &str| Layout::read(text, lines.at, dialect(delimiter, options));
        if let Some(delimiter) = options.delimiter.as_deref().or(named) {
            return Ok(read(delimiter));
        }
        let present =
            DELIMITERS.iter().map(|entry| entry.0).filter(|&own| own == "," || text.contains(own));
        let mut readings: Vec<Layout> = present.map(read).collect();
        let chosen = choose(&readings, options).map_err(|cause| Malformed::new(lines.at, cause))?;
        Ok(readings.swap_remove(chosen))
    }

    fn read(text: &'a str, start: usize, mut dialect: Dialect) -> Layout<'a> {
        dialect.is_padded = is_padded(text, start, &dialect);
        let (mut records, mut rows, mut fault) =
            (Records::new(text, start, &dialect), Vec::new(), None);
        while rows.len() <= SAMPLE_ROWS && !records.is_done() && fault.is_none() {
            if !records.skip_blank_line() {
                let at = records.at;
                match records.record() {
                    Ok(cells) => rows.push(Row { at, cells }),
                    Err(malformed) => fault = Some(malformed),
                }
            }
        }
        let mut layout = Layout { text, dialect, rows, end: records.at, fault };
        layout.match_trailing_separators();
        layout
    }

    /// Some programs end every row but the header with a separator, and some only the header.
    fn match_trailing_separators(&mut self) {
        let Some((header, rows @ [_, ..])) = self.rows.split_first_mut() else { return };
        let width = header.cells.len();
        if width > 1 && rows.iter().all(|row| row.cells.len() == width + 1 && row.ends_empty()) {
            header.cells.push("".into());
        } else if width > 2
            && header.ends_empty()
            && rows.iter().all(|row| row.cells.len() == width - 1)
        {
            header.cells.pop();
        }
    }

    pub fn width(&self) -> usize {
        self.rows.first().map_or(0, |row| row.cells.len())
    }

    /// Whether every line ends with a separator, so that its last field holds nothing.
    pub fn has_trailing_separator(&self) -> bool {
        self.width() > 1 && self.rows.iter().all(Row::ends_empty)
    }

    fn is_table(&self) -> bool {
        self.width() > 1
            && self.fault.as_ref().is_none_or(|fault| fault.is_unfinished)
            && self.rows.iter().all(|row| row.cells.len() == self.width())
    }

    /// Whether it is more likely a table with a fault than one column that holds the delimiter here
    /// and there.
    fn is_faulty_table(&self) -> bool {
        let split = self.rows.iter().filter(|row| row.cells.len() > 1).count();
        (self.width() > 1 || self.has_title())
            && split * 2 >= self.rows.len()
            && split >= self.rows.len().min(2)
    }

    fn has_column_of_figures(&self) -> bool {
        let rows = &self.rows[usize::from(self.rows.len() > 1)..];
        let figures =
            |field: usize| rows.iter().filter(|row| infer::is_figure(&row.cells[field])).count();
        (0..self.width()).any(|field| figures(field) * 2 > rows.len())
    }

    fn has_title(&self) -> bool {
        let filled = |row: &Row| row.cells.iter().filter(|cell| !cell.trim().is_empty()).count();
        let is_header = |row: &Row| filled(row) > 1 && infer::is_header(&row.cells);
        self.rows.first().is_some_and(|first| filled(first) <= 1)
            && self.rows.iter().skip(1).take(5).any(is_header)
            && self.rows.iter().any(|row| !infer::is_header(&row.cells))
    }

    /// Whether the first row is a header. It refuses the layouts that would otherwise load as
    /// nonsense.
    pub fn has_header(&self, options: &Options) -> Result<bool, Malformed> {
        let Some(first) = self.rows.first() else { return Ok(false) };
        for (other, name) in DELIMITERS {
            let has_other = |row: &Row| row.cells.iter().any(|cell| cell.contains(other));
            if self.width() == 1
                && other != self.dialect.delimiter
                && self.rows.iter().take(20).all(has_other)
                && !self.text[first.at..].starts_with('"')
            {
                let own = &self.dialect.delimiter;
                let cause = format!(
                    "the fields are separated by {name}, not by {own:?}: pass delimiter={other:?}"
                );
                return Err(Malformed::new(first.at, cause));
            }
        }
        let is_named = |specs: &Vec<ColumnSpec>| {
            specs.iter().zip(&first.cells).all(|(spec, cell)| spec.name == **cell)
        };
        match options.has_header {
            Some(given) => Ok(given),
            None if self.has_title() => Err(Malformed::new(
                first.at,
                "this looks like a title above the header: pass skipRows to start at the header",
            )),
            None => {
                Ok(infer::is_header(&first.cells) || options.schema.as_ref().is_some_and(is_named))
            }
        }
    }
}

impl Row<'_> {
    fn ends_empty(&self) -> bool {
        self.cells.last().is_some_and(|cell| cell.trim().is_empty())
    }
}

fn dialect(delimiter: &str, options: &Options) -> Dialect {
    let Options { array_delimiter, array_marker, .. } = options;
    Dialect {
        delimiter: delimiter.into(),
        array_delimiter: array_delimiter.clone(),
        array_marker: *array_marker,
        is_padded: false,
    }
}

/// Which of several readings of a file is the right one. The first is by commas.
fn choose(readings: &[Layout], options: &Options) -> Result<usize, String> {
    let mut tables: Vec<usize> =
        (0..readings.len()).filter(|&index| readings[index].is_table()).collect();
    let fits_schema = |&index: &usize| {
        options.schema.as_ref().is_some_and(|specs| specs.len() == readings[index].width())
    };
    if tables.iter().any(fits_schema) {
        tables.retain(fits_schema);
    }
    match tables[..] {
        // The file has one column, or a fault that is best told in terms of its likeliest
        // delimiter.
        [] if readings[0].width() > 1 => Ok(0),
        [] => Ok(readings.iter().position(Layout::is_faulty_table).unwrap_or(0)),
        [only] => Ok(only),
        // Lists such as `red;green` are common in the text of a comma-separated file.
        [0, ref others @ ..]
            if !others.iter().any(|&index| readings[index].has_column_of_figures()) =>
        {
            Ok(0)
        }
        _ => {
            let is_rival =
                |own: &str| tables.iter().any(|&index| readings[index].dialect.delimiter == own);
            let names: Vec<&str> =
                DELIMITERS.iter().filter(|entry| is_rival(entry.0)).map(|entry| entry.1).collect();
            Err(format!("the fields may be separated by {}: pass delimiter", names.join(" or by ")))
        }
    }
}

/// Whether a space follows each separator of the sample, but for those before a quote or an empty
/// field.
fn is_padded(text: &str, start: usize, dialect: &Dialect) -> bool {
    if !DELIMITERS.iter().any(|entry| entry.0 == dialect.delimiter) {
        return false;
    }
    let mut records = Records::new(text, start, &Dialect { is_padded: true, ..dialect.clone() });
    let (mut rows, mut has_space) = (0, false);
    while rows <= SAMPLE_ROWS
        && !records.is_done()
        && let Ok((_, has_more)) = records.field()
    {
        match text.as_bytes().get(records.at) {
            _ if !has_more => rows += 1,
            Some(b' ') => has_space = true,
            Some(b'\n' | b'\r' | b'"') | None => {}
            Some(next) if dialect.delimiter.as_bytes() == [*next] => {}
            Some(_) => return false,
        }
    }
    has_space
}
