//! A chart in characters, to fit 80 columns. Bars lie on their side, so that each has room for its
//! label.

use unicode_width::UnicodeWidthStr;

use super::chart::{Chart, Kind, Scale, Series, rounded};

const WIDTH: usize = 64;
const HEIGHT: usize = 15;
const BAR_WIDTH: f64 = 40.0;
const MOST_BARS: usize = 200;
/// Several series differ by their marks, since the text has no colour. One alone is drawn finer, in
/// Braille dots.
const MARKS: [char; 6] = ['*', 'o', '+', 'x', '#', '@'];
const FILLS: [&str; 4] = ["█", "░", "▓", "▒"];

pub fn draw(chart: &Chart) -> String {
    let [title, across, up] = &chart.titles;
    let mut lines = vec![title.clone(), up.clone()];
    for (_, series, scale) in chart.panels() {
        let is_bars = matches!(chart.kind, Kind::Bar | Kind::Column);
        lines.extend(if is_bars {
            bars(chart, series, scale)
        } else {
            points(chart, series, scale.with_round_ticks())
        });
        let key = |(at, each): (usize, &Series)| match is_bars {
            true => format!("{} {}", FILLS[at % FILLS.len()], each.name),
            false if series.len() == 1 => format!("⠒ {}", each.name),
            false => format!("{} {}", MARKS[at % MARKS.len()], each.name),
        };
        if chart.series.len() > 1 {
            lines.push(series.iter().enumerate().map(key).collect::<Vec<_>>().join("   "));
        }
    }
    lines.push(across.clone());
    lines
        .iter()
        .map(|line| line.trim_end())
        .filter(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

fn bars(chart: &Chart, series: &[Series], scale: Scale) -> Vec<String> {
    let labels: Vec<String> =
        (0..chart.labels.len().min(MOST_BARS)).map(|point| chart.label(point)).collect();
    let margin = labels.iter().map(|label| label.width()).max().unwrap_or(0);
    let place = |value: f64| (scale.fraction(value) * BAR_WIDTH).round() as usize;
    let mut lines = Vec::new();
    for (point, label) in labels.iter().enumerate() {
        for (at, each) in series.iter().enumerate() {
            let (label, value) = (if at == 0 { label.as_str() } else { "" }, each.values[point]);
            let mut line = format!("{}{label} │", " ".repeat(margin - label.width()));
            if !value.is_nan() {
                let (start, end) = (place(value.min(0.0)), place(value.max(0.0)));
                line += &format!(
                    "{}{} {}",
                    " ".repeat(start),
                    FILLS[at % FILLS.len()].repeat(end - start),
                    rounded(value)
                );
            }
            lines.push(line);
        }
    }
    lines.extend(
        (chart.labels.len() > MOST_BARS)
            .then(|| format!("... {} more", chart.labels.len() - MOST_BARS)),
    );
    lines
}

fn points(chart: &Chart, series: &[Series], scale: Scale) -> Vec<String> {
    /// The bit of each dot of a Braille cell, by row and column.
    const DOTS: [[u32; 2]; 4] = [[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]];
    const BLANK_BRAILLE: u32 = 0x2800;
    let mut cells = [[' '; WIDTH]; HEIGHT];
    for (at, each) in series.iter().enumerate() {
        for run in chart.runs(each, scale) {
            let dots: Vec<(f64, f64)> = run
                .iter()
                .map(|(x, y)| (x * (2 * WIDTH - 1) as f64, (1.0 - y) * (4 * HEIGHT - 1) as f64))
                .collect();
            for (position, &to) in dots.iter().enumerate() {
                let from =
                    if chart.kind == Kind::Line { dots[position.saturating_sub(1)] } else { to };
                let steps = (to.0 - from.0).abs().max((to.1 - from.1).abs()).ceil().max(1.0);
                for part in (1..=steps as usize).map(|step| step as f64 / steps) {
                    let between = |from: f64, to: f64| (from + (to - from) * part).round() as usize;
                    let (x, y) = (between(from.0, to.0), between(from.1, to.1));
                    let cell = &mut cells[y / 4][x / 2];
                    let dotted =
                        char::from_u32(u32::from(*cell).max(BLANK_BRAILLE) | DOTS[y % 4][x % 2]);
                    *cell = dotted.filter(|_| series.len() == 1).unwrap_or(MARKS[at % MARKS.len()]);
                }
            }
        }
    }
    let ticks = [1.0, 0.5, 0.0].map(|fraction| rounded(scale.at(fraction)));
    let margin = ticks.iter().map(String::len).max().unwrap_or(0);
    let row = |(row, cells): (usize, &[char; WIDTH])| {
        let (tick, axis) = if row % (HEIGHT / 2) == 0 {
            (&*ticks[row / (HEIGHT / 2)], '┤')
        } else {
            ("", '│')
        };
        format!("{tick:>margin$} {axis}{}", String::from_iter(cells))
    };
    let mut lines: Vec<String> = cells.iter().enumerate().map(row).collect();
    let [first, last] =
        [0.0, 1.0].map(|end| chart.label_near(end).map(|(_, label)| label).unwrap_or_default());
    let gap = " ".repeat(WIDTH.saturating_sub(first.width() + last.width()).max(1));
    lines.push(format!("{:margin$} └{}", "", "─".repeat(WIDTH)));
    lines.push(format!("{:margin$}  {first}{gap}{last}", ""));
    lines
}
