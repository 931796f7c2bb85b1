import pytest
import torch

from pyg_jp.data.links import Links
from pyg_jp.data.nodes import Nodes
from pyg_jp.transforms import LinkSplit


@pytest.fixture(scope="session")
def splits():
    """Users who mostly link to the items of their own one of three communities."""
    alike = torch.arange(45)[:, None] % 3 == torch.arange(60) % 3
    linked = torch.rand(45, 60, generator=torch.Generator().manual_seed(0)) < 0.02 + 0.5 * alike
    links = Links.merged("bipartite", Nodes("user", 45), Nodes("item", 60), linked.nonzero().T)
    return LinkSplit(0.15, 0.15, seed=0)(links.to_data())
