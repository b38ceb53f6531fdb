//! Every engine, in each mode that releases rows by another rule.
//!
//! Left out are the triggers that a batch defines: `perBatch`, `updateTime=0`, purging keys between
//! batches, and a `keyCount` that is reached among rows of one time.

use crate::scripting::Row;

/// What an engine's metrics may read.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Rows,
    Windows,
    Join,
    WindowJoin,
    CrossSection,
    AnomalousRows,
    AnomalousWindows,
    Filter,
    Pipeline,
}

impl Family {
    pub fn is_join(self) -> bool {
        matches!(self, Family::Join | Family::WindowJoin)
    }
}

/// One way to create an engine, and what may be expected of its output.
pub struct Engine {
    /// The engine, and after `::` its mode.
    pub name: &'static str,
    pub family: Family,
    /// `$` stands for the metrics.
    call: String,
    /// The output's columns before the results.
    leading: &'static [&'static str],
    /// Whether the order of all rows is fixed. Otherwise a batch may group its rows by key.
    keeps_order: bool,
    /// Whether a query over the output's operands gives its results.
    pub has_twin: bool,
}

impl Engine {
    fn new(
        name: &'static str,
        family: Family,
        leading: &'static [&'static str],
        call: String,
    ) -> Engine {
        let has_twin =
            matches!(family, Family::Rows | Family::Windows | Family::Join | Family::WindowJoin);
        Engine { name, family, call, leading, keeps_order: false, has_twin }
    }

    fn ordered(self) -> Engine {
        Engine { keeps_order: true, ..self }
    }

    /// For a mode that outputs a window twice, or one that has no rows.
    fn without_twin(self) -> Engine {
        Engine { has_twin: false, ..self }
    }

    pub fn is_on_clock(&self) -> bool {
        self.call.contains("useSystemTime=true")
    }

    pub fn result_column(&self) -> usize {
        self.leading.len()
    }

    /// A script that makes `out` and `engine`.
    pub fn creation(&self, metric: &str, operand: &str) -> String {
        let test = format!("nullFill(long(floor({metric} * 4.01)), 0) % 3 == 1");
        let (metrics, results): (_, &[_]) = match self.family {
            Family::AnomalousRows | Family::AnomalousWindows => (
                format!("<[{test}, !({test}), isNull({metric})]>"),
                &[("result", "INT"), ("text", "STRING")],
            ),
            Family::Filter => (format!("<{test}>"), &[("x", "DOUBLE"), ("n", "INT")]),
            Family::Pipeline => {
                (format!("<[time, cumsum(rowRank({metric}))]>"), &[("result", "DOUBLE")])
            }
            _ => (
                format!("<[{metric} as a, {operand} as b]>"),
                &[("result", "DOUBLE"), ("operand", "DOUBLE")],
            ),
        };
        let leading = self
            .leading
            .iter()
            .map(|&name| (name, if name == "sym" { "SYMBOL" } else { "TIMESTAMP" }));
        let (names, types): (Vec<_>, Vec<_>) = leading.chain(results.iter().copied()).unzip();
        let (names, types, call) = (
            names.join("`"),
            types.join(", "),
            self.call.replace('$', &metrics).replace(", out", ", sink"),
        );
        format!("out = table(1:0, `{names}, [{types}]); sink = outlet(out); engine = {call}")
    }

    pub fn in_fixed_order(&self, mut rows: Vec<Row>) -> Vec<Row> {
        if let Some(key) =
            self.leading.iter().position(|&name| name == "sym").filter(|_| !self.keeps_order)
        {
            rows.sort_by_key(|row| row[key].to_string());
        }
        rows
    }
}

const TIME_AND_KEY: &[&str] = &["time", "sym"];

pub fn all() -> Vec<Engine> {
    [joins(), window_engines(), state_engines()].into_iter().flatten().collect()
}

fn joins() -> Vec<Engine> {
    let join = |name, leading, constructor: &str, rest: &str| {
        Engine::new(
            name,
            Family::Join,
            leading,
            format!("{constructor}(`e, left, right, out, $, `sym{rest})"),
        )
    };
    let asof = |name, rest| join(name, TIME_AND_KEY, "createAsofJoinEngine", rest);
    let lookup = |name, rest| join(name, &["sym"], "createLookupJoinEngine", rest).ordered();
    let left_semi = |name, rest| join(name, &["sym"], "createLeftSemiJoinEngine", rest);
    let snapshot = |name, rest| {
        join(name, &["sym", "time", "rightTime"], "createSnapshotJoinEngine", rest).ordered()
    };
    let windowed = |name, constructor: &str, window: &str, rest: &str| {
        let call = format!("{constructor}(`e, left, right, out, {window}, $, `sym, `time{rest})");
        Engine::new(name, Family::WindowJoin, TIME_AND_KEY, call)
    };
    vec![
        asof("asof::by_key", ", `time, garbageSize=1"),
        asof("asof::delayed", ", `time, delayedTime=1500"),
        asof("asof::sorted", ", `time, sortByTime=true").ordered(),
        asof("asof::system_time", ", useSystemTime=true").ordered(),
        join("equi", TIME_AND_KEY, "createEquiJoinEngine", ", `time").ordered(),
        lookup("lookup::latest", ", rightTimeColumn=`time"),
        lookup("lookup::duplicates", ", keepDuplicates=true"),
        left_semi("left_semi::first", ""),
        left_semi("left_semi::updating", ", updateRightTable=true"),
        snapshot("snapshot::outer", ", `time, isInnerJoin=false"),
        snapshot("snapshot::duplicates", ", `time, keepRightDuplicates=true"),
        windowed("window_join::span", "createWindowJoinEngine", "-3000:500", ""),
        windowed("window_join::sorted", "createWindowJoinEngine", "-3000:0", ", sortByTime=true"),
        windowed("window_join::since_previous", "createWindowJoinEngine", "0:0", ""),
        windowed("nearest", "createNearestJoinEngine", "3", ""),
    ]
}

