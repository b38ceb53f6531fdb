//! A chart as SVG, with one panel below another.

use super::chart::{Chart, Kind, Scale, Series, rounded};
use crate::builtins::shared::escape_xml;

const LEFT: f64 = 120.0;
const TOP: f64 = 60.0;
const WIDTH: f64 = 600.0;
const HEIGHT: f64 = 320.0;
const PANEL_HEIGHT: f64 = TOP + HEIGHT + 60.0;
/// Okabe and Ito's colours, which stay distinct to colour-blind readers.
const COLOURS: [&str; 7] =
    ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];

pub fn draw(chart: &Chart) -> String {
    let (width, height) = (LEFT + WIDTH + 90.0, PANEL_HEIGHT * chart.panels().count() as f64);
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\" font-family=\"sans-serif\" font-size=\"12\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n"
    );
    let [title, across, up] = &chart.titles;
    svg += &text((LEFT + WIDTH / 2.0, 24.0), "middle", title, " font-size=\"16\"");
    svg += &text((LEFT + WIDTH / 2.0, height - 14.0), "middle", across, "");
    svg += &text((-height / 2.0, 20.0), "middle", up, " transform=\"rotate(-90)\"");
    for (position, (first, series, scale)) in chart.panels().enumerate() {
        svg += &format!(
            "<g transform=\"translate({LEFT} {})\">\n",
            TOP + PANEL_HEIGHT * position as f64
        );
        let scale = scale.with_round_ticks();
        svg += &axes(chart, scale);
        for (at, each) in series.iter().enumerate() {
            let colour = COLOURS[(first + at) % COLOURS.len()];
            svg += &format!("<g fill=\"{colour}\">\n");
            if chart.series.len() > 1 {
                let across = WIDTH * at as f64 / series.len().max(5) as f64;
                svg += &text((across, -12.0), "start", &format!("■ {}", each.name), "");
            }
            svg += &match chart.kind {
                Kind::Line | Kind::Scatter => points(chart, each, scale, colour),
                Kind::Bar | Kind::Column => bars(chart, each, scale, at, series.len()),
            };
            svg += "</g>\n";
        }
        svg += "</g>\n";
    }
    svg + "</svg>\n"
}

fn text((x, y): (f64, f64), anchor: &str, words: &str, attributes: &str) -> String {
    format!(
        "<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\"{attributes}>{}</text>\n",
        escape_xml(words)
    )
}

/// The place in a panel of a point that is so far along the labels and so far up the scale, each
/// from 0 to 1.
fn place(chart: &Chart, along: f64, up: f64) -> (f64, f64) {
    if chart.kind == Kind::Bar {
        (up * WIDTH, along * HEIGHT)
    } else {
        (along * WIDTH, (1.0 - up) * HEIGHT)
    }
}

fn axes(chart: &Chart, scale: Scale) -> String {
    let at_left = |(_, y): (f64, f64), words: &str| text((-8.0, y + 4.0), "end", words, "");
    let below = |(x, _): (f64, f64), words: &str| text((x, HEIGHT + 18.0), "middle", words, "");
    let is_lying = chart.kind == Kind::Bar;
    let mut svg = String::new();
    for up in [0.0, 0.25, 0.5, 0.75, 1.0] {
        let (start, end, value) =
            (place(chart, 0.0, up), place(chart, 1.0, up), rounded(scale.at(up)));
        svg += &format!(
            "<path d=\"M{} {}L{} {}\" stroke=\"#ddd\"/>\n",
            start.0, start.1, end.0, end.1
        );
        svg += &if is_lying { below(start, &value) } else { at_left(start, &value) };
    }
    // As many labels as fit, judging by the first.
    let count = chart.labels.len();
    let room =
        if is_lying { 20 } else { (WIDTH as usize / (8 * chart.label(0).len() + 40)).max(2) };
    let mut labels: Vec<(f64, String)> = match chart.kind {
        Kind::Line | Kind::Scatter => {
            let gaps = room.min(5) - 1;
            (0..=gaps).filter_map(|gap| chart.label_near(gap as f64 / gaps as f64)).collect()
        }
        _ => (0..count)
            .step_by(count.div_ceil(room))
            .map(|at| ((at as f64 + 0.5) / count as f64, chart.label(at)))
            .collect(),
    };
    labels.dedup();
    for (along, label) in labels {
        svg += &if is_lying {
            at_left(place(chart, along, 0.0), &label)
        } else {
            below(place(chart, along, 0.0), &label)
        };
    }
    svg
}

fn points(chart: &Chart, series: &Series, scale: Scale, colour: &str) -> String {
    let mut svg = String::new();
    for run in chart.runs(series, scale) {
        let places = run.iter().map(|&(along, up)| place(chart, along, up));
        if chart.kind == Kind::Scatter || run.len() == 1 {
            svg.extend(
                places.map(|(x, y)| format!("<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"2.5\"/>\n")),
            );
        } else {
            let places: String = places.map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
            svg += &format!(
                "<polyline points=\"{places}\" fill=\"none\" stroke=\"{colour}\" \
                 stroke-width=\"1.5\"/>\n"
            );
        }
    }
    svg
}

/// The bars of the series that stands at `position` in each group of `group`.
fn bars(chart: &Chart, series: &Series, scale: Scale, position: usize, group: usize) -> String {
    let bar = |(point, &value): (usize, &f64)| {
        let along = |edge: usize| {
            (point as f64 + 0.1 + 0.8 * edge as f64 / group as f64) / series.values.len() as f64
        };
        let base = place(chart, along(position), scale.fraction(0.0));
        let tip = place(chart, along(position + 1), scale.fraction(value));
        let (x, y, width, height) =
            (base.0.min(tip.0), base.1.min(tip.1), (tip.0 - base.0).abs(), (tip.1 - base.1).abs());
        format!("<rect x=\"{x:.2}\" y=\"{y:.2}\" width=\"{width:.2}\" height=\"{height:.2}\"/>\n")
    };
    series.values.iter().enumerate().filter(|(_, value)| !value.is_nan()).map(bar).collect()
}
