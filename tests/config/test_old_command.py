import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

DATA = Path(__file__).parents[2] / "data"
CONF = """# A comment, and then one after a value.
objective = binary:logistic  # here
max_depth=2
num_round = 2
data = "my data.train"
eval[test] = 'a.test?format=libsvm'
eval_train = 1
test:data = a.test
"""
CSV = "t.csv?format=csv&label_column=2&weight_column=0&delimiter=;"
TABLE_CONF = f'max_depth = 2\ndata = "{CSV}"\ntest:data = "{CSV}"\neval[x] = "{CSV}"\n'
NUMBER = r"-?\d+\.?\d*(?:e[-+]?\d+)?"


@pytest.fixture(autouse=True)
def script(gbcli):
    shutil.copy(DATA / "breast_cancer.train", "my data.train")
    shutil.copy(DATA / "breast_cancer.test", "a.test")
    Path("a.conf").write_text(CONF)
    rng = np.random.default_rng(0)
    rows = rng.random((300, 5)) + 0.5
    rows[:, 2] = (rows[:, 1] + rows[:, 3] + rng.random(300) > 2.5) * (1 + (rows[:, 4] > 1))
    np.savetxt("t.csv", rows, "%.5g", ";")


@pytest.fixture
def both(gbcli, tmp_path):
    """Runs the same words with each program, XGBoost in a copy of the folder, and gives their logs."""
    if not shutil.which("xgboost"):
        pytest.skip("XGBoost's own command is not installed")
    shutil.copytree(".", "theirs", ignore=shutil.ignore_patterns("theirs"))

    def run(*words):
        done = subprocess.run(["xgboost", "a.conf", *words], cwd="theirs", capture_output=True, text=True, check=True)
        logs = gbcli("a.conf", *words).err, done.stderr
        return ["\n".join(re.findall(r"^\[\d\d:\d\d:\d\d\] (\[\d+\].*)", log, re.MULTILINE)) for log in logs]

    return run


def assert_alike(ours, theirs):
    """The same text around the same numbers."""
    assert ours
    assert re.sub(NUMBER, "#", ours) == re.sub(NUMBER, "#", theirs)
    numbers = [list(map(float, re.findall(NUMBER, text))) for text in (ours, theirs)]
    assert numbers[0] == pytest.approx(numbers[1], rel=2e-4, abs=1e-6)


def written(name):
    return Path(name).read_text(), Path("theirs", name).read_text()


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["eval_metric=error", "eval_metric=auc", "ignored", "no_such_key=1"],
        ["objective=reg:linear"],
        ["objective=count:poisson"],
        ["objective=multi:softprob", "num_class=3"],
        ["objective=multi:softmax", "num_class=3"],
        ["booster=gblinear", "updater=coord_descent", "objective=reg:squarederror"],
    ],
)
def test_training_and_prediction_match(both, words):
    on_table = any(word.startswith("objective") for word in words)
    for folder in (".", "theirs"):
        Path(folder, "a.conf").write_text(TABLE_CONF if on_table else CONF)
    assert_alike(*both(*words, "num_round=3"))
    for more in ([], ["pred_margin=1"], *([] if "booster=gblinear" in words else [["ntree_limit=2"]])):
        both(*words, "task=pred", "model_in=0003.model", *more)
        assert_alike(*written("pred.txt"))


def test_checkpoints_continuing_and_dumps_match(both):
    for folder in (".", "theirs"):
        Path(folder, "a.conf").write_text(TABLE_CONF)
        Path(folder, "map.txt").write_text("0 first q\n1 second q\n2 third q\n")
    assert_alike(*both("save_period=4"))
    assert [path.name for path in sorted(Path().glob("*.model"))] == [
        path.name for path in sorted(Path("theirs").glob("*.model"))
    ]
    assert_alike(*both("model_in=0004.model", "num_round=2", "model_out=more.json"))
    both("task=pred", "model_in=more.json", "iteration_begin=1", "iteration_end=5", "name_pred=p.txt")
    assert_alike(*written("p.txt"))
    for words in ([], ["dump_stats=1", "fmap=map.txt"]):
        both("task=dump", "model_in=more.json", *words)
        ours, theirs = (text.replace("\t", "") for text in written("dump.txt"))
        assert_alike(*(re.sub(r"missing=\d+", "", text) for text in (ours, theirs)))
    both("task=dump", "model_in=more.json", "dump_format=json")
    assert_alike(*(json.dumps(json.loads(text)) for text in written("dump.txt")))
    shutil.copy("more.json", "theirs/ours.json")
    shutil.copy("theirs/more.json", "ours.json")
    both("task=pred", "model_in=ours.json")
    assert_alike(*written("pred.txt"))


