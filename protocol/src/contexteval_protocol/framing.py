"""Length-prefixed, size-capped msgpack frames. There is no recovery after a bad one."""

import typing
from collections.abc import Callable, Iterator

import msgpack

from contexteval_protocol.codec import decode, fields_of
from contexteval_protocol.messages import Body, Envelope

MAX_FRAME = 64 * 2**20

_HEADER = 4
_KINDS = {kind.__name__: kind for kind in typing.get_args(Body)}


class ProtocolError(Exception):
    """The bytes are not a frame of this protocol."""


class FrameTooLarge(ProtocolError):
    def __init__(self, size: int) -> None:
        super().__init__(f"a message of {size:,} bytes is over the {MAX_FRAME >> 20} MiB limit")


def encode(envelope: Envelope) -> bytes:
    """Lone surrogates, which UTF-8 cannot hold, become question marks."""
    payload: bytes = msgpack.packb(
        (type(envelope.body).__name__, envelope.job, envelope.ask, envelope.body),
        default=fields_of,
        unicode_errors="replace",
    )
    if len(payload) > MAX_FRAME:
        raise FrameTooLarge(len(payload))
    return len(payload).to_bytes(_HEADER) + payload


class Decoder:
    """Takes bytes in any pieces and gives whole envelopes."""

    def __init__(self, unpack: Callable[[bytes], typing.Any] = msgpack.unpackb) -> None:
        self._buffer = bytearray()
        self._unpack = unpack

    def feed(self, data: bytes) -> Iterator[Envelope]:
        self._buffer += data
        while len(self._buffer) >= _HEADER:
            size = int.from_bytes(self._buffer[:_HEADER])
            if size > MAX_FRAME:
                raise FrameTooLarge(size)
            end = _HEADER + size
            if len(self._buffer) < end:
                return
            payload = bytes(self._buffer[_HEADER:end])
            del self._buffer[:end]
            yield self._open(payload)

    def _open(self, payload: bytes) -> Envelope:
        try:
            name, job, ask, fields = self._unpack(payload)
            return Envelope(decode(_KINDS[name], fields), decode(int, job), decode(int, ask))
        except (ValueError, TypeError, KeyError) as error:
            raise ProtocolError(f"unreadable message: {error!r}") from error
