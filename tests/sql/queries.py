"""Random queries, each written for both DolphinDB and DuckDB."""

from dataclasses import dataclass

from expressions import COMPARISONS, NUMBERS, Expressions, Sql, form, least_for_null, listed, same
from sources import Sources, columns_of, table

NOTHING = same("")


@dataclass
class Query:
    sql: Sql
    # The names of its features. "ordered" fixes the order of the result, and "row order" needs that of the tables.
    used: set


def aliased(values, letter="c"):
    return [form("{} as {}{}", None, value, letter, at) for at, value in enumerate(values)]


class Queries:
    def __init__(self, random):
        self.random, self.used = random, set()
        self.use(table())

    def use(self, source):
        self.source, self.draw = source, Expressions(self.random, source.columns, self.used)

    def maybe(self, share, feature):
        is_chosen = self.random.random() < share
        if is_chosen:
            self.used.add(feature)
        return is_chosen

    def any(self):
        of_any_source = {
            "plain": self.plain,
            "top or limit": self.limited,
            "aggregate": self.aggregate,
            "group by": self.group_by,
            "context by": self.context_by,
            "over": self.over,
            "distinct": self.distinct,
        }
        of_one_table = {
            "subquery in where": self.subquery,
            "aggregate in where": self.filters_in_turn,
            "union": self.union,
            "with": self.with_table,
            "cgroup by": self.cgroup_by,
            "pivot by": self.pivot_by,
        }
        if self.random.random() < 0.55:
            self.use(Sources(self.random, self.used).any())
            shapes = {"window join results": self.plain} if self.source.results else of_any_source
        else:
            shapes = of_any_source | of_one_table
        return Query(self.draw.choose(shapes)(), self.used)

    def rows(self, *conditions):
        """`from` and `where`."""
        conditions = [*conditions, *(self.draw.condition() for _ in range(self.random.choice([0, 0, 1, 1, 2])))]
        if self.source.condition:
            conditions.insert(0, self.source.condition)
        if not conditions:
            return form("from {}", None, self.source.sql)
        separator = self.random.choice([", ", " and "])
        where = Sql(listed(conditions, separator).ours, listed(conditions, " and ").duck)
        return form("from {} where {}", None, self.source.sql, where)

    def total_order(self):
        keys = [self.draw.value() for _ in range(self.random.randrange(3))]
        return listed([self.draw.sort_key(key) for key in keys + self.source.identity])

    def items(self, *more):
        return listed(aliased([*self.source.identity, self.draw.value(), *self.source.results, *more]))

    def plain(self):
        query = form("select {} {}", None, self.items(self.draw.value()), self.rows())
        return form("{} order by {}", None, query, self.total_order()) if self.maybe(0.4, "ordered") else query

    def limited(self):
        self.used.add("ordered")
        start, count = self.random.randrange(4), self.random.randrange(1, 8)
        top, limit, offset = self.random.choice(
            [
                (f"top {count}", "", 0),
                (f"top {start}:{start + count}", "", start),
                ("", f"limit {count}", 0),
                ("", f"limit {start}, {count}", start),
            ]
        )
        order = form("order by {}", None, self.total_order())
        if self.source.sql.ours == "a" and self.maybe(0.4, "row order"):
            order = Sql("", "order by id")
        cut = Sql(limit, f"limit {count} offset {offset}")
        return form("select {} {} {} {} {}", None, Sql(top, ""), self.items(), self.rows(), order, cut)

    def distinct(self):
        values = [self.draw.value() for _ in range(self.random.randint(1, 3))]
        # `distinct (` would call the function.
        return form("select distinct {} {}", None, listed(aliased([self.draw.column(), *values[1:]])), self.rows())

    def aggregates(self):
        order = "id" if self.source.sql.ours == "a" and self.maybe(0.3, "row order") else None
        return aliased([self.draw.aggregate(order) for _ in range(self.random.randint(1, 3))])

    def aggregate(self):
        return form("select {} {}", None, listed(self.aggregates()), self.rows())

    def key_columns(self, most=2):
        return self.random.sample(self.source.columns, self.random.randint(1, most))

    def group_by(self):
        keys = self.key_columns(3)
        if keys[0].kind == "time" and self.maybe(0.7, "bar"):
            keys[0] = form("bar({0}, 5)", "({0} - {0} % 5)", keys[0])
        elif self.maybe(0.2, "computed key"):
            keys[0] = form("({} * 2)", None, self.draw.number())
        named, aggregates = listed(aliased(keys, "g")), listed(self.aggregates())
        # DolphinDB puts the keys before the other columns by itself.
        ours, duck = "select {1} {2} group by {0}", "select {0}, {1} {2} group by {3}"
        query = form(ours, duck, named, aggregates, self.rows(), listed(keys))
        if self.maybe(0.3, "having"):
            total = form(self.random.choice(["sum({})", "count({})", "max({})"]), None, self.draw.column(*NUMBERS))
            query = form("{} having {}", None, query, self.draw.compared(total, same("2")))
        if self.maybe(0.4, "ordered"):
            order = listed([self.draw.sort_key(same(f"g{at}")) for at in range(len(keys))])
            query = form("{} order by {} {}", None, query, order, self.random.choice(["", "limit 3"]))
        return query

    def cgroup_by(self):
        self.used.add("ordered")
        key, value = self.random.choice("pdt"), self.draw.number()
        name, combine = self.random.choice([("sum", "sum"), ("max", "max"), ("min", "min"), ("count", "sum")])
        ours = "select {0}({2}) as c {3} cgroup by {4} order by {4}"
        duck = "select {4}, {1}({0}({2})) over (order by {4}) {3} group by {4} order by {4}"
        return form(ours, duck, name, combine, value, self.rows(), key)

    def pivot_by(self):
        value = form(self.random.choice(["sum({})", "max({})", "avg({})"]), None, self.draw.number())
        ours, duck = (
            "select {0} {1} pivot by {2}, s",
            "select {2}, s, {0} as c {1} group by {2}, s having c is not null",
        )
        return form(ours, duck, value, self.rows(same("s is not null")), self.random.choice("pdtk"))

    def context_by(self):
        keys, order = listed(self.key_columns()), self.total_order()
        csort = form("csort {}", None, order)
        if self.source.sql.ours == "a" and self.maybe(0.4, "row order"):
            order, csort = same("id"), NOTHING
        group, window = form("partition by {}", None, keys), form("partition by {} order by {}", None, keys, order)
        so_far, last_three = "over ({1} rows unbounded preceding)", "over ({1} rows 2 preceding)"
        functions = {
            "cumsum": ("cumsum({0})", "sum({0}) " + so_far),
            "cummax": ("cummax({0})", "max({0}) " + so_far),
            "cumcount": ("cumcount({0})", "count({0}) " + so_far),
            "ffill": ("ffill({0})", "last_value({0} ignore nulls) " + so_far),
            "prev": ("prev({0})", "lag({0}) over ({1})"),
            "next": ("next({0})", "lead({0}) over ({1})"),
            "deltas": ("deltas({0})", "{0} - lag({0}) over ({1})"),
            "mavg": ("mavg({0}, 3)", "if(row_number() over ({1}) < 3, null, avg({0}) " + last_three + ")"),
            "mmin": ("mmin({0}, 3, 1)", "min({0}) " + last_three),
            "aggregate in context": ("({0} - avg({0}))", "{0} - avg({0}) over ({2})"),
        }
        values = [form(*self.draw.choose(functions), self.draw.number(), window, group) for _ in range(2)]
        tail = NOTHING
        if self.maybe(0.3, "limit in context"):
            count = self.random.choice([1, 2, -1, -2])
            place = "row_number() over ({0})" if count > 0 else "count(*) over ({1}) + 1 - row_number() over ({0})"
            tail = form(f"limit {count}", f"qualify {place} <= {abs(count)}", window, group)
        elif self.maybe(0.2, "having in context"):
            column = self.draw.column(*NUMBERS)
            tail = form("having count({0}) > 1", "qualify count({0}) over ({1}) > 1", column, group)
        ours, duck = "select {0} {1} context by {2} {3} {4}", "select {0} {1} {4}"
        return form(ours, duck, self.items(*values), self.rows(), keys, csort, tail)

    def frame(self, unit):
        starts = ["unbounded preceding", "3 preceding", "1 preceding", "current row", "1 following"]
        ends = ["1 preceding", "current row", "2 following", "unbounded following"]
        start = self.random.randrange(len(starts))
        return f"{unit} between {starts[start]} and {self.random.choice(ends[max(0, start - 2) :])}"

    def analytic(self):
        value = self.draw.number()
        partition = form("partition by {}", None, listed(self.key_columns())) if self.random.random() < 0.7 else NOTHING
        with_ties, total = self.draw.sort_key(self.draw.column()), self.total_order()
        aggregate = form("{}({})", None, self.random.choice(["sum", "avg", "min", "max", "count"]), value)
        ranking = same(self.random.choice(["rank()", "dense_rank()", "percent_rank()", "cume_dist()"]))
        numbering = same(self.random.choice(["row_number()", "ntile(3)"]))
        neighbour = form(self.random.choice(["lag({})", "lead({})", "lag({}, 2, 0)", "lead({}, 2)"]), None, value)
        member = form(self.random.choice(["first_value({})", "last_value({})", "nth_value({}, 2)"]), None, value)
        options = {
            "rank": (ranking, with_ties, ""),
            "row_number": (numbering, total, ""),
            "lag": (neighbour, total, ""),
            "first_value": (member, total, self.frame("rows")),
            "rows frame": (aggregate, total, self.frame("rows")),
            "range frame": (aggregate, self.draw.sort_key(self.draw.column("int", "time")), self.frame("range")),
            "default frame": (aggregate, with_ties, ""),
            "whole partition": (aggregate, None, ""),
        }
        function, order, frame = self.draw.choose(options)
        order = form("order by {}", None, order) if order else NOTHING
        return form("{} over ({} {} {})", None, function, partition, order, frame)

    def over(self):
        return form("select {} {}", None, self.items(self.analytic(), self.analytic()), self.rows())

    def subquery(self):
        self.use(table())
        inner = Expressions(self.random, columns_of("b."), self.used)
        name, operator = self.random.choice("ksxt"), self.random.choice(COMPARISONS[:4])
        own, other = (least_for_null(c) for c in columns_of("a.") + columns_of("b.") if c.ours[2:] == name)
        parts = own, other, inner.condition(), self.random.choice(["", "not "]), operator
        # The manual does not say what `any` and `all` make of null.
        templates = {
            "in subquery": ("{0} {3}in (select {1} from b where {2})", None),
            "exists": ("{3}exists (select * from b where {1} = {0} and {2})", None),
            "any": ("a.t {4} any(select t from b where {2})", None),
            "all": ("a.t {4} all(select t from b where {2})", None),
            "scalar subquery": (
                "a.x {4} (select max(x) - 2 from b where {2})",
                "coalesce(a.x, -99) {4} coalesce((select max(x) - 2 from b where {2}), -99)",
            ),
            "correlated subquery": ("a.p {4} (select count(*) from b where {1} = {0} and {2})", None),
        }
        return form("select {} {}", None, self.items(), self.rows(form(*self.draw.choose(templates), *parts)))

    def filters_in_turn(self):
        """A condition after a comma sees only the rows that passed those before it."""
        value, name = self.draw.number(), self.random.choice(["med", "max", "min"])
        summary = form(f"{name}({{}})", f"{name.replace('med', 'median')}({{}}) over ()", value)
        parts = self.items(), self.draw.condition(), self.draw.compared(value, summary)
        return form("select {} from a where {}, {}", "select {} from a where {} qualify {}", *parts)

    def union(self):
        columns, rows = listed(self.key_columns(3)), self.rows()
        word = self.draw.choose({"union all": "union all", "union distinct": "union"})
        return form("select {0} {1} {2} select {0} from b where {3}", None, columns, rows, word, self.draw.condition())

    def with_table(self):
        key, value = self.draw.column("int", "text"), self.draw.number()
        template = (
            "with totals as (select {0} as g, sum({1}) as total {2} group by {0}) "
            "select b.id, total from b inner join totals on b.{0} = totals.g"
        )
        return form(template, None, key, value, self.rows())
