"""Imports sources, and runs what that prints: many in one `weir run`."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pyarrow.parquet as pq
import yaml
from deltalake import DeltaTable
from formats.loads import ordered, values

numbers = count()


class Draft:
    """What `weir import` prints for a source."""

    def __init__(self, weir, source, *options):
        done = weir.command("import", source, *options)
        self.weir, self.text, self.output = weir, done.stdout, done.stdout + done.stderr
        self.database, self.pipeline = yaml.safe_load_all(self.text)
        [self.table] = self.database["spec"]["tables"]
        self.types = {column["name"]: column["type"] for column in self.table["columns"]}
        self.nodes = {key: it for node in self.pipeline["spec"]["nodes"] for key, it in node.items() if key != "name"}

    def stored(self):
        """The table's rows, read without Weir. Times are counts: nanoseconds, or days for a date."""
        folder = self.weir.data / "databases" / self.database["metadata"]["name"] / self.table["name"]
        files = [pq.ParquetFile(path).read() for path in DeltaTable(folder).file_uris()]
        return [row for file in files for row in zip(*(values(file, name) for name in self.types), strict=True)]

    def gave(self, types, rows):
        assert list(self.types.items()) == list(types.items()), self.text
        assert ordered(self.stored()) == ordered(rows), self.text


def save(weir, content, name=None):
    path = weir.folder / (name or f"file{next(numbers)}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def run(weir, *drafts, status=0):
    weir.manifest.write_text("---\n".join(draft.text for draft in drafts))
    return weir.run(status)


def load(weir, source, *options):
    draft = Draft(weir, source, *options)
    done = run(weir, draft)
    draft.output += done.stdout + done.stderr
    return draft


def load_each(weir, subtests, sources):
    """`sources` has each case's arguments, by its name. One that is refused fails alone, and is left out."""
    with ThreadPoolExecutor(2) as pool:
        imports = {name: pool.submit(Draft, weir, *it, "--table", f"t{next(numbers)}") for name, it in sources.items()}
    drafts = {}
    for name, outcome in imports.items():
        if outcome.exception():
            with subtests.test(str(name)):
                outcome.result()
        else:
            drafts[name] = outcome.result()
    run(weir, *drafts.values())
    return drafts


def refusal(weir, source, *options):
    done = weir.command("import", source, *options, status=1)
    assert done.stdout == "" and "panicked" not in done.stderr
    return done.stderr
