"""Tell DolphinDB script from the other things that a tutorial sets in code blocks.

The product's parser has no say here, because a script that it cannot parse must count against it.
"""

import re

import script

_SHELL = (
    "sudo|cd|ls|ll|cat|vim?|mkdir|cp|mv|rm|tar|unzip|wget|curl|yum|apt|apt-get|pip3?|python3?|java|docker|docker-compose"
    "|kubectl|helm|chmod|chown|export|source|sh|bash|nohup|ps|kill|systemctl|git|make|cmake|g\\+\\+|gdb|grep|tail|echo"
    "|ssh|scp|conda|npm|ulimit|netstat|mysql|psql|eksctl|su|touch|rpm|airflow|celery|terraform|mvn|sed|openssl|service"
)
_OTHER_LANGUAGE = re.compile(
    rf"^\s*(?:\$ ?)?(?:{_SHELL})(?: +[-\w./$\"'~]|$)(?![^\n]*\))|^\s*(?:\./|\[root|#!|>>>|In \[|SQL>|mysql>|q\)|\w+=#)"
    r"|^\s*(?:import [\w.{*]|from [\w.]+ import|def \w+\(.*\)\s*:\s*$|(?:for|if|with|class) .*:\s*$|#\s|#include\s*<)"
    r"|^\s*(?:public|private|static|void|int|auto|using|var|let|function|package|try:|virtual|extern) +[\w<*]"
    r"|\b(?:std::|System\.out|(?:np|pd|ddb|plt|torch|os|self|conn|sess|session|s)\.(?:run|session|connect|upload"
    r"|DataFrame|array|read_\w+|random|path|plot|show)\b)|\bnew [A-Z]\w+\(|</\w+>"
    r"|\w->\w+\(.*;|\bvector<|^\s*\(\w+ *= *$"
    r"|^\s*[\w-]+:(?: [^\n,(]*)?\n\s*(?:- )?[\w-]+:(?: |$)",
    re.M,
)
_FOREIGN_SQL = re.compile(
    r"\b(?:varchar2?\s*\(|primary key|create (?:user|role|extension|publication|tablespace|index|or replace)"
    r"|alter (?:system|user|database|session)|grant \w+.* to |engine\s*=\s*\w*MergeTree"
    r"|show \w+|from dual|supplemental|to_date\()",
    re.I,
)
_LOG = re.compile(r"<(?:ERROR|INFO|WARNING)>|^\d{4}-\d\d-\d\d[ T]\d\d:", re.M)
_SETTING = re.compile(r"[\w.%-]+\s*=\s*(?:[\w./:%*,|-]*|/.*)")
# Output, and patterns of syntax with their parts in brackets.
_NOTATION = re.compile(
    r"\A\s*DataSource<|-->|<[a-z]+(?: statements)?>[(\n]|\d~\(|(?:FROM|::) [\u4e00-\u9fff]|\[column\]"
)
_DOES_SOMETHING = re.compile(r"[\w!]\s*[({]|=|\A\s*(?:select|exec|update|delete|insert|share|use|drop|alter)\s", re.I)


def is_script(block: str) -> bool:
    masked = script.mask(block)
    lines = [line.strip() for line in masked.split("\n") if line.strip()]
    if _OTHER_LANGUAGE.search(masked) or _FOREIGN_SQL.search(masked) or _LOG.search(masked) or _NOTATION.search(masked):
        return False
    is_settings = all(map(_SETTING.fullmatch, lines)) and not re.search(r"(?m)^\w{1,3}\s*=|\d\.\.\d", masked)
    is_json = masked.lstrip().startswith(("{", "[", '"'))
    return bool(_DOES_SOMETHING.search(masked)) and not is_settings and not is_json
