"""The links of PyG objects, as a predictor reads them."""

from pyg_jp.data.log import EventLog
from pyg_jp.data.pyg.decoding import decode_first
from pyg_jp.data.pyg.held_out import decode_held_out
from pyg_jp.data.schema import Schema, Values


def training_links(data, **options):
    return decode_first(data, **options)[1].links


def held_out(split, trained):
    key = (trained.src.name, "to", trained.dst.name)
    values = Values("rating", "edge_rating") if trained.rated else None
    return decode_held_out(split, Schema.of(EventLog(key, {key: trained}), values=values), trained)
