"""``python -m pyg_jp``, which is also what ``torchrun -m pyg_jp`` starts."""

from pyg_jp.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
