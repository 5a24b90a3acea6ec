"""Correct uses of CUDA graphs through torch."""

import copy

import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close


def warm_up(work):
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        work()
    torch.cuda.current_stream().wait_stream(side)


def captured(work, **options):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, **options):
        result = work()
    return graph, result


def test_nothing_runs_until_a_replay():
    count = torch.zeros(3, device="cuda")
    graph, _ = captured(lambda: count.add_(1))
    assert count.tolist() == [0, 0, 0]
    graph.replay()
    graph.replay()
    assert count.tolist() == [2, 2, 2]


def test_each_replay_computes_from_the_inputs_of_the_moment():
    x, table = torch.zeros(4, 6, device="cuda"), torch.randn(6, 5, device="cuda")

    def work():
        values, indices = (x @ table).softmax(1).sort()
        picked = F.embedding(indices, table).sum(2) + torch.arange(5, device="cuda")
        picked += F.scaled_dot_product_attention(*[values[None]] * 3, is_causal=True)[0]
        return [torch.cat([values, picked]).T, indices // (indices + 1), x.half().amax(0)]

    warm_up(work)
    graph, results = captured(work)
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert_close(results, work())


def test_a_scalar_on_the_host_is_read_at_the_capture():
    x, scale = torch.ones(2, device="cuda"), torch.tensor(2.0)
    graph, y = captured(lambda: x * scale)
    scale.fill_(5)
    graph.replay()
    assert y.tolist() == [2, 2]


def test_pinned_memory_is_read_and_written_at_the_replay():
    source, result = torch.zeros(4).pin_memory(), torch.zeros(4).pin_memory()
    graph, _ = captured(
        lambda: result.copy_(source.to("cuda", non_blocking=True) + 1, non_blocking=True)
    )
    for value in (3, 8):
        source.fill_(value)
        graph.replay()
        torch.cuda.synchronize()
        assert result.tolist() == [value + 1] * 4


def test_replays_draw_what_plain_calls_would():
    def draw():
        weights = F.dropout(torch.rand(64, device="cuda")) + 0.1
        return torch.randn(64, device="cuda") + weights.multinomial(1)

    warm_up(draw)
    graph, drawn = captured(draw)
    torch.manual_seed(7)
    expected = [draw() for _ in range(3)]
    torch.manual_seed(7)
    graph.replay()
    first, second = drawn.clone(), draw()
    graph.replay()
    assert_close([first, second, drawn], expected, atol=0, rtol=0)
    assert not torch.equal(first, drawn)


def test_a_capture_forks_and_joins():
    x, side = torch.ones(8, device="cuda"), torch.cuda.Stream()

    def work():
        current, doubled = torch.cuda.current_stream(), x * 2
        side.wait_stream(current)
        with torch.cuda.stream(side):
            left = doubled + 1
        right = doubled * 3
        current.wait_stream(side)
        return left + right

    graph, total = captured(work)
    x.fill_(2)
    graph.replay()
    assert total.tolist() == [17] * 8


def test_graphs_that_share_a_pool_share_its_memory():
    x = torch.ones(128, device="cuda")
    first, y = captured(lambda: (x + 1) * 2)
    second, z = captured(lambda: y + 10, pool=first.pool())
    torch.cuda.empty_cache()
    first.replay()
    second.replay()
    assert z[0].item() == 14
    first.replay()  # z lies where the first graph keeps x + 1.
    assert z[0].item() == 2


def test_a_graph_gives_its_memory_back():
    x = torch.ones(1 << 20, device="cuda")
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    graph, y = captured(lambda: torch.cat([x] * 8))
    assert torch.cuda.memory_reserved() > before
    del graph, y
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= before + (2 << 20)  # The generator's state may stay.


def small_model():
    return nn.Sequential(nn.Linear(6, 8), nn.LayerNorm(8), nn.ReLU(), nn.Linear(8, 3)).cuda()


def test_a_whole_training_step():
    batch = torch.randn(4, 6, device="cuda")
    labels = torch.tensor([0, 2, 1, 2], device="cuda")

    def trainer(model):
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01, capturable=True)

        def step():
            optimizer.zero_grad()
            F.cross_entropy(model(batch), labels).backward()
            optimizer.step()

        warm_up(step)
        return step

    plain = small_model()
    graphed = copy.deepcopy(plain)
    plain_step, graphed_step = trainer(plain), trainer(graphed)
    graph, _ = captured(graphed_step)
    for _ in range(3):
        batch.normal_()
        plain_step()
        graph.replay()
    assert_close(graphed.state_dict(), plain.state_dict())


def test_make_graphed_callables():
    plain = small_model()
    sample = torch.zeros(4, 6, device="cuda", requires_grad=True)
    graphed = torch.cuda.make_graphed_callables(copy.deepcopy(plain), (sample,))
    for _ in range(2):
        batch = torch.randn(4, 6, device="cuda", requires_grad=True)
        results = []
        for model in (plain, graphed):
            out = model(batch)
            results.append([out, *torch.autograd.grad(out.sum(), [batch, *model.parameters()])])
        assert_close(*results)
