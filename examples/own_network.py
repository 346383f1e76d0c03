"""A transformer that scores the goal candidates, with config keys of its own.

explore train ans_depth --import examples/own_network.py --out runs/transformer GLOBAL.POLICY transformer
"""

from torch import Tensor, nn
from yacs.config import CfgNode

from exploration.builders.agents import GLOBAL_POLICIES
from exploration.builders.global_policies import build_scored_policy
from exploration.config import Key, declare_keys
from exploration.config.keys.key import between, multiple_of
from policies.goals import GlobalPolicy

NUM_HEADS = 4

declare_keys(
    "TRANSFORMER",
    WIDTH=Key(32, "The size of each candidate's embedding.", multiple_of(NUM_HEADS, up_to=1024)),
    LAYERS=Key(2, "The number of attention layers.", between(1, 12)),
)


class CandidateTransformer(nn.Module):
    """Lets each candidate attend to all the others before it is scored."""

    def __init__(self, num_features: int, width: int, num_layers: int) -> None:
        super().__init__()
        self.embed_candidate = nn.Linear(num_features, width)
        self.embed_context = nn.Linear(2, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, NUM_HEADS, 2 * width, batch_first=True, norm_first=True)
            for _ in range(num_layers)
        )
        self.score = nn.Linear(width, 1, bias=False)
        nn.init.zeros_(self.score.weight)  # With all scores at zero, the untrained policy follows the utility.

    def forward(self, features: Tensor, present: Tensor, context: Tensor) -> Tensor:
        """Return scores [batch, candidate] for features [batch, candidate, feature]."""
        tokens = self.embed_candidate(features) + self.embed_context(context)[:, None]
        for layer in self.layers:
            tokens = layer(tokens, src_key_padding_mask=~present)
        return self.score(tokens).squeeze(-1)


def build_policy(config: CfgNode) -> GlobalPolicy:
    """Return the global policy that goes to the candidate which the transformer picks."""
    keys = config.TRANSFORMER
    return build_scored_policy(config, lambda num_features: CandidateTransformer(num_features, keys.WIDTH, keys.LAYERS))


GLOBAL_POLICIES["transformer"] = build_policy
