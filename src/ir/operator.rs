//! The binary operators: each is a symbol for a built-in function, with a level of precedence.

/// A binary operator and its level of precedence. Operators of a higher level bind tighter. All
/// associate to the left.
#[derive(Debug, Clone, Copy)]
pub struct Operator {
    pub symbol: &'static str,
    pub function: &'static str,
    pub level: u8,
}

const fn operator(symbol: &'static str, function: &'static str, level: u8) -> Operator {
    Operator { symbol, function, level }
}

const OPERATORS: [Operator; 26] = [
    operator("||", "or", 1),
    operator("&&", "and", 2),
    operator("<", "lt", Operator::COMPARISON),
    operator("<=", "le", Operator::COMPARISON),
    operator(">", "gt", Operator::COMPARISON),
    operator(">=", "ge", Operator::COMPARISON),
    operator("==", "eq", Operator::COMPARISON),
    operator("!=", "ne", Operator::COMPARISON),
    operator("<>", "ne", Operator::COMPARISON),
    operator("|", "bitOr", 6),
    operator("^", "bitXor", 7),
    operator("&", "bitAnd", 8),
    operator("<<", "lshift", 9),
    operator(">>", "rshift", 9),
    operator("+", "add", 10),
    operator("-", "sub", 10),
    operator("*", "mul", Operator::FUNCTION),
    operator("**", "dot", Operator::FUNCTION),
    operator("/", "div", Operator::FUNCTION),
    operator("\\", "ratio", Operator::FUNCTION),
    operator("%", "mod", Operator::FUNCTION),
    operator("$", "cast", Operator::FUNCTION),
    operator("<-", "join", Operator::FUNCTION),
    operator("..", "seq", 12),
    operator("@", "eachAt", 13),
    operator(":", "pair", 14),
];

impl Operator {
    /// `x at x > 3` selects by the whole comparison.
    const AT: u8 = 3;
    pub const COMPARISON: u8 = 4;
    /// `in`, `between`, `like` and `is null`.
    pub const PREDICATE: u8 = 5;
    /// A function between its two arguments.
    pub const FUNCTION: u8 = 11;
    pub const UNARY: u8 = 15;

    pub fn by_symbol(symbol: &str) -> Option<Operator> {
        OPERATORS.into_iter().find(|operator| operator.symbol == symbol)
    }

    pub fn by_function(name: &str) -> Option<Operator> {
        OPERATORS.into_iter().find(|operator| operator.function == name)
    }

    /// The level of a function that is written between its arguments.
    pub fn level_of(name: &str) -> u8 {
        match name {
            "at" => Self::AT,
            "in" | "notIn" | "between" | "notBetween" | "like" | "notLike" | "ilike" => {
                Self::PREDICATE
            }
            _ => Self::by_function(name).map_or(Self::FUNCTION, |operator| operator.level),
        }
    }
}
