import asyncio
import gzip
import random

import pytest

from multica_daemon.gateway.push_protocol import PushReader, RefUpdate, decode_body
from multica_daemon.repos import CheckoutError

OLD_ID, NEW_ID, ZERO_ID = "a" * 40, "b" * 40, "0" * 40
UPDATE, DELETION = f"{OLD_ID} {NEW_ID} refs/heads/a", f"{OLD_ID} {ZERO_ID} refs/heads/b"
CERTIFICATE = ["push-cert\0report-status", "certificate version 0.1\n", "\n", f"{UPDATE}\n"]


def encode_packets(*lines):
    return b"".join(b"%04x%s" % (len(line) + 4, line.encode()) for line in lines) + b"0000"


def read_request(body, encoding="", seed=0):
    """Return the push, the bytes read to parse it, and the bytes for the host."""
    generator, offset = random.Random(seed), 0

    async def iter_chunks():
        nonlocal offset
        while offset < len(body):
            start, offset = offset, offset + generator.choice([1, 7, 65_536])
            yield body[start:offset]

    async def read():
        reader = PushReader(decode_body(iter_chunks(), encoding))
        return await reader.read_push(), offset, b"".join([chunk async for chunk in reader.iter_request()])

    return asyncio.run(read())


@pytest.mark.parametrize("encoding", ["", "gzip"])
def test_large_push_is_streamed_unchanged(encoding):
    pack = b"PACK" + random.Random(1).randbytes(6_000_000)
    head = encode_packets(f"shallow {NEW_ID}\n", f"{UPDATE}\0 report-status push-options", DELETION)
    body = head + encode_packets("ci.skip") + pack
    push, read_size, forwarded = read_request(gzip.compress(body, 0) if encoding else body, encoding)
    assert push.updates == [RefUpdate("refs/heads/a", OLD_ID, NEW_ID), RefUpdate("refs/heads/b", OLD_ID, "")]
    assert push.shallow_ids == {NEW_ID}
    assert push.pack_prefix == pack[: 4 * 2**20]
    assert read_size < 4_500_000
    assert forwarded == body


def test_bytes_after_empty_push_are_dropped():
    assert read_request(b"0000" + encode_packets(f"{DELETION}\0report-status"))[2] == b"0000"


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"0001",
        encode_packets(f"{UPDATE}\0report-status")[:-4],
        encode_packets(UPDATE),
        encode_packets(f"{UPDATE}\0report-status", UPDATE),
        encode_packets(f"{UPDATE}\n{DELETION}\0report-status"),
        encode_packets(f"{OLD_ID} {'b' * 64} refs/heads/a\0report-status"),
        encode_packets(f"{OLD_ID} {NEW_ID} HEAD\0report-status"),
        encode_packets(*CERTIFICATE),
        encode_packets(*CERTIFICATE, "-----BEGIN PGP SIGNATURE-----\n", f"{DELETION}\n", "push-cert-end\n"),
    ],
)
def test_malformed_push_is_rejected(body):
    with pytest.raises(CheckoutError, match="cannot read this push"):
        read_request(body)
