"""Tensors in `pinball_loss`: with a stand-in always, and with PyTorch where it is installed."""

import numpy as np
import pytest

from btpinball import pinball_loss
from btpinball.core.errors import DataError
from support import assert_close


class DualTensor:
    """The tensor operations that the loss uses, with forward-mode derivatives."""

    def __init__(self, values, derivatives=0.0):
        self.values, self.derivatives = np.asarray(values), derivatives
        self.ndim, self.shape, self.dtype = self.values.ndim, self.values.shape, self.values.dtype

    def new_tensor(self, data):
        return DualTensor(np.asarray(data, self.dtype))

    def element_size(self):
        return self.dtype.itemsize

    def float(self):
        return DualTensor(self.values.astype(np.float32), self.derivatives)

    def to(self, dtype):
        return DualTensor(self.values.astype(dtype))

    def __ge__(self, number):
        return DualTensor(self.values >= number)

    def __sub__(self, other):
        other = other if isinstance(other, DualTensor) else DualTensor(other)
        return DualTensor(self.values - other.values, self.derivatives - other.derivatives)

    def __mul__(self, other):
        other = other if isinstance(other, DualTensor) else DualTensor(other)
        derivatives = self.derivatives * other.values + other.derivatives * self.values
        return DualTensor(self.values * other.values, derivatives)


@pytest.mark.parametrize("convert", [list, np.array, DualTensor])
def test_values_and_derivatives(convert):
    loss = pinball_loss(convert([108, 95]), DualTensor([100.0, 100.0], derivatives=1.0), 0.9)
    assert_close(loss.values, [7.2, 0.5])
    assert_close(loss.derivatives, [-0.9, 0.1])


def test_an_integer_tensor_does_not_truncate_a_constant():
    assert pinball_loss(DualTensor([3, 0]), 0.5).values.tolist() == [1.25, 0.25]


def test_half_precision_is_computed_in_float32():
    loss = pinball_loss([60_000.5], DualTensor(np.float16([-60_000])), 0.999)
    np.testing.assert_allclose(loss.values, [0.999 * 120_000.5], rtol=1e-6)


def test_shapes_that_would_broadcast_are_rejected():
    with pytest.raises(DataError, match="4 x 1"):
        pinball_loss(DualTensor(np.ones(4)), DualTensor(np.ones((4, 1))))


def test_torch_values_and_gradients():
    torch = pytest.importorskip("torch")
    predicted = torch.full((2,), 100.0, dtype=torch.float64, requires_grad=True)
    for actual in (np.array([108.0, 95.0]), torch.tensor([108, 95]), [108, 95]):
        loss = pinball_loss(actual, predicted, 0.9)
        assert_close(loss.detach(), [7.2, 0.5])
        assert_close(torch.autograd.grad(loss.sum(), predicted)[0], [-0.9, 0.1])


@pytest.mark.parametrize("dtype_name", ["bfloat16", "float16"])
def test_torch_half_precision_keeps_an_extreme_quantile(dtype_name):
    torch = pytest.importorskip("torch")
    dtype = getattr(torch, dtype_name)
    predicted = torch.full((2,), 100.0, dtype=dtype, requires_grad=True)
    loss = pinball_loss(torch.tensor([108, 92], dtype=dtype), predicted, 0.999)
    assert loss.dtype == torch.float32
    np.testing.assert_allclose(loss.detach(), [7.992, 0.008], rtol=1e-4)
    [gradient] = torch.autograd.grad(loss.sum(), predicted)
    np.testing.assert_allclose(gradient.float(), [-0.999, 0.001], rtol=1e-2)
