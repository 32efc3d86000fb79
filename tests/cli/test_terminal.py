import os
import subprocess
from pathlib import Path

from gbcli.cli.tables import table_lines

IRIS = Path(__file__).parents[2] / "data" / "iris.csv"


def test_training_goes_on_when_nobody_reads_its_notices(program):
    reader, writer = os.pipe()
    os.close(reader)
    words = [*program, "train", f"data={IRIS}", "label=species", "num_round=2"]
    subprocess.run(words, stdout=writer, stderr=writer, check=True, timeout=300)
    os.close(writer)
    assert Path("model.gbm").exists()


def test_a_narrow_terminal_loses_the_bars_and_no_text(monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    rows = [["Feature", "Gain"], ["年齢", "0.75"], ["flipper_length", "0.1875"]]
    monkeypatch.setenv("COLUMNS", "30")
    expected = ["Feature           Gain\n", "年齢              0.75  ██████\n", "flipper_length  0.1875  █▌\n"]
    assert list(table_lines(rows, [1, 0.25])) == expected
    monkeypatch.setenv("COLUMNS", "12")
    assert list(table_lines(rows, [1, 0.25])) == [line.rstrip("█▌ \n") + "\n" for line in expected]
