//! The trading calendars of a node: the files in its `marketHoliday` folder, and those built in.

use std::collections::BTreeSet;
use std::io::Write;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use ahash::AHashMap;
use parking_lot::Mutex;

use super::{Home, disk, failure, file_name};
use crate::column::calendar::Date;
use crate::column::{Duration, Scalar, Type, Unit};
use crate::error::{Result, bail, error};
use crate::kernels::span::Span;
use crate::kernels::trading_days::{self, Calendar, Listed, is_weekday};

const FOLDER: &str = "marketHoliday";
/// An empty file with this extension hides the built-in calendar of its name.
const DELETED: &str = "deleted";
const BUILT_IN: &str = include_str!("markets.txt");
/// A calendar takes memory for each of its days.
const YEARS: RangeInclusive<i32> = 1900..=2299;

/// The calendars that a node has read. Spans and windows are copied freely and engines keep them,
/// so a calendar, which takes a kilobyte for each year, is never freed.
pub struct Markets {
    home: Arc<Home>,
    by_name: Mutex<AHashMap<String, &'static Calendar>>,
    /// Those that have not been warned of yet, replaced ones too.
    unwarned: Mutex<Vec<&'static Calendar>>,
    known_guessers: AtomicUsize,
}

impl Markets {
    pub fn new(home: Arc<Home>) -> Markets {
        let (by_name, unwarned, known_guessers) = Default::default();
        Markets { home, by_name, unwarned, known_guessers }
    }

    fn path(&self, name: &str, extension: &str) -> PathBuf {
        self.home.folder().join(FOLDER).join(file_name(name)).with_added_extension(extension)
    }

    fn keep(&self, calendar: Calendar) -> &'static Calendar {
        let calendar = Box::leak(Box::new(calendar));
        self.unwarned.lock().push(calendar);
        calendar
    }

    /// A calendar is read when it is first used.
    pub fn find(&self, name: &str) -> Result<Option<&'static Calendar>> {
        let mut by_name = self.by_name.lock();
        if let Some(calendar) = by_name.get(name) {
            return Ok(Some(calendar));
        }
        let path = self.path(name, "csv");
        let found = match built_in(name) {
            _ if path.is_file() => Some(read(name, &path)?),
            calendar => calendar.filter(|_| !self.path(name, DELETED).exists()),
        };
        Ok(found.map(|calendar| *by_name.entry(name.into()).or_insert(self.keep(calendar))))
    }

    pub fn get(&self, name: &str) -> Result<&'static Calendar> {
        self.find(name)?.ok_or_else(|| {
            let help = "listAllMarkets() names them all, and addMarketHoliday adds one";
            error!("there is no trading calendar '{name}'").with_help(Some(help.into()))
        })
    }

    /// The calendar whose days a duration counts, if it has one.
    pub fn of(&self, duration: Duration) -> Result<Option<&'static Calendar>> {
        let Unit::TradingDay(market) = duration.unit else { return Ok(None) };
        self.get(market.name()).map(Some)
    }

    /// As [`Span::new`], for trading days too.
    pub fn span(&self, duration: Duration, ty: Type) -> Result<Span> {
        match self.of(duration)? {
            Some(calendar) if ty.has_day() => Ok(Span::TradingDays(ty, duration.count, calendar)),
            _ => Span::new(duration, ty),
        }
    }

    pub fn names(&self) -> BTreeSet<String> {
        let built_in = lines().filter_map(|line| line.split(' ').next());
        let files = self.home.folder().join(FOLDER).read_dir().into_iter().flatten().flatten();
        let own = files.filter_map(|file| {
            Some(file.file_name().to_str()?.strip_suffix(".csv")?.to_owned())
                .filter(|name| *name == file_name(name))
        });
        built_in
            .filter(|name| !self.path(name, DELETED).exists())
            .map(Into::into)
            .chain(own)
            .collect()
    }

    /// Writes a calendar's file in one step. `is_new` says whether the name must be free or taken.
    pub fn save(
        &self,
        name: &str,
        listed: Listed,
        days: &BTreeSet<i64>,
        is_new: bool,
    ) -> Result<()> {
        let (calendar, path) = (from_days(name, listed, days)?, self.path(name, "csv"));
        self.home.allow_change(&path)?;
        let mut by_name = self.by_name.lock();
        if is_new && self.names().contains(name) {
            bail!("the trading calendar '{name}' already exists: updateMarketHoliday replaces it");
        }
        disk::create_folder(&self.home.folder().join(FOLDER))?;
        disk::replace_file(&path, |file| {
            let mut dates = days.iter().map(|&day| Scalar::Int(Type::Date, day));
            writeln!(file, "{}", listed.name())
                .and_then(|()| dates.try_for_each(|date| writeln!(file, "{date}")))
                .map_err(failure("write", &path))
        })?;
        by_name.insert(name.into(), self.keep(calendar));
        Ok(())
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        if !self.names().contains(name) {
            return self.get(name).map(drop);
        }
        let (mut by_name, path) = (self.by_name.lock(), self.path(name, "csv"));
        self.home.allow_change(&path)?;
        // The mark counts only once the user's own file has gone.
        if built_in(name).is_some() {
            disk::create_folder(&self.home.folder().join(FOLDER))?;
            disk::replace_file(&self.path(name, DELETED), |_| Ok(()))?;
        }
        if path.exists() {
            disk::remove_file(&path).map_err(failure("delete", &path))?;
        }
        by_name.remove(name);
        Ok(())
    }

    /// A warning for each calendar that has guessed at a day, once. It is quick when there is none.
    #[inline]
    pub fn take_warnings(&self) -> Vec<String> {
        let guessers = trading_days::guessers();
        if guessers == self.known_guessers.load(Relaxed) {
            return Vec::new();
        }
        self.known_guessers.store(guessers, Relaxed);
        let warning = |calendar: &Calendar| {
            format!("{}; outside that, every weekday counts as a trading day", calendar.extent())
        };
        self.unwarned.lock().extract_if(.., |own| own.has_guessed()).map(warning).collect()
    }
}

