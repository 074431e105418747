"""Reads and writes saved states as docs/state.md specifies them, with no code of Lapilli's."""

import io
import struct
import zlib
from dataclasses import astuple, dataclass

import numpy as np

ROWS, SNAPSHOT = 1, 2
Q8 = np.dtype([("scale", "<f4"), ("codes", "i1", 32)])


@dataclass
class Record:
    kind: int
    type: int
    slot: int
    position: int
    rows: int
    heads: int
    size: int
    data: bytes = b""

    def numbers(self):
        stored = np.frombuffer(self.data, ["<f4", "<f2", Q8][self.type])
        numbers = stored["codes"] * stored["scale"][:, None] if self.type == 2 else stored
        return numbers.astype(np.float32).reshape(self.rows, self.heads, self.size)


@dataclass
class State:
    version: int
    model: tuple  # the fingerprint and the settings
    name: str
    tokens: list
    variables: str
    messages: list
    dropped: int
    records: list

    def write(self, path):
        def text(value):
            return struct.pack("<I", len(value.encode())) + value.encode()

        parts = [struct.pack("<3Q", *self.model), text(self.name)]
        parts += [struct.pack(f"<I{len(self.tokens)}i", len(self.tokens), *self.tokens), text(self.variables)]
        parts += [struct.pack("<I", len(self.messages)), *(text(a) + text(b) for a, b in self.messages)]
        parts += [struct.pack("<II", self.dropped, len(self.records))]
        parts += [struct.pack("<7IQ", *astuple(record)[:7], len(record.data)) for record in self.records]
        body = b"".join(parts + [record.data for record in self.records])
        data = b"LAPSTATE" + struct.pack("<IQ", self.version, len(body) + 24) + body
        path.write_bytes(data + struct.pack("<I", zlib.crc32(data)))


def read(path):
    data = path.read_bytes()
    file = io.BytesIO(data)

    def take(form):
        return struct.unpack(f"<{form}", file.read(struct.calcsize(f"<{form}")))

    def text():
        return file.read(*take("I")).decode()

    magic, version, length, *model = take("8sIQ3Q")
    name, tokens, variables = text(), list(take(f"{take('I')[0]}i")), text()
    messages = [(text(), text()) for _ in range(*take("I"))]
    dropped, count = take("II")
    records = [Record(*entry[:7], file.read(entry[7])) for entry in [take("7IQ") for _ in range(count)]]
    assert (magic, length, *take("I"), file.read()) == (b"LAPSTATE", len(data), zlib.crc32(data[:-4]), b"")
    return State(version, tuple(model), name, tokens, variables, messages, dropped, records)


def fingerprint(data):
    starts = [i * (len(data) - 4096) // 4095 for i in range(4096)]
    samples = data if len(data) <= 1 << 24 else b"".join(data[start : start + 4096] for start in starts)
    return len(data), zlib.crc32(samples)
