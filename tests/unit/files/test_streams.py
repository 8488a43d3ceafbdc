import gzip
import zlib
from itertools import chain, islice, repeat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argand.readings.files.errors import FileError
from tests.unit.files.opened import Pipe, read, start

TABLE = b"a,b\n" + b"".join(b"%d,%d.5\n" % (n, n) for n in range(3000))
VALUES = [[n, n + 0.5] for n in range(3000)]
quick = settings(derandomize=True, deadline=None, max_examples=200, database=None)


def test_json_lines():
    opened = read(
        '\ufeffnonsense\n{"id": 1, "pump": "p", "ts": 2, "features": {"a": 1.5, "b": null, "label": 0}}\r\n\n'
        '{"features": [NaN]}\n{"features": [3, 4]}',
        key="pump",
        ignore=("label", "lable"),
    )
    first = opened.readings[0]
    assert (first.id, first.key, first.ts) == (1, "p", 2000)
    assert opened.values == [[1.5, None], [3, 4]]
    assert {line: rejected.kind for line, rejected in opened.rejections.items()} == {1: "malformed", 4: "no_features"}
    assert opened.notes.splitlines()[-1] == "Warning: --ignore 'lable' matched no field."


def test_json_over_several_lines():
    assert read('[{"features": [1]},\n{"features": [2]}]').values == [[1], [2]]
    assert read('{\n  "features": [1]\n}\n').values == [[1]]


def test_gzip_in_members_and_pieces():
    packed = gzip.compress(TABLE[:999]) + gzip.compress(TABLE[999:]) + b"\0\0"
    assert read(packed).values == VALUES
    assert read(packed[:1], packed[1:20], packed[20:]).values == VALUES


def test_gzip_that_unpacks_to_many_chunks():
    assert read(gzip.compress(b"a,b\n1,2\n" + (b" " * 999 + b"\n") * 1000 + b"3,4\n")).lines == [2, 1003]


def test_a_cut_gzip_gives_its_whole_rows_and_then_fails():
    cut = gzip.compress(TABLE)[:5000]
    whole = zlib.decompressobj(31).decompress(cut).count(b"\n") - 1
    rows = start(Pipe([cut])).rows
    assert [list(reading.values) for _, reading in islice(rows, whole)] == VALUES[:whole]
    with pytest.raises(FileError, match=rf"line {whole + 2} .*cut short"):
        next(rows)


def test_a_damaged_gzip():
    with pytest.raises(FileError, match="damaged"):
        read(gzip.compress(TABLE)[:-8] + bytes(8))


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_named_with_the_option(encoding):
    saved = "key,a\npü,1\npä,2\n".encode(encoding)
    with pytest.raises(FileError, match="--encoding"):
        read(saved)
    assert [reading.key for reading in read(saved, encoding=encoding).readings] == ["pü", "pä"]


@pytest.mark.parametrize("head", [b"a,b\n", b"a,b\n1,2\n"])
def test_an_endless_line_is_refused(head):
    with pytest.raises(FileError, match="longer than the limit"):
        list(start(Pipe(chain([head], repeat(b"1" * 65536)))).rows)


def test_endless_text_is_refused():
    with pytest.raises(FileError, match="no row with a number"):
        start(Pipe(repeat(b"some words\n" * 500)))


def flushed(lines):
    packer = zlib.compressobj(wbits=31)
    return [packer.compress(line) + packer.flush(zlib.Z_SYNC_FLUSH) for line in lines]


@pytest.mark.parametrize("pack", [list, flushed])
@pytest.mark.parametrize(
    "lines",
    [
        [b"Run 7 of 9\n", b"state,a,b\r\n", b"ok,1,2\r\n", b"ok,3,4\r\n"],
        [b"1;2\n", b"3;4\n"],
        [b'"a","b"\n', b'"1",1,2\n', b'"2",3,4\n'],
        [b'{"features": [1, 2]}\n', b'{"features": [3, 4]}\n'],
    ],
)
def test_each_row_is_given_before_the_next_is_waited_for(lines, pack):
    pipe = Pipe(pack(lines))
    rows = islice(start(pipe).rows, 2)
    assert [(pipe.taken - line.line, list(reading.values)) for line, reading in rows] == [(0, [1, 2]), (0, [3, 4])]


finite = st.floats(allow_nan=False, allow_infinity=False)


@quick
@given(st.lists(st.lists(finite, min_size=3, max_size=3), min_size=1), st.sampled_from(",;\t|"), st.integers(1, 99))
def test_floats_come_back_exactly_wherever_the_bytes_are_cut(rows, separator, size):
    text = "\r\n".join(separator.join(map(str, row)) for row in ["äbc", *rows]).encode("utf-8-sig")
    opened = read(*(text[at : at + size] for at in range(0, len(text), size)), decimal="point")
    assert (opened.names, opened.values) == (("ä", "b", "c"), rows)


FRAGMENTS = [
    *',,;;\t| "\n\n\n\r.-#{[(\0\xa0\x1f',
    "1",
    "0",
    "2.5",
    "1,234",
    "a",
    "ts",
    "id",
    "key",
    "time",
    "nan",
    "NA",
]
FRAGMENTS += ["2026-03-13", "1/2/2026", " 14:00", "1e999", "Total", "²", "٣", '{"features":', "}"]
file_like = st.lists(st.sampled_from(FRAGMENTS), min_size=4, max_size=40).map(lambda parts: "".join(parts).encode())


@quick
@given(st.binary() | file_like | file_like.map(gzip.compress), st.sampled_from([None, "yes", "no"]))
def test_any_bytes_give_rows_or_a_one_line_error(content, header):
    try:
        opened = read(content, header=header)
    except FileError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert opened.lines == sorted(set(opened.lines) - set(opened.rejections))
