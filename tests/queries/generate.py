"""Random trades, and random queries of them, each with its meaning in DuckDB's SQL."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

COLUMNS = {"time": "timestamp", "id": "long", "sym": "symbol", "size": "int", "price": "float", "buy": "boolean"}
SYMBOLS = ["A", "AB", "A.B", "A_B", "ab", "BB", "C%", "é"]
PATTERNS = ["A*", "*B", "A?B", "A.B", "A_B", "?", "[A-B]B", "[^A]*", "*%", "*"]
ZONES = ["UTC", "Europe/London", "America/New_York", "Asia/Kathmandu"]
SECOND = 10**9
HOUR = 3600 * SECOND
# New York's clocks go forward, London's go forward and back, and times change sign.
CHANGES = ["2026-03-08T07:00Z", "2026-03-29T01:00Z", "2026-10-25T01:00Z", "1970-01-01T00:00Z"]
CHANGES = [int(datetime.fromisoformat(text).timestamp()) * SECOND for text in CHANGES]
OPERATORS = ["<", "<=", ">", ">=", "=", "<>", "in", "within", "like", "and", "or", "not"]
FUNCTIONS = {
    "all": "bool_and({} <> 0)",
    "any": "bool_or({} <> 0)",
    "avg": "avg({})",
    "count": "count(*)",
    "dev": "stddev_pop({})",
    "distinct": "list_sort(list(DISTINCT {}), 'ASC', 'NULLS FIRST')",
    "first": "first({} ORDER BY time)",
    "last": "last({} ORDER BY time)",
    "max": "max({})",
    "min": "min({})",
    "prd": "product({})",
    "scov": "covar_samp({}, size)",
    "sdev": "stddev_samp({})",
    "sum": "sum({})",
    "svar": "var_samp({})",
    "var": "var_pop({})",
}


def local(nanos, zone):
    return datetime.fromtimestamp(nanos // SECOND, UTC).astimezone(ZoneInfo(zone))


def written(nanos, zone="UTC"):
    """A time as that zone's clocks show it. It names its offset only in the hour that they show twice."""
    time = local(nanos, zone)
    is_ambiguous = time.replace(fold=0).utcoffset() != time.replace(fold=1).utcoffset()
    return f"{time:%Y-%m-%dT%H:%M:%S}.{nanos % SECOND:09}" + (time.isoformat()[-6:] if is_ambiguous else "")


def trades(random):
    """No two have the same time. Many are within a microsecond of a whole hour, and so of a partition's edge."""
    hours = [change + hour * HOUR for change in CHANGES for hour in (-25, -7, -1, 0, 1, 2, 17, 23)]
    times = {hour + nanos for hour in hours for nanos in (-1001, -1000, -1, 0, 1, 999, 1000)}
    times |= {random.choice(CHANGES) + random.randrange(-30 * HOUR, 30 * HOUR) for _ in range(400)}
    times = [None, *sorted(times)]
    random.shuffle(times)
    values = [SYMBOLS, range(-3, 9), [quarters / 4 for quarters in range(-8, 9)], [True, False]]
    return [
        [time, number, *(None if random.random() < 0.15 else random.choice(some) for some in values)]
        for number, time in enumerate(times)
    ]


