"""The config keys that every trained part has: its update period, its optimiser, and PPO for the policies."""

from __future__ import annotations

from exploration.config.keys.key import FRACTION, NOT_NEGATIVE, POSITIVE, Key, Rule, Section, between, one_of

_RATE_SCHEDULES = ("constant", "linear", "step", "cosine", "cosine_restarts")
_BETAS = Rule("two numbers from 0 to below 1", lambda betas: len(betas) == 2 and all(0 <= beta < 1 for beta in betas))


def learner_keys(*, period: int, learning_rate: float, max_gradient_norm: float, is_policy: bool) -> Section:
    """Return the keys FROZEN, PERIOD and ADAM of one trained part.

    Args:
        period: The default number of rounds between updates.
        learning_rate: The default learning rate.
        max_gradient_norm: The default norm at which gradients are clipped.
        is_policy: A policy's learning rate can follow its KL divergence. The mapper has no such divergence, and can
            use Muon instead.
    """
    special_keys: Section
    if is_policy:
        schedules = one_of(*_RATE_SCHEDULES, "kl_adaptive")
        special_keys = {
            "KL": Key(
                0.01,
                "The KL divergence per update that the `kl_adaptive` schedule aims for. The learning rate rises after "
                "an update with less than half of this, and falls after one with more than twice this.",
                POSITIVE,
            ),
        }
    else:
        schedules = one_of(*_RATE_SCHEDULES)
        special_keys = {
            "MUON": Key(
                0.0,
                "If this is above 0, convolution weights are updated by the Muon optimiser instead of Adam, at this "
                "multiple of the learning rate.",
                NOT_NEGATIVE,
            ),
        }
    return {
        "FROZEN": Key(False, "Whether training leaves this part's weights unchanged."),
        "PERIOD": Key(period, "The number of rounds (see `TRAIN.ROUND_STEPS`) between updates of this part.", POSITIVE),
        "ADAM": {
            "LR": Key(learning_rate, "The learning rate at the start of training.", POSITIVE),
            "SCHEDULE": Key(
                "constant",
                "How the learning rate changes over the `TRAIN.TOTAL_STEPS` of a run.",
                schedules,
            ),
            "STAGES": Key(
                4,
                "The number of equally long stages into which the `step` and `cosine_restarts` schedules divide a run.",
                between(1, 10_000),
            ),
            "STAGE_FACTOR": Key(
                0.5,
                "Under `step` and `cosine_restarts`, each stage starts at this fraction of the learning rate at which "
                "the previous stage started.",
                between(0.001, 1),
            ),
            **special_keys,
            "WEIGHT_DECAY": Key(
                0.0,
                "The decoupled weight decay. A value above 0 makes the optimiser AdamW.",
                NOT_NEGATIVE,
            ),
            "BETAS": Key(
                [0.9, 0.999],
                "The decay rates of Adam's running averages of the gradient and of its square.",
                _BETAS,
            ),
            "EPS": Key(1e-5, "The small number that Adam adds to its denominator, for numerical stability.", POSITIVE),
            "MAX_GRAD_NORM": Key(
                max_gradient_norm,
                "A gradient with a larger norm than this is scaled down to it.",
                POSITIVE,
            ),
        },
    }


def ppo_keys(*, gamma: float, gae_lambda: float, epochs: int, minibatches: int, entropy_weight: float) -> Section:
    """Return the PPO section of one policy. Each argument is the default of the key with the same name."""
    return {
        "GAMMA": Key(gamma, "The discount factor per environment step.", FRACTION),
        "GAE_LAMBDA": Key(
            gae_lambda,
            "The lambda of generalised advantage estimation (GAE), applied once per decision of the policy. With 1, "
            "advantages come from plain discounted returns.",
            FRACTION,
        ),
        "CLIP": Key(
            0.2,
            "PPO's clip range: the ratio of an action's new probability to its old one is clipped to 1 plus or minus "
            "this.",
            POSITIVE,
        ),
        "CLIP_SCHEDULE": Key(
            "constant",
            "How the clip range changes over a run. With `linear`, it falls to 0 at `TRAIN.TOTAL_STEPS`.",
            one_of("constant", "linear"),
        ),
        "EPOCHS": Key(epochs, "The number of passes over the collected rollouts in each update.", POSITIVE),
        "TARGET_KL": Key(
            0.0,
            "An update ends early after an epoch whose KL divergence from the old policy exceeds this. With 0, there "
            "is no limit.",
            NOT_NEGATIVE,
        ),
        "MINIBATCHES": Key(
            minibatches,
            "The number of minibatches in each epoch. There are fewer if the rollouts cannot be split that often.",
            POSITIVE,
        ),
        "MINIBATCH_SIZE": Key(
            0,
            "If above 0, this replaces `MINIBATCHES`: it is the number of decisions in a minibatch, summed over all "
            "workers. A recurrent policy's minibatches hold whole rollouts, so their size is approximate.",
            NOT_NEGATIVE,
        ),
        "NORMALISE_ADVANTAGES": Key(
            True,
            "Whether advantages are scaled to a mean of 0 and a standard deviation of 1, over the whole update and all "
            "workers.",
        ),
        "CLIP_VALUES": Key(
            False,
            "Whether the value loss is clipped too, so that a value gains nothing by moving further than `CLIP` from "
            "its old prediction.",
        ),
        "ENTROPY_WEIGHT": Key(entropy_weight, "The weight of the entropy bonus in the loss.", NOT_NEGATIVE),
        "VALUE_WEIGHT": Key(0.5, "The weight of the critic's value loss in the loss.", NOT_NEGATIVE),
    }
