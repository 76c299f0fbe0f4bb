import json

import pytest

from evolog.engine.exchange.genes.importing import import_assets
from support.genes import asset


@pytest.mark.parametrize("folder", [".evolver/gep", "assets/gep", "gep"])
def test_a_workspace_has_its_genes_in_any_of_evolvers_layouts(tmp_path, db, folder):
    for name, gene in (("assets/gep/genes.seed.json", "gene_seed"), (f"{folder}/genes.json", "gene_learnt")):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps({"genes": [asset(gene)]}))
    (name,) = import_assets(tmp_path, db).genes
    assert name.startswith("gene_learnt")
