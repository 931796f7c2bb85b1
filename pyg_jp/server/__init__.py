"""A saved model behind HTTP, as ``pyg-jp serve MODEL`` runs it. It needs the extra ``serve``.

``/recommend``, ``/similar`` and ``/score`` take the keywords of the predictor's methods of those
names, and answer with a JSON list of rows. ``/health`` names the loaded checkpoint.

- A GET has the keywords in its query. For several ids, repeat the name or part them with commas.
  A POST has them in a JSON object, which may also hold mappings, such as a history with ratings.
- A request may have 1 MiB and 50,000 ids. It may ask for 1,000 lists, with ``k`` up to 1,000 and
  100,000 rows in all.
- A refusal is a JSON object whose ``detail`` names the cause. Its status is 404 for an unknown id,
  413 or 414 for too many bytes, and otherwise 422. Unknown ``candidates`` and ``exclude`` ids are
  ignored, as in Python.
- A replaced checkpoint is loaded beside the old one, so memory must hold both. If it is damaged or
  missing, the old model goes on serving, and ``/health`` has the status "stale" and an ``error``.
- After each load, the top 20 of up to 100,000 sources are computed ahead: for five seconds at
  most before the server starts, and otherwise in the background. They answer requests that have
  only one ``src`` and a ``k`` up to 20, and go when their model goes.
- There is no authentication.
"""

from pyg_jp.server.app import create_app, listen, run

__all__ = ["create_app", "listen", "run"]
