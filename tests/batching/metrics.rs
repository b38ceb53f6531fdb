//! Generated metrics: a function from the list, of a random operand that suits the engine.

use rand::seq::IndexedRandom;

use super::Random;
use super::engines::Family;

/// A function that generated metrics may call, and its equivalent in a query.
pub struct Function {
    pub name: &'static str,
    /// `$` stands for the operand.
    template: &'static str,
    /// The same for a vector `$`, if a query must say it differently.
    in_query: Option<&'static str>,
    /// A form for the aggregate in the operand, in place of a random one.
    aggregate: Option<&'static str>,
}

const fn function(name: &'static str, template: &'static str) -> Function {
    Function { name, template, in_query: None, aggregate: None }
}

pub const FUNCTIONS: &[Function] = &[
    function("element-wise", "iif($ > 5, sqrt(abs($)), -$)"),
    function("def", "scaled($)"),
    Function { in_query: Some("each(folded, $)"), ..function("if", "folded($)") },
    Function { in_query: Some("each(folded, $) + 1"), ..function("if in a callee", "lifted($)") },
    Function { in_query: Some("each(counted, $)"), ..function("for", "counted($)") },
    Function { aggregate: Some("sum(folded($))"), ..function("if in an aggregate", "$") },
    Function { aggregate: Some("spread($)"), ..function("defg", "$") },
    Function { aggregate: Some("sum(abs(deltas($)))"), ..function("deltas in an aggregate", "$") },
    function("deltas", "deltas($)"),
    function("prev", "prev($)"),
    function("cumsum", "cumsum($)"),
    function("mavg", "mavg($, 2)"),
    function("talibNull", "talibNull($, prev($))[0]"),
    function("@state", "drift($)"),
    Function {
        in_query: Some("iif($ > 6, cumsum($), nullFill(prev($), $))"),
        ..function("@state with if", "swing($)")
    },
];

const AGGREGATES: &[&str] =
    &["sum($)", "avg($)", "max($)", "min($)", "first($)", "last($)", "med($)", "sum2($) / 8"];

impl Function {
    pub fn suits(&self, family: Family) -> bool {
        match family {
            // A filter has conditions, which choose rows by their own values.
            Family::Filter => ["element-wise", "def"].contains(&self.name),
            Family::Rows | Family::Join | Family::AnomalousRows | Family::Pipeline => {
                self.aggregate.is_none()
            }
            _ => true,
        }
    }

    pub fn of(&self, operand: &str) -> String {
        self.template.replace('$', operand)
    }

    /// The function of a vector `v`.
    pub fn twin(&self) -> String {
        self.in_query.unwrap_or(self.template).replace('$', "v")
    }

    /// A DOUBLE that is mostly between 0 and 12.
    pub fn operand(&self, family: Family, random: &mut Random) -> String {
        let (left, right) = (element_wise(["x", "n"], random), element_wise(["y", "m"], random));
        let aggregate = self.aggregate.unwrap_or(pick(AGGREGATES, random));
        let operand = match family {
            Family::Rows | Family::AnomalousRows | Family::Filter | Family::Pipeline => left,
            Family::Join => format!("({left} + {right}) / 2"),
            Family::Windows | Family::AnomalousWindows => aggregate.replace('$', &left),
            Family::WindowJoin => format!("({} + n) / 2", aggregate.replace('$', &right)),
            Family::CrossSection => format!("(x + {}) / 2", aggregate.replace('$', &left)),
        };
        format!("({operand})")
    }
}

fn pick(choices: &[&'static str], random: &mut Random) -> &'static str {
    choices.choose(random).unwrap_or(&"")
}

fn element_wise([real, whole]: [&str; 2], random: &mut Random) -> String {
    const FORMS: &[&str] = &[
        "R",
        "(R + W) / 2",
        "abs(R - W)",
        "max(R, W * 0.5)",
        "iif(W > 5, R, 12 - R)",
        "nullFill(R, W)",
        "W * 1.0",
    ];
    pick(FORMS, random).replace('R', real).replace('W', whole)
}
