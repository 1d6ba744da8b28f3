import subprocess
import sys

SCRIPT = """
import sys, threading
import numpy as np, pandas as pd
from dialstat import io, quality

rows = np.arange(12_000)
frame = pd.DataFrame({"dialogue": rows // 10, "wait": rows % 7})
frame.to_csv(sys.argv[1], index=False)
model = quality.QualityEstimator().fit(frame[:500], frame["wait"][:500] // 3)
expected = model.predict(io.read_table(sys.argv[1]))

def late():
    threading.main_thread().join()
    print((model.predict(io.read_table(sys.argv[1])) == expected).all())

threading.Thread(target=late).start()
"""


def test_a_thread_that_outlives_the_main_one_reads_and_rates_large_tables(tmp_path):
    command = [sys.executable, "-c", SCRIPT, str(tmp_path / "calls.csv")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert done.stdout.strip() == "True", done.stderr
