//! The signature of a built-in: its parameters with their kinds and defaults, and its result.
//!
//! It is written in the manual's notation, with kinds and a result added:
//!
//! ```text
//! sort(X: vector|matrix, [ascending: bool = true]) -> X
//! ```
//!
//! A parameter in brackets may be left out, one that ends in `...` repeats, and one without a kind
//! takes anything. `a|b` are two names for one parameter.

use crate::column::{ColumnType, Type};
use crate::value::Value;

/// The parameters and result of a built-in, as its declaration spells them.
#[derive(Debug)]
pub struct Signature {
    pub parameters: Vec<Parameter>,
    pub returns: Returns,
    /// How many arguments a call must have.
    pub required: usize,
    /// How many it may have.
    pub most: usize,
}

/// A parameter of a built-in.
#[derive(Debug)]
pub struct Parameter {
    /// With `|` between its names, if it has several.
    pub name: &'static str,
    pub optional: bool,
    pub repeats: bool,
    /// An argument must be of one of these. With none, it may be anything.
    pub kinds: Vec<Kind>,
    /// The default as it is written.
    pub default_text: Option<&'static str>,
    /// The default, if it is a Boolean, a number or a quoted string.
    pub default: Option<Value>,
}

/// The result of a built-in, as its signature gives it after the arrow.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Returns {
    /// `-> DOUBLE`: values of this type, in whatever form the arguments call for.
    Elements(ColumnType),
    /// `-> X`: values of the type of the argument at this position.
    Like(usize),
    /// `-> table`, `-> numbers`: no one type. The declaration's `result_type` may say more.
    Kind(Kind),
    /// `-> nothing`
    Nothing,
    /// `-> any`
    Anything,
}

/// A sort of value. Kinds are about forms and types: which values are in range is for the function
/// to say.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Scalar,
    Bool,
    Integer,
    Number,
    String,
    Time,
    Duration,
    /// A type constant such as `INT`, a type's name, or its conversion function.
    Type,
    /// One string, or a vector, pair or tuple of them.
    Strings,
    /// Numbers in any form.
    Numbers,
    /// Text in any form.
    Text,
    /// Temporal values in any form.
    Times,
    Vector,
    Pair,
    Tuple,
    Matrix,
    Set,
    Dictionary,
    Table,
    Function,
    Code,
    Handle,
}

/// Each kind with its word in a signature, and its words in an error.
const KINDS: [(Kind, &str, &str); 22] = [
    (Kind::Scalar, "scalar", "a scalar"),
    (Kind::Bool, "bool", "true or false"),
    (Kind::Integer, "integer", "an integer"),
    (Kind::Number, "number", "a number"),
    (Kind::String, "string", "a string"),
    (Kind::Time, "time", "a time"),
    (Kind::Duration, "duration", "a duration"),
    (Kind::Type, "type", "a data type such as INT"),
    (Kind::Strings, "strings", "a string or a vector of strings"),
    (Kind::Numbers, "numbers", "numbers"),
    (Kind::Text, "text", "text"),
    (Kind::Times, "times", "temporal"),
    (Kind::Vector, "vector", "a vector"),
    (Kind::Pair, "pair", "a pair"),
    (Kind::Tuple, "tuple", "a tuple"),
    (Kind::Matrix, "matrix", "a matrix"),
    (Kind::Set, "set", "a set"),
    (Kind::Dictionary, "dictionary", "a dictionary"),
    (Kind::Table, "table", "a table"),
    (Kind::Function, "function", "a function"),
    (Kind::Code, "code", "metacode"),
    (Kind::Handle, "handle", "a handle"),
];

impl Kind {
    fn named(word: &str) -> Option<Kind> {
        KINDS.iter().find(|entry| entry.1 == word).map(|entry| entry.0)
    }

    fn description(self) -> &'static str {
        KINDS[self as usize].2
    }

    pub fn includes(self, value: &Value) -> bool {
        let is_whole = |ty: Type| ty.is_integral() || ty == Type::Bool;
        let is_text = |ty: Type| ty.is_text() || ty == Type::Char;
        let is_scalar =
            |test: &dyn Fn(Type) -> bool| value.as_scalar().is_some_and(|scalar| test(scalar.ty()));
        match self {
            Kind::Scalar => matches!(value, Value::Scalar(_)),
            Kind::Bool | Kind::Integer => is_scalar(&is_whole),
            // A time counts as its number of steps.
            Kind::Number => is_scalar(&|ty| ty.is_numeric() || ty.is_temporal()),
            Kind::String => is_scalar(&is_text),
            Kind::Time => is_scalar(&Type::is_temporal),
            Kind::Duration => is_scalar(&|ty| ty == Type::Duration),
            Kind::Type => matches!(value, Value::Scalar(_) | Value::Function(_)),
            Kind::Strings => match value {
                Value::Vector(column) | Value::Pair(column) => {
                    column.is_empty() || is_text(column.ty())
                }
                _ => is_scalar(&is_text) || matches!(value, Value::Tuple(_)),
            },
            Kind::Numbers => has_elements(value, |ty| ty.is_numeric() || ty.is_temporal()),
            Kind::Text => has_elements(value, is_text),
            Kind::Times => has_elements(value, Type::is_temporal),
            Kind::Vector => matches!(value, Value::Vector(_)),
            Kind::Pair => matches!(value, Value::Pair(_)),
            Kind::Tuple => matches!(value, Value::Tuple(_)),
            Kind::Matrix => matches!(value, Value::Matrix(_)),
            Kind::Set => matches!(value, Value::Set(_)),
            Kind::Dictionary => matches!(value, Value::Dict(_)),
            Kind::Table => matches!(value, Value::Table(_)),
            Kind::Function => matches!(value, Value::Function(_)),
            Kind::Code => matches!(value, Value::Code(_)),
            Kind::Handle => matches!(value, Value::Object(_)),
        }
    }
}

