"""The readers' `mode`, `offset` and `chunking`, and the text options of `decodeCsv`."""

import pytest
from formats.loads import CSV, GZIP, Load, declare, run, write
from formats.samples import NOTES, as_csv, as_parquet, as_table, notes, zipped

PEOPLE = {"id": "long", "name": "string"}


class Lines(Load):
    def __init__(self, path, **options):
        super().__init__(path, [CSV], {"line": "string"}, {"mode": "text", **options})

    def nodes(self):
        reader, _, writer = super().nodes()
        return [reader, writer]


def csv(**options):
    return {"decodeCsv": options}


def test_text_mode_gives_each_line_at_any_chunk_size(weir):
    lines = ["first", "", ' a,"b ', "日本 🌊", "NULL", "x" * 3000, "last"]
    path = write(weir, "a.txt", ("\ufeff" + "\r\n".join(lines[:3]) + "\n" + "\n".join(lines[3:])).encode())
    sizes = [{}, {"chunkSize": 1}, {"chunkSize": 7, "chunking": "enabled"}, {"chunkSize": 7, "chunking": "disabled"}]

    broken, *loads = run(weir, Lines(write(weir, "b.txt", b"ok\n\xff\n")), *(Lines(path, **size) for size in sizes))

    broken.refused("line 2")
    for load in loads:
        load.gave([(line,) for line in lines])


def test_offset_counts_bytes_or_characters(weir):
    rows, title = notes(range(500)), "größe 🌊 "
    skipped = len(title.encode())
    text = write(weir, "a.csv", title.encode() + as_csv(rows))
    wrapped = write(weir, "a.gz", title.encode() + zipped(as_csv(rows)))
    columns = write(weir, "a.parquet", title.encode() + as_parquet(as_table(rows)))

    lines, past, far, *loads = run(
        weir,
        Lines(write(weir, "a.txt", "日本語\nb\n".encode()), offset=2),
        Load(text, [CSV], NOTES, {"offset": 10**6, "mode": "text"}),
        Load(text, [CSV], NOTES, {"offset": 2**63 - 1}),
        Load(text, [CSV], NOTES, {"offset": skipped, "chunkSize": 100}),
        Load(text, [CSV], NOTES, {"offset": len(title), "mode": "text", "chunkSize": 100}),
        Load(wrapped, [GZIP, CSV], NOTES, {"offset": skipped}),
        Load(columns, [{"decodeParquet": {}}], NOTES, {"offset": skipped}),
    )

    lines.gave([("語",), ("b",)])
    past.gave([])
    far.gave([])
    for load in loads:
        load.gave(rows)


@pytest.mark.parametrize("decoders", [[GZIP, CSV], [csv(encoding="windows-1252")]])
def test_characters_are_counted_only_in_utf8(weir, decoders):
    declare(weir, [Load("a.csv", decoders, NOTES, {"offset": 1, "mode": "text"})])

    assert "counts characters only in UTF-8" in weir.run(status=1).stderr


@pytest.mark.parametrize(("encoding", "offset"), [("utf-8", 3), ("UTF-16LE", 6)])
def test_a_file_that_was_cut_off_is_resumed_in_its_middle(weir, encoding, offset):
    rows = notes(range(120_000))
    options = {"offset": offset, "chunkSize": "1Ki"}
    load = Load(weir.folder / "a.csv", [csv(encoding=encoding)], NOTES, options, direct=False)

    load.path.write_bytes(b"#" * offset + (as_csv(rows[:-1]).decode() + "11").encode(encoding))
    run(weir, load, checkpointInterval="10ms")
    assert "line 120001" in load.failure and 0 < len(load.rows) < len(rows)

    load.path.write_bytes(b"#" * offset + as_csv(rows).decode().encode(encoding))
    run(weir, load)[0].gave(rows)


def test_encodings(weir):
    names = {
        "windows-1252": "Zoë €",
        "UTF-16LE": "日本 🌊",
        "UTF-16BE": "🌊",
        "Shift_JIS": "表",
        "ASCII": "a",
        "UTF8": "é",
    }
    loads = []
    for label, name in names.items():
        text = "\ufeff" * label.endswith("LE") + "id,name\n" + "".join(f"{n},{name}\n" for n in range(2000))
        plain, packed = write(weir, label, text.encode(label)), write(weir, f"{label}.gz", zipped(text.encode(label)))
        loads.append((Load(plain, [csv(encoding=label)], PEOPLE, {"chunkSize": 1001}), name))
        loads.append((Load(packed, [GZIP, csv(encoding=label)], PEOPLE), name))
    odd = write(weir, "odd.csv", "id,name\n1,a\n".encode("UTF-16LE")[:-1])

    cut, *_ = run(weir, Load(odd, [csv(encoding="UTF-16LE")], PEOPLE), *(load for load, _ in loads))

    cut.refused("not UTF-16LE")
    for load, name in loads:
        load.gave([(n, name) for n in range(2000)])


def test_no_header_and_line_breaks_in_fields(weir):
    path = write(weir, "a.csv", b'1,"a\nb"\n2,c\n')
    options = [{"header": "none"}, {"header": "never", "newlines": True}, {"header": "none", "newlines": False}]

    for load in run(weir, *(Load(path, [csv(**own)], PEOPLE, {"chunkSize": 4}) for own in options)):
        load.gave([(1, "a\nb"), (2, "c")])
