"""Public data sets with their published splits."""

from pyg_jp.datasets.ogb import OGBLinks
from pyg_jp.datasets.ogb_download import download_ogb
from pyg_jp.datasets.user_item import Elect, Gowalla, LastFM2K

__all__ = ["Elect", "Gowalla", "LastFM2K", "OGBLinks", "download_ogb"]
