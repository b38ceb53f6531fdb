//! Classes that scripts define, and their objects.

use std::sync::Arc;

use ahash::RandomState;
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Object, Value};
use crate::column::{Column, ColumnType, Scalar, Type};
use crate::error::{Result, bail};
use crate::function::Function;
use crate::ir::Name;

/// A class, with what it inherits. Its name in a script stands for its constructor.
#[derive(Debug)]
pub struct ScriptClass {
    pub name: Name,
    pub parent: Option<Arc<ScriptClass>>,
    /// The parent's come first.
    pub attributes: IndexMap<Name, Declared, RandomState>,
    /// Each takes the object first, as `self`.
    pub methods: IndexMap<Name, Function, RandomState>,
    /// The constructor as it is written: a method that fills in a new object.
    pub initialiser: Option<Function>,
}

/// What an attribute may hold.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Declared {
    Scalar(Type),
    Vector(ColumnType),
    /// An object of the class with this name, or NULL.
    Object(Name),
    Anything,
}

/// An object of a class. Every variable that is given it refers to the same one.
#[derive(Debug)]
pub struct Instance {
    pub class: Arc<ScriptClass>,
    /// In the order of the class's attributes.
    pub(super) values: Mutex<Vec<Value>>,
}

impl ScriptClass {
    /// The class itself, then its ancestors.
    pub fn lineage(&self) -> impl Iterator<Item = &ScriptClass> {
        std::iter::successors(Some(self), |class| class.parent.as_deref())
    }
}

impl Declared {
    fn initial(&self) -> Value {
        match self {
            Declared::Scalar(ty) => Scalar::null(*ty).into(),
            Declared::Vector(ty) => Column::empty(*ty).into(),
            Declared::Object(_) | Declared::Anything => Value::NULL,
        }
    }

    fn convert(&self, value: Value) -> Result<Value> {
        let is_of = |instance: &Instance, name: &Name| {
            instance.class.lineage().any(|class| class.name == *name)
        };
        match (self, &value) {
            _ if value.is_void() => Ok(self.initial()),
            (Declared::Scalar(ty), Value::Scalar(scalar)) => Ok(scalar.coerce(*ty)?.into()),
            (Declared::Vector(ty), Value::Vector(_) | Value::Tuple(_)) => {
                Ok(value.to_column_of(*ty)?.into())
            }
            (Declared::Object(name), _)
                if value.as_instance().is_some_and(|instance| is_of(instance, name)) =>
            {
                Ok(value)
            }
            (Declared::Anything, _) => value.stored(),
            _ => bail!("expected {self}, not {}", value.describe()),
        }
    }
}

impl std::fmt::Display for Declared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Declared::Scalar(ty) => write!(f, "{ty}"),
            Declared::Vector(ty) => write!(f, "{ty} VECTOR"),
            Declared::Object(name) => write!(f, "{name}"),
            Declared::Anything => write!(f, "ANY"),
        }
    }
}

impl Instance {
    /// An object whose attributes are null or empty.
    pub fn new(class: Arc<ScriptClass>) -> Instance {
        let values = class.attributes.values().map(Declared::initial).collect();
        Instance::with_values(class, values)
    }

    pub fn with_values(class: Arc<ScriptClass>, values: Vec<Value>) -> Instance {
        Instance { class, values: Mutex::new(values) }
    }

    pub fn values(&self) -> Vec<Value> {
        self.values.lock().clone()
    }

    pub fn attribute(&self, name: &str) -> Option<Value> {
        Some(self.values.lock()[self.class.attributes.get_index_of(name)?].clone())
    }

    /// Converts the value to the attribute's type.
    pub fn set_attribute(&self, name: &str, value: Value) -> Result<()> {
        let Some(declared) = self.class.attributes.get(name) else {
            bail!("the class {} has no attribute named {name}", self.class.name)
        };
        let converted = declared.convert(value);
        let mut value = converted.map_err(|error| error.context(format!("attribute '{name}'")))?;
        self.swap_attribute(name, &mut value);
        Ok(())
    }

    /// Tells whether there is such an attribute.
    pub(super) fn swap_attribute(&self, name: &str, value: &mut Value) -> bool {
        let position = self.class.attributes.get_index_of(name);
        position.map(|position| std::mem::swap(&mut self.values.lock()[position], value)).is_some()
    }
}

impl Object for Instance {
    fn type_name(&self) -> &'static str {
        "INSTANCE"
    }

    fn describe(&self) -> String {
        format!("<Instance of Class '::{}'>", self.class.name)
    }
}

impl Object for ScriptClass {
    fn type_name(&self) -> &'static str {
        "CLASS"
    }

    fn describe(&self) -> String {
        self.name.to_string()
    }
}

impl From<Instance> for Value {
    fn from(instance: Instance) -> Value {
        Value::Object(Arc::new(instance))
    }
}

impl Value {
    pub fn as_instance(&self) -> Option<&Instance> {
        self.as_object()
    }

    /// An object's method, as a function of the other arguments.
    pub fn method(&self, name: &str) -> Option<Function> {
        let method = self.as_instance()?.class.methods.get(name)?;
        Some(method.clone().partial(vec![self.clone()]))
    }
}
