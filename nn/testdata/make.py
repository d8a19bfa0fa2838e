"""Writes what PyTorch and NumPy compute for the tests of nn and nn/optim. Run it from the repository's root."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

torch.manual_seed(1)
saved: dict[str, Tensor] = {}
Results = Tensor | tuple[Tensor, ...]


def keep(prefix: str, tensors: Iterable[tuple[object, Tensor]]) -> None:
    saved.update({f"{prefix}.{name}": t.detach().clone().contiguous() for name, t in tensors})


def layer(name: str, module: nn.Module, *shapes: tuple[int, ...], call: Callable[..., Results] | None = None) -> None:
    """The loss weighs element i of each result by cos(i)."""
    for p in module.parameters():
        p.data = torch.randn_like(p) / 2
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    keep(f"{name}.before", module.state_dict().items())
    keep(f"{name}.in", enumerate(inputs))
    results = call(module, *inputs) if call else module(*inputs)
    results = results if isinstance(results, tuple) else (results,)
    sum((y.flatten() * torch.arange(y.numel()).cos()).sum() for y in results).backward()
    keep(f"{name}.out", enumerate(results))
    keep(f"{name}.grad", [*((i, x.grad) for i, x in enumerate(inputs)), *((n, p.grad) for n, p in module.named_parameters())])
    keep(f"{name}.after", module.named_buffers())


def lstm(m: nn.LSTM, x: Tensor, *state: Tensor) -> Results:
    y, (h, c) = m(x, state or None)
    return y, h, c


layer("batch_norm", nn.BatchNorm2d(3), (2, 3, 2, 3), call=lambda m, x: (m(x), m.eval()(x)))
layer("batch_norm_1d", nn.BatchNorm1d(3, eps=0.1, momentum=0.3), (5, 3))
layer("group_norm", nn.GroupNorm(2, 4), (2, 4, 3, 2))
layer("conv3d", nn.Conv3d(2, 2, (1, 2, 3), padding=1), (1, 2, 2, 3, 3))
layer("conv_transpose1d", nn.ConvTranspose1d(4, 6, 3, stride=2, groups=2), (2, 4, 3))
layer("conv_transpose2d", nn.ConvTranspose2d(2, 3, (3, 2), stride=2, padding=1, output_padding=1), (1, 2, 3, 3))
layer("conv_transpose3d", nn.ConvTranspose3d(2, 1, (2, 1, 2), dilation=2), (1, 2, 2, 2, 2))
layer("max_pool1d", nn.MaxPool1d(3, 2, 1, dilation=2, ceil_mode=True), (2, 2, 8))
layer("max_pool3d", nn.MaxPool3d(2, 1, 1), (1, 1, 2, 3, 3))
layer("max_pool_wide", nn.MaxPool2d(6, 1), (1, 1, 7, 7))
layer("avg_pool1d", nn.AvgPool1d(3, 2, 1, ceil_mode=True), (2, 2, 8))
layer("avg_pool3d", nn.AvgPool3d(2), (1, 1, 4, 4, 3))
layer("adaptive_avg", nn.AdaptiveAvgPool2d((3, 2)), (1, 2, 5, 4))
layer("adaptive_max", nn.AdaptiveMaxPool2d((3, 4)), (1, 2, 5, 3))
layer("nearest", nn.Upsample(scale_factor=(2, 1.7)), (1, 2, 3, 4))
layer("nearest_exact", nn.Upsample((5, 3), mode="nearest-exact"), (1, 2, 3, 7))
layer("linear", nn.Upsample(7, mode="linear", align_corners=True), (1, 2, 4))
layer("bilinear", nn.Upsample(scale_factor=(1.5, 0.6), mode="bilinear"), (1, 2, 3, 7))
layer("trilinear", nn.Upsample(3, mode="trilinear"), (1, 1, 2, 4, 3))
layer("bicubic", nn.Upsample((5, 6), mode="bicubic"), (1, 1, 3, 4))
layer("sequential", nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)), (2, 3))
future = torch.ones(5, 5, dtype=torch.bool).triu(1)
layer("self_attention", nn.MultiheadAttention(8, 2, batch_first=True), (2, 5, 8), call=lambda m, x: m(x, x, x, attn_mask=future)[0])
layer("cross_attention", nn.MultiheadAttention(8, 2, batch_first=True), (2, 3, 8), (2, 4, 8), call=lambda m, q, k: m(q, k, k)[0])
layer("lstm", nn.LSTM(3, 2, 2, batch_first=True, bidirectional=True), (2, 5, 3), (4, 2, 2), (4, 2, 2), call=lstm)
layer("lstm_plain", nn.LSTM(3, 2, bias=False, batch_first=True), (2, 6, 3), call=lstm)
layer("gru", nn.GRU(3, 2, 2, batch_first=True, bidirectional=True), (2, 5, 3), (4, 2, 2))
save_file(saved, "nn/testdata/layers.safetensors")

saved.clear()


def optimizer(name: str, make: Callable[[list[Tensor]], torch.optim.Optimizer], *shapes: tuple[int, ...]) -> None:
    """At step t, a parameter's gradient at element i is sin((i + t)²). The last has none at step 1."""
    params = [torch.randn(shape, requires_grad=True) for shape in shapes]
    keep(f"{name}.before", enumerate(params))
    opt = make(params)
    for t in range(4):
        for p in params[:-1] if t == 1 else params:
            p.grad = (torch.arange(p.numel()) + t).square().sin().reshape(p.shape)
        opt.step()
        opt.zero_grad()
    keep(f"{name}.after", enumerate(params))


mixed, matrices = [(3, 4), (2, 3, 2), (), (5,)], [(3, 5), (6, 2), (4, 4)]
optimizer("adam", lambda ps: torch.optim.Adam(ps, 0.1), *mixed)
optimizer("adam_tuned", lambda ps: torch.optim.Adam(ps, 0.1, (0.8, 0.95), 1e-3, 0.2), *mixed)
optimizer("adafactor", lambda ps: torch.optim.Adafactor(ps, 0.1), *mixed)
optimizer("adafactor_tuned", lambda ps: torch.optim.Adafactor(ps, 0.6, -0.5, (0.7, 0.9), 1.1, 0.2), *mixed)
optimizer("muon", lambda ps: torch.optim.Muon(ps, 0.1), *matrices)
optimizer("muon_tuned", lambda ps: torch.optim.Muon(ps, 0.1, 0.3, 0.5, adjust_lr_fn="match_rms_adamw"), *matrices)
save_file(saved, "nn/optim/testdata/pytorch.safetensors")

numbers = np.array([[0, 1, 2], [100, -3, -128]])
np.save("nn/testdata/u8.npy", numbers.astype("u1"))
np.save("nn/testdata/big-endian-i16.npy", numbers.astype(">i2"))
np.save("nn/testdata/columns-f64.npy", np.asfortranarray(numbers.astype("f8")))
narrow = {"u8": torch.uint8, "i8": torch.int8, "u32": torch.uint32}
save_file({name: torch.from_numpy(numbers).to(dtype) for name, dtype in narrow.items()}, "nn/testdata/narrow.safetensors")