fn whole_years(first: i32, last: i32) -> Option<RangeInclusive<i64>> {
    Some(Date::new(first, 1, 1)?.days()..=Date::new(last, 12, 31)?.days())
}

/// A list of holidays covers the years from its first to its last.
fn from_days(name: &str, listed: Listed, days: &BTreeSet<i64>) -> Result<Calendar> {
    let Some((&first, &last)) = days.first().zip(days.last()) else {
        bail!("a trading calendar needs at least one date")
    };
    let year = |day| Date::from_days(day).map(|date| date.year).filter(|year| YEARS.contains(year));
    let Some(years) = year(first).zip(year(last)).and_then(|(a, b)| whole_years(a, b)) else {
        bail!(
            "a trading calendar's dates must be in the years {} to {}",
            YEARS.start(),
            YEARS.end()
        )
    };
    Ok(match listed {
        Listed::Holidays => {
            Calendar::new(name, listed, years, |day| is_weekday(day) && !days.contains(&day))
        }
        Listed::TradingDays => Calendar::new(name, listed, first..=last, |day| days.contains(&day)),
    })
}

/// DolphinDB takes any header but `tradingDate` for holidays, which would turn a near miss inside
/// out.
fn listed_under(header: &str) -> Result<Listed> {
    let lower = header.to_lowercase();
    match Listed::NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(header)) {
        Some((_, listed)) => Ok(*listed),
        None if !lower.contains("holiday")
            && ["trad", "open", "交易"].iter().any(|word| lower.contains(word)) =>
        {
            bail!("the header \"{header}\" is unclear: write tradingDate or holidayDate")
        }
        None => Ok(Listed::Holidays),
    }
}

/// One column of dates. Its header says what they are, and without one they are holidays.
fn read(name: &str, path: &Path) -> Result<Calendar> {
    let bytes = std::fs::read(path).map_err(failure("read", path))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let (mut listed, mut days) = (None, BTreeSet::new());
    for (line, number) in text.replace("\r\n", "\n").split(['\n', '\r']).zip(1..) {
        let cell = line.trim_matches(|c: char| c.is_whitespace() || "\",;".contains(c));
        // `col0` is a header, but `May 1 2024` is a date that we cannot read.
        let is_name =
            !cell.contains([',', ';', '\t']) && cell.matches(char::is_numeric).count() < 2;
        let is_header = is_name && days.is_empty() && listed.is_none();
        match day_of(cell) {
            Some(day) => _ = days.insert(day),
            None if cell.is_empty() => {}
            None if is_header => {
                listed = Some(listed_under(cell).map_err(|error| error.context(path.display()))?)
            }
            None => bail!(
                "{}, line {number}: expected one date such as 2024.05.01, not \"{cell}\"",
                path.display()
            ),
        }
    }
    from_days(name, listed.unwrap_or(Listed::Holidays), &days)
        .map_err(|error| error.context(path.display()))
}

/// The year must come first, since the order of the other two would otherwise be a guess.
fn day_of(text: &str) -> Option<i64> {
    // A spreadsheet may write a date with its midnight.
    let text = text.strip_suffix("00:00:00").map_or(text, |date| date.trim_end_matches([' ', 'T']));
    let formats = ["%Y.%m.%d", "%Y-%m-%d", "%Y/%m/%d", "%Y%m%d"];
    let date = formats.iter().find_map(|form| chrono::NaiveDate::parse_from_str(text, form).ok());
    let starts_with_year = matches!(text.bytes().take_while(u8::is_ascii_digit).count(), 4 | 8);
    date.filter(|_| starts_with_year).map(|date| date.to_epoch_days().into())
}

fn lines() -> impl Iterator<Item = &'static str> {
    BUILT_IN.lines().filter(|line| !line.starts_with('#'))
}

/// A built-in calendar's years, and the days on which "open Monday to Friday" is wrong.
fn exceptions(name: &str) -> Option<(RangeInclusive<i64>, BTreeSet<i64>)> {
    let (_, line) = lines().filter_map(|line| line.split_once(' ')).find(|own| own.0 == name)?;
    let mut words = line.split(' ');
    let (first_year, second) = (words.next()?.parse().ok()?, words.next()?);
    let Ok(last_year) = second.parse() else {
        let (years, days) = exceptions(second)?;
        return Some((Date::new(first_year, 1, 1)?.days()..=*years.end(), days));
    };
    let years = whole_years(first_year, last_year)?;
    let days = words.scan(*years.start(), |day, step| {
        *day += step.parse::<i64>().ok()?;
        Some(*day)
    });
    Some((years.clone(), days.collect()))
}

fn built_in(name: &str) -> Option<Calendar> {
    let (years, days) = exceptions(name)?;
    Some(Calendar::new(name, Listed::Holidays, years, |day| is_weekday(day) != days.contains(&day)))
}
