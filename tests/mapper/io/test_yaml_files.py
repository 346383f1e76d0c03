"""YAML reads the same however it was saved, and what cannot be read is refused with its file and its cause."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mapper.errors import InputError
from mapper.io.yaml_files import parse_yaml, read_yaml_mapping

WORDS = st.text("aZé_ -:#'\"0.<=\t\N{NO-BREAK SPACE}", max_size=6)
VALUES = st.recursive(WORDS, lambda children: st.lists(children) | st.dictionaries(WORDS, children), max_leaves=8)
DOCUMENTS = st.dictionaries(WORDS, VALUES)


@given(DOCUMENTS, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n"]))
def test_what_pyyaml_writes_reads_back_in_any_unicode_encoding(tmp_path_factory, document, encoding, line_ending):
    path = tmp_path_factory.mktemp("yaml") / "a.yaml"
    text = yaml.safe_dump(document, allow_unicode=True)
    path.write_bytes(text.replace("\n", line_ending).encode(encoding))
    assert read_yaml_mapping(path) == document


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# café\na: b".encode("cp1252"), "not a YAML text file.*position 5.*Save it as UTF-8"),
        (b"a: b\0", "not a YAML text file.*special characters"),
        (b"a:\n\tb: c", "line 2: not valid YAML.*spaces in place of tabs"),
        (b"a: b\na: c", "line 2: not valid YAML: a is given twice"),
    ],
)
def test_a_file_that_cannot_be_parsed_is_named_with_the_cause(tmp_path, content, message):
    (tmp_path / "a.yaml").write_bytes(content)
    with pytest.raises(InputError, match=f"a.yaml.*{message}"):
        read_yaml_mapping(tmp_path / "a.yaml")


def test_scalars_stay_text_unless_their_types_are_asked_for():
    text = "[no, 12, 1e-3, null, '7']"
    assert parse_yaml(text, "text") == ["no", "12", "1e-3", "null", "7"]
    assert parse_yaml(text, "text", typed=True) == [False, 12, 0.001, None, "7"]


def test_a_python_tag_builds_no_object():
    text = "a: !!python/name:math.pi"
    assert parse_yaml(text, "text") == {"a": ""}
    with pytest.raises(InputError, match="python/name"):
        parse_yaml(text, "text", typed=True)


def test_aliases_and_merges_read_as_pyyaml_reads_them():
    text = "a: &a {x: p, y: q}\nb: &b {y: r, z: s}\nc: {<<: [*a, *b], x: t}\nd: *b"
    assert parse_yaml(text, "text") == yaml.safe_load(text)


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("k0: &k0 [a]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}, *k{n}]\n" for n in range(25)), "its aliases"),
        ("a: " + "[" * 500, "nested more than 30"),
        ("k0: &k0 [a]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}]\n" for n in range(999)), "its aliases"),
        ("a: &a [*a]", "recursive"),
        ("a: {<<: b}", "mappings for merging"),
    ],
    ids=["wide", "deep", "chained", "cycle", "merge"],
)
def test_a_small_text_cannot_stand_for_a_huge_one(text, message, typed):
    with pytest.raises(InputError, match=message):
        parse_yaml(text, "text", typed)
