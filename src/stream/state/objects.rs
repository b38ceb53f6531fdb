//! Objects as state: `Class(constants).method(columns)` keeps one object for each key, and calls
//! its method for each row.

use std::cell::Cell;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

use super::branches::by_row;
use crate::column::{Column, Type};
use crate::error::{Result, bail, error, unsupported};
use crate::expr::BoundExpr;
use crate::function::{Call, Function, Host, Intrinsic, UseDefault};
use crate::io::columnar;
use crate::ir::{Expr, ExprKind, Name};
use crate::kernels::store::{Store, Transactional};
use crate::stream::operator::{KeyId, unnamed};
use crate::value::{Dict, Instance, Matrix, Set, Value};

/// The objects of one call in the metrics.
pub struct Objects {
    constructor: Function,
    method: Function,
    /// An object as the constructor makes it.
    new: Value,
    /// NULL for a key that has had no row.
    objects: Store<Value>,
}

/// An attribute in a snapshot. Its columns are Arrow IPC, as all saved state is.
#[derive(Serialize, Deserialize)]
enum Saved {
    Null,
    /// A function or a shared object, which is still what the constructor gave.
    AsConstructed,
    Scalar(Vec<u8>),
    Vector(Vec<u8>),
    Pair(Vec<u8>),
    Set(Vec<u8>),
    Matrix {
        values: Vec<u8>,
        rows: usize,
        cols: usize,
    },
    Table(Vec<u8>),
    Tuple {
        #[serde(deserialize_with = "nested")]
        items: Vec<Saved>,
        columnar: bool,
    },
    Dict {
        keys: Vec<u8>,
        #[serde(deserialize_with = "nested")]
        values: Box<Saved>,
        ordered: bool,
    },
    Object(#[serde(deserialize_with = "nested")] Vec<Saved>),
}

/// Reads what an attribute holds, unless it is so deep that the stack might not last.
fn nested<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    const MAX_DEPTH: u32 = 1000;
    thread_local!(static DEPTH: Cell<u32> = const { Cell::new(0) });
    let depth = DEPTH.get();
    if depth == MAX_DEPTH {
        return Err(serde::de::Error::custom("an attribute is nested too deeply"));
    }
    DEPTH.set(depth + 1);
    let inner = T::deserialize(from);
    DEPTH.set(depth);
    inner
}

/// Rewrites `Class(constants).method(args)` as the call that has [`Objects`] for its state.
pub fn on_object_of_key(host: &dyn Host, formula: &BoundExpr) -> Result<Option<BoundExpr>> {
    let BoundExpr::Call { function: method, args, site } = formula else { return Ok(None) };
    if method.intrinsic() == Some(Intrinsic::Method) {
        let help = "write Class(constants).method(columns), which gives each key an object";
        let error = error!("in metrics, a method cannot be called on an object in a variable");
        return Err(formula.locate(error.with_help(Some(help.into()))));
    }
    let Some((object, constructor)) = args.first().and_then(|own| Some((own, own.function()?)))
    else {
        return Ok(None);
    };
    let mut methods = constructor.made_class().into_iter().flat_map(|class| &class.methods);
    let Some((name, _)) = methods.find(|(_, own)| own.name() == method.name()) else {
        return Ok(None);
    };
    let constant = |arg: &BoundExpr| match arg {
        BoundExpr::Const(Value::Nothing) => Ok(Value::Object(Arc::new(UseDefault))),
        BoundExpr::Const(value) => Ok(value.clone()),
        _ => Err(object.locate(error!("in metrics, a constructor can take only constants"))),
    };
    let constants = object.operands().iter().map(constant).collect::<Result<_>>()?;
    let leading = [constructor.clone().partial(constants).into(), Value::from(&**name)];
    Ok(Some(BoundExpr::Call {
        function: host.intrinsic(Intrinsic::EachOnObject),
        args: leading.into_iter().map(BoundExpr::Const).chain(args[1..].to_vec()).collect(),
        site: site.clone(),
    }))
}

