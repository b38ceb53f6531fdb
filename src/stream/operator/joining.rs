//! What the join engines share: two inputs, matching columns, and metrics over a left and a right
//! row.

use std::cell::RefCell;

use smallvec::SmallVec;

use super::arguments::check_key;
use super::{KeyId, Keys, Metrics, Output, RowId, Step, unnamed};
use crate::column::{Column, ColumnType, Frame, Scalar, Type};
use crate::error::{Result, bail, error};
use crate::expr::{BoundExpr, Input, RowCode};
use crate::function::{Call, Host};
use crate::ir::Name;
use crate::kernels::keys::shared_key_type;
use crate::sql::Relation;
use crate::sql::join::table_names;
use crate::value::Value;

pub const LEFT: usize = 0;
pub const RIGHT: usize = 1;
const TABLES: [&str; 2] = ["leftTable", "rightTable"];

/// One side of a join: its schema, and where its keys and time are.
pub struct JoinInput {
    pub schema: Frame,
    pub key_columns: Vec<usize>,
    pub time_column: Option<usize>,
    names: Vec<Name>,
}

/// The two inputs of a join engine, and the keys that they share.
pub struct Joining {
    pub inputs: [JoinInput; 2],
    pub keys: Keys,
}

impl Joining {
    /// Reads `leftTable`, `matchingColumn` and, if it is given, `timeColumn`.
    pub fn new(call: &Call, right: Frame) -> Result<Joining> {
        let key_names = matching_names(call)?;
        let time_names = match call.get("timeColumn", Call::strings)?.as_deref() {
            None => [None, None],
            Some([both]) => [Some(both.clone()), Some(both.clone())],
            Some([left, right]) => [Some(left.clone()), Some(right.clone())],
            Some(_) => bail!("timeColumn must be one name, or a left and a right name"),
        };
        let input = |side: usize, schema: Frame| -> Result<JoinInput> {
            let index = call.position(TABLES[side]);
            let find = |argument: &str, name: &str| {
                schema
                    .find(name)
                    .map_err(|cause| error!("{argument}: in {}, {cause}", TABLES[side]))
            };
            let key_columns = key_names[side]
                .iter()
                .map(|name| find("matchingColumn", name))
                .collect::<Result<Vec<_>, _>>()?;
            key_columns
                .iter()
                .try_for_each(|&position| check_key("matchingColumn", &schema, position))?;
            let time_column =
                time_names[side].as_ref().map(|name| find("timeColumn", name)).transpose()?;
            let mut names = match call.table(index) {
                Ok(table) => table_names(table, call.label(index)),
                Err(_) => Vec::new(),
            };
            names.push(TABLES[side].into());
            Ok(JoinInput { schema, key_columns, time_column, names })
        };
        let inputs = [input(LEFT, call.schema("leftTable")?)?, input(RIGHT, right)?];
        let [left, right] = &inputs;
        if let (Some(a), Some(b)) = (left.time_column, right.time_column) {
            let (a, b) =
                (left.schema.columns()[a].column_type(), right.schema.columns()[b].column_type());
            if a != b {
                bail!(
                    "timeColumn must have one type in both tables, but it is {a} on the left and \
                     {b} on the right"
                );
            }
            if a.array || !a.element.is_temporal() && !a.element.is_integral() {
                bail!("timeColumn must be temporal or integral, not {a}");
            }
        }
        let key = |(&a, &b): (&usize, &usize)| {
            let name = &left.schema.names()[a];
            let types = (left.schema.columns()[a].ty(), right.schema.columns()[b].ty());
            match shared_key_type(types.0, types.1)
                .filter(|_| types.0 == types.1 || !types.0.is_temporal())
            {
                Some(ty) => Ok((name.clone(), Column::empty(ty))),
                None => Err(error!(
                    "matchingColumn: '{name}' is {} on the left and {} on the right",
                    types.0, types.1
                )),
            }
        };
        let keys = left
            .key_columns
            .iter()
            .zip(&right.key_columns)
            .map(key)
            .collect::<Result<Vec<_>, _>>()?;
        Ok(Joining { keys: Keys::new(Frame::from_pairs(keys)?), inputs })
    }

    pub fn schemas(&self) -> Vec<Frame> {
        self.inputs.iter().map(|input| input.schema.clone()).collect()
    }

    /// The type of `timeColumn`, or TIMESTAMP where the arrival time stands in for it.
    pub fn time_type(&self) -> Type {
        self.inputs[LEFT]
            .time_column
            .map_or(Type::Timestamp, |time| self.inputs[LEFT].schema.columns()[time].ty())
    }

    pub fn ids(&mut self, side: usize, rows: &Frame) -> Result<Vec<KeyId>> {
        self.keys.ids(rows, &self.inputs[side].key_columns)
    }

    /// The left columns and then the right, as metrics name them.
    pub fn relation(&self) -> Relation {
        let [left, right] =
            self.inputs.each_ref().map(|input| Relation::new(&input.schema, &input.names));
        left.beside(right)
    }
}