fn window_engines() -> Vec<Engine> {
    let windows = |name, call: String| Engine::new(name, Family::Windows, TIME_AND_KEY, call);
    let series = |name, sizes: &str, rest: &str| {
        windows(
            name,
            format!("createTimeSeriesEngine(`e, {sizes}, $, left, out, keyColumn=`sym, {rest})"),
        )
    };
    let session = |name, gap: u32, rest: &str| {
        windows(
            name,
            format!("createSessionWindowEngine(`e, {gap}, $, left, out, keyColumn=`sym, {rest})"),
        )
    };
    let daily = "createDailyTimeSeriesEngine(`e, 3000, 3000, $, left, out, `time, keyColumn=`sym, \
        sessionBegin=09:30:03 09:30:15, sessionEnd=09:30:12 09:30:30, mergeSessionEnd=true)";
    let buckets = "createTimeBucketEngine(`e, 09:30:00 + 0 5 8 12 15 19 24 40, $, left, out, \
        `time, `sym, closed='right')";
    vec![
        series("time_series::tumbling", "3000, 3000", "timeColumn=`time"),
        series("time_series::sliding", "4000, 1000", "timeColumn=`time, closed='right'"),
        series("time_series::forced", "3000, 3000", "timeColumn=`time, forceTriggerTime=500"),
        series("time_series::delayed", "3000, 3000", "timeColumn=`time, acceptedDelay=2000"),
        series("time_series::filled", "2000, 2000", "timeColumn=`time, fill='ffill'")
            .without_twin(),
        series("time_series::updating", "4000, 4000", "timeColumn=`time, updateTime=2000")
            .without_twin(),
        series("time_series::system_time", "600, 300", "useSystemTime=true"),
        windows("daily", daily.into()),
        windows("time_bucket", buckets.into()),
        session("session::by_data", 1000, "timeColumn=`time"),
        session("session::updating", 2000, "timeColumn=`time, updateTime=1000").without_twin(),
        session("session::system_time", 200, "useSystemTime=true"),
    ]
}

fn state_engines() -> Vec<Engine> {
    let reactive = |name, rest: &str| {
        Engine::new(
            name,
            Family::Rows,
            &["sym"],
            format!("createReactiveStateEngine(`e, $, left, out, `sym{rest})"),
        )
    };
    // Another engine takes the rows first, and passes them to reactive engines.
    let through = |name, call: &str| {
        let state =
            "createReactiveStateEngine(`s + size(getStreamEngineList()), $, left, out, `sym)";
        Engine::new(name, Family::Rows, &["sym"], call.replace("STATE", state))
    };
    let dispatch = |name, kind: &str| {
        through(
            name,
            &format!("createStreamDispatchEngine(`e, left, `sym, [STATE, STATE], {kind})"),
        )
    };
    let broadcast = "createStreamBroadcastEngine(`e, left, [STATE, select * from left])";
    let dual = "createDualOwnershipReactiveStateEngine(`e, <time>, $, left, out, `sym, `sym)";
    let cross_section = |name, trigger: &str| {
        let call = format!("createCrossSectionalEngine(`e, $, left, out, `sym, {trigger})");
        Engine::new(name, Family::CrossSection, &["time"], call).ordered()
    };
    let anomaly = |name, family, rest: &str| {
        let call = format!("createAnomalyDetectionEngine(`e, $, left, out, `time, `sym{rest})");
        Engine::new(name, family, TIME_AND_KEY, call).ordered()
    };
    let filter = "streamFilter(`e, left, dict(`condition`handler, ($, out)))";
    let parser = "streamEngineParser(`e, $, left, out, `sym, `time, triggeringPattern='keyCount', \
        triggeringInterval=99)";
    vec![
        reactive("reactive::grouped", ""),
        reactive("reactive::in_order", ", keepOrder=true").ordered(),
        reactive("reactive::filtered", ", <n * 2 > prev(n)>").without_twin(),
        Engine::new("dual", Family::Rows, &["sym", "time"], dual.into()).ordered(),
        through("broadcast", broadcast),
        dispatch("dispatch::hash", "'hash'"),
        dispatch("dispatch::salted", "'saltedHash'"),
        dispatch("dispatch::uniform", "'uniform'"),
        cross_section("cross_section::per_row", "'perRow', useSystemTime=false, timeColumn=`time"),
        cross_section("cross_section::key_count", "'keyCount', 99, false, `time"),
        cross_section("cross_section::data_interval", "'dataInterval', 2000, false, `time"),
        cross_section("cross_section::interval", "'interval', 200, useSystemTime=true"),
        anomaly("anomaly::rows", Family::AnomalousRows, ""),
        anomaly("anomaly::windows", Family::AnomalousWindows, ", 3000, 1000"),
        Engine::new("filter", Family::Filter, TIME_AND_KEY, filter.into()).ordered(),
        Engine::new("parser", Family::Pipeline, &["sym", "time"], parser.into()),
    ]
}
