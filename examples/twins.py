"""PyTorch twins of the examples penalty, pinn and persample, each in every way that PyTorch offers.

    python examples/twins.py write [EXAMPLE...]    # records small cases in each example's testdata
    python examples/twins.py time [EXAMPLE...]     # times a step at the sizes of `go test -bench . ./examples/...`

It needs torch and safetensors.
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, func, nn
from torch.nn import functional as F

Backward = Callable[..., Tensor]  # takes a batch, leaves the gradients in the model, and returns the loss
Slope = Callable[[Callable[[Tensor], Tensor], Tensor], Tensor]


@dataclass
class Twin:
    model: nn.Module
    optimizer: torch.optim.Optimizer
    batch: list[Tensor]
    ways: dict[str, Backward]  # the first is the reference


class Perceptron(nn.ModuleList):
    def __init__(self, activation: Callable[[Tensor], Tensor], *widths: int) -> None:
        super().__init__(nn.Linear(a, b) for a, b in pairwise(widths))
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        for i, layer in enumerate(self):
            x = layer(self.activation(x) if i else x)
        return x


def descending(loss: Callable[..., Tensor]) -> Backward:
    def backward(*batch: Tensor) -> Tensor:
        value = loss(*batch)
        value.backward()
        return value

    return backward


def taped(y: Tensor, x: Tensor) -> Tensor:
    return torch.autograd.grad(y.sum(), x, create_graph=True)[0]


def penalty(small: bool) -> Twin:
    rows, inputs, width = (6, 5, 8) if small else (64, 784, 512)
    critic = Perceptron(lambda x: F.leaky_relu(x, 0.2), inputs, width, width // 2, 1)

    def loss(slope: Callable[[Tensor], Tensor], genuine: Tensor, fake: Tensor, mix: Tensor) -> Tensor:
        excess = slope(genuine.lerp(fake, mix)).norm(2, dim=1) - 1
        return critic(fake).mean() - critic(genuine).mean() + 10 * excess.square().mean()

    def on_tape(x: Tensor) -> Tensor:
        return taped(critic(x.requires_grad_()), x)

    functional = func.grad(lambda x: critic(x).sum())
    return Twin(
        critic,
        torch.optim.AdamW(critic.parameters(), 1e-3, betas=(0.5, 0.9), fused=True),
        [torch.randn(rows, inputs) + 1, torch.randn(rows, inputs), torch.rand(rows, 1)],
        {
            "autograd.grad": descending(lambda *batch: loss(on_tape, *batch)),
            "compiled func.grad": descending(torch.compile(lambda *batch: loss(functional, *batch), fullgraph=True)),
        },
    )


def pinn(small: bool) -> Twin:
    points, width = (16, 8) if small else (2048, 64)
    net = Perceptron(torch.tanh, 2, width, width, width, width, 1)

    def solution(x: Tensor, t: Tensor) -> Tensor:
        return t * (1 - x.square()) * net(torch.cat([x, t], 1)) - torch.sin(math.pi * x)

    def residual(u: Tensor, ut: Tensor, ux: Tensor, uxx: Tensor) -> Tensor:
        return (ut + u * ux - 0.1 * uxx).square().mean()

    def on_tape(x: Tensor, t: Tensor) -> Tensor:
        x, t = x.detach().requires_grad_(), t.detach().requires_grad_()
        u = solution(x, t)
        ux, ut = torch.autograd.grad(u.sum(), (x, t), create_graph=True)
        return residual(u, ut, ux, taped(ux, x))

    def in_reverse(x: Tensor, t: Tensor) -> Tensor:
        def first(x: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor, Tensor]]:
            u, pull = func.vjp(solution, x, t)
            ux, ut = pull(torch.ones_like(u))
            return ux.sum(), (u, ut, ux)

        uxx, rest = func.grad(first, has_aux=True)(x)
        return residual(*rest, uxx)

    def forwards(x: Tensor, t: Tensor) -> Tensor:
        ones = torch.ones_like(x)
        (u, ux), (_, uxx) = func.jvp(lambda x: func.jvp(lambda x: solution(x, t), (x,), (ones,)), (x,), (ones,))
        return residual(u, func.jvp(lambda t: solution(x, t), (t,), (ones,))[1], ux, uxx)

    return Twin(
        net,
        torch.optim.AdamW(net.parameters(), 2e-3, fused=True),
        [2 * torch.rand(points, 1) - 1, torch.rand(points, 1)],
        {
            "autograd.grad": descending(on_tape),
            "func.jvp": descending(forwards),
            "compiled func.grad": descending(torch.compile(in_reverse, fullgraph=True)),
            "compiled func.jvp": descending(torch.compile(forwards, fullgraph=True)),
        },
    )


class Classifier(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(1, width, 8, stride=2, padding=3)
        self.second = nn.Conv2d(width, 2 * width, 4, stride=2)
        self.hidden = nn.Linear(2 * width * 16, 2 * width)
        self.out = nn.Linear(2 * width, 10)

    def forward(self, x: Tensor) -> Tensor:
        for conv in self.first, self.second:
            x = F.max_pool2d(conv(x).relu(), 2, 1)
        return self.out(self.hidden(x.flatten(1)).relu())


def persample(small: bool) -> Twin:
    rows, width, limit = (6, 2, 1.3) if small else (256, 16, 1)  # in the small case only some samples are clipped
    model = Classifier(width)
    weights = {name: w.detach() for name, w in model.named_parameters()}

    def loss(weights: dict[str, Tensor], image: Tensor, label: Tensor) -> Tensor:
        return F.cross_entropy(func.functional_call(model, weights, image[None]), label[None])

    def clipped(images: Tensor, labels: Tensor) -> tuple[Tensor, list[Tensor]]:
        grads, losses = func.vmap(func.grad_and_value(loss), (None, 0, 0))(weights, images, labels)
        norms = torch.stack([g.flatten(1).norm(2, dim=1) for g in grads.values()]).norm(2, dim=0)
        factors = limit / norms.clamp(min=limit) / rows
        return losses.mean(), [torch.einsum("i,i...", factors, g) for g in grads.values()]

    def storing(gradients: Callable[[Tensor, Tensor], tuple[Tensor, list[Tensor]]]) -> Backward:
        def backward(*batch: Tensor) -> Tensor:
            value, grads = gradients(*batch)
            for w, grad in zip(model.parameters(), grads, strict=True):
                w.grad = grad.contiguous()
            return value

        return backward

    return Twin(
        model,
        torch.optim.SGD(model.parameters(), 0.5, fused=True),
        [torch.randn(rows, 1, 28, 28), torch.randint(10, (rows,))],
        {"func.vmap": storing(clipped), "compiled func.vmap": storing(torch.compile(clipped, fullgraph=True))},
    )


def step(twin: Twin, backward: Backward) -> Tensor:
    twin.optimizer.zero_grad()
    loss = backward(*twin.batch)
    twin.optimizer.step()
    return loss.detach()


def write(name: str, twin: Twin) -> None:
    """Records the first weights, the batch, the losses of three steps on it, and the last step's gradients."""
    tensors = {f"model.{key}": w.detach().clone() for key, w in twin.model.named_parameters()}
    tensors |= {f"batch.{i}": x for i, x in enumerate(twin.batch)}
    tensors["losses"] = torch.stack([step(twin, next(iter(twin.ways.values()))) for _ in range(3)])
    tensors |= {f"grads.{key}": w.grad for key, w in twin.model.named_parameters()}
    save_file(tensors, Path(__file__).parent / name / "testdata/pytorch.safetensors", {"torch": torch.__version__})


def measure(name: str, twin: Twin) -> None:
    """Prints each way's first loss, which all should share, and the median of its steps in two seconds."""
    start = {key: w.clone() for key, w in twin.model.state_dict().items()}
    for way, backward in twin.ways.items():
        twin.model.load_state_dict(start)
        try:
            loss = step(twin, backward)
        except RuntimeError as error:
            print(f"{name:10}{way:20}fails: {str(error).splitlines()[0]}", flush=True)
            continue
        marks = [time.perf_counter()]
        while marks[-1] < marks[0] + 2:
            step(twin, backward)
            marks.append(time.perf_counter())
        print(f"{name:10}{way:20}{statistics.median(b - a for a, b in pairwise(marks)) * 1e3:8.2f} ms  loss {loss:.5f}", flush=True)


def main() -> None:
    twins = {twin.__name__: twin for twin in (penalty, pinn, persample)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["write", "time"])
    parser.add_argument("examples", nargs="*", choices=twins)
    args = parser.parse_args()
    for name in args.examples or twins:
        torch.manual_seed(0)
        (write if args.job == "write" else measure)(name, twins[name](args.job == "write"))


if __name__ == "__main__":
    main()
