import numpy as np
import pytest
from fitting import sample_rows


@pytest.fixture
def tables(gbcli, tmp_path):
    """Writes train.csv and valid.csv, with features a to h and a label y. Gives the words to train on them."""
    x, label = sample_rows(rows=900)
    rows = np.column_stack((x, label))
    for name, part in (("train", rows[:600]), ("valid", rows[600:])):
        np.savetxt(tmp_path / f"{name}.csv", part, "%.9g", ",", header="a,b,c,d,e,f,g,h,y", comments="")
    return ["data=train.csv", "label=y"]
