"""The prior of the search, and tools/experiments/fit_prior.py, which fits it."""

from unittest import mock

import numpy as np
import pytest

from exploration.builders.agents import GLOBAL_POLICIES
from exploration.builders.lookahead import build_lookahead_policy
from exploration.config import load_config
from policies.goals.lookahead.prior import Prior
from tools.experiments import fit_prior

NO_WEIGHTS = np.array(Prior())


def record_narrow_searches(scenes):
    with mock.patch.dict(GLOBAL_POLICIES), mock.patch.object(fit_prior, "EPISODE_STEPS", 200):
        return fit_prior.record_problems("lookahead", ["LOOKAHEAD.BEAMS", "6"], scenes, seed=0)


@pytest.fixture(scope="module")
def narrow_problems():
    return record_narrow_searches("generated:val:3")


def test_the_shipped_prior_lets_a_narrow_search_find_better_plans(narrow_problems):
    shipped = np.array(build_lookahead_policy(load_config("lookahead_learned")).searcher.settings.prior)
    without_m2 = fit_prior.mean_score_m2(narrow_problems, NO_WEIGHTS)
    assert fit_prior.mean_score_m2(narrow_problems, shipped) > without_m2 + 0.1


def test_fitting_raises_the_score_of_searches_in_other_buildings(narrow_problems):
    weights = fit_prior.fit(record_narrow_searches("generated:train:3"), updates=40, seed=0)
    without_m2 = fit_prior.mean_score_m2(narrow_problems, NO_WEIGHTS)
    assert fit_prior.mean_score_m2(narrow_problems, weights) > without_m2 + 0.1
