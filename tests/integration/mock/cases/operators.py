import copy
import ctypes
import io
import resource

import pytest
import torch
import torch.nn.functional as F
from cuda_calls import fill
from torch import nn
from torch.multiprocessing.reductions import reduce_tensor
from torch.testing import assert_close

FUNCTIONS = {
    "arithmetic": lambda x: (x * 2 + torch.tensor(1.0)).sin().sum(0),
    "matmul": lambda x: x @ x.T,
    "views": lambda x: x.T[1:, ::2].clone().unfold(0, 2, 1),
    "indexing": lambda x: x[torch.tensor([2, 0])][:, x[0] > 0],
    "sort": lambda x: x.sort(descending=True).values,
    "cat": lambda x: torch.cat([x, x[:1]]),
    "conjugate": lambda x: torch.complex(x, x).conj().clone().imag,
    "fft": lambda x: torch.fft.rfft(x).abs(),
    "solve": lambda x: torch.linalg.solve(x[:, :4], x),
    "rms_norm": lambda x: F.rms_norm(x, [6]),
    "attention": lambda x: F.scaled_dot_product_attention(*[x[None, None]] * 3),
    "half_softmax": lambda x: x.half().softmax(1, dtype=torch.float32),
    "foreach": lambda x: torch._foreach_mul([x, x], 3)[1],
    "triangle": lambda x: x[tuple(torch.tril_indices(4, 4, device=x.device))],
}

MODULES = {
    "conv": lambda: nn.Sequential(nn.Conv1d(4, 4, 3, groups=4), nn.BatchNorm1d(4), nn.ReLU()),
    "lstm": lambda: nn.LSTM(6, 5),
    "gru": lambda: nn.GRU(6, 5),
}


def pointer(tensor):
    return ctypes.c_void_p(tensor.data_ptr())


def saved_and_loaded(tensor):
    saved = io.BytesIO()
    torch.save(tensor, saved)
    saved.seek(0)
    return torch.load(saved)


