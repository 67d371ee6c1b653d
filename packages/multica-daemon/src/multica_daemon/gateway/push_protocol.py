"""Parses a request to `git-receive-pack`, and builds its responses. See gitprotocol-pack(5).

A request that a server could read differently is rejected.
"""

import os
import re
import zlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field

from multica_config import MIB

from ..repos import CheckoutError

FLUSH_PACKET = b"0000"
_MAX_PACKET_DATA_BYTES = 65_000
_MAX_COMMAND_BYTES = 16 * MIB
_PACK_PREFIX_BYTES = 4 * MIB  # Git writes a pack's commits first.
_OBJECT_ID = rb"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_COMMAND_PATTERN = re.compile(rb"(%s) (%s) (refs/[^\x00-\x20\x7f~^:?*\[\\]+)" % (_OBJECT_ID, _OBJECT_ID))


@dataclass(frozen=True)
class RefUpdate:
    ref: str
    old_id: str
    """Empty for a creation."""
    new_id: str
    """Empty for a deletion."""


@dataclass
class Push:
    updates: list[RefUpdate] = field(default_factory=list)
    capabilities: set[bytes] = field(default_factory=set)
    shallow_ids: set[str] = field(default_factory=set)
    pack_prefix: bytes = b""

    @property
    def has_pack(self) -> bool:
        return any(update.new_id for update in self.updates)

    def encode_refusal(self, reasons: Mapping[str, str]) -> bytes:
        """Return a report that rejects every update. `reasons` has the refs that caused it."""
        lines = ["unpack ok"]
        for update in self.updates:
            reason = reasons.get(update.ref, "not pushed, because another ref in this push was refused")
            lines.append(f"ng {update.ref} {' '.join(reason.split())}")
        report = b"".join(
            _encode_packet(os.fsencode(line)[:_MAX_PACKET_DATA_BYTES] + b"\n") for line in lines
        )
        report += FLUSH_PACKET
        return self._encode_band(1, report) + FLUSH_PACKET if self._has_side_band else report

    def encode_notice(self, text: str) -> bytes:
        """Return packets that can precede the server's report, and that git prints."""
        return self._encode_band(2, os.fsencode(text)) if self._has_side_band else b""

    @property
    def _has_side_band(self) -> bool:
        return b"side-band-64k" in self.capabilities

    def _encode_band(self, band: int, data: bytes) -> bytes:
        return b"".join(
            _encode_packet(bytes([band]) + data[offset : offset + _MAX_PACKET_DATA_BYTES])
            for offset in range(0, len(data), _MAX_PACKET_DATA_BYTES)
        )


class PushReader:
    """Buffers only the start of a request: its commands, and the commits of its pack."""

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self._chunks = chunks
        self._buffer = bytearray()
        self._offset = 0
        self._push = Push()

    async def read_push(self) -> Push:
        """Raise CheckoutError if the request is malformed."""
        push = self._push
        while (packet := await self._read_packet()) is not None:
            line, _, capabilities = packet.removesuffix(b"\n").partition(b"\0")
            push.capabilities.update(capabilities.split())
            if shallow := re.fullmatch(rb"shallow (%s)" % _OBJECT_ID, line):
                push.shallow_ids.add(shallow[1].decode())
            elif line == b"push-cert":
                push.updates += await self._read_certificate()
            else:
                push.updates.append(_parse_command(line))
        if not push.updates:
            return push
        if len({update.ref for update in push.updates}) < len(push.updates):
            raise _build_error("it names a ref twice")
        if not push.capabilities & {b"report-status", b"report-status-v2"}:
            raise _build_error("it does not request the capability report-status")
        while b"push-options" in push.capabilities and await self._read_packet() is not None:
            pass
        if push.has_pack:
            await self._fill_buffer(self._offset + _PACK_PREFIX_BYTES)
            push.pack_prefix = bytes(self._buffer[self._offset : self._offset + _PACK_PREFIX_BYTES])
        return push

    async def iter_request(self) -> AsyncIterator[bytes]:
        """Yield the request from its start. Without a pack, it ends where `read_push` stopped."""
        if not self._push.has_pack:
            yield bytes(self._buffer[: self._offset])
            return
        yield bytes(self._buffer)
        async for chunk in self._chunks:
            yield chunk

    async def discard_request(self) -> None:
        """Git reads the response only after it has sent the whole pack."""
        async for _ in self.iter_request():
            pass

    async def _read_certificate(self) -> list[RefUpdate]:
        """A server joins the packets, and finds the commands between the header and the signature."""
        text = bytearray()
        while (packet := await self._read_packet()) != b"push-cert-end\n":
            if packet is None or b"\0" in packet:
                raise _build_error("its certificate is malformed")
            text += packet
        commands, _, signature = bytes(text).partition(b"\n\n")[2].partition(b"\n-----BEGIN ")
        if b"-----BEGIN " in signature or re.search(rb"(?i)%s " % _OBJECT_ID, signature):
            raise _build_error("its certificate has a command after the start of its signature")
        return [_parse_command(line) for line in commands.removesuffix(b"\n").split(b"\n")]

    async def _read_packet(self) -> bytes | None:
        """Return a packet's data, or None for a flush packet."""
        if (header := await self._read_bytes(4)) == FLUSH_PACKET:
            return None
        if not re.fullmatch(rb"[0-9a-fA-F]{4}", header) or int(header, 16) <= len(header):
            raise _build_error(f"{header!r} is not a packet length")
        return await self._read_bytes(int(header, 16) - len(header))

    async def _read_bytes(self, count: int) -> bytes:
        start, self._offset = self._offset, self._offset + count
        if self._offset > _MAX_COMMAND_BYTES:
            raise _build_error(f"its commands exceed {_MAX_COMMAND_BYTES} bytes")
        await self._fill_buffer(self._offset)
        if len(self._buffer) < self._offset:
            raise _build_error("it ends before its commands do")
        return bytes(self._buffer[start : self._offset])

    async def _fill_buffer(self, size: int) -> None:
        while len(self._buffer) < size and (chunk := await anext(self._chunks, None)) is not None:
            self._buffer += chunk


async def decode_body(chunks: AsyncIterator[bytes], content_encoding: str) -> AsyncIterator[bytes]:
    if content_encoding not in ("", "identity", "gzip", "x-gzip"):
        raise _build_error(f"Content-Encoding={content_encoding!r} is not gzip")
    decompressor = zlib.decompressobj(16 + zlib.MAX_WBITS) if "gzip" in content_encoding else None
    async for chunk in chunks:
        if not decompressor:
            yield chunk
            continue
        try:
            while not decompressor.eof and (data := decompressor.decompress(chunk, MIB)):
                yield data
                chunk = decompressor.unconsumed_tail
        except zlib.error as error:
            raise _build_error(f"its gzip encoding is invalid ({error})") from None


def _parse_command(line: bytes) -> RefUpdate:
    if not (command := _COMMAND_PATTERN.fullmatch(line)) or len(command[1]) != len(command[2]):
        raise _build_error(f"{line[:200]!r} is not a command")
    old_id, new_id = (value.decode() if value.strip(b"0") else "" for value in command.group(1, 2))
    return RefUpdate(os.fsdecode(command[3]), old_id, new_id)


def _encode_packet(data: bytes) -> bytes:
    return b"%04x%s" % (len(data) + 4, data)


def _build_error(reason: str) -> CheckoutError:
    return CheckoutError(400, f"The Multica daemon cannot read this push: {reason}. Use `git push`.")
