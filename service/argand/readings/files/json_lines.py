"""A file of messages, one a line, read as they would be from a topic."""

from collections.abc import Iterable, Iterator

from argand.readings.files.errors import FileError
from argand.readings.files.lines import NumberedLine
from argand.readings.mapping import FieldMapping
from argand.readings.messages import decode_json
from argand.readings.reading import Entry, Line, Rejected, quoted
from argand.readings.settings import ReadingSettings


def is_json_lines(sample: list[NumberedLine]) -> bool:
    number, first = sample[0]
    if first.strip() in ("{", "[") or "".join(first[:100].split()).startswith(("[{", "[[")):
        raise FileError(f"line {number} opens one JSON document; write one reading a line, as `jq -c '.[]'` does")
    return sum(line.lstrip().startswith("{") for _, line in sample) * 2 >= len(sample)


class JsonLines:
    def __init__(self, settings: ReadingSettings, carry: str | None) -> None:
        self._carry = carry
        carried = (carry,) if carry else ()
        self._mapping = FieldMapping(settings.model_copy(update={"ignore": settings.ignore + carried}))
        self._unseen = dict.fromkeys(settings.ignore, "--ignore") | ({settings.key: "--key"} if settings.key else {})
        self._unseen |= dict.fromkeys(carried, "--color")
        self.notes = ["Read as JSON Lines."]

    def rows(self, lines: Iterable[NumberedLine]) -> Iterator[tuple[Line, Entry]]:
        for number, text in lines:
            line = Line(number)
            try:
                fields = decode_json(text.removeprefix("\ufeff").encode())
                reading = self._mapping.reading(fields, line)
            except Rejected as rejected:
                yield line, rejected
                continue
            if reading and "features" in fields and (self._unseen or self._carry):
                seen = fields | (fields["features"] if type(fields["features"]) is dict else {})
                reading.carried = None if seen.get(self._carry) is None else str(seen[self._carry])
                self._unseen = {name: option for name, option in self._unseen.items() if name not in seen}
            yield line, reading
        # Any message may bring a new field, so only the end shows that a name was wrong.
        self.notes += [f"Warning: {option} {quoted(name)} matched no field." for name, option in self._unseen.items()]
