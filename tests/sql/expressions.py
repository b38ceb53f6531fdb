"""Random expressions, each written for both DolphinDB and DuckDB.

In DolphinDB null is the least value and equals itself, so a comparison is never null. DuckDB gets a stand-in for it.
"""

from dataclasses import dataclass

from tables import OPENING, SYMBOLS, WORDS, date_literal, time_literal


@dataclass(frozen=True)
class Sql:
    ours: str
    duck: str
    # "int", "real", "text", "date", "time", or none for what is not a value.
    kind: str = ""


def same(text, kind=""):
    return Sql(text, text, kind)


def form(ours, duck, *parts, kind=""):
    """Fills two templates with parts, which are Sql or the same text for both. No `duck` means the same template."""
    parts = [part if isinstance(part, Sql) else same(str(part)) for part in parts]
    return Sql(ours.format(*(p.ours for p in parts)), (duck or ours).format(*(p.duck for p in parts)), kind)


def listed(parts, separator=", "):
    return form(separator.join("{}" for _ in parts), None, *parts)


def least_for_null(value):
    return form("{}", "coalesce({}, '')" if value.kind == "text" else "coalesce({}, -1000000)", value, kind=value.kind)


NUMBERS = ("int", "real")
COMPARISONS = ["<", "<=", ">", ">=", "=", "!=", "<>"]


class Expressions:
    """Draws expressions over some columns. `used` collects the names of the features that were drawn."""

    def __init__(self, random, columns, used):
        self.random, self.columns, self.used = random, columns, used

    def choose(self, options):
        name = self.random.choice(list(options))
        self.used.add(name)
        return options[name]

    def column(self, *kinds):
        return self.random.choice([column for column in self.columns if not kinds or column.kind in kinds])

    def constant_for(self, value):
        if value.kind == "text":
            text = self.random.choice(WORDS if value.ours.endswith("w") else SYMBOLS)
            return Sql(f'"{text}"', f"'{text}'", "text")
        if value.kind == "date":
            day = self.random.randrange(6)
            return Sql(date_literal(day), str(day), "date")
        if value.kind == "time":
            second = OPENING + self.random.randrange(20)
            return Sql(time_literal(second), str(second), "time")
        return same(str(self.random.randrange(5) if value.kind == "int" else self.random.randrange(16) / 4), value.kind)

    def number(self, depth=1):
        if depth == 0 or self.random.random() < 0.5:
            return self.column(*NUMBERS)
        a, b = self.number(depth - 1), self.number(depth - 1)
        kind = "int" if a.kind == b.kind == "int" else "real"
        real = form("double({})", "{}::double", a)
        options = {
            "arithmetic": lambda: form("({} {} {})", None, a, self.random.choice("+-*"), b, kind=kind),
            "ratio": lambda: form("({} \\ 4)", "({} / 4)", a, kind="real"),
            "abs": lambda: form("abs({})", None, a, kind=a.kind),
            "nullFill": lambda: form("nullFill({}, 2)", "coalesce({}, 2)", a, kind=a.kind),
            "coalesce": lambda: form("coalesce({}, double({}))", "coalesce({}, {})", real, b, kind="real"),
            "iif": lambda: form("iif({}, {}, {})", "if({}, {}, {})", self.condition(0), a, b, kind=kind),
            "case": lambda: form("(case when {} then {} else 1.5 end)", None, self.condition(0), real, kind="real"),
            "case without else": lambda: form("(case when {} then {} end)", None, self.condition(0), a, kind=a.kind),
        }
        return self.choose(options)()

    def value(self):
        return self.number() if self.random.random() < 0.6 else self.column()

    def compared(self, a, b):
        return form("{} {} {}", None, least_for_null(a), self.random.choice(COMPARISONS), least_for_null(b))

    def condition(self, depth=1):
        if depth > 0 and self.random.random() < 0.3:
            a, b = self.condition(depth - 1), self.condition(depth - 1)
            template = self.choose({"and": "({} and {})", "or": "({} or {})", "not": "(not ({} and {}))"})
            return form(template, None, a, b)
        column, negation = self.column(), self.random.choice(["", "", "not "])
        constants = sorted((self.constant_for(column) for _ in range(3)), key=lambda constant: constant.duck)
        tested = least_for_null(column)
        options = {
            "comparison with a constant": lambda: self.compared(column, constants[1]),
            "constant on the left": lambda: self.compared(constants[1], column),
            "comparison of columns": lambda: self.compared(self.number(depth), self.number(depth)),
            "in": lambda: form("{} {}in [{}]", "{} {}in ({})", tested, negation, listed(constants)),
            "between": lambda: form("({} {}between {} and {})", None, tested, negation, constants[0], constants[2]),
            "is null": lambda: form("{} is {}null", None, column, negation),
        }
        if column.kind == "text":
            pattern = self.random.choice(["a%", "%c", "%i%", "?b%"])
            both = Sql(f'"{pattern}"', f"'{pattern.replace('?', '_')}'")
            options["like"] = lambda: form("{} {}like {}", None, tested, negation, both)
        if column.kind == "date":
            # April starts on day 3. A null month is less than either.
            month = form("month({})", "coalesce(({} >= 3)::int, -1)", column)
            operator = self.random.choice(COMPARISONS)
            options["month"] = lambda: form("{} {} {}", None, month, operator, Sql("2024.04M", "1"))
        return self.choose(options)()

    def aggregate(self, order=None):
        """With `order`, which says how DuckDB is to order the rows, also those that depend on it."""
        a, b, column = self.number(), self.column(*NUMBERS), self.column()
        weight = form("(abs({}) + 1)", None, b)
        options = {
            "count(*)": same("count(*)", "int"),
            "count": form("count({})", None, column, kind="int"),
            "count distinct": form("nunique({}, true)", "count(distinct {})", column, kind="int"),
            "sum": form("sum({})", None, a, kind=a.kind),
            "sum2": form("sum2({0})", "sum({0} * {0})", a, kind="real"),
            "avg": form("avg({})", None, a, kind="real"),
            "min": form("min({})", None, column, kind=column.kind),
            "max": form("max({})", None, column, kind=column.kind),
            "med": form("med({})", "median({})", a, kind="real"),
            "std": form("std({})", "stddev_samp({})", a, kind="real"),
            "varp": form("varp({})", "var_pop({})", a, kind="real"),
            "covar": form("covar({}, {})", "covar_samp({}, {})", a, b, kind="real"),
            "wsum": form("wsum({}, {})", "sum({} * {})", a, b, kind="real"),
            "wavg": form("wavg({0}, {1})", "(sum({0} * {1}) / sum({1} + 0 * {0}))", a, weight, kind="real"),
            "arithmetic on aggregates": form("(max({}) - min({}))", None, a, b, kind="real"),
        }
        if order:
            for name in ("first", "last"):
                options[name] = form("{0}({1})", "{0}({1} order by {2})", name, column, order, kind=column.kind)
            last_valid = "last({0} order by {1}) filter ({0} is not null)"
            options["lastNot"] = form("lastNot({0})", last_valid, a, order, kind=a.kind)
        return self.choose(options)

    def sort_key(self, value):
        orders = {
            "ascending": ("{}", "{} nulls first"),
            "descending": ("{} desc", "{} desc nulls last"),
            "nulls last": ("{} asc nulls last", None),
            "nulls first": ("{} desc nulls first", None),
        }
        return form(*self.choose(orders), value)
