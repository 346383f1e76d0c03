import ast

from tests.support.worlds import ROOT


def test_the_packages_keep_to_the_syntax_of_python_3_9():
    for path in (file for name in ("exploration", "mapper", "policies") for file in (ROOT / name).rglob("*.py")):
        tree = ast.parse(path.read_text(encoding="utf-8"), path, feature_version=(3, 9))
        # Neither that version nor ruff objects to an assignment in an index, as 3.9 does.
        indices = [node.slice for node in ast.walk(tree) if isinstance(node, ast.Subscript)]
        parts = [part for index in indices for part in getattr(index, "elts", [index])]
        assert not [f"{path}:{part.lineno}" for part in parts if isinstance(part, ast.NamedExpr)]
