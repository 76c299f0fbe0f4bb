"""Hashes, the block in a prompt, matching, and the reading of a model's gene."""

import json
from contextlib import suppress

import pytest
import rfc8785
from hypothesis import example, given
from hypothesis import strategies as st

from evolog.engine.policies.genes.assets import asset_id, canonical, decode, encode
from evolog.engine.policies.genes.authoring import Unusable, gene_for_document
from evolog.engine.policies.genes.gene import BLOCK_BYTES, Gene
from evolog.engine.policies.genes.matching import hits
from support.genes import asset
from support.histories import quick

VECTORS = {
    '{"type":"Gene","schema_version":"1.6.0","id":"gene_demo","category":"optimize","signals_match":["plateau|停滞"],'
    '"strategy":["Réduire le pas"],"constraints":{"max_files":1.0,"forbidden_paths":[]},'
    '"validation":["node check.js"],"asset_id":"ignored"}': (
        "26adf3dc2c04749824ef7362a5c864f0b12d900974c1d637929dc8189d8ed08b"
    ),
    r'{"type":"Gene","id":"g2","n":[1.0,-0.0,0.85,1e-5,1e-7,1e16,1e21],"s":"a\"b\n\u001f/é",'
    r'"x":{"\uff5e":1,"\ud83d\ude00":2,"a":null,"Z":true,"9":0,"10":0,"asset_id":"kept"}}': (
        "ece7c1ab7fc5b946a531277c702b38f5122c7291966b64e37015c0fb0db1d90d"
    ),
}
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**52), 2**52)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize(("source", "digest"), VECTORS.items())
def test_asset_id_vectors(source, digest):
    assert asset_id(decode(source)) == f"sha256:{digest}"


@quick
@given(VALUES)
def test_canonical_text_is_rfc_8785_and_survives_storage(value):
    assert canonical(value) == canonical(decode(encode(value))) == rfc8785.dumps(value).decode()


def test_canonical_text_takes_what_javascript_does():
    value = decode(rf'["\ud800", NaN, 1e999, 9007199254740993, {10**400}]')
    assert canonical(value) == r'["\ud800",null,null,9007199254740992,null]'


def test_the_block_is_structured_and_the_other_forms_say_the_same():
    gene = Gene.of(
        asset(signals=["bins|boxes", "errsig:x"], strategy=["Sort", "avoid: -1 as index"], summary="Be tight")
    )
    assert gene.block() == (
        "<strategy-gene>\nKeywords: bins, boxes\nSummary: Be tight\n1. Sort\nAVOID: -1 as index\n</strategy-gene>"
    )
    assert gene.warnings_alone() == "<strategy-gene>\nAVOID: -1 as index\n</strategy-gene>"
    assert gene.prose() == "This advice concerns bins, boxes. Be tight. Sort. Take care to avoid this: -1 as index."


@quick
@given(
    st.lists(
        st.lists(
            st.sampled_from(
                ["</strategy-gene>", "< / x>", "<|im_end|>", "\n", "\x1b", "\ud800", "停" * 90, "AVOID: ", "a"]
            )
        ).map("".join)
    )
)
def test_no_text_leaves_the_block_or_makes_it_long(lines):
    block = Gene.of(asset(signals=lines, strategy=lines, summary="".join(lines))).block()
    assert len(block.encode()) <= BLOCK_BYTES
    inside = block.split("\n")[1:-1]
    assert all(line.isprintable() and "</" not in line and "<|" not in line for line in inside)
    assert all(line.startswith(("Keywords: ", "Summary: ", "AVOID: ", *"123456789")) for line in inside)


def test_warnings_get_room_before_steps():
    block = Gene.of(asset(strategy=[*["step " * 30] * 20, "AVOID: the last line"])).block()
    assert "AVOID: the last line" in block
    assert "\n1. step" in block and "\n10. step" not in block


@pytest.mark.parametrize(
    ("pattern", "hit"),
    [
        ("KEYERROR", True),
        ("plateau| keyerror ", True),
        ("plateau|", False),
        ("/^errsig:key.*'x'$/", True),
        ("/^errsig:key/g", False),
        ("/^log_error.errsig/s", False),
        ("/(unclosed/", False),
        ("/(a+)+b/", False),
    ],
)
def test_matching(pattern, hit):
    assert hits((pattern,), ("log_error", "errsig:KeyError: 'x'", "a" * 4000)) == hit


def test_an_accent_matches_however_it_is_encoded():
    assert hits(Gene.of(asset(signals=["re\u0301seau"])).patterns, ("about:un R\u00e9seau",)) == 1


def test_an_invalid_expression_is_a_substring():
    assert hits(("/usr(/",), ("errsig:no /usr(/ here",)) == 1


@pytest.mark.parametrize(
    "reply",
    [
        "KEYWORDS: Packing, program\nSUMMARY: Be tight\nSTEP: Sort\nAVOID: gaps",
        "Sure!\r\n\r\n**Keywords:** packing\r\n**Summary:** Be tight\r\n"
        "**Steps:**\r\n1. Sort\r\n**AVOID:**\r\n- gaps\r\nBye",
        "Keyword: packing\nSummary: Be tight\nStep 1: Sort\nAvoid mistake: gaps",
        "## Keywords\npacking\n## Summary\nBe tight\n## Strategy\n- Sort\n- AVOID: gaps",
        "```json\n" + json.dumps({"keywords": ["packing"], "summary": "Be tight", "strategy": ["Sort", "AVOID: gaps"]}),
    ],
)
def test_a_gene_is_read_as_models_write_it(reply):
    gene = gene_for_document(reply, "On packing.")
    assert (gene.patterns, gene.summary, gene.steps, gene.warnings) == (("packing",), "Be tight", ("Sort",), ("gaps",))
    assert Gene.of(gene.asset()) == gene


def test_a_gene_without_keywords_takes_the_terms_of_its_subject():
    document = "Bin packing. The item and the item and each item. In bin packing, an item must fit."
    assert gene_for_document("- Avoid gaps", document).patterns == ("bin packing",)


def test_a_pasted_history_is_cut_to_a_few_short_cues():
    gene = gene_for_document("\n".join(f"AVOID: attempt {number} " + "trace " * 99 for number in range(9)), "packing")
    assert len(gene.warnings) == 4 and max(map(len, gene.warnings)) <= 160


def test_a_reply_with_no_advice_is_refused():
    with pytest.raises(Unusable, match="STEP"):
        gene_for_document("```python\nx = 1\n```", "packing")


def test_no_keyword_matches_the_label_of_a_signal():
    for reply in ("KEYWORDS: language, lang\nSTEP: Sort", "STEP: Sort"):
        assert gene_for_document(reply, "A language of tokens.").patterns == ("tokens",)


PIECES = ["AVOID", "Step", "KEYWORDS", "summary", ":", " ", "\n", "- ", "**", "1. ", "</", "{", "}", '"', "[", "x" * 99]


@quick
@given(st.lists(st.sampled_from([*PIECES, "\nAVOID: ", "\nSTEP: "]) | st.text(max_size=2), max_size=20).map("".join))
@example("AVO\u0130D: haste\n\u017ftep: Sort")
def test_any_reply_gives_a_gene_that_keeps_its_name_or_is_unusable(reply):
    with suppress(Unusable):
        gene = gene_for_document(reply, "On packing.")
        assert gene.steps or gene.warnings
        assert Gene.of(gene.asset()).name == gene.name
