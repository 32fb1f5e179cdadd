"""Files that are cut short, damaged, or lie about their lengths. WEIR_SEED picks other places."""

import re
import resource
import struct
from itertools import accumulate
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from formats.loads import SEED, ordered, run, write
from formats.packets import tshark
from formats.samples import FORMATS, as_arrow, as_parquet, as_table, notes, zipped

ROWS = notes(range(300))
# A footer, a column's name and gzip's first bytes are each at one place.
POSITION = r"\b(byte|line|row|record|packet) \d+|footer|column `|has `|is not a gzip file"
MOST_KIB = 768 << 10


@pytest.fixture(autouse=True)
def limit_memory(weir):
    """A length that is believed must fail the test, and not exhaust the machine."""
    weir.wrapper = ["prlimit", f"--data={3 << 30}", "--core=0"]


def check_refusal(load):
    load.refused()
    assert re.search(POSITION, load.failure)


def patched(content, start, patch):
    return content[:start] + patch + content[start + len(patch) :]


@pytest.mark.parametrize("name", FORMATS)
def test_a_cut_file_never_gives_a_short_result(weir, subtests, name):
    parts = FORMATS[name].parts(ROWS, 100)
    content, ends = b"".join(parts), list(accumulate(map(len, parts)))
    cuts = {1, 4, 11, *Random(SEED).sample(range(1, len(content)), 8), *(len(content) - n for n in (1, 4, 8, 9))}
    if name in ("arrows", "arrow"):
        cuts |= {found.start() for found in re.finditer(rb"\xff{4}(?!\xff)", content) if found.start() % 8 == 0}
    if name in ("pcap", "pcapng"):
        cuts |= {ends[0] - 1, ends[2] + 1, ends[2] + 12, ends[2] + 16}
    # A capture that is cut between its records is a whole one.
    files = {f"cut-{cut}.{name}": content[:cut] for cut in sorted(cuts - {0, *ends})}

    for load in run(weir, *(FORMATS[name].load(write(weir, *file), chunkSize="1Ki") for file in files.items())):
        with subtests.test(load.path.name):
            # The footer of an Arrow file only repeats what precedes it.
            if name == "arrow" and not load.failure:
                load.gave(ROWS)
            else:
                check_refusal(load)


def read_with_pyarrow(name, path):
    if name == "parquet":
        table = pq.ParquetFile(path).read(["id", "note"])
    else:
        table = pa.ipc.open_stream(path.read_bytes().removeprefix(b"ARROW1\0\0")).read_all()
    table.validate(full=True)
    return list(zip(table[0].to_pylist(), table[1].cast(pa.binary()).to_pylist(), strict=True))


@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_file_is_refused_or_gives_what_it_says(weir, subtests, name):
    content, random = FORMATS[name].content(ROWS), Random(SEED)
    everywhere = range(len(content))
    # Most of a file's structure is at its ends.
    places = {place for some in (everywhere, everywhere[:400], everywhere[-600:]) for place in random.sample(some, 7)}
    changes = {place: content[place] ^ random.randrange(1, 256) for place in sorted(places)}
    files = {f"{at}-is-{byte}.{name}": patched(content, at, bytes([byte])) for at, byte in changes.items()}

    for load in run(weir, *(FORMATS[name].load(write(weir, *file)) for file in files.items())):
        with subtests.test(load.path.name):
            if load.failure:
                check_refusal(load)
            elif name in ("pcap", "pcapng"):
                # There is no checksum, but a byte belongs to one packet. Its block may now be of a kind to pass over.
                assert len(set(ROWS) - set(load.rows)) <= 1
                assert len(load.rows) == len(ROWS) or len(load.rows) == len(tshark(load.path))
            elif name in ("parquet", "arrows", "arrow") and ordered(load.rows) != ordered(ROWS):
                load.gave(read_with_pyarrow(name, load.path))
            else:
                load.gave(ROWS)


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def huge_page(field, **options):
    """A Parquet file whose first page claims 2 GiB, or as many values. The page is trimmed, so that nothing moves."""
    content = as_parquet(as_table(ROWS), **options)
    number = rb"[\x80-\xff]*[\0-\x7f]"
    header = re.match(
        rb"PAR1\x15.\x15(?P<size>%b)\x15(?P<stored>%b).\x15(?P<values>%b)" % ((number,) * 3), content, re.S
    )
    fields = header.groupdict() | {field: varint(2 * (2**31 - 1))}
    growth = len(fields[field]) - len(header[field])
    if field != "stored":
        stored = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(header["stored"]))
        fields["stored"] = varint(stored - 2 * growth)
    between = content[header.end("stored") : header.start("values")]
    start = content[:7] + fields["size"] + b"\x15" + fields["stored"] + between + fields["values"]
    column = pq.read_metadata(pa.BufferReader(content)).row_group(0).column(0)
    end = column.data_page_offset if column.has_dictionary_page else 4 + column.total_compressed_size
    return start + content[header.end() : end - growth] + content[end:]