class Queries:
    def __init__(self, random, trades):
        self.random, self.pick = random, random.choice
        self.times = sorted(time for time, *_ in trades if time is not None)

    def maybe(self, chance):
        return self.random.random() < chance

    def some(self, values, most):
        return self.random.sample(list(values), self.random.randint(1, min(most, len(values))))

    def instant(self):
        return self.pick(self.times) + self.pick([-1, 0, 0, 1])

    def value(self, column):
        others = {
            "sym": SYMBOLS,
            "size": [*range(-3, 9), 2.5, 2**40],
            "price": [-1, 0, 0.25, 1.1],
            "buy": [True, False],
        }
        return self.instant() if column == "time" else self.pick(others[column])

    def condition(self, zone, operator=None):
        """As a getData filter, and as DuckDB's SQL."""
        operator = operator or self.pick(OPERATORS)
        if operator in ("and", "or", "not"):
            parts = [self.condition(zone) for _ in range(1 if operator == "not" else 2)]
            text = f" {operator} ".join(text for _, text in parts)
            return [operator, *(part for part, _ in parts)], f"(NOT {text})" if operator == "not" else f"({text})"
        if operator == "like":
            pattern = self.pick(PATTERNS)
            return [operator, "sym", pattern], f"(sym GLOB '{pattern.replace('[^', '[!')}')"
        column = self.pick(["time", "time", "sym", "size", "price", "buy"])
        if operator in ("=", "<>") and self.maybe(0.3):
            return [operator, column, None], f"({column} IS {'NOT ' * (operator == '<>')}NULL)"
        values = sorted(self.value(column) for _ in range({"in": self.pick([1, 3, 6]), "within": 2}.get(operator, 1)))
        given = [written(value, zone) if column == "time" else value for value in values]
        texts = [repr(written(value) if column == "time" else value) for value in values]
        if operator == "in":
            return [operator, column, given], f"({column} IN ({', '.join(texts)}))"
        if operator == "within":
            return [operator, column, given], f"({column} BETWEEN {texts[0]} AND {texts[1]})"
        return [operator, column, given[0]], f"({column} {operator} {texts[0]})"

    def selection(self, number):
        """The options that pick rows, and their WHERE."""
        zone = self.pick(ZONES)
        request, conditions = {"table": "trades", "inputTZ": zone}, ["true"]
        bounds = sorted([self.instant(), self.instant()])
        for option, sign, nanos in zip(["startTS", "endTS"], [">=", "<"], bounds, strict=True):
            if self.maybe(0.5):
                request[option] = written(nanos, zone)
                conditions.append(f"time {sign} '{written(nanos)}'")
        if self.maybe(0.25):
            request["temporality"] = "slice"
            if "startTS" not in request or "endTS" not in request or self.maybe(0.5):
                bounds = [self.instant(), self.instant()]
                request["slice"] = [written(nanos, zone)[11:29] for nanos in bounds]
            start, end = (written(nanos, zone)[11:29] for nanos in bounds)
            clock = f"clock(epoch_ns(time), '{zone}')"
            conditions.append(f"({clock} >= '{start}' {'AND' if start < end else 'OR'} {clock} < '{end}')")
        if self.maybe(0.7):
            request["filter"] = []
            for operator in [OPERATORS[number % len(OPERATORS)], None][: self.pick([1, 1, 2])]:
                part, text = self.condition(zone, operator)
                request["filter"].append(part)
                conditions.append(text)
        return request, " AND ".join(conditions)

    def aggregate(self, function):
        is_general = function in ("count", "distinct", "first", "last", "max", "min")
        column = self.pick(list(COLUMNS) if is_general else ["price"] if function == "prd" else ["size", "price"])
        item = [f"{function}_of", function, [column, "size"] if function == "scov" else column]
        return item, FUNCTIONS[function].format(column), not is_general or column in ("id", "size", "price")

    def get_data(self, number):
        request, where = self.selection(number)
        shape = self.pick(["rows", "columns", "total", "groups", "groups", "lasts", "lists"])
        groups = self.some(["sym", "buy", "size"], 2) if shape in ("groups", "lasts", "lists") else []
        others = [name for name in COLUMNS if name not in groups]
        outputs, numeric = {name: name for name in groups}, {"id", "size", "price"}
        if shape in ("total", "groups"):
            request["agg"] = []
            for function in dict.fromkeys([list(FUNCTIONS)[number % len(FUNCTIONS)], *self.some(FUNCTIONS, 2)]):
                item, outputs[f"{function}_of"], is_number = self.aggregate(function)
                request["agg"].append(item)
                if function == "count" or (is_number and function not in ("all", "any", "distinct")):
                    numeric.add(item[0])
        else:
            if shape in ("columns", "lists"):
                request["agg"] = others = self.some(others, 3)
            form = {"lasts": "last({} ORDER BY time)", "lists": "list({} ORDER BY time)"}.get(shape, "{}")
            outputs |= {name: form.format(name) for name in others}
            numeric -= set(others) if shape == "lists" else set()
        is_plain = shape in ("rows", "columns")
        order = ["time"] if is_plain else groups
        # Rounding would decide the order of the other aggregates.
        sortable = COLUMNS if is_plain else [*groups, *(name for name in outputs if name in ("count_of", "max_of"))]
        if sortable and self.maybe(0.4):
            request["sortCols"] = self.some(sortable, 2)
            order = request["sortCols"] + order
        by = ", ".join(f"t.{name}" for name in order) or "(SELECT 1)"
        request |= {"groupBy": groups, "outputTZ": self.pick(ZONES), "fill": self.pick([None, None, "zero", "forward"])}

        def filled(name):
            if request["fill"] == "forward":
                return f"last_value({name} IGNORE NULLS) OVER (ORDER BY {by})"
            return f"coalesce({name}, 0)" if request["fill"] == "zero" and name in numeric else name

        inner = "*" if is_plain else ", ".join(f"{text} AS {name}" for name, text in outputs.items())
        inner = f"SELECT {inner} FROM trades WHERE {where}" + (f" GROUP BY {', '.join(groups)}" if groups else "")
        if self.maybe(0.4):
            request["limit"] = self.pick([0, 1, 3, 50, 10**6, -1, -3, -50, -(10**6)])
        outer = ", ".join(f"{filled(name)} AS {name}" for name in outputs)
        return request, f"SELECT {outer} FROM ({inner}) t ORDER BY {by}"

    def sql(self, number):
        """A query that both engines read alike."""
        where = " AND ".join(self.condition("UTC")[1] for _ in range(self.pick([1, 1, 2]))).replace("GLOB", "LIKE")
        shapes = [
            "SELECT * FROM t ORDER BY id",
            "SELECT count(*) AS n FROM t",
            "SELECT min(time) AS a, max(time) AS b, count(time) AS n FROM t",
            "SELECT time, id FROM t ORDER BY time DESC NULLS LAST LIMIT 5",
            "SELECT id FROM t ORDER BY time NULLS FIRST LIMIT 5 OFFSET 1",
            "SELECT sym, sum(size) a, avg(price) b, count(DISTINCT buy) c FROM t GROUP BY 1 ORDER BY 1 NULLS LAST",
            "SELECT left(CAST(time AS VARCHAR), 10) AS day, count(*) AS n FROM t GROUP BY 1 ORDER BY 1 NULLS LAST",
            "SELECT id, sum(size) OVER (PARTITION BY sym ORDER BY time NULLS FIRST) AS total FROM t ORDER BY id",
            "SELECT t.id, u.price FROM t JOIN trades u ON t.time = u.time ORDER BY 1",
            "SELECT id FROM trades WHERE time >= (SELECT max(time) FROM t) ORDER BY id",
        ]
        where = "true" if number < len(shapes) else where
        return f"WITH t AS (SELECT * FROM trades WHERE {where}) {shapes[number % len(shapes)]}"
