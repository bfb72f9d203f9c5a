"""A second device for machines without a GPU. It computes on the CPU, and refuses what CUDA refuses.

That is a CPU tensor or generator in an operation with one of its own, and `.numpy()`. Importing this module registers
the device with torch for good, so only a process of its own does that.
"""

import gc

import torch
from pytorch_lightning.accelerators import CPUAccelerator
from pytorch_lightning.plugins import MixedPrecision
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch.utils import backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten


class _Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]


backend_registration._setup_privateuseone_for_python_backend("pretend", _Backend())
torch.autograd.set_multithreading_enabled(False)  # the engine has no thread for this device
DEVICE = torch.device("pretend:0")


class DeviceTensor(torch.Tensor):
    """Says that it is on `DEVICE`, and keeps its values in `host`."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    operations = 0  # that the device has computed

    def __new__(cls, host):
        layout = {"strides": host.stride(), "storage_offset": host.storage_offset(), "dtype": host.dtype}
        tensor = cls._make_wrapper_subclass(cls, host.shape, device=DEVICE, **layout)
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        # Under inference_mode, an operation that is made of others arrives whole.
        from_parts = operation.decompose(*args, **kwargs)
        if from_parts is not NotImplemented:
            return from_parts
        _require_one_device(operation, args, kwargs)
        DeviceTensor.operations += 1
        return _computed(operation, args, kwargs)

    # With these two, `Module.to` keeps each Parameter's identity on the way to the device.
    def __tensor_flatten__(self):
        return ["host"], None

    @staticmethod
    def __tensor_unflatten__(parts, *_):
        return DeviceTensor(parts["host"])

    def __reduce_ex__(self, protocol):
        return self.host.__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        twin = DeviceTensor(self.host.clone())
        return torch.nn.Parameter(twin, self.requires_grad) if isinstance(self, torch.nn.Parameter) else twin

    def __repr__(self):
        return f"{self.host} on {DEVICE}"

    def tolist(self):
        return self.host.tolist()


def _require_one_device(operation, args, kwargs):
    """CUDA takes copies, single numbers and indices from the CPU, and nothing else."""
    if operation is aten.copy_.default:
        return
    if operation.overloadpacket in (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_):
        args = (args[0], *args[2:])
    for value in tree_leaves((args, kwargs)):
        if isinstance(value, torch.Generator) or (isinstance(value, torch.Tensor) and value.is_cpu and value.ndim):
            raise RuntimeError(f"{operation} mixes {DEVICE} with the CPU")


def _computed(operation, args, kwargs):
    host_args, host_kwargs = tree_map_only(DeviceTensor, lambda tensor: tensor.host, (args, kwargs))
    target = kwargs.get("device")
    if target is not None:
        host_kwargs["device"] = "cpu"
    result = operation(*host_args, **host_kwargs)
    if operation is aten.copy_.default:
        return args[0]
    if target is not None and target.type == "cpu":
        return result
    if operation.is_view:
        with torch.inference_mode(args[0].is_inference()):
            return tree_map_only(torch.Tensor, DeviceTensor, result)
    result = tree_map_only(torch.Tensor, DeviceTensor, result)
    if torch.Tag.inplace_view in operation.tags:
        return return_and_correct_aliasing(operation, args, kwargs, result)
    return result


def _factory(operation):
    return lambda *args, **kwargs: DeviceTensor(operation(*args, **kwargs | {"device": "cpu"}))


def _copy(source, target, non_blocking=False):
    host_source, host_target = tree_map_only(DeviceTensor, lambda tensor: tensor.host, (source, target))
    host_target.copy_(host_source)
    return target


def _in_lower_precision(operation):
    def run(*args, **kwargs):
        dtype = torch.get_autocast_dtype(DEVICE.type)
        with torch.autocast(DEVICE.type, enabled=False):
            return operation(*tree_map_only(DeviceTensor, lambda tensor: tensor.to(dtype), args), **kwargs)

    return run


# An operation that makes a tensor has no DeviceTensor to dispatch on, so it needs a kernel.
_kernels, _fallbacks = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
for _operation in (aten.empty.memory_format, aten.empty_strided.default, aten.arange.default, aten.eye.default):
    _kernels.impl(_operation, _factory(_operation), "PrivateUse1")
_kernels.impl(aten._copy_from.default, _copy, "PrivateUse1")
for _operation in (aten.conv2d.default, aten.linear.default, aten.matmul.default):
    _kernels.impl(_operation, _in_lower_precision(_operation), "AutocastPrivateUse1")
_fallbacks.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")


class _Accelerator(CPUAccelerator):
    def setup_device(self, device):
        assert device == DEVICE


class Strategy(SingleDeviceStrategy):
    """Trains on the device in bf16, as on a recent GPU."""

    def __init__(self):
        super().__init__(DEVICE, _Accelerator(), precision_plugin=MixedPrecision("bf16-mixed", DEVICE.type))


def pixels_held():
    """Return how many 8-bit values are on the device now."""
    gc.collect()
    return sum(one.numel() for one in gc.get_objects() if type(one) is DeviceTensor and one.dtype == torch.uint8)
