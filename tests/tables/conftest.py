import pytest

from pyg_jp import read_edges


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """`read_edges` on a file that holds the given text or bytes."""
    path = tmp_path_factory.mktemp("tables") / "links.csv"

    def read(content, *args, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_edges(path, *args, **options)

    return read


@pytest.fixture(scope="session")
def links(read):
    """The links of a file as sorted tuples: both ids, then weight and time if asked for."""

    def links(content, *args, **options):
        data = read(content, *args, **options)
        sources, targets = data.node_stores[0].ids, data.node_stores[-1].ids
        store = data.edge_stores[0]
        rows, cols = store.edge_index.tolist()
        extras = [store[key].tolist() for key in ("edge_weight", "time") if key in store]
        ends = [sources[i] for i in rows], [targets[i] for i in cols]
        return sorted(zip(*ends, *extras, strict=True))

    return links


@pytest.fixture(scope="session")
def refusal(read):
    """The one-line message with which a file is refused."""

    def refusal(content, *args, **options):
        with pytest.raises(ValueError) as caught:
            read(content, *args, **options)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return refusal