def test_ranking_metrics_take_grades(both, gbcli):
    rows = np.loadtxt("t.csv", delimiter=";")
    lines = [f"{row[2]:g} qid:{at // 10} 0:{row[1]} 1:{row[3]} 2:{row[4]}\n" for at, row in enumerate(rows)]
    for folder in (".", "theirs"):
        Path(folder, "r.txt").write_text("".join(lines))
        Path(folder, "a.conf").write_text("data = r.txt\neval_train = 1\nnum_round = 2\nmax_depth = 2\n")
    assert_alike(*both("eval_metric=map", "eval_metric=map@3", "eval_metric=ndcg", "eval_metric=ndcg@3"))
    assert "train-map:0." in gbcli("a.conf", "objective=rank:pairwise").err


def test_a_map_need_only_reach_the_features_in_use(gbcli):
    Path("b.txt").write_text("0 1:10 2:1\n1 1:20 2:1\n" * 20)
    Path("b.conf").write_text("data = b.txt\nfmap = map.txt\n")
    gbcli("b.conf")
    Path("map.txt").write_text("0 first q\n1 second q\n")
    assert "the map has 2 features" in gbcli("b.conf", "task=dump", "model_in=0010.model").err
    assert "0:[second<15]" in Path("dump.txt").read_text()
    Path("map.txt").write_text("0 first q\n")
    assert "the map has 1 features" in gbcli("b.conf", "task=dump", "model_in=0010.model", status=1).err


def test_file_names_and_layouts(gbcli):
    Path("models").mkdir()
    outcome = gbcli("a.conf", "num_round=5", "save_period=2", "model_dir=models", "model_out=NULL")
    assert sorted(path.name for path in Path("models").iterdir()) == ["0002.model", "0004.model", "0005.model"]
    assert not outcome.out
    assert re.search(r"^\[\d\d:\d\d:\d\d\] \[4\]\ttest-logloss:0\.\d{17}\ttrain-logloss:0\.\d{17}$", outcome.err, re.M)
    lines = gbcli("a.conf", "task=pred", "model_in=models/0002.model", "name_pred=stdout").out.splitlines()
    expected = gbcli("predict", "models/0005.model", "a.test", "--rounds", ":2").out.splitlines()
    assert lines == [f"{np.float32(line):.9g}" for line in expected]


@pytest.mark.parametrize(("mode", "feature"), [("0", "f1"), ("1", "f0"), ("-1", "f0")])
def test_indexing_mode(gbcli, mode, feature):
    Path("b.txt").write_text("0 1:10\n1 1:20\n" * 20)
    Path("b.conf").write_text(f"data = 'b.txt?indexing_mode={mode}#cache'\n")
    gbcli("b.conf")
    gbcli("b.conf", "task=dump", "model_in=0010.model")
    assert f"0:[{feature}<15]" in Path("dump.txt").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("eta =", "a.conf:9: expected key = value"),
        ("data = two words", "a.conf:9: expected key = value"),
        ("eta = fast", "a.conf:9: eta must be"),
        ("task = eval", "a.conf:9: task must be one of"),
        ("task = pred", "needs model_in"),
        ("data = a.test?colour=red", "unknown argument 'colour'"),
        ("model_out = a.test", "one of the command's inputs"),
        ("model_dir = nowhere", "does not exist"),
    ],
)
def test_errors_have_status_1(gbcli, line, message):
    Path("a.conf").write_text(f"{CONF}{line}\n")
    assert message in gbcli("a.conf", status=1).err
    assert not list(Path().glob("*.model"))
