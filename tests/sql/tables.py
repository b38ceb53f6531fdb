"""Two random tables, `a` and `b`, and the ways to store them."""

import datetime
from dataclasses import dataclass

FIRST_DAY = datetime.date(2024, 3, 29)
OPENING = 9 * 3600 + 30 * 60
SYMBOLS = ["ore", "tin", "zinc", "lead"]
WORDS = ["a", "ab", "abc", "b", "ba", "c"]
# DuckDB holds dates and times as numbers of days and seconds.
COLUMNS = {
    "id": ("int", "INTEGER"),
    "p": ("int", "INTEGER"),
    "d": ("date", "INTEGER"),
    "t": ("second", "INTEGER"),
    "k": ("int", "INTEGER"),
    "s": ("symbol", "VARCHAR"),
    "w": ("string", "VARCHAR"),
    "x": ("double", "DOUBLE"),
    "n": ("long", "BIGINT"),
}


def date_literal(day):
    return (FIRST_DAY + datetime.timedelta(day)).strftime("%Y.%m.%d")


def time_literal(second):
    return f"{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"


def random_table(random, size):
    """`id` numbers the rows, and `p` and `d` ascend with it. Only `k`, `s`, `w`, `x` and `n` have nulls."""

    def with_nulls(draw):
        share = random.choice([0.1, 0.1, 0.25, 0.5])
        return [None if random.random() < share else draw() for _ in range(size)]

    return {
        "id": list(range(size)),
        "p": sorted(random.randrange(5) for _ in range(size)),
        "d": sorted(random.randrange(6) for _ in range(size)),
        "t": [OPENING + random.randrange(20) for _ in range(size)],
        "k": with_nulls(lambda: random.randrange(-1, 4)),
        "s": with_nulls(lambda: random.choice(SYMBOLS)),
        "w": with_nulls(lambda: random.choice(WORDS)),
        "x": with_nulls(lambda: random.randrange(-8, 24) / 4),
        "n": with_nulls(lambda: random.randrange(1, 7)),
    }


def as_script(table):
    def column(name):
        values, cast = table[name], COLUMNS[name][0]
        if cast in ("symbol", "string"):
            cells = " ".join(f'"{value or ""}"' for value in [None, None, *values])
        else:
            literal = {"d": date_literal, "t": time_literal}.get(name, str)
            cells = " ".join(["NULL", literal(0), *("NULL" if value is None else literal(value) for value in values)])
        # The two extra cells make a vector of any number of values.
        return f"{cast}({cells}).drop(2) as {name}"

    return "table(" + ",\n    ".join(map(column, COLUMNS)) + ")"


def as_duckdb(name, table):
    def cell(value):
        return "NULL" if value is None else repr(value)

    columns = ", ".join(f"{column} {types[1]}" for column, types in COLUMNS.items())
    rows = ", ".join(f"({', '.join(map(cell, row))})" for row in zip(*table.values(), strict=True))
    return f"create table {name} ({columns});" + (f"insert into {name} values {rows}" if rows else "")


@dataclass
class Layout:
    name: str
    # A script that makes an empty table like `rows`. PATH stands for a new database.
    creation: str
    # Whether rows are read in the order of `id`, which `first`, `lsj` and ties in `aj` depend on.
    keeps_order: bool


def partitioned(name, scheme, columns, keeps_order, options="", path="PATH"):
    creation = f"database({path}, {scheme}).createPartitionedTable(rows, `t, {columns}{options})"
    return Layout(name, creation, keeps_order)


BY_DAY_AND_SYMBOL = 'COMPO, [database("", VALUE, [2024.03.29]), database("", HASH, [SYMBOL, 2])]'
LAYOUTS = [
    partitioned("VALUE", "VALUE, 0..1", "`p", True),
    partitioned("HASH", "HASH, [INT, 3]", "`k", False),
    partitioned("RANGE", "RANGE, 2024.03.01 2024.03.31 2024.04.02 2024.05.01", "`d", True),
    partitioned("TSDB", BY_DAY_AND_SYMBOL + ', engine="TSDB"', "`d`s", False, ", sortColumns=`s`t"),
    partitioned("VALUE by month", "VALUE, [2024.03M]", "`d", True),
    partitioned("LIST", "LIST, [0 3, 1 4, [2]]", "`p", False),
    partitioned("PKEY", 'RANGE, 0 2 3 5, engine="PKEY"', "`p", True, ", primaryKey=`p`id"),
    partitioned("COMPO", BY_DAY_AND_SYMBOL, "`d`s", False),
    partitioned("partitioned in memory", "VALUE, 0..4", "`p", True, path='""'),
    Layout("dimension", "database(PATH, VALUE, 0..1).createDimensionTable(rows, `t)", True),
]
