"""Random `from` clauses: a table, a subquery, or any join."""

from dataclasses import dataclass, field

from expressions import Expressions, Sql, form, listed, same

from tables import COLUMNS

KINDS = {"d": "date", "t": "time", "s": "text", "w": "text", "x": "real"}
# In these joins a null key matches a null key, as docs/compatibility.md says. In the others it matches nothing.
MATCHES_NULL = "is not distinct from"


@dataclass
class Source:
    sql: Sql
    columns: list
    # Columns that tell every row from every other.
    identity: list
    # A condition that belongs to the join, for `where`.
    condition: Sql | None = None
    # Computed floats, which may be shown but not compared, since their last digits differ.
    results: list = field(default_factory=list)


def columns_of(prefix, without=()):
    return [same(prefix + name, KINDS.get(name, "int")) for name in COLUMNS if name not in without]


def table():
    return Source(same("a"), columns_of(""), [same("id")])


def joined(sql, keys=()):
    """The manual does not say whose value a matching column has in a row without a match, so those are not read."""
    return Source(sql, columns_of("a.", keys) + columns_of("b.", keys), [same("a.id"), same("b.id")])


def matching(keys, operator="="):
    return " and ".join(f"a.{key} {operator} b.{key}" for key in keys) or "true"


def symbols(keys):
    return "".join("`" + key for key in keys)


def one_match(condition, order):
    return f"a left join lateral (select * from b where {condition} order by {order} limit 1) b on true"


class Sources:
    def __init__(self, random, used):
        self.random, self.used = random, used
        self.pair = Expressions(random, columns_of("a.") + columns_of("b."), used)

    def keys(self):
        return self.random.choice([["k"], ["s"], ["w"], ["t"], ["k", "s"], ["p", "k"], ["d", "n"], ["x"]])

    def time_keys(self):
        return self.random.choice([[], ["k"], ["s"], ["p", "s"]])

    def any(self):
        options = {
            "subquery in from": self.subquery,
            "join function": self.function,
            "ANSI join": self.ansi,
            "lsj": self.semi,
            "cross join": self.cross,
            "pj": self.prefix,
            "aj": self.as_of,
            "window join": self.window,
            "three tables": self.three,
        }
        return self.pair.choose(options)()

    def subquery(self):
        condition = Expressions(self.random, columns_of(""), self.used).condition()
        return Source(form("(select * from a where {})", None, condition), columns_of(""), [same("id")])

    def function(self):
        name, kind = self.pair.choose({j[0]: j for j in [("ej", ""), ("sej", ""), ("lj", "left"), ("fj", "full")]})
        keys = self.keys()
        return joined(Sql(f"{name}(a, b, {symbols(keys)})", f"a {kind} join b on {matching(keys)}"), keys)

    def ansi(self):
        kind = self.pair.choose({f"{kind} join": kind for kind in ["inner", "left", "right", "full"]})
        keys = self.keys()
        on = same(matching(keys))
        if self.random.random() < 0.5:
            self.used.add("condition in on")
            # An equality of two columns would be one more key, in which null matches nothing.
            side = Expressions(self.random, columns_of(self.random.choice(["a.", "b."])), self.used)
            unequal = Sql("a.x < b.x", "coalesce(a.x, -99) < coalesce(b.x, -99)")
            on = listed([on, self.random.choice([side.condition(), unequal])], " and ")
        return joined(form("a {} join b on {}", None, kind, on), keys)

    def semi(self):
        keys = self.keys()
        ours = self.random.choice([f"lsj(a, b, {symbols(keys)})", f"a left semijoin b on {matching(keys)}"])
        self.used.add("row order")
        return joined(Sql(ours, one_match(matching(keys), "b.id")), keys)

    def cross(self):
        source = joined(Sql(self.random.choice(["cj(a, b)", "a cross join b", "a, b"]), "a, b"))
        source.condition = same(self.random.choice(["a.t = b.t", "a.p = b.p and a.t < b.t", "a.id + b.id < 6"]))
        return source

    def prefix(self):
        # The manual does not say whether every text starts with null.
        right = "(select * from b where w is not null) as b"
        return joined(Sql(f"pj(a, {right}, `w)", "a join b on starts_with(a.w, b.w)"))

    def as_of(self):
        keys = self.time_keys()
        self.used.add("row order")
        duck = one_match(f"{matching(keys, MATCHES_NULL)} and b.t <= a.t", "b.t desc, b.id desc")
        return joined(Sql(f"aj(a, b, {symbols([*keys, 't'])})", duck), keys)

    def window(self):
        name, keys = self.pair.choose({"wj": "wj", "pwj": "pwj"}), self.time_keys()
        start, end = self.random.choice([(-3, 0), (-5, -2), (-1, 2), (0, 4), (2, 2)])
        match = matching(keys, MATCHES_NULL)
        within = f"b.t between a.t + {start} and a.t + {end}"
        if name == "pwj":
            prevailing = f"select max(b.t::bigint * 100000 + b.id) from b where {match} and b.t <= a.t + {start}"
            within = f"({within} and b.t > a.t + {start} or b.t::bigint * 100000 + b.id = ({prevailing}))"
        order = None
        if name == "pwj" or self.random.random() < 0.3:
            self.used.add("row order")
            order = "b.t, b.id"
        right = Expressions(self.random, [c for c in columns_of("b.") if c.ours[2:] in "xn"], self.used)
        aggregates = [right.aggregate(order) for _ in range(2)]
        metrics = listed([form("{} as m{}", None, aggregate, at) for at, aggregate in enumerate(aggregates)])
        ours = f"{name}(a, b, {start}:{end}, <[{metrics.ours}]>, {symbols([*keys, 't'])})"
        duck = f"a, lateral (select {metrics.duck} from b where {match} and {within})"
        return Source(Sql(ours, duck), columns_of("a."), [same("a.id")], results=[same("m0"), same("m1")])

    def three(self):
        first, second = (self.random.choice(["inner", "left"]) for _ in range(2))
        sql = same(f"a {first} join b on a.t = b.t {second} join a as c on b.id = c.k")
        source = joined(sql, ["t"])
        source.columns += columns_of("c.", ["k"])
        source.identity.append(same("c.id"))
        return source
