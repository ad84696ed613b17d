import pytest

from armwise.config.validation import did_you_mean, validated
from armwise.errors import ArmwiseError
from armwise.files.documents import MAX_CHARACTERS, read_document
from armwise.schema.campaign import Campaign
from armwise_app.steering.campaign_file import read_campaigns
from armwise_producer.scenario import Scenario

SAME = {
    "c.yaml": "policy: ucb\narms:\n  - Café\n  - Ad 2  # new\nholdout: 0.1\n",
    "c.JSON": '{"policy": "ucb",\n\t"arms": ["Café", "Ad 2"],\n "holdout": 0.1}\n',
    "c.toml": 'policy = "ucb"\narms = ["Café", "Ad 2"]\nholdout = 0.1\n',
}
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize("name", SAME)
@pytest.mark.parametrize(
    "save", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n"), lambda text: text.replace("é", "e\u0301")]
)
def test_every_format_gives_the_same_campaign(write, name, save):
    document = read_document(write(save(SAME[name]), name))
    assert validated(Campaign, document, name) == Campaign(policy="ucb", arms=("Café", "Ad 2"), holdout=0.1)


def test_yaml_does_not_guess_at_names(write):
    names = ["no", "010", "1:30", "1.10", "1e3", "true", "2024-01-31", "0x1F", "7"]
    document = read_document(write(f"off: {{arms: [{', '.join(names)}, 'null'], pin: null}}", "c.yml"))
    assert document == {"off": {"arms": [*names, "null"], "pin": None}}


def test_yaml_merges_let_a_key_be_overridden(write):
    text = "---\na: &base {window: 1h, policy: ucb}\nb:\n  window: 2h\n  <<: *base\n---\n"
    assert read_document(write(text, "c.yaml"))["b"] == {"window": "2h", "policy": "ucb"}


def test_a_key_may_recur_in_other_objects_and_in_text(write):
    text = '{"a": {"a": "\\"a\\": {NaN"}, "b": [{"a": 1}, {"a": 2}]}'
    assert read_document(write(text, "c.json")) == {"a": {"a": '"a": {NaN'}, "b": [{"a": 1}, {"a": 2}]}


REFUSED = [
    ("c.yaml", "a: 1\nb: 2\na: 3\n", "line 3: the key 'a' is given twice"),
    ("c.json", '{"a": 1,\n"b": {"a": 1},\n"\\u0061": 3}', "the key 'a' is given twice"),
    ("c.toml", "a = 1\nb = 2\na = 3\n", "line 3"),
    ("c.yaml", "a:\n\tb: 1\n", "line 2: .*indent with spaces"),
    ("c.yaml", "a: 1\nb: \x00\n", "line 2: not valid YAML"),
    ("c.json", '{"a": 1,\n}', "line [12]: .*trailing commas"),
    ("c.json", '{"a":\nNaN}', "NaN is not a number"),
    ("c.yaml", "a: 1\n---\nb: 2\n", "line 3: a second document"),
    ("c.yaml", "a: !!python/object:os.system x", "line 1: the tag"),
    ("c.yaml", "a: &a [*a]", "counting what aliases stand for"),
    ("c.yaml", "a: *b", "line 1: .*undefined alias"),
    ("c.yaml", "a:\n  b:\xa0 2h\n  c: 1\n", r"line 2: this has U\+00A0, a no-break space"),
    ("c.yaml", "a:\n\u2003\u2003b: 1\n", r"line 2: this has U\+2003"),
    ("c.json", '{\n "a":\u200b1}', "line 2: .*zero width space"),
    ("c.toml", "a =\xa01", "line 1: .*no-break space"),
    ("c.yaml", "é:\n- Café #1\n- Ad #2\n", "line 2: the # after 'Café' starts a comment"),
    ("c.yaml", "arms:\n- A\n - B\n", "line 2: the next line joins this one, as 'A - B'"),
    ("c.yaml", "arms: [\u201cA\u201d]", "line 1: .* curly quotes"),
    ("c.yaml", "[a]: 1", "line 1: a key must be text"),
    ("c.yaml", LAUGHS, "counting what aliases stand for"),
    ("c.yaml", "[" * 100_000, "nest(ed|ing)"),
    ("c.yaml", "[" * 40 + "]" * 40, "nested more than"),
    ("c.json", "[" * 100_000, "nested more than"),
    ("c.toml", "a = " + "[" * 100_000, "nested more than"),
    ("c.toml", "a." * 100_000 + "a = 1", "nested more than"),
    ("c.yaml", " " * (MAX_CHARACTERS + 1), "longer than the limit"),
    ("c.yaml", "# nothing\n", "empty"),
    ("c.json", "", "empty"),
    ("c.yaml", "a: Café".encode("cp1252"), "not UTF-8"),
    ("c.json", '{"a": 1}'.encode("utf-16"), "not UTF-8"),
]


