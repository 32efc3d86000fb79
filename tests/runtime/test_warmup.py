from gbcli.cli.rehearsal import TASKS
from gbcli.metrics.table import METRICS
from gbcli.objectives.table import OBJECTIVES


def test_every_objective_and_metric_is_rehearsed():
    settings = [dict(word.split("=") for word in task.split()) for task in TASKS]
    assert {task["objective"] for task in settings} == set(OBJECTIVES)
    metrics = {name.partition("@")[0] for task in settings for name in task.get("eval_metric", "").split(",")}
    assert metrics >= {name.removesuffix("-") for name in METRICS}


def test_nothing_compiles_after_a_warmup(gbcli, gbcli_process, tmp_path):
    assert "the compiled code is in" in gbcli("warmup").err
    assert "compiling" not in gbcli_process("warmup").err  # so every kernel loads and runs without the compiler
    (tmp_path / "rows.libsvm").write_text("1 3:0.5\n2 4:1\n7 3:2 4:1\n" * 9)
    trained = gbcli_process("train", "data=rows.libsvm", "objective=reg:gamma", "booster=dart", "rate_drop=0.5")
    assert "compiling" not in trained.err + gbcli_process("predict", "model.gbm", "rows.libsvm", "--output", "shap").err