def huge_parquet():
    content = FORMATS["parquet"].content(ROWS)
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")

    def with_footer(old, new):
        assert old in content[start:]
        footer = content[start:-8].replace(old, new, 1)
        return content[:start] + footer + struct.pack("<I", len(footer)) + b"PAR1"

    yield "tail", patched(content, len(content) - 8, b"\xff\xff\xff\x7f")
    # In Thrift's compact form: a list of three structs, and a field of the schema's root.
    yield "schema", with_footer(b"\x19\x3c", b"\x19\xfc" + varint(2**31 - 1))
    yield "children", with_footer(b"schema\x15\x04", b"schema\x15" + varint(2 * (2**31 - 1)))
    groups = b"\x16" + varint(2 * len(ROWS)) + b"\x19"
    yield "groups", with_footer(groups + b"\x3c", groups + b"\xfc" + varint(2**31 - 1))
    yield "stored", huge_page("stored")
    yield "dictionary", huge_page("values", compression="none")
    for codec in ("snappy", "lz4", "zstd", "gzip"):
        yield codec, huge_page("size", compression=codec, use_dictionary=False)


def huge_arrow():
    content, zstd = as_arrow(as_table(ROWS)), as_arrow(as_table(ROWS), compression="zstd")
    _, batch = pa.ipc.MessageReader.open_stream(content)
    for size in (2**30 - 8, 2**40, 2**63 - 1, -1):
        for field, value in (("body", batch.body.size), ("rows", len(ROWS))):
            yield f"{field}{size}", content.replace(struct.pack("<q", value), struct.pack("<q", size), 1)
    for size in (2**30 - 2**20, 2**40, -2):
        yield f"buffer{size}", patched(zstd, zstd.index(b"\x28\xb5\x2f\xfd") - 8, struct.pack("<q", size))
    for size in (2**31 - 1, -2):
        yield f"metadata{size}", patched(content, 4, struct.pack("<i", size))


def huge_capture(name, fields):
    """`fields` has the number of a part, and an offset within it, for each length."""
    parts = FORMATS[name].parts(ROWS, 100)
    for field, (part, offset) in fields.items():
        for size in (15 << 20, 2**31 - 4, 2**32 - 1):
            start = sum(map(len, parts[:part])) + offset
            yield f"{field}{size}", patched(b"".join(parts), start, struct.pack("<I", size))


def huge_gzip():
    content = FORMATS["csv.gz"].content(ROWS)
    yield "size", patched(content, len(content) - 4, b"\xff" * 4)
    yield "extra", patched(content[:10], 3, b"\4") + b"\xff\xff" + content[10:]
    yield "endless-line", content + zipped(b"x" * 2**20) * 2048


HUGE = {
    "parquet": huge_parquet,
    "arrows": huge_arrow,
    "pcap": lambda: huge_capture("pcap", {"record": (5, 8)}),
    "pcapng": lambda: huge_capture("pcapng", {"section": (0, 4), "block": (5, 4), "packet": (5, 20)}),
    "csv.gz": huge_gzip,
}


@pytest.mark.parametrize("name", HUGE)
def test_a_huge_length_is_refused_without_being_allocated(weir, subtests, name):
    def peak():
        """Of all the processes that have ended so far."""
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss

    before = peak()
    loads = run(weir, *(FORMATS[name].load(write(weir, f"{lie}.{name}", content)) for lie, content in HUGE[name]()))
    for load in loads:
        with subtests.test(load.path.name):
            check_refusal(load)
    assert peak() <= max(before, MOST_KIB)


def test_a_file_of_another_format_is_refused(weir):
    kinds = ["csv.gz", "parquet", "arrows", "pcap"]
    paths = {name: write(weir, f"a.{name}", FORMATS[name].content(ROWS)) for name in kinds}
    for load in run(weir, *(FORMATS[name].load(paths[other]) for name in kinds for other in kinds if other != name)):
        load.refused()


def test_an_arrow_stream_needs_the_mark_of_its_end(weir):
    path = write(weir, "a.arrows", FORMATS["arrows"].content(ROWS)[:-8])
    run(weir, FORMATS["arrows"].load(path))[0].refused("cut short")