/// `x.f(y)` as `f(x, y)`, although some class has a method `f`. A state function works on columns.
pub fn without_method(code: &Expr) -> Option<Expr> {
    let ExprKind::Call { callee, args, notation } = &code.kind else { return None };
    let (builtin, [base, _, otherwise]) = callee.as_builtin_call()? else { return None };
    let is_function = matches!(otherwise.as_constant(), Some(Value::Function(_)));
    let (callee, args) = (Box::new(otherwise.clone()), [std::slice::from_ref(base), args].concat());
    let kind = ExprKind::Call { callee, args, notation: *notation };
    (builtin.is(Intrinsic::Method) && is_function).then(|| Expr { kind, span: code.span.clone() })
}

impl Objects {
    /// The call's arguments are the constructor, the method's name, and the method's arguments.
    pub fn new(call: &mut Call) -> Result<Objects> {
        let (constructor, name) = (call.function(0)?, call.string(1)?);
        let new = call.host.call(&constructor, &mut [])?;
        let Some(instance) = new.as_instance() else { return Err(call.wrong(0, "a class")) };
        let Some(method) = instance.class.methods.get(&*name).cloned() else {
            bail!("the class {} has no method named {name}", instance.class.name)
        };
        Ok(Objects { constructor, method, new, objects: Store::default() })
    }

    /// `varies` says which of the call's arguments have a value for each row.
    pub fn push(
        &mut self,
        host: &mut dyn Host,
        keys: &[KeyId],
        args: &[Value],
        varies: &[bool],
    ) -> Result<Value> {
        if keys.is_empty() {
            return Ok(Column::empty(Type::Double).into());
        }
        let (mut results, mut met) = (Vec::with_capacity(keys.len()), ahash::AHashSet::new());
        for (row, &key) in keys.iter().enumerate() {
            if met.insert(key) {
                self.begin(host, key)?;
            }
            let of_row = |(arg, varies): (&Value, &bool)| match arg {
                Value::Vector(column) if *varies => Value::cell(column, row),
                _ => arg.clone(),
            };
            let mut own = vec![self.objects[key.index()].clone()];
            own.extend(args.iter().zip(varies).skip(2).map(of_row));
            match host.call(&self.method, &mut own)? {
                Value::Nothing => bail!("the method {} must return a value", self.method.name()),
                result => results.push(result),
            }
        }
        by_row(results, &Value::Nothing)
    }

    /// Gives a key an object that this step may change. The journal keeps the one that it had.
    fn begin(&mut self, host: &mut dyn Host, key: KeyId) -> Result<()> {
        self.objects.grow(key.index() + 1, || Value::NULL);
        let object = match &self.objects[key.index()] {
            // An object among the constructor's arguments must not be shared between keys.
            old if old.is_void() => host.call(&self.constructor, &mut [])?.copy_of_state()?,
            old => old.copy_of_state()?,
        };
        self.objects.replace(key.index(), object);
        Ok(())
    }

    pub fn save(&self, key: KeyId) -> Result<Vec<u8>> {
        let object = self.objects.get(key.index()).unwrap_or(&Value::NULL);
        postcard::to_allocvec(&Saved::of(object, &self.new)?).map_err(|cause| error!("{cause}"))
    }

    pub fn restore(&mut self, key: KeyId, state: &[u8]) -> Result<()> {
        let saved: Saved = postcard::from_bytes(state).map_err(|cause| error!("{cause}"))?;
        self.objects.grow(key.index() + 1, || Value::NULL);
        self.objects.replace(key.index(), saved.value(&self.new)?);
        Ok(())
    }

    pub fn forget(&mut self, key: KeyId) {
        if key.index() < self.objects.len() {
            self.objects.replace(key.index(), Value::NULL);
        }
    }

    pub fn clear(&mut self) {
        self.objects = Store::default();
    }

    pub fn byte_size(&self) -> usize {
        let values = self.objects.iter().filter_map(Value::as_instance).flat_map(Instance::values);
        values.map(|own| size_of::<Value>() + own.as_vector().map_or(0, Column::byte_size)).sum()
    }
}

impl Transactional for Objects {
    fn commit(&mut self) {
        self.objects.commit();
    }

    fn rollback(&mut self) {
        self.objects.rollback();
    }
}

fn encode(column: Column) -> Result<Vec<u8>> {
    columnar::encode(&unnamed(vec![column])?)
}

