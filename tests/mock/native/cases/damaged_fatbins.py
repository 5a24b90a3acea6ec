"""Registers damaged containers that end at an unreadable page, and launches from each."""

import ctypes
import mmap
import random
import struct

from cuda_calls import cudart

PAGE = mmap.PAGESIZE
SIZE_FIELDS = [(6, 2), (8, 8), (20, 4), (24, 8), (100, 4), (104, 8)]
EDGES = [0, 1, 15, 16, 47, 64, 81, PAGE, 2**31, 2**32 - 1, 2**63, 2**64 - 64, 2**64 - 16, 2**64 - 1]

pages = mmap.mmap(-1, 2 * PAGE)
end = ctypes.addressof(ctypes.c_char.from_buffer(pages)) + PAGE
ctypes.CDLL(None).mprotect(ctypes.c_void_p(end), ctypes.c_size_t(PAGE), 0)
register = cudart["__cudaRegisterFatBinary"]
register.restype = ctypes.c_void_p


def error_from(container, address=None):
    pages[PAGE - len(container) : PAGE] = container
    wrapper = struct.pack("<IIQQ", 0x466243B1, 1, address or end - len(container), 0)
    module, function = ctypes.c_void_p(register(wrapper)), ctypes.c_void_p(1)
    cudart["__cudaRegisterFunction"](module, function, b"k", b"k", -1, *[None] * 5)
    error = cudart.cudaFuncGetAttributes(ctypes.create_string_buffer(1024), function)
    cudart["__cudaUnregisterFatBinary"](module)
    return error


entry = struct.pack("<HHIQ12xI", 2, 0, 64, 16, 120).ljust(80, b"\0")
whole = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, 160) + 2 * entry
print(error_from(whole))
print(*{error_from(whole, address) for address in (8, end - 4, end, 2**64 - 1)})
print(*{error_from(whole[:length]) for length in range(len(whole))})

randomness, errors = random.Random(0), set()
for _ in range(300):
    damaged = bytearray(whole)
    for offset, size in randomness.sample(SIZE_FIELDS, 2):
        damaged[offset : offset + size] = randomness.choice(EDGES).to_bytes(8, "little")[:size]
    errors.add(error_from(damaged))
print(*errors)
