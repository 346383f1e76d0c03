"""The packages run on Python 3.9, the oldest version that they support."""

import ast

from tests.support.worlds import ROOT


def test_the_packages_keep_to_the_syntax_of_python_3_9():
    paths = [path for package in ("exploration", "mapper", "policies") for path in (ROOT / package).rglob("*.py")]
    for path in paths:
        tree = ast.parse(path.read_text(encoding="utf-8"), path, feature_version=(3, 9))
        # Python 3.9 refuses an assignment expression in an index, but neither `feature_version` nor ruff reports one.
        indices = [node.slice for node in ast.walk(tree) if isinstance(node, ast.Subscript)]
        parts = [part for index in indices for part in getattr(index, "elts", [index])]
        assert not [f"{path}:{part.lineno}" for part in parts if isinstance(part, ast.NamedExpr)]