fn decode(bytes: &[u8]) -> Result<Column> {
    let column = columnar::decode(bytes)?.into_columns().pop();
    column.ok_or_else(|| error!("an attribute of an object is missing"))
}

impl Saved {
    /// `new` is what a new object has in the same place. It gives what cannot be written: the
    /// classes of objects, functions and shared tables.
    fn of(value: &Value, new: &Value) -> Result<Saved> {
        let inner = |item: &Value| Saved::of(item, &Value::NULL);
        Ok(match (value, new) {
            _ if value.is_void() => Saved::Null,
            (Value::Function(own), Value::Function(new)) if own.to_string() == new.to_string() => {
                Saved::AsConstructed
            }
            _ if value.is_shared() && new.is_shared() => Saved::AsConstructed,
            (Value::Scalar(_), _) => Saved::Scalar(encode(value.to_column()?)?),
            (Value::Vector(_), _) => Saved::Vector(encode(value.to_column()?)?),
            (Value::Pair(_), _) => Saved::Pair(encode(value.to_column()?)?),
            (Value::Set(_), _) => Saved::Set(encode(value.to_column()?)?),
            (Value::Matrix(own), _) if own.row_labels.is_none() && own.col_labels.is_none() => {
                Saved::Matrix {
                    values: encode(own.values.clone())?,
                    rows: own.rows,
                    cols: own.cols,
                }
            }
            (Value::Table(table), _) if table.keys().is_empty() && !value.is_shared() => {
                Saved::Table(columnar::encode(&table.read()?)?)
            }
            (Value::Tuple(tuple), _) => Saved::Tuple {
                items: tuple.items.iter().map(inner).collect::<Result<_>>()?,
                columnar: tuple.columnar,
            },
            (Value::Dict(dict), _) => {
                let dict = dict.read().clone();
                let values = Box::new(inner(&dict.values()?)?);
                Saved::Dict { keys: encode(dict.keys()?)?, values, ordered: dict.ordered }
            }
            _ if let Some((own, new)) = value.as_instance().zip(new.as_instance())
                && Arc::ptr_eq(&own.class, &new.class) =>
            {
                let class = &own.class;
                let attribute = |((own, new), name): ((Value, Value), &Name)| {
                    let place = || format!("the attribute {name} of {}", class.name);
                    Saved::of(&own, &new).map_err(|error| error.context(place()))
                };
                let all = own.values().into_iter().zip(new.values()).zip(class.attributes.keys());
                Saved::Object(all.map(attribute).collect::<Result<_>>()?)
            }
            _ => unsupported!(
                "saving {} of this kind in a snapshot is not supported",
                value.describe()
            ),
        })
    }

    fn value(self, new: &Value) -> Result<Value> {
        Ok(match self {
            Saved::Null => Value::NULL,
            Saved::AsConstructed => new.clone(),
            Saved::Scalar(bytes) => decode(&bytes)?.get(0).into(),
            Saved::Vector(bytes) => decode(&bytes)?.into(),
            Saved::Pair(bytes) => Value::Pair(Arc::new(decode(&bytes)?)),
            Saved::Set(bytes) => Set::from_column(&decode(&bytes)?).into(),
            Saved::Matrix { values, rows, cols } => {
                Matrix::new(decode(&values)?, rows, cols)?.into()
            }
            Saved::Table(bytes) => columnar::decode(&bytes)?.into(),
            Saved::Tuple { items, columnar } => {
                let items = items.into_iter().map(|item| item.value(&Value::NULL));
                let items = items.collect::<Result<_>>()?;
                if columnar { Value::columnar(items) } else { Value::tuple(items) }
            }
            Saved::Dict { keys, values, ordered } => {
                let mut dict = Dict::of(decode(&keys)?, values.value(&Value::NULL)?)?;
                dict.ordered = ordered;
                dict.into()
            }
            Saved::Object(saved) => {
                let new = new.as_instance().filter(|new| new.class.attributes.len() == saved.len());
                let Some(new) = new else { bail!("it has the objects of another class") };
                let values = saved.into_iter().zip(new.values()).map(|(own, new)| own.value(&new));
                Instance::with_values(new.class.clone(), values.collect::<Result<_>>()?).into()
            }
        })
    }
}