/// The parts of a container may differ in type, so the function checks them as it meets them.
fn has_elements(value: &Value, test: impl Fn(Type) -> bool) -> bool {
    let ty = match value {
        Value::Scalar(scalar) => scalar.ty(),
        Value::Vector(column) | Value::Pair(column) => column.ty(),
        Value::Matrix(matrix) => matrix.values.ty(),
        Value::Function(_) | Value::Code(_) | Value::Object(_) => return false,
        _ => return true,
    };
    ty == Type::Void || test(ty)
}

impl Signature {
    /// `None` if the text is malformed, which a test rules out for every built-in.
    pub fn parse(text: &'static str) -> Option<Signature> {
        let (call, result) = text.rsplit_once(" -> ").unwrap_or((text, "any"));
        let list = call.split_once('(')?.1.strip_suffix(')')?;
        let mut depth = 0;
        let is_top_comma = move |c: char| {
            depth += i32::from(c == '[') - i32::from(c == ']');
            c == ',' && depth == 0
        };
        let entries = list.split(is_top_comma).map(str::trim).filter(|entry| !entry.is_empty());
        let parameters = entries.map(Parameter::parse).collect::<Option<Vec<_>>>()?;
        let returns = match result {
            "any" => Returns::Anything,
            "nothing" => Returns::Nothing,
            _ if let Some(kind) = Kind::named(result) => Returns::Kind(kind),
            _ if let Some(at) = parameters.iter().position(|own| own.is_named(result)) => {
                Returns::Like(at)
            }
            _ => Returns::Elements(ColumnType::from_name(result).ok()?),
        };
        let required = parameters.iter().filter(|parameter| !parameter.optional).count();
        let repeats = parameters.iter().any(|parameter| parameter.repeats);
        let most = if repeats { usize::MAX } else { parameters.len() };
        Some(Signature { parameters, returns, required, most })
    }

    /// The parameter that takes the argument at a position.
    #[inline]
    pub fn parameter(&self, position: usize) -> Option<&Parameter> {
        self.parameters.get(position).or(self.parameters.last().filter(|last| last.repeats))
    }
}

impl Parameter {
    fn parse(entry: &'static str) -> Option<Parameter> {
        let bracketed = entry.strip_prefix('[').and_then(|entry| entry.strip_suffix(']'));
        let (head, default_text) = match bracketed.unwrap_or(entry).split_once('=') {
            Some((head, default)) => (head.trim_end(), Some(default.trim_start())),
            None => (bracketed.unwrap_or(entry), None),
        };
        let (name, kinds) = match head.split_once(": ") {
            Some((name, kinds)) => {
                (name, kinds.split('|').map(Kind::named).collect::<Option<_>>()?)
            }
            None => (head, Vec::new()),
        };
        Some(Parameter {
            name: name.trim_end_matches('.'),
            optional: bracketed.is_some(),
            repeats: name.ends_with("..."),
            kinds,
            default_text,
            default: default_text.and_then(literal),
        })
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name == name
            || self.name.len() > name.len() && self.name.split('|').any(|own| own == name)
    }

    /// Scripts skip an argument with `NULL`, or an optional one with `""`, so those always pass.
    #[inline]
    pub fn accepts(&self, value: &Value) -> bool {
        self.kinds.is_empty()
            || self.kinds.iter().any(|kind| kind.includes(value))
            || value.is_void()
            || self.optional && value.as_str() == Some("")
    }

    /// What it accepts, in words: `a vector, a matrix or a table`.
    pub fn expected(&self) -> String {
        let words: Vec<&str> = self.kinds.iter().map(|kind| kind.description()).collect();
        match &words[..] {
            [others @ .., last] if !others.is_empty() => format!("{} or {last}", others.join(", ")),
            _ => words.concat(),
        }
    }

    /// As the manual writes it, without kinds.
    pub fn plain(&self) -> String {
        let dots = if self.repeats { "..." } else { "" };
        let default = self.default_text.map_or(String::new(), |text| format!("={text}"));
        if self.optional {
            format!("[{}{dots}{default}]", self.name)
        } else {
            format!("{}{dots}", self.name)
        }
    }
}

fn literal(text: &str) -> Option<Value> {
    let quoted = text.strip_prefix('\'').and_then(|text| text.strip_suffix('\''));
    quoted
        .map(Value::from)
        .or_else(|| text.parse::<bool>().ok().map(Value::from))
        .or_else(|| text.parse::<i32>().ok().map(Value::from))
        .or_else(|| text.parse::<f64>().ok().map(Value::from))
}
