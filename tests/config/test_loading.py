from pathlib import Path

import pytest

from gbcli.config.kinds import show
from gbcli.config.loading import load_config
from gbcli.config.parameters import CANONICAL_NAMES, PARAMETERS
from gbcli.runtime.errors import ConfigError


@pytest.fixture
def config_file(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "job.toml").write_bytes(text.encode(encoding))
        return str(tmp_path / "job.toml")

    return write


def test_paths_are_relative_to_the_file_and_words_override_it(config_file, tmp_path):
    path = config_file('data = "a.csv"\neta = 0.5\nobjective = "loss.py:f"\n[watchlist]\none = "-"\ntwo = ["b", "c"]\n')
    config = load_config(path, ["learning_rate=0.1", "watchlist.three=d.csv", "test_data=e.csv"])
    assert config.data == (str(tmp_path / "a.csv"),)
    assert config.watchlist == {"one": ("-",), "two": (str(tmp_path / "b"), str(tmp_path / "c")), "three": ("d.csv",)}
    assert (config.eta, config.test_data, config.objective) == (0.1, ("e.csv",), f"{tmp_path / 'loss.py'}:f")
    assert load_config(path, ["watchlist={}"]).watchlist == {}


@pytest.mark.parametrize(
    ("word", "key", "value"),
    [
        ('eval_metric=["auc","error"]', "eval_metric", ("auc", "error")),
        ("eval_metric=[auc,error@0.7]", "eval_metric", ("auc", "error@0.7")),
        ("monotone_constraints=(1,0,-1)", "monotone_constraints", (1, 0, -1)),
        ("interaction_constraints=[[0,1],[age]]", "interaction_constraints", ((0, 1), ("age",))),
        ("label=3", "label", 3),
        ('label="3"', "label", "3"),
        ("label=true", "label", "true"),
        ("label=1#a", "label", "1#a"),
        ("data=007", "data", ("007",)),
        ("data=a,b.csv", "data", ("a,b.csv",)),
        ("missing=[-999,'none']", "missing", ("-999", "none")),
        ("delimiter=tab", "delimiter", "\t"),
        ("eta=.5", "eta", 0.5),
        ("num_round=1e3", "num_round", 1000),
        ("one_drop=True", "one_drop", True),
        ("silent=1", "verbosity", 0),
        ("tree_depth=3", "max_depth", 3),
        ("updater=grow_colmaker,prune", "tree_method", "exact"),
        ("booster=gblinear", "eta", 0.5),
        ("objective=count:poisson", "max_delta_step", 0.7),
    ],
)
def test_words_as_people_type_them(word, key, value):
    assert getattr(load_config(None, [word]), key) == value


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("max_dept = 3", "unknown key 'max_dept'. Did you mean 'max_depth'?"),
        ("subsample = 1.5", "subsample must be a number above 0 and at most 1, not 1.5"),
        ("max_bin = 65536", "from 2 to 65535"),
        ("max_depth = 2.5", "a whole number"),
        ("gamma = nan", "a number of 0 or more"),
        ('booster = "gbtre"', "Did you mean 'gbtree'?"),
        ("learning_rate = 0.2", "eta and learning_rate are two names of one parameter"),
        ("eta = 0.2", "set twice"),
        ("objective = binary:logistic", "Text needs quotes"),
        ('data = "C:\\data\\a.csv"', "single quotes"),
        ("label = \u201cy\u201d", "straight quotes"),
    ],
)
def test_mistakes_name_the_file_and_line(config_file, line, message):
    with pytest.raises(ConfigError, match=r"job\.toml:3: ") as caught:
        load_config(config_file(f"eta = 0.1\n\n{line}\n"))
    assert message in str(caught.value)


def test_a_file_saved_on_windows(config_file):
    assert load_config(config_file("eta = 0.1\r\nseed = 4\r\n", "utf-8-sig")).seed == 4


def test_keys_that_mean_nothing_here_get_a_notice(gbcli):
    assert "sketch_eps means nothing" in gbcli("train", "sketch_eps=0.03", status=2).err


def test_every_default_is_valid_and_no_name_is_taken_twice():
    assert len(CANONICAL_NAMES) == sum(1 + len(parameter.aliases) for parameter in PARAMETERS.values())
    for name, parameter in PARAMETERS.items():
        if parameter.default not in (None, ()):
            assert getattr(load_config(None, [f"{name}={show(parameter.default)}"]), name) == parameter.default


def test_the_reference_page_is_current(gbcli):
    assert gbcli("params", "--markdown").out == (Path(__file__).parents[2] / "docs" / "parameters.md").read_text()
    assert gbcli("params", "learning_rate").out.startswith("eta = 0.3\n")


def test_a_malformed_list_of_lists_does_not_backtrack_without_end():
    with pytest.raises(ConfigError, match="must be a list of lists"):
        load_config(None, ["interaction_constraints=[" + "[0] " * 100 + "x]"])


def test_a_path_may_start_with_a_tilde_that_names_no_user(tmp_path):
    (tmp_path / "a.toml").write_text('data = "~old.csv"')
    assert load_config(str(tmp_path / "a.toml")).data == (str(tmp_path / "~old.csv"),)
