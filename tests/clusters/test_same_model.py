"""However many ranks there are, and however the rows fall to them, the model and the log are those of a plain run."""

import gzip
import shlex
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet
import pytest

ROLES = ("won", "grade", "amount", "mass", "query")

OWN_CODE = """
def centred(margin, data):
    return margin - (data.label - data.label.mean()), data.weight

def spread(prediction, data):
    return "range", float(prediction.max() - prediction.min())
"""

UNEQUAL_ROOM = """
from gbcli.runtime import ranks
from gbcli.training import boosting
from gbcli.trees import paging
paging.GRANULE = 64
boosting.make_room = lambda *_: (0, 1 << 30, 300_000)[ranks.number()]
"""


def table(data, settings):
    ignored = [name for name in ROLES if f"={name}" not in settings]
    return f"data={data} ignore={','.join(ignored)} {settings}"


@pytest.fixture
def assert_same(gbcli, mpi_several):
    def check(jobs, rank_counts, preamble=""):
        def lines(ranks):
            return [f"train num_round=4 {job} model_out={number}-{ranks}.gbm" for number, job in enumerate(jobs)]

        log = "".join(gbcli(*shlex.split(line)).out for line in lines(0))
        for ranks in rank_counts:
            printed = mpi_several(ranks, lines(ranks), preamble).stdout
            for number, job in enumerate(jobs):
                assert Path(f"{number}-{ranks}.gbm").read_bytes() == Path(f"{number}-0.gbm").read_bytes(), (ranks, job)
            assert printed == log

    return check


def test_one_two_and_three_ranks(write_table, write_sparse, assert_same):
    write_table("train.csv", 3000)
    write_table("test.csv", 500, seed=1)
    write_sparse("train.svm", 2000)
    write_sparse("test.svm", 300, seed=1)
    settings = (
        "label=won weight=mass watchlist.test=test.csv eval_metric=logloss,auc,aucpr,f1 subsample=0.6",
        "label=won holdout=0.3 early_stopping_rounds=2 num_round=30 eta=1 refit=true colsample_bynode=0.6",
        "label=amount booster=dart rate_drop=0.5 watchlist.test=test.csv max_bin=1000 colsample_bytree=0.7 max_depth=4",
        "label=grade objective=multi:softprob eval_metric=mlogloss,auc grow_policy=lossguide max_leaves=9 nthread=2",
        "label=grade group=query weight=mass objective=rank:ndcg holdout=0.2 eval_metric=ndcg@5,auc",
        "label=grade group=query objective=rank:pairwise lambdarank_pair_method=mean",
    )
    sparse = ("watchlist.test=test.svm subsample=0.7", "max_bin=8 nthread=2 holdout=0.2 max_depth=8")
    jobs = [*(table("train.csv", job) for job in settings), *(f"data=train.svm {job}" for job in sparse)]
    assert_same(jobs, (1, 2, 3))


def test_objectives_that_look_beyond_a_row(write_table, assert_same):
    write_table("train.csv", 900)
    Path("own.py").write_text(OWN_CODE)
    settings = (
        "label=amount objective=reg:absoluteerror weight=mass subsample=0.5 sampling_method=gradient_based",
        "label=amount objective=reg:quantileerror quantile_alpha=0.2,0.7",
        "label=grade objective=count:poisson exposure=amount",
        "label=amount objective=own.py:centred eval_metric=own.py:spread",
        "label_lower_bound=amount label_upper_bound=amount objective=survival:aft",
        "label=won eval_metric=ndcg@20 holdout=0.2 split_by=query",
    )
    assert_same([table("train.csv", job) for job in settings], (3,))


def test_cuts_from_a_sample_of_the_rows(program, assert_same):
    rows = (
        f"{row * 7 % 11 + row % 1013 / 300:.2f},{row % 1013},{row * 31 % 7919},{row % 5}\n" for row in range(140_000)
    )
    Path("long.csv").write_text("".join(rows))
    assert_same(["data=long.csv nthread=2", "data=long.csv weight=3"], (2,))


def test_shards_of_every_kind(gbcli, write_table, write_sparse, assert_same):
    """Ranks are left with no rows: by a file that cannot be split, by one long group, and by there being too few."""
    write_table("all.csv", 600)
    header, *rows = Path("all.csv").read_text().splitlines(keepends=True)
    for number, part in enumerate(([], rows[:50], [], rows[50:400], rows[400:])):
        Path(f"part{number}.csv").write_text(header + "".join(part), newline="\r\n")
    Path("part5.csv").touch()
    Path("all.gz").write_bytes(gzip.compress(Path("all.csv").read_bytes()))
    Path("quoted.csv").write_text(Path("all.csv").read_text().replace("town 1\n", '"town\n1"\n'))
    Path("late.csv").write_text("y;a;b\n" + "".join(f"{n % 2};{n % 7};{n % 3}\n" for n in range(9000)) + "1;0,5;2\n")
    Path("mixed.csv").write_text(
        "y,a\n" + "".join(f"{n % 2},{n % 3 if n < 300 else 'xyzw'[n % 4]}\n" for n in range(900))
    )
    Path("two.csv").write_text("0,1.5\n1,2.5\n")
    write_sparse("sparse", 600)
    Path("sparse.gz").write_bytes(gzip.compress(Path("sparse").read_bytes()))
    Path("sparse.group").write_text("10\n560\n30\n")
    pyarrow.parquet.write_table(pyarrow.csv.read_csv("all.csv"), "all.parquet")
    gbcli("convert", "data=all.csv", "label=won", "-o", "all.gbd")
    jobs = (
        table("part*.csv", "label=grade group=query objective=rank:ndcg"),
        table("all.gz", "label=grade objective=multi:softprob booster=dart one_drop=true eval_metric=merror,auc"),
        table("all.gz", "label=won group=query weight=mass objective=rank:map holdout=0.3 watchlist.test=all.gz"),
        table("quoted.csv", "label=won subsample=0.5 watchlist.test=all.gz"),
        table("all.csv", "label=won model_in=3-0.gbm"),
        table("""'["all.parquet","all.csv","all.parquet"]'""", "label=amount watchlist.test=all.gbd"),
        "data=late.csv label=y",
        "data=mixed.csv label=y",
        "data=two.csv min_child_weight=0",
        "data=sparse.gz",
        "data=sparse holdout=0.5",
    )
    assert_same(jobs, (3,))


def test_ranks_whose_bins_stream_from_disk(write_table, write_sparse, assert_same):
    write_table("train.csv", 9000)
    write_sparse("train.svm", 4000)
    jobs = [table("train.csv", "label=won nthread=2"), table("train.csv", "label=amount colsample_bytree=0.7")]
    assert_same([*jobs, "data=train.svm", "data=train.svm max_depth=8 booster=dart one_drop=true"], (3,), UNEQUAL_ROOM)
