import numpy as np
import pytest
from fitting import sample_rows


def write_tables(x, label):
    rows = np.column_stack((x, label))
    for name, part in (("train", rows[:600]), ("valid", rows[600:])):
        np.savetxt(f"{name}.csv", part, "%.9g", ",", header="a,b,c,d,e,f,g,h,y", comments="")
    return ["data=train.csv", "label=y"]


@pytest.fixture
def tables(gbcli):
    """Writes train.csv and valid.csv, with features a to h and a label y. Gives the words to train on them."""
    return write_tables(*sample_rows(rows=900))


@pytest.fixture
def binary_tables(gbcli):
    """The same, with labels of 0 and 1."""
    x, label = sample_rows(rows=900)
    return write_tables(x, label > np.median(label))
