"""How often validation accepts a gene, and what it spends. The engine is real; the model and the score are scripted.

python tests/benchmarks/genes.py [TRIALS]
"""

import os
import sys
import tempfile
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.genes import until_first_verdict, world
from support.runs import rows

FIRST_VERDICT = """SELECT EXISTS (SELECT 1 FROM gene_events WHERE change = 'solidified' AND gene = verdict.gene),
    json_array_length(detail, '$.pairs') FROM gene_events AS verdict WHERE change = 'validated' ORDER BY seq LIMIT 1"""
CASES = {
    "useless": [(0.3, 0.3), (0.5, 0.5), (0.8, 0.8)],
    "harmful": [(0.5, 0.8)],
    "useful": [(1.0, 0.0), (0.8, 0.0), (0.5, 0.0), (0.3, 0.0), (0.6, 0.3)],
}


def main(trials):
    print("gene     mistakes without, with   trials  solidified  candidates a trial")
    for kind, rates in CASES.items():
        for unwarned, warned in rates:
            solid, spent, seed = 0, [], 0
            while len(spent) < trials:
                with tempfile.TemporaryDirectory() as folder:
                    db, os.environ["XDG_STATE_HOME"] = Path(folder) / "genes.db", folder
                    until_first_verdict(world(seed, unwarned, warned), db, seed)
                    for accepted, pairs in rows(db, FIRST_VERDICT):
                        solid += accepted
                        spent.append(2 * pairs)
                seed += 1
            print(f"{kind:8} {unwarned:13.0%} {warned:8.0%} {trials:8} {solid:11} {fmean(spent):12.1f}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
