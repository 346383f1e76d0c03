"""A second device that is really the CPU, and that is as strict as a GPU about which tensors may meet."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten

GPU = torch.device("cpu", 1)
_MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "backward"}
_WAITING = {"cpu", "item", "tolist", "nonzero", "__bool__", "__float__", "__int__"}


def is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def _placed(tensors, on_gpu):
    for tensor in tree_flatten(tensors)[0]:
        if isinstance(tensor, torch.Tensor):
            tensor.untyped_storage().on_gpu = on_gpu
    return tensors


def _tensors_in(*arguments):
    return [one for one in tree_flatten(arguments)[0] if isinstance(one, torch.Tensor)]


class PretendGpu(TorchFunctionMode):
    """Counts the convolutions that ran on each device, and the calls that would have waited for a GPU."""

    def __init__(self):
        super().__init__()
        self.convolutions = {"gpu": 0, "cpu": 0}
        self.waits = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name == "__get__":
            return self._attribute(function.__self__.__name__, args[0], function(*args))
        tensors = _tensors_in(args, kwargs)
        named = [one for one in (*args[1:], *kwargs.values()) if isinstance(one, torch.device)]
        self.waits += name in _WAITING and is_on_gpu(args[0])
        self.waits += name == "__getitem__" and any(one.dtype == torch.bool and is_on_gpu(one) for one in tensors[1:])
        if name == "cpu" or (name == "to" and named):
            result, wanted = function(*args, **kwargs), named == [GPU]
            self.waits += wanted and not is_on_gpu(args[0]) and not kwargs.get("non_blocking")
            return _placed(result if is_on_gpu(args[0]) == wanted else result.clone(), wanted)
        if name in ("numpy", "__array__") and is_on_gpu(args[0]):
            raise TypeError("A tensor on the GPU cannot become an array.")
        self._check(name, args, tensors)
        on_gpu = named == [GPU] if named else any(map(is_on_gpu, tensors))
        if name == "conv2d":
            self.convolutions["gpu" if on_gpu else "cpu"] += 1
        result = function(*args, **kwargs)
        return _placed(result, True) if on_gpu and name not in _MAY_MIX else result

    def _attribute(self, name, tensor, value):
        if name == "device" and is_on_gpu(tensor):
            return GPU
        return _placed(value, is_on_gpu(tensor)) if name == "grad" else value

    def _check(self, name, args, tensors):
        if name == "__getitem__" and is_on_gpu(args[0]):
            return  # indices may stay behind
        if name in ("gru", "lstm") and isinstance(args[1], torch.Tensor) and args[1].dtype == torch.int64:
            assert not is_on_gpu(args[1]), "A packed sequence's sizes must be on the CPU."
            tensors = [one for one in tensors if one is not args[1]]
        places = {is_on_gpu(one) for one in tensors if one.dim() or is_on_gpu(one)}
        if len(places) > 1 and name not in _MAY_MIX:
            raise RuntimeError(f"{name}: expected all tensors to be on the same device.")
