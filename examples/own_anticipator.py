"""An anticipator of three convolutions. The trainer finds its weights, teaches them and saves them.

explore train mapper_only --import examples/own_anticipator.py --out runs/plain MAPPER.ANTICIPATOR plain
"""

from collections.abc import Mapping

from torch import Tensor, nn

from exploration.builders.agents import ANTICIPATORS
from mapper.anticipation import Anticipator, MapLogits


class Plain(Anticipator):
    inputs = ("projection",)

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(2, width, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(width, width, 3, padding=4, dilation=4), nn.ReLU()),
            nn.Conv2d(width, 2, 1),
        )

    def forward(self, inputs: Mapping[str, Tensor]) -> MapLogits:
        """Both are [batch, (occupied, explored), cells, cells]."""
        return MapLogits(anticipated=self.layers(inputs["projection"].float()))


ANTICIPATORS["plain"] = lambda config: Plain(config.MAPPER.WIDTH)
