"""Functions of text and of time, on whole columns."""

from .kinds import query

WORKLOADS = [
    query("text-like", "orders", "select ref from orders where ref like '%xnys/acct1%'"),
    query(
        "text-functions",
        "orders",
        "select upper(substr(ref, 13, 4)) + ':' + left(ref, 3) as a, "
        "strlen(strReplace(ref, 'acct', 'a')) as b from orders",
    ),
    query(
        "time-fields",
        "orders",
        "select year(time) as y, monthOfYear(time) as m, hour(time) as h, "
        "weekday(time) as w, monthBegin(time) as b from orders",
    ),
    query("time-parse", "orders", "select temporalParse(stamp, 'yyyy-MM-dd HH:mm:ss.SSS') as t from orders"),
]
