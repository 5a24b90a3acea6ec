"""Calls the kernels and host functions of csrc/ by name, on torch's current stream."""

import ctypes
from importlib.util import find_spec

import torch

_library = ctypes.CDLL(find_spec("conformance._kernels").origin)


def launch(kernel, grid, block, *arguments):
    """Tensors are passed as pointers, ints as `int`, and strings as a `Text`."""
    values = [_by_value(argument) for argument in arguments]
    pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    _finish(_library.launch(getattr(_library, kernel), grid, block, pointers, _stream()))


def call(function, *arguments):
    """Runs a host function, which takes the stream last and returns a `cudaError_t`."""
    tensors = [argument for argument in arguments if isinstance(argument, torch.Tensor)]
    with torch.cuda.device(tensors[0].device if tensors else None):
        _finish(getattr(_library, function)(*map(_by_value, arguments), _stream()))


def _by_value(argument):
    if isinstance(argument, torch.Tensor):
        assert argument.is_cuda
        assert argument.is_contiguous()
        return ctypes.c_void_p(argument.data_ptr())
    if isinstance(argument, str):
        return ctypes.create_string_buffer(argument.encode(), 64)
    return ctypes.c_int(argument)


def _stream():
    return ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)


def _finish(error):
    torch.cuda.check_error(error)
    torch.cuda.synchronize()
