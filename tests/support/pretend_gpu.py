"""A second device that is really the CPU, and that is as strict as a GPU about which tensors may meet."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten

GPU = torch.device("cpu", 1)
#: The functions that take tensors from both devices at once.
_MAY_MIX_DEVICES = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "backward"}
#: The functions that make the CPU wait for a GPU.
_SYNCHRONISING = {"cpu", "item", "tolist", "nonzero", "__bool__", "__float__", "__int__"}


def is_on_gpu(tensor):
    """Return whether a tensor is on the pretend GPU. The mark is on its storage, so that views share it."""
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def _tensors_in(*arguments):
    return [leaf for leaf in tree_flatten(arguments)[0] if isinstance(leaf, torch.Tensor)]


def _placed(result, on_gpu):
    """Mark every tensor in `result` as on the GPU or not, and return `result`."""
    for tensor in _tensors_in(result):
        tensor.untyped_storage().on_gpu = on_gpu
    return result


class PretendGpu(TorchFunctionMode):
    """Counts the convolutions that ran on each device, and the calls that would have waited for a GPU."""

    def __init__(self):
        super().__init__()
        self.convolutions = {"gpu": 0, "cpu": 0}
        self.waits = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "")
        if name == "__get__":
            return self._attribute(function.__self__.__name__, args[0], function(*args))
        tensors = _tensors_in(args, kwargs)
        devices = [argument for argument in (*args[1:], *kwargs.values()) if isinstance(argument, torch.device)]
        if name in _SYNCHRONISING and is_on_gpu(args[0]):
            self.waits += 1
        # The size of what a mask selects is known only once the mask has been computed.
        if name == "__getitem__" and any(index.dtype == torch.bool and is_on_gpu(index) for index in tensors[1:]):
            self.waits += 1
        if name == "cpu" or (name == "to" and devices):
            return self._transfer(function, args, kwargs, to_gpu=devices == [GPU])
        if name in ("numpy", "__array__") and is_on_gpu(args[0]):
            raise TypeError("A tensor on the GPU cannot become an array.")
        self._check_same_device(name, args, tensors)
        on_gpu = devices == [GPU] if devices else any(map(is_on_gpu, tensors))
        if name == "conv2d":
            self.convolutions["gpu" if on_gpu else "cpu"] += 1
        result = function(*args, **kwargs)
        if on_gpu and name not in _MAY_MIX_DEVICES:
            return _placed(result, on_gpu=True)
        return result

    def _transfer(self, function, args, kwargs, to_gpu):
        """Carry out `Tensor.to` or `Tensor.cpu`. A move between the devices makes a copy, as a real one does."""
        result = function(*args, **kwargs)
        if is_on_gpu(args[0]) != to_gpu:
            result = result.clone()
            if to_gpu and not kwargs.get("non_blocking"):
                self.waits += 1
        return _placed(result, to_gpu)

    def _attribute(self, name, tensor, value):
        """Return what a tensor's attribute would be on the device that the tensor pretends to be on."""
        if name == "device" and is_on_gpu(tensor):
            return GPU
        if name == "grad":
            return _placed(value, is_on_gpu(tensor))
        return value

    def _check_same_device(self, name, args, tensors):
        if name == "__getitem__" and is_on_gpu(args[0]):
            return  # Indices may stay on the CPU.
        if name in ("gru", "lstm") and isinstance(args[1], torch.Tensor) and args[1].dtype == torch.int64:
            assert not is_on_gpu(args[1]), "A packed sequence's sizes must be on the CPU."
            tensors = [tensor for tensor in tensors if tensor is not args[1]]
        # A scalar on the CPU may meet tensors on either device.
        places = {is_on_gpu(tensor) for tensor in tensors if tensor.dim() or is_on_gpu(tensor)}
        if len(places) > 1 and name not in _MAY_MIX_DEVICES:
            raise RuntimeError(f"{name}: expected all tensors to be on the same device.")
