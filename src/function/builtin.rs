//! The declaration of a built-in function. Keyword binding, help, completion and the reference all derive from it.

use std::fmt;

use super::Call;
use crate::column::Column;
use crate::error::Result;
use crate::value::Value;

/// What a call is, for SQL, the engines and the REPL.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// Each result row depends on that row of the arguments alone, so groups and batches make no difference.
    Elementwise,
    /// Many rows give one value.
    Aggregate,
    /// As many rows come out as go in, and each may depend on others: `prev`, `cumsum`, `mavg`, `rank`.
    Window,
    /// Depends only on its arguments, in some other way.
    General,
    /// Reads the clock, the random numbers, variables or files, or calls a function that may.
    Volatile,
    /// Changes its first argument in place and is called for that effect.
    Mutating,
    /// Called for its effect, so its value shows only as the last statement of a submission.
    Effect,
}

/// An aggregate over all groups at once: the arguments (vectors of one length, or scalars), each row's group, and the
/// number of groups. It gives one value for each group, or `None` to have the function called group by group.
pub type Grouped = fn(&mut Call, groups: &[u32], count: usize) -> Result<Option<Column>>;

/// Makes the streaming form of a window function from arguments whose columns have their types and no rows.
pub type Incremental = fn(&mut Call) -> Result<Box<dyn WindowState>>;

/// A window function that remembers, for each key, what it needs of the rows so far.
pub trait WindowState: Send {
    /// The function's value at each new row, as if it were applied to each key's whole history. Keys are small and dense.
    fn push(&mut self, keys: &[u32], args: &[Value]) -> Result<Value>;
    /// One key's state, for a snapshot or to undo a batch.
    fn save(&self, key: u32) -> Result<Vec<u8>>;
    fn restore(&mut self, key: u32, state: &[u8]) -> Result<()>;
    /// Makes the key new again.
    fn forget(&mut self, key: u32);
}

pub struct Builtin {
    /// In the manual's notation: `mavg(X, window, [minPeriods])`, `sort(X, [ascending=true])`, `print(X...)`.
    pub signature: &'static str,
    pub doc: &'static str,
    pub class: Class,
    pub run: fn(&mut Call) -> Result<Value>,
    /// Other names, separated by spaces.
    pub aliases: &'static str,
    pub grouped: Option<Grouped>,
    pub incremental: Option<Incremental>,
    /// How many arguments a call must have.
    pub required: usize,
    /// How many it may have.
    pub most: usize,
    name_len: usize,
}

#[derive(Debug, Clone, Copy)]
pub struct Parameter {
    pub name: &'static str,
    pub optional: bool,
}

impl Builtin {
    pub const fn new(
        signature: &'static str,
        doc: &'static str,
        class: Class,
        run: fn(&mut Call) -> Result<Value>,
    ) -> Builtin {
        let bytes = signature.as_bytes();
        let mut name_len = 0;
        while bytes[name_len] != b'(' {
            name_len += 1;
        }
        let (mut required, mut most, mut at, mut depth) = (0, 0_usize, name_len, 0);
        let mut starts_parameter = true;
        while at + 2 < bytes.len() {
            at += 1;
            match bytes[at] {
                b' ' => continue,
                b'[' => depth += 1,
                b']' => depth -= 1,
                b'.' if bytes[at - 1] == b'.' => most = usize::MAX,
                _ => {}
            }
            if starts_parameter {
                most = most.saturating_add(1);
                required += (depth == 0) as usize;
            }
            starts_parameter = bytes[at] == b',' && depth == 0;
        }
        Builtin {
            signature,
            doc,
            class,
            run,
            aliases: "",
            grouped: None,
            incremental: None,
            required,
            most,
            name_len,
        }
    }

    pub const fn aliases(self, aliases: &'static str) -> Builtin {
        Builtin { aliases, ..self }
    }

    pub const fn grouped(self, grouped: Grouped) -> Builtin {
        Builtin { grouped: Some(grouped), ..self }
    }

    pub const fn incremental(self, incremental: Incremental) -> Builtin {
        Builtin { incremental: Some(incremental), ..self }
    }

    #[inline]
    pub fn name(&self) -> &'static str {
        &self.signature[..self.name_len]
    }

    /// The class of a call with so many arguments: `max(X)` aggregates, but `max(X, Y)` compares row by row.
    pub fn class_with(&self, arguments: usize) -> Class {
        if arguments == 2 && matches!(self.name(), "max" | "min") {
            Class::Elementwise
        } else {
            self.class
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name()).chain(self.aliases.split_whitespace())
    }

    /// Where a parameter stands, for functions that share options but not their order. One that this function lacks is
    /// past every argument, and so reads as omitted.
    pub fn position(&self, name: &str) -> usize {
        let found = || {
            self.parameters().position(|parameter| parameter.name.split('|').any(|own| own == name))
        };
        self.signature.contains(name).then(found).flatten().unwrap_or(Builtin::ABSENT)
    }

    pub const ABSENT: usize = usize::MAX - 1;

    pub fn parameters(&self) -> impl Iterator<Item = Parameter> {
        let mut depth = 0;
        let at_top_comma = move |c: char| {
            depth += i32::from(c == '[') - i32::from(c == ']');
            c == ',' && depth == 0
        };
        let list = &self.signature[self.name_len + 1..self.signature.len() - 1];
        list.split(at_top_comma).map(str::trim).filter(|text| !text.is_empty()).map(|text| {
            Parameter {
                name: text.trim_start_matches('[').split(['=', ']', '.']).next().unwrap_or(text),
                optional: text.starts_with('['),
            }
        })
    }
}

impl fmt::Debug for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Declares a file's `BUILTINS`. Each entry is a doc comment, a signature, a [`Class`], a function or closure, and then
/// any of `aliases`, `grouped` and `incremental`:
///
/// ```text
/// builtins! {
///     /// The mean of the values that are not null.
///     "avg(X)", Aggregate, avg, aliases = "mean", grouped = grouped_avg;
/// }
/// ```
macro_rules! builtins {
    ($($(#[doc = $doc:literal])+ $signature:literal, $class:ident, $run:expr $(, $option:ident = $value:expr)*;)*) => {
        pub static BUILTINS: &[$crate::function::Builtin] = &[$(
            $crate::function::Builtin::new($signature, concat!($($doc, "\n"),+), $crate::function::Class::$class, $run)
                $(.$option($value))*
        ),*];
    };
}

pub(crate) use builtins;
