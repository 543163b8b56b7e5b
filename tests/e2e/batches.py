"""Batch calls and regions from descriptors, as the contract has them."""

import mmap
import os
import socket

import numpy as np
from harness import BUILD
from raw import array_of, message, span, tensor

UUID = bytes(range(16))
# PoCL then takes a memfd as a GPU's memory.
IMPORTING = {
    "LD_PRELOAD": BUILD / "tests/libopencl_faults.so",
    "PIXMILL_FAULT_IMPORT_UUID": UUID.hex(),
}
POISON = 0xA5


def batch(steps, items, name="x", **fields):
    """`items` are files' bytes, or arrays and Tensors, or one array whose rows they are."""
    made = message("BatchRequest", steps=steps, **fields)
    column = made.item_inputs.add(name=name)
    if isinstance(items, np.ndarray):
        column.stacked.CopyFrom(tensor(items))
    elif all(isinstance(item, bytes) for item in items):
        column.files.data = b"".join(items)
        column.files.sizes.extend(map(len, items))
    else:
        arrays = [np.frombuffer(x, np.uint8) if isinstance(x, bytes) else x for x in items]
        column.tensors.extend(tensor(x) if isinstance(x, np.ndarray) else x for x in arrays)
    return made


def rows_of(response, index=0, lent=None):
    stacked = response.outputs[index].tensor
    if stacked.HasField("shared"):
        start = stacked.shared.offset
        stacked.data = lent.bytes[start : start + stacked.shared.size].tobytes()
    return array_of(stacked)


def errors_of(response):
    return {entry.item: entry.error for entry in response.errors}


def connect(address):
    link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    link.settimeout(60)
    link.connect(address.replace("unix-abstract:", "\0").removeprefix("unix:"))
    return link


def reserve(client, size, uuid=b"", **call):
    wanted = message("ReserveRegionRequest", size=size)
    wanted.device_uuid = uuid
    return client.ReserveRegion(wanted, **call)


def attach(link, region, descriptors):
    socket.send_fds(link, [region.encode()], descriptors)
    return message("Error").FromString(link.recv(8192))


class Lent:
    """A memfd that is a region, on the host or, with a UUID, on the stand-in for a GPU."""

    def __init__(self, client, size, uuid=b"", **call):
        self.file = os.memfd_create("lent")
        os.ftruncate(self.file, size)
        self.bytes = np.frombuffer(mmap.mmap(self.file, size), np.uint8)
        self.bytes[:] = POISON
        reserved = reserve(client, size, uuid, **call)
        self.region, self.link = reserved.region, connect(reserved.sockets[-1])
        answer = attach(self.link, self.region, [self.file])
        assert answer.code == 0, answer.message

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.link.close()
        os.close(self.file)

    def span(self, offset, size):
        return span(self.region, offset, size)

    def put(self, offset, array):
        """Gives the Tensor that refers to it."""
        self.bytes[offset : offset + array.nbytes] = np.frombuffer(array.tobytes(), np.uint8)
        return tensor(array, shared=self.span(offset, array.nbytes))

    def untouched_but(self, start, end):
        return (self.bytes[:start] == POISON).all() and (self.bytes[end:] == POISON).all()