@pytest.mark.parametrize("device", ["cuda", "cuda:1"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_ok_values_and_gradients_match_the_cpu(name, device):
    torch.manual_seed(0)
    on_cpu = torch.randn(4, 6, requires_grad=True)
    on_gpu = on_cpu.detach().to(device).requires_grad_()
    expected, actual = FUNCTIONS[name](on_cpu), FUNCTIONS[name](on_gpu)
    assert actual.device == on_gpu.device
    assert_close(actual.cpu(), expected)
    expected.square().sum().backward()
    actual.square().sum().backward()
    assert_close(on_gpu.grad.cpu(), on_cpu.grad, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", MODULES)
def test_ok_training_matches_the_cpu(name):
    torch.manual_seed(0)
    on_cpu, batch = MODULES[name](), torch.randn(3, 4, 6)
    on_gpu = copy.deepcopy(on_cpu).cuda()
    for module, inputs in [(on_cpu, batch), (on_gpu, batch.cuda())]:
        optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
        module(inputs)[0].square().mean().backward()
        optimizer.step()
    assert_close(on_gpu.state_dict(), on_cpu.state_dict(), check_device=False)


def test_ok_kernel_sees_what_torch_sees():
    tensor = torch.zeros(6, device="cuda")
    fill(pointer(tensor[2:]), 3, 5)
    assert tensor.tolist() == [0, 0, 5, 5, 5, 0]


def test_ok_out_is_resized_and_aliasing_is_seen():
    x, out = torch.arange(4.0, device="cuda"), torch.empty(0, device="cuda")
    assert torch.add(x, x, out=out) is out
    assert out.resize_(6)[:4].tolist() == [0, 2, 4, 6]
    with pytest.raises(RuntimeError, match="single memory location"):
        x[1:].add_(x[:-1])


@pytest.mark.parametrize("other", ["cpu", "cuda:1"])
def test_ok_mixed_devices_are_refused(other):
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(2, device="cuda") + torch.ones(2, device=other)


def test_ok_random_numbers_follow_the_cuda_generator():
    def draw():
        return F.dropout(torch.rand(64, device="cuda"))

    cpu_state, cuda_state = torch.get_rng_state(), torch.cuda.get_rng_state()
    first, second = draw(), draw()
    torch.cuda.set_rng_state(cuda_state)
    assert torch.equal(draw(), first)
    assert not torch.equal(first, second)
    assert torch.equal(torch.get_rng_state(), cpu_state)


def test_ok_autocast_and_output_types():
    x = torch.ones(2, 2, device="cuda")
    with torch.autocast("cuda"):
        assert (x @ x).dtype == torch.float16
    assert_close(torch.mm(x.half(), x.half(), out_dtype=torch.float32), x + x)


def test_ok_streams_events_pinning_and_saving():
    stream, done = torch.cuda.Stream(), torch.cuda.Event()
    with torch.cuda.stream(stream):
        x = torch.arange(3).pin_memory().to("cuda", non_blocking=True)
        x.record_stream(stream)
        done.record()
    done.synchronize()
    assert_close(saved_and_loaded(x), x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_ok_layer_norm_keeps_its_statistics_in_float(dtype):
    torch.manual_seed(0)
    x, weight, grad = (torch.randn(4, 64, device="cuda") + 20).to(dtype).split([2, 1, 1])
    results = []
    for working in (dtype, torch.float32):
        inputs = [tensor.to(working).requires_grad_() for tensor in (x.clone(), weight[0].clone())]
        out, *statistics = torch.native_layer_norm(inputs[0], [64], inputs[1], None, 1e-5)
        grads = torch.autograd.grad(out, inputs, grad.to(working).expand_as(out))
        results.append([statistics, [tensor.to(dtype) for tensor in (out, *grads)]])
        assert out.dtype == working
    assert_close(*results)


def test_ok_integers_have_a_histogram():
    experts = torch.tensor([0, 3, 3, 1], device="cuda")
    assert_close(torch.histc(experts, 4, 0, 3), experts.new_tensor([1, 1, 0, 2]))


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_ok_fill_takes_a_value_from_any_device(device):
    out = torch.zeros(2, device=device)
    assert out.fill_(torch.tensor(3.0, device="cuda:1")) is out
    assert out.tolist() == [3, 3]


def test_ok_a_forked_loader_feeds_the_gpu():
    total = torch.zeros((), device="cuda")
    loader = torch.utils.data.DataLoader(
        range(8), batch_size=2, num_workers=1, pin_memory=True, multiprocessing_context="fork"
    )
    for batch in loader:
        assert batch.is_pinned()
        total += batch.cuda(non_blocking=True).sum()
    assert total.item() == 28


def test_ok_memory_is_counted_but_not_spent():
    def peak_kilobytes():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    allocated, peak = torch.cuda.memory_allocated(), peak_kilobytes()
    huge = torch.empty(60 << 30, dtype=torch.uint8, device="cuda")
    huge[-1] = 1
    assert huge[-2:].tolist() == [0xFF, 1]
    assert torch.cuda.memory_allocated() == allocated + huge.nbytes
    assert peak_kilobytes() < peak + 200_000
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty_like(huge)
    del huge
    assert torch.cuda.memory_allocated() == allocated


@pytest.mark.parametrize("make", ["empty", "computed", "resized", "copied", "loaded"])
def test_overrun_by_one(make):
    tensor = {
        "empty": lambda: torch.empty(128, device="cuda"),
        "computed": lambda: torch.ones(128, device="cuda") * 2,
        "resized": lambda: torch.empty(0, device="cuda").resize_(128),
        "copied": lambda: copy.deepcopy(torch.ones(128, device="cuda")),
        "loaded": lambda: saved_and_loaded(torch.ones(128, device="cuda")),
    }[make]()
    _neighbour = torch.empty(128, device="cuda")
    fill(pointer(tensor), 129)


def test_missing_device_guard():
    tensor = torch.empty(4, device="cuda:1")
    fill(pointer(tensor), 4)


def test_graph():
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        torch.ones(1, device="cuda")


def test_cublas():
    torch.cuda.current_blas_handle()


def test_flash_attention():
    x = torch.ones(1, 1, 8, 8, device="cuda", dtype=torch.half)
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.FLASH_ATTENTION):
        F.scaled_dot_product_attention(x, x, x)


def test_type_that_the_cpu_lacks():
    torch.fft.fft(torch.ones(4, device="cuda", dtype=torch.half))


def test_sharing():
    reduce_tensor(torch.ones(1, device="cuda"))


def test_triton():
    import triton
    import triton.language as tl

    @triton.jit
    def store_one(out):
        tl.store(out, 1.0)

    store_one[(1,)](torch.zeros(1, device="cuda"))


def test_ok_after_all_that():
    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    assert (torch.ones(2, device="cuda") + 1).tolist() == [2, 2]
