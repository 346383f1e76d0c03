import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mapper.errors import InputError
from mapper.io.yaml_files import parse_yaml, read_yaml_mapping

words = st.text("aZé_ -:#'\"0.", max_size=6)
trees = st.dictionaries(
    words, st.recursive(words, lambda one: st.lists(one) | st.dictionaries(words, one), max_leaves=8)
)


@given(trees, st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]), st.sampled_from(["\n", "\r\n"]))
def test_what_pyyaml_writes_reads_back_in_any_encoding(tmp_path_factory, tree, encoding, ending):
    path = tmp_path_factory.mktemp("yaml") / "a.yaml"
    path.write_bytes(yaml.safe_dump(tree, allow_unicode=True).replace("\n", ending).encode(encoding))
    assert read_yaml_mapping(path) == tree


def test_aliases_and_merges_read_as_pyyaml_reads_them():
    text = "a: &a {x: p, y: q}\nb: &b {y: r, z: s}\nc: {<<: [*a, *b], x: t}\nd: *b"
    assert parse_yaml(text, "text") == yaml.safe_load(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("k0: &k0 [a]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}, *k{n}]\n" for n in range(25)), "its aliases"),
        ("a: " + "[" * 500, "nested more than 30"),
        ("k0: &k0 [a]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}]\n" for n in range(999)), "its aliases"),
        ("a: &a [*a]", "recursive"),
        ("a: {<<: b}", "followed by a section"),
    ],
    ids=["wide", "deep", "chained", "cycle", "merge"],
)
def test_a_small_text_cannot_stand_for_a_huge_one(text, message):
    with pytest.raises(InputError, match=message):
        parse_yaml(text, "text")
