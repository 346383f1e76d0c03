"""Empty stand-ins for the names that habitat-lab takes from habitat-sim, magnum and corrade as it is imported."""

import sys
from types import ModuleType

_MODULES = """corrade magnum habitat_sim habitat_sim.agent habitat_sim.agent.agent habitat_sim.logging habitat_sim.nav
habitat_sim.physics habitat_sim.sensor habitat_sim.sim habitat_sim.simulator habitat_sim.utils habitat_sim.utils.common
torchvision torchvision.transforms torchvision.transforms.functional"""


def _placeholder(name):
    """Return a new class that accepts any arguments and has any attribute."""
    # habitat-lab calls the profiler if it finds one.
    if name.startswith("__") or name == "profiling_utils":
        raise AttributeError(name)
    return _AnyClass(name, (_Anything,), {})


class _AnyClass(type):
    def __getattr__(cls, name):
        return _placeholder(name)


class _Anything:
    """Keeps its positional arguments in `arguments`, and its keyword arguments as attributes."""

    def __init__(self, *arguments, **attributes):
        self.arguments = arguments
        vars(self).update(attributes)


for name in _MODULES.split():
    module = ModuleType(name)
    module.__getattr__ = _placeholder
    module.__path__ = []
    sys.modules[name] = module
    parent, _, last = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], last, module)
