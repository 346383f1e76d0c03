"""An anticipator of your own: three convolutions that predict the unseen cells of the egocentric map.

explore train mapper_only --import examples/own_anticipator.py --out runs/plain MAPPER.ANTICIPATOR plain

The trainer finds the network's weights, trains them against the true layout, and saves them in its checkpoints.
"""

from collections.abc import Mapping

from torch import Tensor, nn

from exploration.builders.agents import ANTICIPATORS
from mapper.anticipation import Anticipator, MapLogits

#: An egocentric map has two channels: whether a cell is occupied, and whether it is explored.
MAP_CHANNELS = 2


class Plain(Anticipator):
    """A small convolutional network with `width` channels in its hidden layers."""

    #: The inputs that the mapper passes to `forward`. "projection" is the egocentric map of the depth image.
    inputs = ("projection",)

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(MAP_CHANNELS, width, kernel_size=3, padding=1),
            nn.ReLU(),
            # The dilation lets a cell's prediction depend on cells that are further away.
            nn.Conv2d(width, width, kernel_size=3, padding=4, dilation=4),
            nn.ReLU(),
            nn.Conv2d(width, MAP_CHANNELS, kernel_size=1),
        )

    def forward(self, inputs: Mapping[str, Tensor]) -> MapLogits:
        """Predict the whole egocentric map from its visible part.

        Args:
            inputs: Holds "projection", a tensor [batch, (occupied, explored), cells, cells].

        Returns:
            The logits of the anticipated map, which have the same shape.
        """
        return MapLogits(anticipated=self.layers(inputs["projection"].float()))


# This lets MAPPER.ANTICIPATOR name the network. The function receives the run's config.
ANTICIPATORS["plain"] = lambda config: Plain(config.MAPPER.WIDTH)