/// A name, a vector of names, or a tuple of the left names and the right names.
fn matching_names(call: &Call) -> Result<[Vec<String>; 2]> {
    let index = call.position("matchingColumn");
    let names = |value: &Value| {
        value
            .items()
            .iter()
            .map(|name| name.as_str().map(str::to_owned))
            .collect::<Option<Vec<_>>>()
    };
    let sides = match call.arg(index) {
        Value::Tuple(tuple) if let [left, right] = &tuple.items[..] => [names(left), names(right)],
        both => [names(both), names(both)],
    };
    match sides {
        [Some(left), Some(right)] if left.len() == right.len() && !left.is_empty() => {
            Ok([left, right])
        }
        _ => Err(call.wrong(
            index,
            "a name, a vector of names, or [[left names], [right names]] of equal length",
        )),
    }
}

/// Metrics that give one result for each pair of rows.
pub struct JoinMetrics {
    metrics: Metrics,
    /// For each side, the input columns that the metrics read. An engine holds no others.
    pub used: [Vec<usize>; 2],
    /// For each column that the metrics can name, its side and its place among the used ones.
    places: Vec<(usize, usize)>,
    /// Whether a single pair may be computed on scalars.
    for_one_row: Option<RefCell<RowCode>>,
    pub types: Vec<Option<ColumnType>>,
}

struct Pairs<'a> {
    places: &'a [(usize, usize)],
    sides: [&'a [Column]; 2],

    rows: usize,
}

impl Input for Pairs<'_> {
    fn rows(&self) -> usize {
        self.rows
    }

    #[inline]
    fn value(&self, position: usize) -> Value {
        let (side, place) = self.places[position];
        self.sides[side][place].clone().into()
    }
}

impl JoinMetrics {
    pub fn new(call: &mut Call, joining: &Joining) -> Result<JoinMetrics> {
        let (schema, codes) = (joining.relation(), call.code("metrics")?);
        let metrics = Metrics::bind(call.host, &codes, &schema)?;
        metrics.refuse_aggregates()?;
        let types = metrics.types(|metric| metric.per_row(call.host, &schema))?;
        let left_width = joining.inputs[LEFT].schema.width();
        let mut used = [Vec::new(), Vec::new()];
        let mut places = vec![(LEFT, 0); schema.fields.len()];
        let mut columns: Vec<usize> = metrics.formulas().flat_map(BoundExpr::columns).collect();
        columns.sort_unstable();
        columns.dedup();
        for &position in &columns {
            let side = usize::from(position >= left_width);
            places[position] = (side, used[side].len());
            used[side].push(position - side * left_width);
        }
        let takes_scalars = metrics.formulas().all(BoundExpr::is_row_wise)
            && metrics.width() == metrics.items.len()
            && types.iter().all(|ty| ty.is_some_and(|ty| !ty.array && ty.element != Type::Any))
            && columns.iter().all(|&position| schema.column(position).is_flat());
        let mut formulas: Vec<BoundExpr> = metrics.formulas().cloned().collect();
        for formula in &mut formulas {
            formula.move_columns(&|position| columns.partition_point(|&used| used < position));
        }
        let code = if takes_scalars { RowCode::compile(&formulas, columns.len()) } else { None };
        Ok(JoinMetrics { metrics, used, places, for_one_row: code.map(RefCell::new), types })
    }

    pub fn count(&self) -> usize {
        self.metrics.width()
    }

    /// Whether putting the inputs in another order does the same as doing so to the results, with
    /// less work.
    pub fn reads_less_than_it_gives(&self) -> bool {
        self.for_one_row.is_some() && self.used[LEFT].len() + self.used[RIGHT].len() < self.count()
    }

    /// The used columns of some input rows.
    pub fn held(&self, side: usize, rows: &Frame) -> Result<Frame> {
        unnamed(rows.columns_at(&self.used[side]))
    }

    /// The results for `rows` pairs, whose [`held`](Self::held) columns are given side by side.
    pub fn evaluate(
        &self,
        host: &mut dyn Host,
        sides: [&Frame; 2],
        rows: usize,
    ) -> Result<Vec<Column>> {
        self.metrics
            .per_row(host, &Pairs { places: &self.places, sides: sides.map(Frame::columns), rows })
    }

    /// Writes `leading` and the results for one pair without making columns, or gives `false` if
    /// the metrics need them.
    #[inline]
    pub fn write_pair(
        &self,
        step: &mut Step,
        output: &Output,
        leading: impl Iterator<Item = Scalar>,
        sides: [&Frame; 2],
        row: [RowId; 2],
    ) -> Result<bool> {
        let Some(code) = &self.for_one_row else { return Ok(false) };
        let mut code = code.borrow_mut();
        let mut input = 0;
        for side in [LEFT, RIGHT] {
            for column in &sides[side].columns()[..self.used[side].len()] {
                code.set_input(input, column, row[side].index());
                input += 1;
            }
        }
        let mut values: SmallVec<[Scalar; 12]> = SmallVec::new();
        values.extend(leading);
        for result in code.run(step.host)? {
            let Value::Scalar(value) = result else { return Ok(false) };
            values.push(value.clone());
        }
        output.write_row(step, &mut values).map(|()| true)
    }
}