@pytest.mark.parametrize(("name", "content", "message"), REFUSED, ids=[case[2] for case in REFUSED])
def test_refusals_name_the_file_and_the_fault(write, name, content, message):
    with pytest.raises(ArmwiseError, match=f"{name}.*{message}"):
        read_document(write(content, name))


def test_comments_and_percentages_are_read(write):
    path = write(
        "campaigns:\n  suv:\n    arms: [A, 'B #2'] #3 is gone\n    holdout: 7% #10\n    pin: A # 1\n", "c.yaml"
    )
    assert read_campaigns(path) == {"suv": Campaign(arms=("A", "B #2"), holdout=0.07, pin="A")}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.json", '{"campaigns": {"suv": {"holdout": true}}}', "suv.holdout: write a share"),
        ("c.json", '{"campaigns": {"suv": {"arms": [101]}}}', "suv.arms.0: write text here, in quotes"),
        ("c.yaml", "campaigns:\n  suv:\n    arms: A, B", "suv.arms: write a list"),
        ("c.yaml", "campaigns:\n  suv:\n    window: 1M", "could be months or minutes"),
        ("c.yaml", "campaigns:\n  suv:\n    half-life: 7d", "did you mean 'half_life'"),
        ("c.yaml", "campaigns:\n  - name: suv", "give each campaign under its name"),
        ("c.yaml", "arms: [A]", "unknown key 'arms'; the keys here are campaigns$"),
    ],
)
def test_slips_in_a_campaign_file_are_named_plainly(write, name, content, message):
    with pytest.raises(ArmwiseError, match=message):
        read_campaigns(write(content, name))


@pytest.mark.parametrize(
    ("document", "hint"),
    [
        ({"campaigns": [{"name": "suv"}]}, "the keys here are arms$"),
        ({"delay": {"lognormal": {"median": 1}}}, "did you mean 'median_s'"),
    ],
)
def test_only_keys_that_fit_the_place_are_suggested(document, hint):
    with pytest.raises(ArmwiseError, match=hint):
        validated(Scenario, document, "s.yaml")


def test_a_policy_or_goal_may_be_in_any_case(write):
    path = write("campaigns:\n  a: {policy: Thompson, goal: Revenue}\n  b: {policy: Delayed_Thompson}\n", "c.yaml")
    assert read_campaigns(path) == {"a": Campaign(policy="thompson", goal="revenue"), "b": Campaign()}


def test_a_no_break_space_inside_a_name_is_kept(write):
    path = write('arms:\n  - Soldes\xa0!\n  - "Prix:\xa05"\n', "c.yaml")
    assert read_document(path) == {"arms": ["Soldes\xa0!", "Prix:\xa05"]}


def test_a_suggestion_ignores_case_and_is_made_only_when_close():
    assert did_you_mean("SPRNG", ["autumn", "Spring"]) == "did you mean 'Spring'?"
    assert did_you_mean("winter", ["autumn", "Spring"]) is None
